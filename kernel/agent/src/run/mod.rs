//! A run: from a durable prompt to exactly one terminal event.
//!
//! However the turn stops, by a panic too, the same teardown follows: the queue
//! is closed, children and processes are ended, the turn is closed in the journal, and only
//! then is the outcome announced.

mod calls;
mod deltas;
mod flaws;
mod halt;
mod recovery;
mod repetition;
mod reply;
mod request;
mod results;
mod turn;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clat_journal::closing_entries;
use clat_journal::event::{AbortReason, TurnEndReason};
use clat_protocol::{Error, RunEvent};
use futures_util::FutureExt;
use serde_json::Value;
use tokio::sync::{SetOnce, oneshot};
use tracing::Instrument;

use self::halt::Halt;
use self::turn::Turn;
use crate::drafts::Submission;
use crate::recorder::Record;
use crate::scope::RunScope;

pub struct Run {
    pub scope: Arc<RunScope>,
    /// Set as the run ends, to what hooks are told of its turn if that has completed.
    ending: SetOnce<Option<Value>>,
}

impl Run {
    /// Returns once the prompt is durable. If it cannot be, there is no run and no event.
    pub async fn start(scope: Arc<RunScope>, prompt: Submission) -> Result<Arc<Self>, Error> {
        let run = Arc::new(Self { scope, ending: SetOnce::new() });
        let (admitted, admission) = oneshot::channel();
        let span = tracing::info_span!("run", session = run.scope.session.id());
        let own = Arc::clone(&run);
        // A task of its own, so that a caller which goes away leaves no turn half open.
        let work = async move {
            let mut turn = Turn::new(&own.scope, prompt.text.clone());
            let admission = turn.admit(&prompt).await;
            let has_begun = admission.is_ok();
            admitted.send(admission).ok();
            let completion = if has_begun { own.complete(turn).await } else { None };
            own.ending.set(completion).ok();
        };
        tokio::spawn(work.instrument(span));
        admission.await.map_err(|_| Error::closed())??;
        Ok(run)
    }

    /// Waits for the end. Returns what `after_turn` hooks are told, if the turn has completed.
    pub async fn ended(&self) -> Option<&Value> {
        self.ending.wait().await.as_ref()
    }

    pub fn has_ended(&self) -> bool {
        self.ending.initialized()
    }

    async fn complete(&self, mut turn: Turn<'_>) -> Option<Value> {
        let began = Instant::now();
        let outcome = AssertUnwindSafe(self.within_time(turn.drive())).catch_unwind().await;
        let bug = "CLAT hit a bug of its own. The session is intact.";
        let outcome = outcome.unwrap_or_else(|_| Err(Halt::failed("INTERNAL", bug)));
        let completion = outcome.as_ref().ok().map(|answer| turn.hook_event(answer));
        let (ms, requests) = (began.elapsed().as_millis(), turn.requests);
        tracing::info!(ms, requests, completed = outcome.is_ok(), "run ended");
        self.finish(requests, outcome).await;
        completion
    }

    /// Stops the work as a cancel would, once a run that goes on by itself has had its time.
    async fn within_time(
        &self,
        work: impl Future<Output = Result<String, Halt>>,
    ) -> Result<String, Halt> {
        let Some(auto_run) = self.scope.work.auto_run() else { return work.await };
        let seconds = auto_run.budget.seconds;
        let mut work = std::pin::pin!(work);
        match tokio::time::timeout(Duration::from_secs(seconds), &mut work).await {
            Ok(outcome) => outcome,
            Err(_) => {
                self.scope.cancel.cancel();
                work.await.map_err(|_| Halt::at_cap(seconds, "second"))
            }
        }
    }

    async fn finish(&self, turns: u32, outcome: Result<String, Halt>) {
        let RunScope { session, model, processes, children, cancel, .. } = &*self.scope;
        let unsent = session.queue.close().await;
        cancel.cancel();
        children.close().await;
        processes.close().await;
        session.report_sweeps();
        session.changes.flush().await;
        session.set_running(false);

        let usage = model.spending.usage();
        let failed = |code: &str, message| RunEvent::RunFailed {
            message,
            code: code.into(),
            usage,
            unsent: unsent.clone(),
        };
        let (reason, terminal) = match outcome {
            Ok(output) => {
                (TurnEndReason::Completed, RunEvent::RunCompleted { output, turns, usage })
            }
            Err(Halt::Cancelled) => (
                TurnEndReason::Aborted { reason: AbortReason::User },
                RunEvent::RunCancelled { turns, usage, unsent: unsent.clone() },
            ),
            Err(Halt::OutputLimit) => {
                let message = "The reply was cut off at the model's output limit. Ask it to go on.";
                (TurnEndReason::MaxTokens, failed("MAX_TOKENS", message.into()))
            }
            Err(Halt::Failed(error)) => {
                let terminal = failed(&error.code, error.message.clone());
                (TurnEndReason::Error { error }, terminal)
            }
        };
        let close = |state: &_| Record::of_entries(closing_entries(state, reason)).event(terminal);
        if let Err(error) = session.recorder.commit_from(close).await {
            session.recorder.announce(failed("STORAGE", error.message));
        } else {
            session.changes.settle().await;
        }
    }
}
