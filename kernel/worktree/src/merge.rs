//! Works out what another checkout needs in order to have a worktree's work. It changes neither.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use clat_permission::Fence;
use clat_protocol::FileChange;
use clat_snapshot::text_of;
use serde::Serialize;

use crate::base::{Bases, Taken};
use crate::files::{self, Item};
use crate::renames::successor;
use crate::three_way::{Outcome, combine, excerpt};
use crate::{Worktree, WorktreeError};

/// What each side has at a path, and what becomes of the target's.
struct Planned {
    ours: Item,
    theirs: Item,
    outcome: Outcome,
    /// The worktree's name for the file, if the target has given it this one.
    their_path: Option<PathBuf>,
}

type Plan = BTreeMap<PathBuf, Planned>;

#[derive(Default)]
pub struct Merge {
    /// For a restore to make, with the contents that they need.
    pub changes: Vec<FileChange>,
    pub contents: Vec<Vec<u8>>,
    pub conflicts: Vec<Conflict>,
    taken: Vec<Taken>,
}

#[derive(Serialize)]
pub struct Conflict {
    pub path: String,
    pub why: &'static str,
    /// If the file gets both sides between markers, the first of those lines. Otherwise the file
    /// stays as it is.
    pub marked: Option<String>,
}

impl Worktree {
    /// The paths that differ from what it began with, relative to its checkout.
    pub fn changed(&self) -> Result<Vec<PathBuf>, WorktreeError> {
        let (base, mut paths) = (self.base(), files::unignored(&self.git, &self.folder)?);
        paths.extend(files::all_in(&base));
        paths.retain(|path| !files::is_unchanged(&self.folder.join(path), &base.join(path)));
        Ok(paths.into_iter().collect())
    }

    /// Plans to bring its work into the checkout that `fence` is around.
    pub fn plan_merge(&self, fence: &Fence) -> Result<Merge, WorktreeError> {
        let no_repository = || WorktreeError::NoCommit(fence.project().display().to_string());
        let target = fence.repository().ok_or_else(no_repository)?.worktree;
        let (mut merge, mut folders) = (Merge::default(), BTreeMap::new());
        for (path, Planned { ours, theirs, outcome, their_path }) in self.plan(&target)? {
            let place = target.join(&path);
            let shown = text_of(&place, fence.project());
            let after = match obstacle(&place, fence).map_or(outcome, Outcome::Stuck) {
                Outcome::Clean(after) => after,
                Outcome::Marked(after) => {
                    let (why, marked) = ("both sides changed the same lines", excerpt(&after));
                    merge.conflicts.push(Conflict { path: shown.clone(), why, marked });
                    after
                }
                Outcome::Stuck(why) => {
                    merge.conflicts.push(Conflict { path: shown, why, marked: None });
                    continue;
                }
            };
            folders.extend(self.folder_changes(&path, &target, &after));
            merge.changes.push(FileChange::observed(shown, &ours.state(), &after.state()));
            let (place, renamed) = match their_path {
                Some(their_path) => (target.join(their_path), Some(place)),
                None => (place, None),
            };
            merge.taken.push(Taken { place, renamed, before: ours, theirs });
            if let Item::File { bytes, .. } | Item::Link(bytes) = after {
                merge.contents.push(bytes);
            }
        }
        for (folder, [before, after]) in folders {
            let shown = text_of(&folder, fence.project());
            merge.changes.push(FileChange::observed(shown, &before.state(), &after.state()));
        }
        Ok(merge)
    }

    /// Call it once a merge has landed, so that the next one starts from there.
    pub fn note_merged(&self, merge: &Merge) -> Result<(), WorktreeError> {
        merge.taken.iter().try_for_each(|taken| self.note_taken(taken))
    }

    /// The paths whose changes the checkout at `target` lacks.
    pub(crate) fn missing_from(&self, target: &Path) -> Result<Vec<PathBuf>, WorktreeError> {
        Ok(self.plan(target)?.into_keys().collect())
    }

    /// What marks its side of a conflict.
    pub(crate) fn label(&self) -> String {
        format!("worktree {}", self.name)
    }

