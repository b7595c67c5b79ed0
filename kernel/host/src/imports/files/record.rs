//! The record of a commit, from before its first temporary file until the journal has it.
//!
//! One commit runs at a time, under the lock of the records' folder. The record's name says how
//! far it has come, so whoever finds one under that lock knows that its process has died, and
//! what is left to do. Once the commit is whole, the record is named for its session.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clat_protocol::FileChange;
use clat_storage::{Folder, FolderLock, IoContext, StorageError, StorageRoot, private};
use serde::{Deserialize, Serialize};

use super::revision_of;

/// Only a suspended process holds the lock this long.
pub(super) const LOCK_PATIENCE: Duration = Duration::from_secs(60);
const MAX_RECORD_BYTES: u64 = 16 << 20;
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) id: String,
    pub(super) session: String,
    pub(super) package: String,
    pub(super) entries: Vec<Entry>,
    /// The folders that it creates, each after the one that holds it.
    pub(super) folders: Vec<PathBuf>,
    /// What the journal has to say of it.
    pub(super) changes: Vec<FileChange>,
}

/// One name, with the revision that it has before and after. None is no file.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) path: PathBuf,
    pub(super) before: Option<String>,
    pub(super) after: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// Temporary files are being written, and nothing has changed.
    Staging,
    Swapping,
    /// Every file is new, and only temporary files are left to remove.
    Landed,
}

pub(super) struct Records {
    folder: PathBuf,
    _lock: FolderLock,
}

/// A commit that is whole. Drop it once the session's journal has its changes.
pub struct LandedCommit {
    /// Its record, unless that is to stay.
    file: Option<PathBuf>,
    pub package: String,
    pub changes: Vec<FileChange>,
}

/// Finishes or takes back a commit whose process has died. Returns what to tell the user.
pub fn finish_commits(root: &StorageRoot) -> Result<Vec<String>, StorageError> {
    if !Stage::ALL.iter().any(|stage| root.commits().join(stage.name()).exists()) {
        return Ok(Vec::new());
    }
    Ok(Records::lock(root)?.finish_abandoned())
}

impl LandedCommit {
    /// Those of a session that were whole when its process died. Its journal may lack them.
    pub fn left_by(root: &StorageRoot, session: &str) -> Vec<Self> {
        let prefix = session_prefix(session);
        let entries = fs::read_dir(root.commits()).into_iter().flatten().flatten();
        let own = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix));
        let mut files: Vec<_> = own.map(|entry| entry.path()).collect();
        files.sort_by_key(|file| file.metadata().and_then(|it| it.modified()).ok());
        let landed = |file: PathBuf| {
            let Record { package, changes, .. } = Record::read(&file)?;
            Some(Self { file: Some(file), package, changes })
        };
        files.into_iter().filter_map(landed).collect()
    }

    /// For a journal that could not be written. The session finds it when it opens again.
    pub fn leave_for_recovery(mut self) {
        self.file = None;
    }
}

impl Drop for LandedCommit {
    fn drop(&mut self) {
        if let Some(file) = &self.file
            && let Err(error) = fs::remove_file(file)
        {
            tracing::debug!(%error, "a commit's record was not removed");
        }
    }
}

impl Records {
    pub(super) fn lock(root: &StorageRoot) -> Result<Self, StorageError> {
        let folder = root.commits();
        private::create_folder(&folder)?;
        let lock = FolderLock::take(&folder, LOCK_PATIENCE)?;
        Ok(Self { _lock: lock.ok_or_else(|| StorageError::Locked(folder.clone()))?, folder })
    }

    pub(super) fn begin(&self, record: &Record) -> Result<(), StorageError> {
        let file = self.file(Stage::Staging);
        let json = serde_json::to_vec(record).map_err(Into::into).context("write", &file)?;
        match record.has_to_outlast_a_power_cut() {
            true => private::replace(&file, &json),
            false => private::replace_derived(&file, &json),
        }
    }

    pub(super) fn advance(
        &self,
        record: &Record,
        from: Stage,
        to: Stage,
    ) -> Result<(), StorageError> {
        let (from, to) = (self.file(from), self.file(to));
        match record.has_to_outlast_a_power_cut() {
            true => private::rename(&from, &to),
            false => fs::rename(&from, &to).context("rename", &from),
        }
    }

    pub(super) fn complete(&self, record: &Record) -> LandedCommit {
        let file = self.hand_to_session(record, Stage::Landed);
        LandedCommit {
            file: Some(file),
            package: record.package.clone(),
            changes: record.changes.clone(),
        }
    }

    /// Takes back what has landed, and returns the files for which that has failed.
    pub(super) fn abandon(&self, record: &Record) -> Vec<PathBuf> {
        let has_swapped = !self.file(Stage::Staging).exists();
        let stuck = if has_swapped { record.roll_back() } else { Vec::new() };
        record.remove_temporary_files(&stuck);
        for folder in record.folders.iter().rev() {
            if let Err(error) =
                Folder::holding(folder).and_then(|(parent, name)| parent.remove_folder(name))
            {
                tracing::debug!(%error, "a folder that a commit made stays");
            }
        }
        for stage in Stage::ALL {
            if let Err(error) = fs::remove_file(self.file(stage)) {
                tracing::debug!(%error, "a commit's record was not removed");
            }
        }
        stuck
    }

