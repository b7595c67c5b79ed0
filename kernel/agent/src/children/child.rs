//! One child, from opening its session to its report.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clat_host::{ChildReport, ChildTask};
use clat_journal::event::{self, TitleSource};
use clat_journal::message::Message;
use clat_journal::{Event, PastChange};
use clat_protocol::{Error, Events, HistoryEvent, RunEvent, RunOutcome, one_line};
use tokio_util::sync::CancellationToken;

use super::sessions::{ChildSession, ChildSessions};
use crate::blocking::blocking;
use crate::context::Spending;
use crate::drafts::Submission;
use crate::recorder::Record;
use crate::scope::RunScope;
use crate::session::{SessionState, kept, kept_changes, titled};

const MAX_ANSWER_BYTES: usize = 32 << 10;
const MAX_PROGRESS_CHARS: usize = 200;
const TICK: Duration = Duration::from_millis(250);
/// After this part of its time, a child is told to report.
const LAST_CALL_AT: f64 = 0.85;
const LAST_CALL: &str =
    "Your time is nearly up. Call no more tools, and report now what you have done.";

pub(super) struct Child {
    pub(super) sessions: Arc<dyn ChildSessions>,
    pub(super) parent: Arc<RunScope>,
    pub(super) call_id: Option<String>,
    pub(super) package: String,
    pub(super) task: ChildTask,
    pub(super) worktree: Option<String>,
    pub(super) pool: Arc<Spending>,
    pub(super) stop: CancellationToken,
}

impl Child {
    pub(super) async fn open(&self) -> Result<Arc<dyn ChildSession>, String> {
        let RunScope { session, environment, cancel, .. } = &*self.parent;
        let header = session.recorder.header.child();
        let opened =
            self.sessions.open_child(header, environment, self.worktree.clone(), cancel.clone());
        opened.await.map_err(|error| format!("It was not started: {error}."))
    }

    pub(super) async fn run(self, session: Arc<dyn ChildSession>) -> ChildReport {
        let (began, state) = (Instant::now(), session.state());
        let (mut tokens, mut adopted) = (0, 0);
        let (_, events) = state.feed.attach();
        self.show("started");
        let trouble = match self.start(&*session).await {
            Ok(scope) => {
                let trouble = self.follow(&scope, events, &mut adopted).await;
                tokens = scope.model.spending.charged();
                self.note_usage(&scope);
                trouble
            }
            Err(trouble) => Some(trouble),
        };
        let closed = self.sessions.close_child(state.id()).await;
        let trouble = trouble.or(closed.err().map(|error| error.message));
        self.adopt_changes(state, &mut adopted).await;
        self.show(trouble.as_deref().unwrap_or("done"));
        let time_ms = began.elapsed().as_millis() as u64;
        let mut report = ChildReport { trouble, tokens, time_ms, ..self.report_of(state) };
        self.settle_worktree(&mut report).await;
        report
    }

    async fn start(&self, session: &dyn ChildSession) -> Result<Arc<RunScope>, String> {
        let (task, recorder) = (&self.task, &session.state().recorder);
        let blank = session.scope().map_err(|error| error.message)?;
        let scope = self.parent.delegate(&blank, &self.package, task, &self.pool)?;
        recorder.set_mode(self.parent.session.recorder.mode());
        recorder.record(kept(&self.package, task.values.clone(), Vec::new()));
        let started = session.start(Arc::clone(&scope), Submission::of_text(task.prompt.clone()));
        // The start may wait for MCP servers.
        let cancelling = async {
            self.stopped().await;
            scope.cancel.cancel();
            std::future::pending().await
        };
        let started: Result<_, Error> = tokio::select! {
            started = started => started,
            never = cancelling => never,
        };
        started.map_err(|error| error.message)?;
        let title = format!("{}: {}", task.label, one_line(&task.prompt, 60));
        recorder.record(titled(&title, TitleSource::User, Vec::new()));
        Ok(scope)
    }

    async fn stopped(&self) {
        self.stop.run_until_cancelled(self.parent.cancel.cancelled()).await;
    }

