//! A session's row among the live ones.

use std::collections::HashMap;
use std::sync::Arc;

use clat_agent::blocking;
use clat_journal::State;
use clat_protocol::{
    Error, HistoryEntry, HistoryEvent, LiveSession, SessionInfo, TurnOutcome, one_line,
};
use clat_snapshot::GitStatus;
use parking_lot::Mutex;

use super::core::Core;
use super::reports::spans;

const MAX_STEP_CHARS: usize = 200;

/// A file's revisions before and after the session's changes.
type Revisions = [Option<String>; 2];

/// The lines added and removed in each file, so that a poll compares only what has changed anew.
#[derive(Default)]
pub(super) struct LineCounts(Mutex<HashMap<Revisions, [usize; 2]>>);

pub(super) async fn row(
    core: Arc<Core>,
    counts: Arc<LineCounts>,
    info: SessionInfo,
) -> Result<LiveSession, Error> {
    blocking(move || {
        let [lines_added, lines_removed] = counts.total(&core);
        let is_failure = |it: &HistoryEntry| {
            matches!(it.event, HistoryEvent::TurnEnded { outcome: TurnOutcome::Failed, .. })
        };
        let has_failed =
            core.state.recorder.state().transcript.entries().last().is_some_and(is_failure);
        let step = core.state.feed.step().or_else(|| last_words(&core.state.recorder.state()));
        Ok(LiveSession {
            info,
            depth: 0,
            branch: GitStatus::branch(&core.environment().fence),
            step: step.map(|step| one_line(&step, MAX_STEP_CHARS)),
            has_failed,
            lines_added,
            lines_removed,
            questions: core.state.feed.questions(),
        })
    })
    .await
}

impl LineCounts {
    fn total(&self, core: &Core) -> [usize; 2] {
        let files: Vec<_> = spans(&core.state.recorder.state())
            .map(|(first, last)| (first.clone(), last.file.clone()))
            .collect();
        let mut counts = self.0.lock();
        let (earlier, mut total) = (std::mem::take(&mut *counts), [0, 0]);
        for (first, last) in files {
            let revisions = [first.before.clone(), last.after.clone()];
            let known = earlier.get(&revisions).copied();
            let lines =
                known.unwrap_or_else(|| core.state.changes.snapshots.count_lines(&first, &last));
            total = [total[0] + lines[0], total[1] + lines[1]];
            counts.insert(revisions, lines);
        }
        total
    }
}

/// How the latest turn has ended.
fn last_words(state: &State) -> Option<String> {
    state.transcript.entries().iter().rev().find_map(|entry| match &entry.event {
        HistoryEvent::TurnEnded { outcome: TurnOutcome::Completed, .. } => None,
        HistoryEvent::TurnEnded { message: Some(why), .. } => Some(why.clone()),
        HistoryEvent::TurnEnded { .. } => Some("Stopped".into()),
        event => event.message().map(|(_, text)| text.into()),
    })
}
