//! A repository's linked worktrees, and the scripts that remove one.
//!
//! Git goes on after an error while it removes a worktree. So a command gets either all that the
//! removal touches or none of it, and no worktree is left half deleted.

use std::path::{Path, PathBuf};

use super::Repository;
use crate::disk::{Look, folders, read_small, real_path};
use crate::invocations::{Invocation, invocations};
use crate::shell::Word;

pub(crate) struct LinkedWorktree {
    /// Its folder in the repository's `worktrees`.
    pub(crate) record: PathBuf,
    /// None if that has been deleted.
    pub(crate) folder: Option<PathBuf>,
}

impl Repository {
    /// Without the one that this is.
    pub(crate) fn other_worktrees(&self) -> Vec<LinkedWorktree> {
        let records = folders(&self.common.join("worktrees")).filter(|it| *it != self.own);
        let linked = |record: PathBuf| {
            let entry = real_path(&record.join(read_small(&record.join("gitdir")).trim()));
            let folder =
                entry.filter(|it| it.is_regular_file()).and_then(|it| Self::at(it.parent()?));
            LinkedWorktree {
                folder: folder.filter(|it| it.own == record).map(|it| it.worktree),
                record,
            }
        };
        records.map(linked).collect()
    }
}

pub(crate) fn removes_a_worktree(script: &str, folder: &Path) -> bool {
    let removes = |Invocation { program, arguments, .. }: &Invocation| {
        let is_removal = |pair: &[Word]| pair[0].text == "worktree" && pair[1].text == "remove";
        program == "git" && arguments.windows(2).any(is_removal)
    };
    script.contains("worktree") && invocations(script, folder, None).iter().any(removes)
}