    /// Shows the child's calls until its run ends, and returns why it did not finish.
    async fn follow(
        &self,
        scope: &RunScope,
        mut events: Events,
        adopted: &mut usize,
    ) -> Option<String> {
        let seconds = self.task.seconds.unwrap_or(self.parent.preferences.child_seconds);
        let (limit, mut used) = (Duration::from_secs(seconds), Duration::ZERO);
        let mut ticks = tokio::time::interval_at((Instant::now() + TICK).into(), TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let outcome = loop {
            tokio::select! {
                event = events.next() => match event {
                    None => break RunOutcome::Cancelled,
                    Some(RunEvent::ToolRequested { caption, .. }) => self.show(&caption.in_progress()),
                    Some(RunEvent::ToolFinished { .. }) => self.adopt_changes(&scope.session, adopted).await,
                    Some(event) => if let Some(outcome) = event.outcome() {
                        break outcome;
                    },
                },
                () = self.stopped(), if !scope.cancel.is_cancelled() => scope.cancel.cancel(),
                _ = ticks.tick() => used = count_time(scope, used, limit),
            }
        };
        match outcome {
            RunOutcome::Completed => None,
            RunOutcome::Failed(message) => Some(message),
            RunOutcome::Cancelled if used >= limit => {
                Some(format!("It ran out of its {seconds} seconds."))
            }
            RunOutcome::Cancelled => Some("It was cancelled.".into()),
        }
    }

    /// What a child changes in its parent's checkout is the parent's to show and to undo.
    /// `adopted` counts the changes that the parent has already.
    async fn adopt_changes(&self, child: &SessionState, adopted: &mut usize) {
        let changes: Vec<_> = child
            .recorder
            .state()
            .changes
            .iter()
            .skip(*adopted)
            .map(|it| it.file.clone())
            .collect();
        if changes.is_empty() || self.worktree.is_some() {
            return;
        }
        *adopted += changes.len();
        let (parent, record) =
            (Arc::clone(&self.parent.session), kept_changes(&self.package, changes.clone()));
        if let Ok(Err(error)) = blocking(move || Ok(parent.changes.snapshots.hold(&changes))).await
        {
            tracing::warn!(%error, "only a child holds the versions of its changes");
        }
        self.parent.session.recorder.record(record);
    }

    /// Removes a worktree in which the child has left nothing.
    async fn settle_worktree(&self, report: &mut ChildReport) {
        let Some(name) = self.worktree.clone() else { return };
        let worktrees = self.parent.environment.worktrees.clone();
        let settled = blocking(move || {
            let worktree = worktrees.find(&name)?;
            let changed = worktree.changed()?;
            let is_removed = changed.is_empty() && worktree.remove(false).is_ok();
            Ok((changed, is_removed))
        });
        report.worktree = self.worktree.clone();
        match settled.await {
            Ok((changed, is_removed)) => {
                report.changed = changed.iter().map(|path| path.to_string_lossy().into()).collect();
                report.worktree.take_if(|_| is_removed);
            }
            // The list from the child's journal stands.
            Err(error) => tracing::warn!(%error, "a child's worktree was not looked into"),
        }
        // After a cancel, nobody takes the report.
        if let Some(name) = report.worktree.as_ref().filter(|_| self.parent.cancel.is_cancelled()) {
            let label = &self.task.label;
            let message =
                format!("The work of {label} is kept. `/worktree merge {name}` brings it here.");
            self.parent.session.recorder.notify(message);
        }
    }

    fn note_usage(&self, scope: &RunScope) {
        let usage = scope.model.spending.usage();
        if usage.total() > 0 {
            let sampled =
                event::Sampled { package: self.package.clone(), route: scope.model.route(), usage };
            self.parent.session.recorder.record(Record::default().entry(Event::Sampled(sampled)));
        }
    }

    fn show(&self, what: &str) {
        let Some(call_id) = self.call_id.clone() else { return };
        let line = one_line(&format!("{}: {what}", self.task.label), MAX_PROGRESS_CHARS);
        self.parent.session.recorder.announce(RunEvent::ToolOutput { call_id, text: line + "\n" });
    }

    fn report_of(&self, child: &SessionState) -> ChildReport {
        let value = |key: &String| Some((key.clone(), child.value(&self.package, key)?));
        let mut report = ChildReport {
            id: child.id().into(),
            label: self.task.label.clone(),
            values: self.task.values.keys().filter_map(value).collect(),
            ..ChildReport::default()
        };
        let state = child.recorder.state();
        for entry in state.transcript.entries() {
            match &entry.event {
                HistoryEvent::AssistantMessage { text, .. } if !text.trim().is_empty() => {
                    report.answer = text[..text.floor_char_boundary(MAX_ANSWER_BYTES)].into();
                }
                HistoryEvent::ToolRequested { .. } => report.calls += 1,
                _ => {}
            }
        }
        let files = state.changes.iter().map(|PastChange { file, .. }| file);
        let paths: BTreeSet<_> =
            files.filter(|it| !it.is_of_folder()).map(|it| it.path.clone()).collect();
        report.changed = paths.into_iter().collect();
        report
    }
}

/// Adds a tick to the time `used`, unless a question waits for the user, and acts on the limit.
fn count_time(scope: &RunScope, used: Duration, limit: Duration) -> Duration {
    if scope.top().session.feed.has_questions() {
        return used;
    }
    let (now, last_call) = (used + TICK, limit.mul_f64(LAST_CALL_AT));
    if now >= limit {
        scope.cancel.cancel();
    } else if used < last_call && now >= last_call {
        let entry = Event::UserMessage(Message::notice(LAST_CALL));
        scope.session.tell_model_later(Record::default().entry(entry));
    }
    now
}
