//! All that cannot wait for a run to end: steering, questions and most commands.

use std::sync::Arc;

use clat_protocol::RunEvent;
use clat_storage::im::{Im, Letter, Place};

use super::command::{Command, HELP};
use super::questions::{self, Question};
use super::{Ledger, Remote, news};
use crate::run::Run;
use crate::{Error, Project};

impl Remote {
    /// Until the project closes.
    pub(super) async fn attend(&self, project: &Project) {
        let (mut events, mut changes) = (project.subscribe(), self.changes.subscribe());
        let asking = async {
            while let Some(event) = events.next().await {
                self.hear(project, event).await;
            }
        };
        let sorting = async {
            loop {
                // After a failure the letter is still there, and is tried again.
                let _ = self.sort(project).await;
                news(&mut changes).await;
            }
        };
        tokio::select! {
            () = asking => {}
            never = sorting => never,
        }
    }

    async fn hear(&self, project: &Project, event: RunEvent) {
        let question = match event {
            RunEvent::ApprovalRequested { request } => Question::Approval(request),
            RunEvent::FormRequested { form } => Question::Form(form),
            RunEvent::ApprovalResolved { id, .. } | RunEvent::FormResolved { id } => {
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

    async fn sort(&self, project: &Project) -> Result<(), Error> {
        let running =
            self.claim().as_ref().map(|claim| (claim.user.clone(), Arc::clone(&claim.run)));
        let im = self.load().await?;
        let run_of =
            |user: &str| running.as_ref().filter(|(owner, _)| owner == user).map(|(_, run)| run);
        if let Some((_, run)) = running.as_ref().filter(|(user, _)| im.address(user).is_none()) {
            run.cancel.cancel();
        }
        let mut may_steer = true;
        for letter in im.inbox.iter().filter(|letter| letter.place.is_none()).cloned() {
            let (command, run) = (Command::of(&letter), run_of(&letter.user));
            let reply = match (&command, run) {
                (Command::Prompt, Some(run)) if may_steer => {
                    match self.steer(project, run, &letter).await {
                        Ok(()) => continue,
                        Err(error) => format!("Your message was not sent: {error}."),
                    }
                }
                (Command::Prompt | Command::New, _) => {
                    may_steer &= run.is_none();
                    if running.is_some() && !letter.was_told_to_wait {
                        self.change(move |im| im.ask_to_wait(&letter)).await?;
                    }
                    continue;
                }
                (Command::Stop, _) => {
                    let (run, was_running) = (run.cloned(), run.is_some());
                    self.change(move |im| withdraw_before(im, &letter, was_running)).await?;
                    run.inspect(|run| run.cancel.cancel());
                    return Ok(());
                }
                (Command::Status, _) => status(project, &im, &letter.user, run.is_some()),
                (Command::Help, _) => HELP.into(),
                (Command::Refused(words), _) => (*words).into(),
                (Command::Decide(code, _) | Command::Reply(code, _), _) => {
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

    /// If the run ends without it, the courier finds it missing from the journal and starts another.
    async fn steer(&self, project: &Project, run: &Run, letter: &Letter) -> Result<(), Error> {
        let submission = self.submission(project, letter).await?;
        let session = run.context.session.recorder.header.id.clone();
        let (id, place) = (letter.id.clone(), Place { project: project.path().into(), session });
        let take = move |im: &mut Im| {
            let untaken = im.inbox.iter_mut().find(|each| each.id == id && each.place.is_none());
            untaken.map(|letter| letter.place = Some(place))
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
        match (question, command) {
            (Some(Question::Approval(request)), Command::Decide(_, answer)) => {
                let actor = format!("{user}, on {}", self.messenger.name());
                project.answer(&request.id, answer.clone(), &actor)
            }
            (
                Some(Question::Form(form)),
                Command::Decide(_, clat_protocol::Answer::Deny { .. }),
            ) => project.reply(&form.id, None),
            (Some(Question::Form(form)), Command::Reply(_, text)) => {
                project.reply(&form.id, Some(vec![questions::value(&form, text)]))
            }
            _ => Err(Error::NotPending),
        }
    }
}

/// `/stop` also takes back what its sender has waiting. A run that stops says so itself.
fn withdraw_before(im: &mut Im, stop: &Letter, was_running: bool) {
    let Some(end) = im.inbox.iter().position(|letter| letter.id == stop.id) else { return };
    let is_waiting = |letter: &mut Letter| letter.user == stop.user && letter.place.is_none();
    let reply = match im.inbox.extract_if(..end, is_waiting).count() {
        0 if was_running => String::new(),
        0 => "You have nothing running.".into(),
        count => format!("Stopped, and took back the messages that were waiting: {count}."),
    };
    im.reply(stop, &reply);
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
