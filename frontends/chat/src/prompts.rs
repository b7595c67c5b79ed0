//! Takes prompts to their sessions, one run at a time, and brings back the replies.
//!
//! A message's session is written down before that session gets it, and it keeps its id in the
//! journal. So after a crash the journal says whether it has run, and what came of it.
//!
//! A message that was interrupted is not run again, since its side effects may have happened.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use clat_protocol::{
    Delivery, Error, ErrorKind, RunEvent, SessionChoice, SessionHandle, WorkspaceHandle,
};
use tokio_util::sync::CancellationToken;

use crate::command::Command;
use crate::messenger::Presence;
use crate::questions;
use crate::remote::{Remote, next_change};
use crate::run::{ChatRun, CurrentRun, prompt_of, turn_of};
use crate::state::{Im, Incoming};

const TYPING_LASTS: Duration = Duration::from_secs(5);

pub(crate) struct Prompts<'a> {
    remote: &'a Remote,
    workspace: &'a dyn WorkspaceHandle,
    current: &'a CurrentRun,
    /// The latest session stays open, so that what was allowed in it lasts to the next message.
    held: Option<Arc<dyn SessionHandle>>,
}

impl<'a> Prompts<'a> {
    pub(crate) fn new(
        remote: &'a Remote,
        workspace: &'a dyn WorkspaceHandle,
        current: &'a CurrentRun,
    ) -> Self {
        Self { remote, workspace, current, held: None }
    }

