//! Which versions of the project's files a session needs, each by its digest.
//!
//! The versions are in a store that all sessions share. A session of 0.1.0 has its own copies.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, openat};

use super::{Attachments, FOLDER, NO_LINKS, STAGING, write};
use crate::{IoContext, StorageError, private};

const HELD: &str = "revisions";
const ORIGINALS: &str = "originals";
const DIGEST_BYTES: usize = 32;

impl Attachments {
    /// The session's own folder. It is not there before the first prompt.
    pub fn session_folder(&self) -> PathBuf {
        self.root.join(self.folder.parent().unwrap_or(&self.folder))
    }

    /// Keeps those versions in the shared store for as long as the session exists.
    pub fn hold_revisions(&self, digests: &[[u8; DIGEST_BYTES]]) -> Result<(), StorageError> {
        if digests.is_empty() || !self.session_folder().is_dir() {
            return Ok(());
        }
        let append = || {
            let folder = self.walk(&self.folder, true)?;
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND | NO_LINKS;
            let mut file = File::from(openat(&folder, HELD, flags, Mode::RUSR | Mode::WUSR)?);
            let length = file.metadata()?.len();
            // A full disk may have cut the last digest short.
            file.set_len(length - length % DIGEST_BYTES as u64)?;
            file.write_all(digests.as_flattened())?;
            file.sync_data()?;
            if length == 0 { folder.sync_all() } else { Ok(()) }
        };
        let _lane = self.lane();
        append().context("write", &self.root.join(&self.folder).join(HELD))
    }

    /// What the session in `folder` holds.
    pub fn held_revisions(folder: &Path) -> Result<Vec<[u8; DIGEST_BYTES]>, StorageError> {
        let bytes = private::read(&folder.join(FOLDER).join(HELD), u64::MAX)?;
        Ok(bytes.unwrap_or_default().as_chunks().0.to_vec())
    }

    /// A copy that 0.1.0 kept, compressed with zstd.
    pub fn original(&self, digest: &[u8; DIGEST_BYTES]) -> io::Result<File> {
        let folder = self.walk(&self.folder.join(ORIGINALS), false)?;
        Ok(openat(folder, hex::encode(digest), NO_LINKS, Mode::empty())?.into())
    }

    /// Makes this session need all that `source` needs.
    pub fn inherit_revisions(&self, source: &Self) -> Result<(), StorageError> {
        let held = Self::held_revisions(&source.session_folder())?;
        if !held.is_empty() {
            // A fork has no folder before its first commit.
            self.walk(&self.folder, true).context("create", &self.session_folder())?;
            self.hold_revisions(&held)?;
        }
        let originals = source.root.join(&source.folder).join(ORIGINALS);
        for entry in fs::read_dir(&originals).into_iter().flatten().flatten() {
            // As with images, one that cannot be read is left out.
            let Ok(Some(bytes)) = private::read(&entry.path(), u64::MAX) else { continue };
            let copy = || {
                let open = |name| self.walk(&self.folder.join(name), true);
                let folder = open(ORIGINALS)?;
                write(&open(STAGING)?, &folder, &entry.file_name().to_string_lossy(), &bytes)?;
                folder.sync_all()
            };
            copy().context("copy", &entry.path())?;
        }
        Ok(())
    }
}
