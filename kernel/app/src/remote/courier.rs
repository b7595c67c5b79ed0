//! Takes prompts to their sessions, one run at a time, and brings back the replies.
//!
//! A letter's session is written before a run gets it, and its id is that of its message in the
//! journal. So after a crash the journal says whether it has run, and what came of it.

use std::sync::Arc;
use std::time::Duration;

use clat_protocol::{HistoryEvent, ImageSource, Prompt, TurnOutcome};
use clat_storage::im::{Im, Letter};

use super::command::Command;
use super::{Claim, Ledger, Presence, Remote, news};
use crate::drafts::Submission;
use crate::recorder::Recorder;
use crate::run::Run;
use crate::{Error, Project, RunOptions, SessionChoice};

const TYPING_LASTS: Duration = Duration::from_secs(5);

impl Remote {
    pub(super) async fn deliver(&self, project: &Project) {
        let mut changes = self.changes.subscribe();
        loop {
            // After a failure the letter is still there, and is tried again.
            if !self.deliver_next(project).await.unwrap_or(false) {
                news(&mut changes).await;
            }
        }
    }

    pub(super) async fn submission(
        &self,
        project: &Project,
        letter: &Letter,
    ) -> Result<Submission, Error> {
        project.check_image_count(letter.images.len())?;
        let mut prompt = Prompt::from(&letter.text);
        for image in &letter.images {
            let bytes = self.messenger.download(image).await?;
            let name = format!("image from {}", self.messenger.name());
            prompt.drafts.push(project.stage_image(ImageSource::Bytes { name, bytes }).await?.id);
        }
        let (drafts, submitted) = (prompt.drafts.clone(), project.submit(prompt));
        drafts.iter().for_each(|id| project.discard_image(id));
        Ok(Submission { id: letter.id.clone(), ..submitted? })
    }

    /// False if there is nothing to do yet.
    pub(super) async fn deliver_next(&self, project: &Project) -> Result<bool, Error> {
        let im = self.load().await?;
        // What follows a `/stop` must not be what it stops.
        let mut before_stop =
            im.inbox.iter().take_while(|letter| Command::of(letter) != Command::Stop);
        let next = before_stop.find(|letter| Command::of(letter).takes_turn());
        let Some(letter) = next.cloned() else { return Ok(false) };
        let refusal = match Command::of(&letter) {
            Command::New => {
                let forget = move |im: &mut Im| {
                    im.chats
                        .get_mut(&letter.user)
                        .map(|chat| chat.sessions.remove(&letter.project));
                    im.reply(&letter, "Your next message starts a new session.");
                };
                return self.change(forget).await.map(|()| true);
            }
            _ if letter.project != project.path() => format!(
                "CLAT was interrupted in {}, and is serving {} now. Send this again if it belongs there: {}",
                letter.project,
                project.path(),
                gist(&letter)
            ),
            _ => match self.run_letter(project, &im, &letter).await {
                Ok(()) => return Ok(true),
                Err(Error::Busy) => {
                    return self.change(move |im| im.ask_to_wait(&letter)).await.map(|()| false);
                }
                Err(Error::Closed) => return Ok(false),
                Err(error) => format!("Your message was not sent: {error}."),
            },
        };
        self.change(move |im| im.reply(&letter, &refusal)).await.map(|()| true)
    }

    async fn run_letter(&self, project: &Project, im: &Im, letter: &Letter) -> Result<(), Error> {
        let usual = im.chats.get(&letter.user).and_then(|chat| chat.sessions.get(project.path()));
        let recorder = open(project, letter.session.as_ref().or(usual)).await?;
        if recorder.state().transcript.turn_of(&letter.id).is_some() {
            return self.settle(recorder, letter).await;
        }
        let submission = self.submission(project, letter).await?;
        let (id, session) = (letter.id.clone(), recorder.header.id.clone());
        let take = move |im: &mut Im| {
            let letter = im.inbox.iter_mut().find(|each| each.id == id)?;
            letter.session = Some(session.clone());
            im.chats
                .get_mut(&letter.user)
                .map(|chat| chat.sessions.insert(letter.project.clone(), session))
        };
        // It may have been withdrawn meanwhile.
        if self.change(take).await?.is_none() {
            return Ok(());
        }

        let mut started = None;
        let claim = |run: &Arc<Run>| {
            if run.context.session.recorder.header.id != recorder.header.id {
                return Err(Error::Busy);
            }
            let (user, run) = (letter.user.clone(), Arc::clone(started.insert(Arc::clone(run))));
            *self.claim() = Some(Claim { user, run, asked: Vec::new() });
            self.changes.send_replace(());
            Ok(())
        };
        let launched = project.launch(submission, RunOptions::default(), None, claim).await;
        if let Some(run) = &started {
            self.type_until_end(run, im, &letter.user).await;
        }
        *self.claim() = None;
        launched?;
        let recorder = started.map_or(recorder, |run| Arc::clone(&run.context.session.recorder));
        let settled = self.settle(recorder, letter).await;
        if let Some(to) = im.address(&letter.user) {
            self.announce(Presence::DoneTyping(to)).await;
        }
        settled
    }

