//! The run scope: from a durable prompt to exactly one terminal event.
//!
//! However the turn stops, by a panic too, the same teardown follows: steering
//! is sealed, processes are ended, the turn is closed in the journal, and only
//! then is the outcome announced.

mod calls;
mod gate;
mod repetition;
mod reply;
mod steering;
mod turn;

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use clat_journal::closing_entries;
use clat_journal::event::{AbortReason, Failure, TurnEndReason};
use clat_process::ProcessScope;
use clat_protocol::RunEvent;
use clat_storage::Preferences;
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use self::steering::Steering;
use self::turn::Turn;
use crate::Error;
use crate::approvals::Approvals;
use crate::context::Context;
use crate::drafts::Submission;
use crate::kernel::Kernel;
use crate::recorder::{Record, Recorder};

/// Facts about the frontend. What follows from them is the kernel's to decide.
#[derive(Clone, Copy, Debug)]
pub struct RunOptions {
    /// A person is there to answer questions.
    pub attended: bool,
    /// The user has said yes in advance. Secret files and protected paths still ask.
    pub assume_yes: bool,
    /// Follow the session's mode. Otherwise every side effect asks.
    pub use_mode: bool,
    /// The project stays open afterwards, so there is time for work in the background.
    pub stays_open: bool,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self { attended: true, assume_yes: false, use_mode: true, stays_open: true }
    }
}

pub(crate) struct Run {
    kernel: Arc<Kernel>,
    session: Arc<Recorder>,
    pub(crate) context: Arc<Context>,
    options: RunOptions,
    preferences: Preferences,
    processes: Arc<ProcessScope>,
    pub(crate) cancel: CancellationToken,
    pub(crate) steering: Steering,
    pub(crate) approvals: Approvals,
    ended: CancellationToken,
    /// What hooks are told of the turn, once it has completed.
    pub(crate) completion: OnceLock<Value>,
}

/// Why a turn stopped short of an answer.
enum Halt {
    Cancelled,
    OutputLimit,
    Failed(Failure),
}

impl Halt {
    fn failed(code: &str, message: impl Into<String>) -> Self {
        Self::Failed(Failure { message: message.into(), code: code.into(), status: None })
    }
}

impl From<clat_protocol::Failure> for Halt {
    fn from(failure: clat_protocol::Failure) -> Self {
        Self::Failed((&failure).into())
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::failed("STORAGE", error.to_string())
    }
}

impl Run {
    pub(crate) fn new(
        context: Arc<Context>,
        preferences: Preferences,
        options: RunOptions,
    ) -> Arc<Self> {
        Arc::new(Self {
            kernel: Arc::clone(&context.kernel),
            session: Arc::clone(&context.session.recorder),
            processes: Arc::new(context.session.processes.scope()),
            cancel: context.cancel.clone(),
            context,
            options,
            preferences,
            steering: Steering::default(),
            approvals: Approvals::default(),
            ended: CancellationToken::new(),
            completion: OnceLock::new(),
        })
    }

    /// Returns once the prompt is durable. If it cannot be, there is no run and no event.
    pub(crate) async fn start(self: Arc<Self>, submission: Submission) -> Result<(), Error> {
        let (admitted, admission) = oneshot::channel();
        tokio::spawn(async move {
            let _ended = self.ended.clone().drop_guard();
            let mut turn = Turn::new(&self);
            if let Err(error) = turn.admit(&submission).await {
                self.steering.seal();
                let _ = admitted.send(Err(error));
                return;
            }
            let _ = admitted.send(Ok(()));
            let outcome =
                AssertUnwindSafe(turn.drive()).catch_unwind().await.unwrap_or_else(|_| {
                    Err(Halt::failed(
                        "INTERNAL",
                        "CLAT hit a bug of its own. The session is intact.",
                    ))
                });
            if let Ok(answer) = &outcome {
                let event = json!({ "turn": turn.number(), "prompt": submission.prompt.text, "answer": answer });
                self.completion.get_or_init(|| event);
            }
            self.finish(&turn, outcome).await;
        });
        admission.await.unwrap_or(Err(Error::Closed))
    }

    pub(crate) async fn ended(&self) {
        self.ended.cancelled().await;
    }

    async fn finish(&self, turn: &Turn<'_>, outcome: Result<String, Halt>) {
        let unsent = self.steering.seal();
        self.cancel.cancel();
        self.processes.close().await;

        let (turns, usage) = (turn.requests, self.context.spending.usage());
        let failed = |message| RunEvent::RunFailed { message, usage, unsent: unsent.clone() };
        let (reason, terminal) = match outcome {
            Ok(output) => {
                (TurnEndReason::Completed, RunEvent::RunCompleted { output, turns, usage })
            }
            Err(Halt::Cancelled) => (
                TurnEndReason::Aborted { reason: AbortReason::User },
                RunEvent::RunCancelled { turns, usage, unsent: unsent.clone() },
            ),
            Err(Halt::OutputLimit) => (
                TurnEndReason::MaxTokens,
                failed(
                    "The reply was cut off at the model's output limit. Ask it to go on.".into(),
                ),
            ),
            Err(Halt::Failed(error)) => {
                let terminal = failed(error.message.clone());
                (TurnEndReason::Error { error }, terminal)
            }
        };
        let closed = self.session.commit_from(|state| {
            closing_entries(state, reason)
                .into_iter()
                .fold(Record::default(), Record::entry)
                .event(terminal)
        });
        if let Err(error) = closed.await {
            self.session.announce(failed(error.to_string()));
        }
    }
}
