//! Journals what a session did to files just before its process died, so that it can be undone.

use std::collections::HashMap;

use clat_host::LandedCommit;
use clat_protocol::FileChange;
use clat_snapshot::{Recovered, Restoration, in_words};
use clat_storage::StorageRoot;

use super::{SessionState, kept, kept_changes};

impl SessionState {
    /// It blocks.
    pub fn recover_changes(&self, root: &StorageRoot) {
        if self.recorder.has_turns() {
            self.adopt_commits(root);
        }
        match self.changes.snapshots.recover(self.changes.limits()) {
            Ok(Recovered { changes, restoration }) => {
                if let Some(restoration) = restoration {
                    self.adopt_restoration(restoration);
                }
                self.adopt_observed(changes);
            }
            Err(error) => self.notify_later(format!(
                "What an interrupted command has changed could not be worked out: {error}."
            )),
        }
    }

    fn adopt_commits(&self, root: &StorageRoot) {
        for commit in LandedCommit::left_by(root, self.id()) {
            let known = self.changes_of_latest_turn();
            if !commit.changes.iter().all(|change| known.contains(change)) {
                let record = kept_changes(&commit.package, commit.changes.clone());
                self.recorder.record_holding(record, commit);
            }
        }
    }

    fn adopt_restoration(&self, Restoration { package, values, changes, .. }: Restoration) {
        let state = self.recorder.state();
        let own = state.changes.iter().rev().filter(|past| past.package == package);
        let is_known = own.map(|past| &past.file).take(changes.len()).eq(changes.iter().rev());
        drop(state);
        if !is_known {
            self.recorder.record(kept(&package, values, changes));
        }
    }

    /// The journal may have the first steps of each change, or all of them.
    fn adopt_observed(&self, changes: Vec<FileChange>) {
        if changes.is_empty() {
            return;
        }
        let (journaled, mut known) = (self.changes_of_latest_turn(), HashMap::<_, Vec<_>>::new());
        for change in &journaled {
            known.entry(change.path.clone()).or_default().push(change.states());
        }
        let mut unknown = Vec::new();
        for change in changes {
            if change.moved_from.is_some() {
                let is_it =
                    |it: &FileChange| it.path == change.path && it.moved_from == change.moved_from;
                if !journaled.iter().any(is_it) {
                    unknown.push(change);
                }
                continue;
            }
            let (mut before, after) = change.states();
            let steps = known.get(&change.path).map_or(&[][..], Vec::as_slice);
            if let Some((_, latest)) = steps.last()
                && (latest.matches(&after) || steps.iter().any(|(from, _)| from.matches(&before)))
            {
                before = latest.clone();
            }
            if !before.matches(&after) {
                let rest = FileChange::observed(change.path, &before, &after);
                let FileChange { uncertain, history, brought_in, .. } = change;
                unknown.push(FileChange { uncertain, history, brought_in, ..rest });
            }
        }
        if let Some(words) = in_words(&unknown) {
            self.notify_later(format!("CLAT was ended while a command ran. {words}"));
        }
        self.recorder.record(kept_changes("", unknown));
    }

    fn changes_of_latest_turn(&self) -> Vec<FileChange> {
        let state = self.recorder.state();
        let latest = state.changes.iter().filter(|it| it.turn == state.summary.position.turn);
        latest.map(|past| past.file.clone()).collect()
    }
}
