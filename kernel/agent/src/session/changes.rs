//! Puts what commands, jobs and servers do to files into the session's journal.
//!
//! A call that starts such work opens a span, and gets what has changed by its end. The span stays
//! open while jobs run, and what they change between calls is *flushed* into an entry of its own.

use std::sync::Arc;

use clat_host::{CallEffects, OpenSpan};
use clat_permission::Deletion;
use clat_process::ProcessService;
use clat_protocol::FileChange;
use clat_snapshot::{Assessment, Limits, SessionSnapshots, SnapshotError, in_words};
use clat_storage::Preferences;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::kept_changes;
use crate::blocking::blocking;
use crate::recorder::Recorder;

pub struct ChangeTracker {
    pub snapshots: SessionSnapshots,
    recorder: Arc<Recorder>,
    processes: Arc<ProcessService>,
    /// Each call that has opened the span holds a clone.
    span: OpenSpan,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    quota: u64,
    /// A span is open, or one has changes that could not be stored yet.
    is_open: bool,
    /// It has stayed open for a job that outlives its run, so the user may be at work too.
    is_uncertain: bool,
    has_heartbeat: bool,
    /// The user has agreed to go on although some files have no room in the store.
    accepts_gaps: bool,
}

impl ChangeTracker {
    pub(super) fn new(
        snapshots: SessionSnapshots,
        recorder: Arc<Recorder>,
        processes: Arc<ProcessService>,
    ) -> Self {
        Self { snapshots, recorder, processes, span: OpenSpan::default(), state: Mutex::default() }
    }

    pub fn follow(&self, preferences: &Preferences) {
        self.state.lock().quota = preferences.snapshot_bytes();
    }

    /// It blocks.
    pub(crate) fn assess(&self, deletions: &[Deletion], cancel: &CancellationToken) -> Assessment {
        // What jobs have made so far is theirs, and must not pass for the user's files.
        self.flush_if_uncertain();
        let limits = Limits { is_cancelled: &|| cancel.is_cancelled(), ..self.limits() };
        let assessment = self.snapshots.assess(deletions, limits);
        let without_room = if self.state.lock().accepts_gaps { 0 } else { assessment.without_room };
        Assessment { without_room, ..assessment }
    }

    pub(crate) fn accept_gaps(&self) {
        self.state.lock().accepts_gaps = true;
    }

    /// It blocks. After an error the span is open too, and covers what it can.
    pub(crate) fn open_span(
        self: &Arc<Self>,
        cancel: &CancellationToken,
    ) -> (OpenSpan, Result<(), SnapshotError>) {
        let span = self.span.clone();
        self.flush_if_uncertain();
        let begun = self
            .snapshots
            .begin(Limits { is_cancelled: &|| cancel.is_cancelled(), ..self.limits() });
        self.state.lock().is_open = true;
        self.start_heartbeat();
        (span, begun)
    }

    /// Adds what has changed to a call's effects, and returns a line on it for the model.
    /// A call that `may_poll` has the changes of the jobs that it has waited for.
    pub(crate) async fn close_span(
        self: &Arc<Self>,
        effects: &mut CallEffects,
        may_poll: bool,
        is_uncertain: bool,
    ) -> Option<String> {
        let has_opened = effects.span.take().is_some();
        if !(has_opened || (may_poll && self.state.lock().is_open)) {
            return None;
        }
        let is_uncertain = is_uncertain || (!has_opened && self.state.lock().is_uncertain);
        let this = Arc::clone(self);
        let taken = blocking(move || {
            let changes = this.take(is_uncertain);
            Ok((this.snapshots.draw(&changes), changes))
        });
        let (diffs, changes) = taken.await.ok()?;
        let words = in_words(&changes);
        effects.diffs.extend(diffs);
        effects.changes.extend(changes);
        words
    }

    /// Records what jobs have changed since the last call.
    pub async fn flush(self: &Arc<Self>) {
        if self.state.lock().is_open {
            let this = Arc::clone(self);
            tokio::task::spawn_blocking(move || this.flush_blocking()).await.ok();
        }
    }

    pub(crate) fn flush_blocking(&self) {
        let State { is_open, is_uncertain, .. } = *self.state.lock();
        if is_open {
            self.recorder.record(kept_changes("", self.take(is_uncertain)));
        }
    }

    /// Call it after a commit of the journal, when no call has changes that it has yet to record.
    pub(crate) async fn settle(self: &Arc<Self>) {
        if let Err(error) = self.snapshots.settle() {
            tracing::warn!(%error, "a session's marker was not moved on");
        }
        if self.snapshots.has_stored() {
            let (this, quota) = (Arc::clone(self), self.limits().quota);
            if let Ok(Err(error)) = blocking(move || Ok(this.snapshots.tidy(quota))).await {
                tracing::warn!(%error, "the snapshots were not swept");
            }
        }
    }

    pub(super) fn limits(&self) -> Limits<'static> {
        Limits { quota: self.state.lock().quota, is_cancelled: &|| false }
    }

    fn flush_if_uncertain(&self) {
        if self.state.lock().is_uncertain {
            self.flush_blocking();
        }
    }

    fn take(&self, is_uncertain: bool) -> Vec<FileChange> {
        let has_lasting_jobs = self.processes.has_lasting_jobs();
        let stays_open = self.span.has_other_holders() || self.processes.has_running_jobs();
        let taken = self.snapshots.take(stays_open, !is_uncertain, self.limits());
        let mut state = self.state.lock();
        (state.is_open, state.is_uncertain) = (stays_open || taken.is_err(), has_lasting_jobs);
        drop(state);
        let mut changes = taken.unwrap_or_else(|error| {
            if self.recorder.state().is_in_turn() {
                self.recorder.notify(format!(
                    "What has just changed cannot be undone until this is mended: {error}."
                ));
            }
            Vec::new()
        });
        changes.iter_mut().for_each(|change| change.uncertain = is_uncertain);
        changes
    }

    fn start_heartbeat(self: &Arc<Self>) {
        if std::mem::replace(&mut self.state.lock().has_heartbeat, true) {
            return;
        }
        let weak = Arc::downgrade(self);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(SessionSnapshots::HEARTBEAT).await;
                let Some(this) = weak.upgrade() else { return };
                let mut state = this.state.lock();
                if !state.is_open {
                    state.has_heartbeat = false;
                    return;
                }
                drop(state);
                this.snapshots.beat();
            }
        });
    }
}