    /// It leaves out the paths where the target needs nothing.
    fn plan(&self, target: &Path) -> Result<Plan, WorktreeError> {
        let (bases, label) = (Bases::of(self, target), self.label());
        let paths: BTreeSet<_> =
            self.changed()?.into_iter().chain(bases.moved().cloned()).collect();
        let (mut plan, mut half_gone) = (Plan::new(), Vec::new());
        for path in paths {
            let [ours, theirs] = [target, &self.folder].map(|top| Item::at(&top.join(&path)));
            if ours == theirs && !matches!(ours, Item::Unread(_)) {
                continue;
            }
            let base = bases.at(&path, &ours, &theirs);
            let outcome = combine(&base, &ours, &theirs, &label);
            if matches!(outcome, Outcome::Stuck(_)) && [&ours, &theirs].contains(&&Item::Absent) {
                half_gone.push((path.clone(), [base, ours.clone(), theirs.clone()]));
            }
            plan.insert(path, Planned { ours, theirs, outcome, their_path: None });
        }
        for (path, versions) in half_gone {
            self.follow_rename(target, path, versions, &mut plan)?;
        }
        plan.retain(|_, it| !matches!(&it.outcome, Outcome::Clean(after) if *after == it.ours));
        Ok(plan)
    }

    /// For a file that one side has changed and the other lacks.
    fn follow_rename(
        &self,
        target: &Path,
        path: PathBuf,
        [base, ours, theirs]: [Item; 3],
        plan: &mut Plan,
    ) -> Result<(), WorktreeError> {
        let is_moved_there = theirs == Item::Absent;
        let (mover, other) =
            if is_moved_there { (&*self.folder, target) } else { (target, &*self.folder) };
        let is_new = |path: &PathBuf| {
            [other, &self.base()].iter().all(|top| top.join(path).symlink_metadata().is_err())
        };
        let new = files::unignored(&self.git, mover)?.into_iter().filter(is_new);
        let new = new.map(|path| (path.clone(), Item::at(&mover.join(path))));
        let Some((new_path, moved)) = successor(&base, new) else { return Ok(()) };
        let renamed = if is_moved_there {
            let outcome = combine(&base, &ours, &moved, &self.label());
            Planned { ours: Item::Absent, theirs: moved.clone(), outcome, their_path: None }
        } else {
            let outcome = combine(&base, &moved, &theirs, &self.label());
            Planned {
                ours: moved.clone(),
                theirs: theirs.clone(),
                outcome,
                their_path: Some(path.clone()),
            }
        };
        // Two files that went to one name would overwrite each other's changes.
        let is_plain = plan.get(&new_path).is_none_or(|it| it.outcome == Outcome::Clean(moved));
        if is_plain && !matches!(renamed.outcome, Outcome::Stuck(_)) {
            plan.insert(new_path, renamed);
            let outcome = Outcome::Clean(Item::Absent);
            plan.insert(path, Planned { ours, theirs, outcome, their_path: None });
        }
        Ok(())
    }

    /// The folders above `path` that the target has to gain, or may lose, each before and after.
    fn folder_changes(
        &self,
        path: &Path,
        target: &Path,
        after: &Item,
    ) -> Vec<(PathBuf, [Item; 2])> {
        let above = path.ancestors().skip(1);
        if *after == Item::Absent {
            let gone = above.take_while(|it| self.folder.join(it).symlink_metadata().is_err());
            gone.map(|it| (target.join(it), [Item::Folder, Item::Absent])).collect()
        } else {
            let new = above.take_while(|it| target.join(it).symlink_metadata().is_err());
            new.map(|it| (target.join(it), [Item::Absent, Item::Folder])).collect()
        }
    }
}

fn obstacle(place: &Path, fence: &Fence) -> Option<&'static str> {
    let is_no_folder = |it: &Path| it.symlink_metadata().is_ok_and(|status| !status.is_dir());
    if !place.starts_with(fence.project()) {
        Some("it is outside the project")
    } else if fence.secrets().covers(place, false) {
        Some("it is secret")
    } else {
        place
            .ancestors()
            .skip(1)
            .any(is_no_folder)
            .then_some("a file stands where its folder would")
    }
}
