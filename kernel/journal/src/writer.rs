//! The one writer of a session's journal.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use clat_storage::{IoContext, private};
use serde::Serialize;
use zstd::bulk::Compressor;

use crate::{Entry, JournalError, frame};

/// Entries are gathered by [`Journal::append`] and reach the disk together in
/// [`Journal::commit`]. After an error, drop it and open the session again.
pub struct Journal {
    id: String,
    path: PathBuf,
    target: Target,
    /// The lines of each frame that is still to be written.
    pending: Vec<Vec<u8>>,
    compressor: Compressor<'static>,
}

enum Target {
    /// Nothing is on disk before the first commit.
    New {
        header: Vec<u8>,
    },
    Open {
        file: File,
        length: u64,
        _lock: File,
    },
}

impl Journal {
    pub(crate) fn create(
        id: String,
        path: PathBuf,
        header: &impl Serialize,
    ) -> Result<Self, JournalError> {
        let header = line(header, &path)?;
        Self::new(id, path, Target::New { header })
    }

    /// Goes on from `length`, cutting off whatever lies past it.
    pub(crate) fn reopen(
        id: String,
        path: PathBuf,
        length: u64,
        lock: File,
    ) -> Result<Self, JournalError> {
        let target = Target::open(&path, length, lock)?;
        Self::new(id, path, target)
    }

    fn new(id: String, path: PathBuf, target: Target) -> Result<Self, JournalError> {
        let compressor = frame::compressor().context("compress", &path)?;
        Ok(Self { id, path, target, pending: Vec::new(), compressor })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether there are entries to write to a journal that is already on disk.
    pub fn is_behind(&self) -> bool {
        matches!(self.target, Target::Open { .. }) && !self.pending.is_empty()
    }

    pub fn append(&mut self, entry: &Entry) -> Result<(), JournalError> {
        let line = line(entry, &self.path)?;
        match self.pending.last_mut() {
            Some(batch) if batch.len() + line.len() <= frame::MAX_BYTES => batch.extend(line),
            _ if line.len() <= frame::MAX_BYTES => self.pending.push(line),
            _ => return Err(JournalError::TooLarge(line.len())),
        }
        Ok(())
    }

    /// Returns once everything appended is synced to the disk.
    pub fn commit(&mut self) -> Result<(), JournalError> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let mut batches = std::mem::take(&mut self.pending);
        if let Target::New { header } = &self.target {
            // DSH wants the header in a frame of its own.
            batches.insert(0, header.clone());
        }
        let mut frames = Vec::new();
        for batch in batches {
            frames.extend(self.compressor.compress(&batch).context("compress", &self.path)?);
        }

        match &mut self.target {
            Target::New { .. } => {
                let folder = self.path.parent().unwrap_or(&self.path);
                private::create_folder(folder)?;
                let lock = lock(folder, &self.id)?;
                private::replace(&self.path, &frames)?;
                self.target = Target::open(&self.path, frames.len() as u64, lock)?;
            }
            Target::Open { file, length, .. } => {
                let written = file.write_all(&frames).and_then(|()| file.sync_data());
                if written.is_err() {
                    // If this fails as well, the next open finds a torn tail and mends it.
                    let _ = file.set_len(*length);
                }
                written.context("write", &self.path)?;
                *length += frames.len() as u64;
            }
        }
        Ok(())
    }
}

impl Target {
    fn open(path: &Path, length: u64, lock: File) -> Result<Self, JournalError> {
        let file = File::options().append(true).open(path).context("open", path)?;
        if file.metadata().context("open", path)?.len() > length {
            file.set_len(length).and_then(|()| file.sync_data()).context("mend", path)?;
        }
        Ok(Self::Open { file, length, _lock: lock })
    }
}

/// Makes this process the session's one writer, for as long as it holds the result.
pub(crate) fn lock(folder: &Path, id: &str) -> Result<File, JournalError> {
    let handle = File::open(folder).context("open", folder)?;
    match handle.try_lock() {
        Ok(()) => Ok(handle),
        Err(TryLockError::WouldBlock) => Err(JournalError::InUse(id.into())),
        Err(TryLockError::Error(error)) => Ok(Err(error).context("lock", folder)?),
    }
}

fn line(value: &impl Serialize, path: &Path) -> Result<Vec<u8>, JournalError> {
    let mut line = serde_json::to_vec(value).map_err(Into::into).context("encode for", path)?;
    line.push(b'\n');
    Ok(line)
}
