//! All that cannot wait for a run to end: steering, questions and most commands.

use std::sync::Arc;

use clat_protocol::RunEvent;
use clat_storage::im::{Im, Letter};

use super::command::{Command, HELP};
use super::questions::{self, Question};
use super::{Ledger, Remote, news};
use crate::run::Run;
use crate::{Error, Project};

impl Remote {
    /// Until the project closes.
    pub(super) async fn attend(&self, project: &Project) {
        let mut events = project.subscribe();
        let asking = async {
            while let Some(event) = events.next().await {
                self.hear(project, event).await;
            }
        };
        // Apart, so that no command waits for an image to download. After a failure the
        // letter is still there, and is tried again.
        let obeying = async {
            let mut changes = self.changes.subscribe();
            loop {
                let _ = self.obey(project).await;
                news(&mut changes).await;
            }
        };
        let steering = async {
            let mut changes = self.changes.subscribe();
            loop {
                let _ = self.steer_or_hold(project).await;
                news(&mut changes).await;
            }
        };
        tokio::select! {
            () = asking => {}
            never = obeying => never,
            never = steering => never,
        }
    }

    async fn hear(&self, project: &Project, event: RunEvent) {
        let question = match event {
            RunEvent::ApprovalRequested { request } => Question::Approval(request),
            RunEvent::FormRequested { form } => Question::Form(form),
            RunEvent::ApprovalResolved { id, .. } | RunEvent::FormResolved { id, .. } => {
                let mut claim = self.claim();
                return claim
                    .iter_mut()
                    .for_each(|claim| claim.asked.retain(|each| each.id() != id));
            }
            _ => return,
        };
        let Some(text) = question.text() else { return };
        // It may be a question of a command at the workbench, where someone is there to answer it.
        let user = match self.claim().as_mut().filter(|_| project.commands.is_empty()) {
            Some(claim) if !claim.run.steering.is_sealed() => {
                claim.asked.push(question);
                claim.user.clone()
            }
            _ => return,
        };
        let _ = self.change(move |im| im.tell(&user, &text)).await;
    }

    fn running(&self) -> Option<(String, Arc<Run>)> {
        self.claim().as_ref().map(|claim| (claim.user.clone(), Arc::clone(&claim.run)))
    }

    async fn obey(&self, project: &Project) -> Result<(), Error> {
        let (running, im) = (self.running(), self.load().await?);
        if let Some((_, run)) = running.as_ref().filter(|(user, _)| im.address(user).is_none()) {
            run.cancel.cancel();
        }
        for letter in im.inbox.iter().cloned() {
            let command = Command::of(&letter);
            let run = self.running().filter(|(user, _)| *user == letter.user).map(|(_, run)| run);
            let reply = match &command {
                Command::Prompt | Command::New => continue,
                Command::Stop => {
                    self.change(move |im| stop(im, &letter, run)).await?;
                    continue;
                }
                Command::Status => status(project, &im, &letter.user, run.is_some()),
                Command::Help => HELP.into(),
                Command::Refused(words) => (*words).into(),
                Command::Decide(code, _) | Command::Reply(code, _) => {
                    match self.answer(project, &letter.user, code, &command) {
                        Ok(()) => "Noted.".into(),
                        Err(Error::NotPending) => {
                            "No question of yours is waiting for that answer.".into()
                        }
                        Err(error) => format!("Not taken: {error}."),
                    }
                }
            };
            self.change(move |im| im.reply(&letter, &reply)).await?;
        }
        Ok(())
    }

    /// Gives a run its own user's messages, and tells the others that they wait.
    async fn steer_or_hold(&self, project: &Project) -> Result<(), Error> {
        let Some((owner, run)) = self.running() else { return Ok(()) };
        let mut may_steer = true;
        for letter in self.load().await?.inbox.into_iter().filter(|letter| letter.session.is_none())
        {
            let (command, is_own) = (Command::of(&letter), letter.user == owner);
            if run.cancel.is_cancelled() || (is_own && command == Command::Stop) {
                break;
            } else if !command.takes_turn() || letter.project != project.path() {
                continue;
            }
            may_steer &= !is_own || command == Command::Prompt;
            if !(is_own && may_steer) {
                self.change(move |im| im.ask_to_wait(&letter)).await?;
            } else if let Some(Err(error)) =
                run.cancel.run_until_cancelled(self.steer(project, &run, &letter)).await
            {
                let refusal = format!("Your message was not sent: {error}.");
                self.change(move |im| im.reply(&letter, &refusal)).await?;
            }
        }
        Ok(())
    }

    /// If the run ends without it, the courier finds it missing from the journal and starts another.
    async fn steer(&self, project: &Project, run: &Run, letter: &Letter) -> Result<(), Error> {
        let submission = self.submission(project, letter).await?;
        let (id, session) = (letter.id.clone(), run.context.session.recorder.header.id.clone());
        let take = move |im: &mut Im| {
            let untaken = im.inbox.iter_mut().find(|each| each.id == id && each.session.is_none());
            untaken.map(|letter| letter.session = Some(session))
        };
        if self.change(take).await?.is_some() {
            let _ = run.steering.push(submission);
        }
        Ok(())
    }

    fn answer(
        &self,
        project: &Project,
        user: &str,
        code: &str,
        command: &Command,
    ) -> Result<(), Error> {
        let question = self.claim().as_ref().filter(|claim| claim.user == user).and_then(|claim| {
            claim.asked.iter().find(|each| each.code().eq_ignore_ascii_case(code)).cloned()
        });
        let actor = format!("{user}, on {}", self.messenger.name());
        match (question, command) {
            (Some(Question::Approval(request)), Command::Decide(_, answer)) => {
                project.answer(&request.id, answer.clone(), &actor)
            }
            (
                Some(Question::Form(form)),
                Command::Decide(_, clat_protocol::Answer::Deny { .. }),
            ) => project.reply(&form.id, None, &actor),
            (Some(Question::Form(form)), Command::Reply(_, text)) => {
                project.reply(&form.id, Some(vec![questions::value(&form, text)]), &actor)
            }
            _ => Err(Error::NotPending),
        }
    }
}

/// It also takes back what its sender has waiting. A run that stops says so itself.
fn stop(im: &mut Im, stop: &Letter, run: Option<Arc<Run>>) {
    let Some(end) = im.inbox.iter().position(|letter| letter.id == stop.id) else { return };
    let is_placed = |letter: &Letter| letter.user == stop.user && letter.session.is_some();
    // Its run is about to start, and will be stopped then.
    if run.is_none() && im.inbox[..end].iter().any(is_placed) {
        return;
    }
    let is_waiting = |letter: &mut Letter| letter.user == stop.user && letter.session.is_none();
    let reply = match im.inbox.extract_if(..end, is_waiting).count() {
        0 if run.is_some() => String::new(),
        0 => "You have nothing running.".into(),
        count => format!("Stopped, and took back the messages that were waiting: {count}."),
    };
    im.reply(stop, &reply);
    run.inspect(|run| run.cancel.cancel());
}

fn status(project: &Project, im: &Im, user: &str, is_running: bool) -> String {
    let session = im.chats.get(user).and_then(|chat| chat.sessions.get(project.path()));
    let session = match session {
        None => "none yet".into(),
        Some(id) if *id == project.session_id() => format!("{id}\nMode: {}", project.mode()),
        Some(id) => id.clone(),
    };
    format!(
        "Project: {}\nModel: {}\nSession: {session}\n{}",
        project.path(),
        project.model().model,
        if is_running { "Your task is running." } else { "You have nothing running." }
    )
}