    async fn type_until_end(&self, run: &Run, im: &Im, user: &str) {
        let typing = async {
            loop {
                if let Some((binding, to)) = im.binding.as_ref().zip(im.address(user)) {
                    self.messenger.announce(&binding.credential, Presence::Typing(to)).await;
                }
                tokio::time::sleep(TYPING_LASTS).await;
            }
        };
        tokio::select! {
            () = run.ended() => {}
            never = typing => never,
        }
    }

    /// Answers a letter that the journal has, and with it those that steered its run.
    async fn settle(&self, recorder: Arc<Recorder>, letter: &Letter) -> Result<(), Error> {
        let (letter, (reply, was_stopped)) = (letter.clone(), outcome(&recorder, &letter.id));
        let settle = move |im: &mut Im| {
            im.reply(&letter, &reply);
            let has_run = |each: &Letter| recorder.state().transcript.turn_of(&each.id).is_some();
            im.inbox.retain(|each| !has_run(each));
            let is_unread = |each: &mut Letter| {
                was_stopped && each.user == letter.user && each.session.is_some()
            };
            for unread in im.inbox.extract_if(.., is_unread).collect::<Vec<_>>() {
                im.tell(&letter.user, &format!("Not sent: {}", gist(&unread)));
            }
        };
        // The letter stays, so this failure must not read as a refusal of it.
        self.change(settle).await.map_err(|_| Error::Closed)
    }
}

/// A session that had no turn has left nothing on the disk, and one may have been deleted.
async fn open(project: &Project, session: Option<&String>) -> Result<Arc<Recorder>, Error> {
    let switched = match session {
        Some(id) if *id == project.session_id() => Ok(()),
        Some(id) => project.switch_session(SessionChoice::Id(id.clone())).await,
        None => Err(Error::NoSession),
    };
    let is_new = switched.as_ref().is_err_and(Error::is_not_found);
    if is_new { project.switch_session(SessionChoice::New).await } else { switched }?;
    // The workbench may have opened another since.
    let recorder = project.recorder();
    let is_ours = if is_new { !recorder.has_turns() } else { Some(&recorder.header.id) == session };
    if is_ours { Ok(recorder) } else { Err(Error::Busy) }
}

/// The reply to a message, and whether its run was stopped.
fn outcome(recorder: &Recorder, message_id: &str) -> (String, bool) {
    let state = recorder.state();
    let turn = state.transcript.turn_of(message_id);
    let (mut answer, mut ending) = ("Done.", (TurnOutcome::Interrupted, None));
    for entry in state.transcript.entries().iter().filter(|entry| Some(entry.turn) == turn) {
        match &entry.event {
            HistoryEvent::AssistantMessage { text, .. } if !text.trim().is_empty() => answer = text,
            HistoryEvent::TurnEnded { outcome, message } => ending = (*outcome, message.as_deref()),
            _ => {}
        }
    }
    let reply = match ending {
        (TurnOutcome::Completed, _) => answer.into(),
        (TurnOutcome::Cancelled, _) => "Stopped.".into(),
        (TurnOutcome::Failed, why) => format!("The run has failed. {}", why.unwrap_or_default()),
        _ => "CLAT was interrupted while it worked on that. The work so far is kept; tell it to go on.".into(),
    };
    (reply, ending.0 == TurnOutcome::Cancelled)
}

fn gist(letter: &Letter) -> &str {
    if letter.text.trim().is_empty() { "your image" } else { &letter.text }
}