    pub(crate) async fn deliver(&mut self) {
        let mut changes = self.remote.changes.subscribe();
        loop {
            match self.deliver_next().await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => tracing::warn!(%error, "a chat's prompt will be tried again"),
            }
            next_change(&mut changes).await;
        }
    }

    /// False if there is nothing to do yet.
    pub(crate) async fn deliver_next(&mut self) -> Result<bool, Error> {
        let (remote, project) = (self.remote, self.workspace.project());
        let im = remote.load().await?;
        // What follows a `/stop` must not be what it stops.
        let mut before_stop = im.inbox.iter().take_while(|it| Command::of(it) != Command::Stop);
        let next = before_stop.find(|message| Command::of(message).takes_turn());
        let Some(message) = next.cloned() else { return Ok(false) };
        if Command::of(&message) == Command::New {
            remote.change(move |im| forget_session(im, &message)).await?;
            return Ok(true);
        }
        let refusal = if message.project == project {
            match self.run(&im, &message).await {
                Ok(Some(session)) => return self.settle(&*session, message).await,
                Ok(None) => return Ok(true),
                Err(error) if error.kind == ErrorKind::Closed => return Ok(false),
                Err(error) if error.kind == ErrorKind::Busy => {
                    remote.change(move |im| im.ask_to_wait(&message)).await?;
                    return Ok(false);
                }
                Err(error) => format!("Your message was not sent: {error}."),
            }
        } else {
            format!(
                "CLAT was interrupted in {}, and is serving {project} now. Send this again if it belongs there: {}",
                message.project,
                gist(&message)
            )
        };
        remote.change(move |im| im.reply(&message, &refusal)).await?;
        Ok(true)
    }

    /// Returns the session once the message has run in it. None if it was taken back meanwhile.
    async fn run(
        &mut self,
        im: &Im,
        message: &Incoming,
    ) -> Result<Option<Arc<dyn SessionHandle>>, Error> {
        let usual =
            im.chats.get(&message.user).and_then(|chat| chat.sessions.get(&message.project));
        let session = self.open(message.session.as_ref().or(usual)).await?;
        // Someone may be working in it at the workbench.
        if !session.attach(0).await?.0.activity.is_idle() {
            return Err(Error::busy());
        }
        if message.session.is_some() && turn_of(&*session, &message.id).await?.is_some() {
            return Ok(Some(session));
        }
        let prompt = prompt_of(message, &*self.remote.messenger, &*session).await?;
        let (id, session_id) = (message.id.clone(), session.id().to_owned());
        if !self.remote.change(move |im| place(im, &id, session_id)).await? {
            return Ok(None);
        }
        session.submit(&message.id, prompt, Delivery::Start).await?;

        let (user, stop) = (message.user.clone(), CancellationToken::new());
        let run = ChatRun { user, session: Arc::clone(&session), stop, asked: Vec::new() };
        *self.current.lock() = Some(run.clone());
        self.remote.changes.send_replace(());
        let followed = tokio::select! {
            followed = self.follow(&run, &message.id) => followed,
            never = self.keep_typing(im, &message.user) => never,
        };
        *self.current.lock() = None;
        followed.map(|()| Some(session))
    }

    /// A session that had no turn has left nothing on the disk, and one may have been deleted.
    async fn open(&mut self, id: Option<&String>) -> Result<Arc<dyn SessionHandle>, Error> {
        let held = self.held.as_ref().filter(|held| !held.is_closed());
        if let Some(held) = held.filter(|held| id.is_some_and(|id| id == held.id())) {
            return Ok(Arc::clone(held));
        }
        let choice = id.cloned().map_or(SessionChoice::New, SessionChoice::Id);
        let session = match self.workspace.open(choice).await {
            Err(error) if error.kind == ErrorKind::NotFound => {
                self.workspace.open(SessionChoice::New).await?
            }
            opened => opened?,
        };
        if let Some(earlier) = self.held.replace(Arc::clone(&session))
            && let Err(error) = self.workspace.release(&*earlier).await
        {
            tracing::error!(%error, "a chat's session did not close well");
        }
        Ok(session)
    }

    /// Puts the run's questions to its user, until it ends.
    async fn follow(&self, run: &ChatRun, message_id: &str) -> Result<(), Error> {
        let (mut snapshot, mut events) = run.session.attach(0).await?;
        if snapshot.activity.run.as_deref() != Some(message_id) {
            return Ok(());
        }
        let mut so_far = snapshot.catch_up().into_iter();
        let (mut calls, mut is_stopping) = (HashSet::new(), false);
        loop {
            let event = tokio::select! {
                () = run.stop.cancelled(), if !is_stopping => {
                    is_stopping = true;
                    run.session.cancel().await?;
                    continue;
                }
                event = async { if so_far.len() > 0 { so_far.next() } else { events.next().await } } => event,
            };
            let Some(event) = event.filter(|event| event.outcome().is_none()) else {
                return Ok(());
            };
            // A question of a command at the workbench has someone there to answer it.
            match &event {
                RunEvent::ToolRequested { call, .. } => {
                    calls.insert(call.id.clone());
                }
                RunEvent::ApprovalRequested { request }
                    if request.child.is_some() || calls.contains(&request.call_id) =>
                {
                    self.ask(&run.user, &request.id, questions::of_approval(request)).await;
                }
                RunEvent::FormRequested { form } if !form.is_for_command => {
                    let elsewhere = || format!("A question waits in the workbench: {}", form.title);
                    self.ask(
                        &run.user,
                        &form.id,
                        questions::of_form(form).unwrap_or_else(elsewhere),
                    )
                    .await;
                }
                _ => {}
            }
        }
    }

    async fn ask(&self, user: &str, id: &str, text: String) {
        if let Some(run) = &mut *self.current.lock() {
            run.asked.push(id.into());
        }
        let user = user.to_owned();
        if let Err(error) = self.remote.change(move |im| im.tell(&user, &text)).await {
            tracing::warn!(%error, "a question did not reach the chat");
        }
    }

    async fn keep_typing<Never>(&self, im: &Im, user: &str) -> Never {
        loop {
            if let Some((binding, to)) = im.binding.as_ref().zip(im.address(user)) {
                self.remote.messenger.announce(&binding.credential, Presence::Typing(to)).await;
            }
            tokio::time::sleep(TYPING_LASTS).await;
        }
    }

    /// Answers a message that has run, and with it those that steered its run.
    async fn settle(&self, session: &dyn SessionHandle, message: Incoming) -> Result<bool, Error> {
        let lost = || ErrorKind::Internal.because("the session does not have the message");
        let turn = turn_of(session, &message.id).await?.ok_or_else(lost)?;
        let user = message.user.clone();
        let settle = move |im: &mut Im| {
            im.reply(&message, &turn.reply);
            im.inbox.retain(|each| !turn.message_ids.contains(&each.id));
            let is_unread = |each: &mut Incoming| {
                turn.was_stopped && each.user == message.user && each.session.is_some()
            };
            let unread: Vec<_> = im.inbox.extract_if(.., is_unread).collect();
            for each in &unread {
                im.tell(&message.user, &format!("Not sent: {}", gist(each)));
            }
            (unread, im.clone())
        };
        let (unread, im) = self.remote.change(settle).await?;
        for each in unread {
            session.withdraw(&each.id).await?;
        }
        if let Some(to) = im.address(&user) {
            self.remote.announce(Presence::DoneTyping(to)).await;
        }
        Ok(true)
    }
}

fn forget_session(im: &mut Im, command: &Incoming) {
    if let Some(chat) = im.chats.get_mut(&command.user) {
        chat.sessions.remove(&command.project);
    }
    im.reply(command, "Your next message starts a new session.");
}

/// Notes which session gets a message. False if the message is no longer there.
fn place(im: &mut Im, message_id: &str, session_id: String) -> bool {
    let Some(message) = im.inbox.iter_mut().find(|each| each.id == message_id) else {
        return false;
    };
    message.session = Some(session_id.clone());
    if let Some(chat) = im.chats.get_mut(&message.user) {
        chat.sessions.insert(message.project.clone(), session_id);
    }
    true
}

fn gist(message: &Incoming) -> &str {
    if message.text.trim().is_empty() { "your image" } else { &message.text }
}