    /// Returns what to tell the user.
    pub(super) fn finish_abandoned(&self) -> Vec<String> {
        let Some(stage) = Stage::ALL.into_iter().find(|&stage| self.file(stage).exists()) else {
            return Vec::new();
        };
        let Some(record) = Record::read(&self.file(stage)) else {
            if let Err(error) = fs::remove_file(self.file(stage)) {
                tracing::debug!(%error, "a commit's record was not removed");
            }
            return Vec::new();
        };
        let is_whole = || record.entries.iter().all(Entry::has_landed);
        if stage == Stage::Landed || (stage == Stage::Swapping && is_whole()) {
            self.hand_to_session(&record, stage);
            return Vec::new();
        }
        let stuck = self.abandon(&record);
        let first = record.entries.first().map(|entry| entry.path.display().to_string());
        let (first, more) = (first.unwrap_or_default(), record.entries.len().saturating_sub(1));
        let files = if more == 0 { first } else { format!("{first} and {more} more files") };
        let mut notices =
            vec![format!("A change to {files} was interrupted, and has been taken back.")];
        for path in stuck {
            notices.push(format!(
                "{} could not be restored. What it held is in a .clat-* file beside it.",
                path.display()
            ));
        }
        notices
    }

    fn hand_to_session(&self, record: &Record, stage: Stage) -> PathBuf {
        record.remove_temporary_files(&[]);
        let file = self.folder.join(session_prefix(&record.session) + &record.id);
        if let Err(error) = fs::rename(self.file(stage), &file) {
            tracing::debug!(%error, "a commit's record was not renamed");
        }
        file
    }

    fn file(&self, stage: Stage) -> PathBuf {
        self.folder.join(stage.name())
    }
}

impl Record {
    pub(super) fn new_name(&self, index: usize) -> OsString {
        format!(".clat-{}-{index}.tmp", self.id).into()
    }

    pub(super) fn old_name(&self, index: usize) -> OsString {
        format!(".clat-{}-{index}-old.tmp", self.id).into()
    }

    fn read(file: &Path) -> Option<Self> {
        serde_json::from_slice(&private::read(file, MAX_RECORD_BYTES).ok()??).ok()
    }

    /// One rename is whole or absent by itself, so it is spared the syncs.
    fn has_to_outlast_a_power_cut(&self) -> bool {
        self.entries.len() > 1
    }

    /// A file that somebody has changed since stays as they left it.
    fn roll_back(&self) -> Vec<PathBuf> {
        let mut stuck = Vec::new();
        for (index, entry) in self.entries.iter().enumerate().rev() {
            if entry.before != entry.after && entry.has_landed() {
                let restored = self.restore(index, entry);
                let is_gone = || entry.path.parent().is_some_and(|folder| !folder.exists());
                stuck.extend((restored.is_err() && !is_gone()).then(|| entry.path.clone()));
            }
        }
        stuck
    }

    fn restore(&self, index: usize, entry: &Entry) -> io::Result<()> {
        let (folder, name) = Folder::holding(&entry.path)?;
        match entry.before {
            Some(_) => folder.rename(&self.old_name(index), name)?,
            None => folder.remove_file(name)?,
        }
        // The file is back, whether or not the disk can be made to say so.
        if let Err(error) = folder.sync() {
            tracing::debug!(%error, "a folder was not synced");
        }
        Ok(())
    }

    /// The earlier contents of the `stuck` files stay.
    fn remove_temporary_files(&self, stuck: &[PathBuf]) {
        for (index, entry) in self.entries.iter().enumerate() {
            let Ok((folder, _)) = Folder::holding(&entry.path) else { continue };
            if let Err(error) = folder.remove_file(&self.new_name(index)) {
                tracing::debug!(%error, "a commit's temporary file was not removed");
            }
            if !stuck.contains(&entry.path)
                && let Err(error) = folder.remove_file(&self.old_name(index))
            {
                tracing::debug!(%error, "a commit's temporary file was not removed");
            }
        }
    }
}

impl Entry {
    fn has_landed(&self) -> bool {
        let opened = Folder::holding(&self.path);
        match opened.and_then(|(folder, name)| folder.read(name, 0, MAX_FILE_BYTES)) {
            Ok(bytes) => self.after == Some(revision_of(&bytes)),
            Err(error) => self.after.is_none() && error.kind() == ErrorKind::NotFound,
        }
    }
}

impl Stage {
    const ALL: [Self; 3] = [Self::Staging, Self::Swapping, Self::Landed];

    fn name(self) -> &'static str {
        match self {
            Self::Staging => "staging",
            Self::Swapping => "swapping",
            Self::Landed => "landed",
        }
    }
}

/// An id may be any text, and so cannot stand in a file's name.
fn session_prefix(session: &str) -> String {
    format!("{:.32}-", revision_of(session.as_bytes()))
}
