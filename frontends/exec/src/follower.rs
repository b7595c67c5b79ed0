//! Shows a project's events, and answers its questions from the terminal.

use clat_app::{Events, Project};
use clat_protocol::{RunEvent, RunOutcome};

use crate::approval::Questions;
use crate::output::Output;
use crate::{Exit, Options};

pub(crate) struct Follower<'a> {
    project: &'a Project,
    events: Events,
    output: Output,
    questions: Questions,
    /// Why the work was cancelled from here, once it has been.
    stopped: Option<Exit>,
}

impl<'a> Follower<'a> {
    pub(crate) fn new(project: &'a Project, options: Options) -> Self {
        let (events, output) = (project.subscribe(), Output::new(options));
        Self { project, events, output, questions: Questions::default(), stopped: None }
    }

    pub(crate) async fn follow_run(&mut self, interrupt: impl Future<Output = u8>) -> Exit {
        let mut interrupt = std::pin::pin!(interrupt);
        loop {
            tokio::select! {
                biased;
                signal = &mut interrupt, if self.stopped.is_none() => self.stop(Exit::Interrupted(signal)),
                outcome = self.step() => match outcome {
                    None => {}
                    Some(RunOutcome::Failed(message)) => return Exit::Failure(message),
                    Some(RunOutcome::Completed | RunOutcome::Cancelled) => return self.stopped.take().unwrap_or(Exit::Success),
                },
            }
        }
    }

    /// Shows and answers whatever comes until `work` is done. An error is how it was interrupted.
    pub(crate) async fn follow<T>(
        &mut self,
        work: impl Future<Output = T>,
        interrupt: impl Future<Output = u8>,
    ) -> Result<T, Exit> {
        let (mut work, mut interrupt) = (std::pin::pin!(work), std::pin::pin!(interrupt));
        loop {
            tokio::select! {
                biased;
                signal = &mut interrupt => return Err(Exit::Interrupted(signal)),
                outcome = &mut work => return Ok(outcome),
                _ = self.step() => {}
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
                // An error means that the run was cancelled first.
                let _ = self.project.answer(&id, answer, "user, at the terminal");
                Ok(())
            }
            written = self.output.release_when_due() => written,
        };
        if let (Err(error), None) = (written, &self.stopped) {
            self.stop(Exit::Failure(format!("cannot write to standard output: {error}")));
        }
        outcome
    }

    fn stop(&mut self, why: Exit) {
        self.stopped = Some(why);
        self.project.cancel();
    }
}
