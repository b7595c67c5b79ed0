//! Removes a worktree, unless that would drop work.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clat_permission::BRANCH_FOLDER;
use clat_process::Git;
use clat_snapshot::is_build_output;
use clat_storage::{FolderLock, private};

use crate::create::PATIENCE;
use crate::worktree::{RECORD_FILE, Record, record_folder};
use crate::{Worktree, WorktreeError, Worktrees, files};

const MAX_NAMED: usize = 3;

pub struct Removal {
    /// Its branch, if that has commits which the checked-out branch lacks.
    pub kept_branch: Option<String>,
}

/// A worktree as it is listed.
#[derive(serde::Serialize)]
pub struct WorktreeInfo {
    pub name: String,
    pub branch: String,
    pub folder: String,
    pub is_in_use: bool,
    /// The work that only it has.
    pub unmerged: Option<String>,
}

impl Worktrees {
    /// Removes what a killed process has left half made, and what is left of the worktrees whose
    /// folder the user has deleted.
    pub fn sweep(&self) -> Result<(), WorktreeError> {
        if self.names().is_empty() {
            return Ok(());
        }
        let Some(_alone) = FolderLock::take(&self.folder()?, PATIENCE)? else { return Ok(()) };
        let git = self.git(&self.project);
        for name in self.names() {
            let Ok(folder) = self.place(&name) else { continue };
            let record = record_folder(&folder);
            if record.join(RECORD_FILE).exists() && folder.exists() {
                continue;
            }
            let Some(_unused) = FolderLock::take(&record, Duration::ZERO)? else { continue };
            let branch =
                Record::of(&folder).map_or(format!("{BRANCH_FOLDER}/{name}"), |it| it.branch);
            erase(&git, &self.project, &folder)?;
            if let Err(error) = git.run(&self.project, &[&"branch", &"-d", &branch]) {
                tracing::debug!(%error, "a branch stays");
            }
        }
        Ok(())
    }
}

/// Git refuses to remove a checkout whose repository has been replaced, so it is only told.
fn erase(git: &Git, repository: &Path, folder: &Path) -> std::io::Result<()> {
    private::optional(fs::remove_dir_all(folder))?;
    if let Err(error) = git.run(repository, &[&"worktree", &"remove", &"-f", &"-f", &folder]) {
        tracing::debug!(%error, "git did not know a worktree");
    }
    fs::remove_dir_all(record_folder(folder))
}

impl Worktree {
    pub fn describe(&self) -> WorktreeInfo {
        WorktreeInfo {
            name: self.name.clone(),
            branch: self.record.branch.clone(),
            folder: self.project().to_string_lossy().into(),
            is_in_use: self.is_in_use(),
            unmerged: self.unmerged().unwrap_or_else(|error| Some(format!("not known ({error})"))),
        }
    }

    /// In words, the work that only it has. None if removing it would drop nothing.
    pub fn unmerged(&self) -> Result<Option<String>, WorktreeError> {
        let Record { source, top, .. } = &self.record;
        let target = if source.is_dir() { source } else { top };
        let mut paths = self.missing_from(target)?;
        if !paths.is_empty() && target != top && self.missing_from(top)?.is_empty() {
            paths.clear();
        }
        paths.extend(self.unmergeable(target)?);
        let mut named: Vec<_> =
            paths.iter().take(MAX_NAMED).map(|it| it.display().to_string()).collect();
        if paths.len() > MAX_NAMED {
            named.push(format!("{} more files", paths.len() - MAX_NAMED));
        }
        if self
            .git
            .run(&self.folder, &[&"for-each-ref", &"--count=1", &"--contains", &"HEAD"])?
            .is_empty()
        {
            named.push("commits that are on no branch".into());
        }
        Ok((!named.is_empty()).then(|| named.join(", ")))
    }

    /// Only `by_force` does it drop work. A branch with commits of its own stays either way.
    pub fn remove(&self, by_force: bool) -> Result<Removal, WorktreeError> {
        let name = || self.name.clone();
        // A session that has just closed takes a moment to let go.
        let unused = FolderLock::take(&record_folder(&self.folder), Duration::from_millis(250))?;
        let _unused = unused.ok_or_else(|| WorktreeError::InUse(name()))?;
        if !by_force && let Some(what) = self.unmerged()? {
            return Err(WorktreeError::Unmerged { name: name(), what });
        }
        self.delete()
    }

    pub(crate) fn delete(&self) -> Result<Removal, WorktreeError> {
        let Record { top, branch, commit, .. } = &self.record;
        let alone = FolderLock::take(&self.folder.with_file_name(""), PATIENCE)?;
        let _alone = alone.ok_or_else(|| WorktreeError::Unfinished(self.name.clone()))?;
        erase(&self.git, top, &self.folder)?;
        let tip = self.git.run(top, &[&"rev-parse", &"--verify", &format!("refs/heads/{branch}")]);
        let Ok(tip) = tip else { return Ok(Removal { kept_branch: None }) };
        // Git refuses -d for a branch with commits that the checked-out one lacks.
        let flag = if tip.trim_ascii() == commit.as_bytes() { "-D" } else { "-d" };
        let is_kept = self.git.run(top, &[&"branch", &flag, branch]).is_err();
        Ok(Removal { kept_branch: is_kept.then(|| branch.clone()) })
    }

    /// What no merge takes and no build makes: repositories of its own, and ignored files that
    /// `target` does not have as they are.
    fn unmergeable(&self, target: &Path) -> Result<Vec<PathBuf>, WorktreeError> {
        let (git, folder) = (&self.git, &self.folder);
        let listed = files::listed(git, folder, &["--cached", "--others", "--exclude-standard"])?;
        let mut found: Vec<_> = listed.iter().map(|path| path.join(".git")).collect();
        found.retain(|entry| folder.join(entry).exists());
        let flags = ["--others", "--ignored", "--exclude-standard", "--directory"];
        for ignored in files::listed(git, folder, &flags)? {
            let walk = walkdir::WalkDir::new(folder.join(ignored)).follow_root_links(false);
            for entry in walk.into_iter().filter_entry(|it| !is_build_output(it.path())).flatten() {
                let path = entry.path().strip_prefix(folder).unwrap_or(entry.path());
                if entry.file_type().is_file()
                    && !files::is_unchanged(entry.path(), &target.join(path))
                {
                    found.push(path.into());
                }
            }
        }
        Ok(found)
    }
}
