//! The `worktrees` import.

use clat_permission::Restore;
use clat_protocol::{Effect, FileChange};
use clat_worktree::{Merge, Worktree, WorktreeError};
use serde_json::json;

use super::{ACTING, Imports, Phase};
use crate::RunRequest;
use crate::bindings::{Error, worktrees};

impl worktrees::Host for Imports {
    fn current(&mut self) -> Option<String> {
        self.services.session.worktrees().1.map(Into::into)
    }

    fn list(&mut self) -> Result<Vec<String>, Error> {
        self.admit(Effect::Read)?;
        let describe = |worktree: &Worktree| json!(worktree.describe()).to_string();
        let (worktrees, _) = self.services.session.worktrees();
        Ok(self.clock.pause(|| worktrees.list().iter().map(describe).collect()))
    }

    fn merge(&mut self, name: String) -> Result<String, Error> {
        let (worktree, session) =
            (self.other_worktree(&name, "merge")?, self.services.session.clone());
        let _alone = self.wait_unless_cancelled(session.take_turn_to_merge())?;
        let _kept = self.clock.pause(|| worktree.hold())?;
        let merge = self.clock.pause(|| worktree.plan_merge(&self.services.fence))?;
        if !merge.changes.is_empty() {
            self.land(&merge)?;
            self.clock.pause(|| worktree.note_merged(&merge))?;
        }
        let changed: Vec<_> = files_in(&merge).map(|change| &change.path).collect();
        let gone = files_in(&merge).filter(|change| change.after.is_none());
        let deleted: Vec<_> = gone.map(|change| &change.path).collect();
        Ok(json!({ "changed": changed, "deleted": deleted, "conflicts": merge.conflicts })
            .to_string())
    }

    fn remove(&mut self, name: String) -> Result<Option<String>, Error> {
        let worktree = self.other_worktree(&name, "remove")?;
        self.spend(|_| Ok(()))?;
        Ok(self.clock.pause(|| worktree.remove(false))?.kept_branch)
    }

    fn continue_in_main(&mut self, arguments: String) -> Result<(), Error> {
        self.only_in(&[Phase::Command], "leave the session")?;
        self.effects.run_request = Some(RunRequest::ContinueInMain { arguments });
        Ok(())
    }
}

impl Imports {
    fn other_worktree(&mut self, name: &str, verb: &str) -> Result<Worktree, Error> {
        self.only_in(&ACTING, &format!("{verb} a worktree"))?;
        self.check_effect(Effect::Write)?;
        match self.services.session.worktrees() {
            (_, Some(own)) if own == name => Err(Error::Invalid(format!(
                "This session works in {name}, so it cannot {verb} it."
            ))),
            (worktrees, _) => Ok(worktrees.find(name)?),
        }
    }

    fn land(&mut self, merge: &Merge) -> Result<(), Error> {
        let (session, contents) = (self.services.session.clone(), merge.contents.iter());
        let contents: Vec<_> = contents.map(Vec::as_slice).collect();
        self.clock.pause(|| session.snapshots().keep(&contents))?;
        let places = files_in(merge).map(|change| self.unfollowed(&change.path));
        let places = places.collect::<Result<_, _>>()?;
        let preview = self.clock.pause(|| session.snapshots().draw(&merge.changes));
        let restore = Restore { places, mends_history: false, preview };
        self.approve_restore(&restore)?;
        let caller = self.services.caller.clone();
        self.wait(caller.open_own_turn()).map_err(Error::Failed)?;
        let landed = self.make_restore(merge.changes.clone(), restore)?;
        if self.phase == Phase::Command {
            self.effects.changes.extend(landed);
            return Ok(());
        }
        // Calls that run together are journaled in the order of the reply, not of their merges.
        let package = self.component.manifest.id.clone();
        self.wait(session.commit_changes(&package, landed)).map_err(Error::Failed)
    }
}

fn files_in(merge: &Merge) -> impl Iterator<Item = &FileChange> {
    merge.changes.iter().filter(|change| !change.is_of_folder())
}

impl From<WorktreeError> for Error {
    fn from(error: WorktreeError) -> Self {
        let mut message = format!("{error}.");
        message[..1].make_ascii_uppercase();
        match error {
            WorktreeError::NotFound(_) | WorktreeError::BadName(_) => Self::NotFound(message),
            WorktreeError::InUse(_) | WorktreeError::Unmerged { .. } => Self::Denied(message),
            _ => Self::Failed(message),
        }
    }
}
