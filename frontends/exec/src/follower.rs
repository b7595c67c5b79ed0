//! Shows a session's events, and answers its questions from the terminal.

use std::sync::Arc;

use clat_commands::Client;
use clat_protocol::{
    Command, CommandOutcome, Error, Events, Prompt, Response, RunEvent, RunOutcome, SessionHandle,
};

use crate::approval::Questions;
use crate::output::Output;
use crate::{Exit, Options};

pub(crate) struct Follower {
    session: Arc<dyn SessionHandle>,
    events: Events,
    output: Output,
    questions: Questions,
    /// Why the work was cancelled from here, once it has been.
    stopped: Option<Exit>,
}

impl Follower {
    /// Puts the session in the mode that `options` give.
    pub(crate) async fn attach(
        session: Arc<dyn SessionHandle>,
        options: Options,
    ) -> Result<Self, Error> {
        if let Some(mode) = options.mode {
            session.command(Command::SetMode(mode)).await?;
        }
        let (_, events) = session.attach(0).await?;
        let output = Output::new(options);
        Ok(Self { session, events, output, questions: Questions::default(), stopped: None })
    }

    pub(crate) async fn follow_run(&mut self, interrupt: impl Future<Output = u8>) -> Exit {
        let mut interrupt = std::pin::pin!(interrupt);
        loop {
            tokio::select! {
                biased;
                signal = &mut interrupt, if self.stopped.is_none() => self.stop(Exit::Interrupted(signal)).await,
                outcome = self.step() => match outcome {
                    None => {}
                    Some(RunOutcome::Failed(message)) => return Exit::Failure(message),
                    Some(RunOutcome::Completed) => return self.stopped.take().unwrap_or(Exit::Success),
                    Some(RunOutcome::Cancelled) => {
                        let elsewhere = || Exit::Failure("the run was cancelled from another process".into());
                        return self.stopped.take().unwrap_or_else(elsewhere);
                    }
                },
            }
        }
    }

    pub(crate) fn last_words(&self) -> &str {
        self.output.last_words.trim_end()
    }

    /// Runs a slash command, and its sequel in the session that it leads to.
    pub(crate) async fn run_line(
        &mut self,
        client: &Client,
        line: Prompt,
        mut interrupt: impl Future<Output = u8> + Unpin,
    ) -> Result<Result<CommandOutcome, Error>, Exit> {
        let outcome = self.follow(client.run(line), &mut interrupt).await?;
        let Ok(CommandOutcome { sequel: Some(sequel), .. }) = outcome else { return Ok(outcome) };
        self.session = client.session();
        (_, self.events) = self.session.attach(0).await.map_err(|it| Exit::Failure(it.message))?;
        self.follow(client.run(&sequel), interrupt).await
    }

    /// Shows and answers whatever comes until `work` is done. An error is how it was interrupted.
    pub(crate) async fn follow<T>(
        &mut self,
        work: impl Future<Output = T>,
        interrupt: impl Future<Output = u8>,
    ) -> Result<T, Exit> {
        let (mut work, mut interrupt) = (std::pin::pin!(work), std::pin::pin!(interrupt));
        loop {
            // A command that leads to another session closes this one.
            let is_closed = self.session.is_closed();
            tokio::select! {
                biased;
                signal = &mut interrupt => return Err(Exit::Interrupted(signal)),
                outcome = &mut work => return Ok(outcome),
                _ = self.step(), if !is_closed => {}
            }
        }
    }

    /// Deals with one event or answer, and says so if that ended the run.
    async fn step(&mut self) -> Option<RunOutcome> {
        let mut outcome = None;
        let written = tokio::select! {
            biased;
            event = self.events.next() => match event {
                None => return Some(RunOutcome::Failed("the run vanished".into())),
                // The stream opens with the run, and the flag has said this already.
                Some(RunEvent::ModeChanged { .. }) => Ok(()),
                Some(event) => {
                    outcome = event.outcome();
                    self.questions.update(&event);
                    self.output.show(&event)
                }
            },
            (id, answer) = self.questions.answered() => {
                let answered = self.session.answer(&id, Response::Approval(answer), "user, at the terminal");
                if let Err(error) = answered.await {
                    tracing::debug!(%error, "an answer came too late");
                }
                Ok(())
            }
            written = self.output.release_when_due() => written,
        };
        if let (Err(error), None) = (written, &self.stopped) {
            self.stop(Exit::Failure(format!("cannot write to standard output: {error}"))).await;
        }
        outcome
    }

    pub(crate) async fn stop(&mut self, why: Exit) {
        self.stopped = Some(why);
        if let Err(error) = self.session.cancel().await {
            tracing::warn!(%error, "the run was not cancelled");
        }
    }

    /// The warnings among the events that are left once the session has closed.
    pub(crate) fn last_notices(mut self) -> Vec<String> {
        let mut notices = Vec::new();
        while let Some(event) = self.events.next_ready() {
            if let RunEvent::Notice { message } = event {
                notices.push(message);
            }
        }
        notices
    }
}
