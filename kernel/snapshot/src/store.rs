//! The versions of files that all sessions share, each in a file that is named by its digest.
//!
//! A version gets its name only once it is on the disk, so one that has a name is whole. A sweep
//! locks the store, and whoever adds versions shares that lock until something holds them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use clat_storage::{FolderLock, IoContext, StorageError, StorageRoot, private};
use sha2::{Digest, Sha256};

use crate::SnapshotError;
use crate::entry::{BLOCK_BYTES, MAX_FILE_BYTES};

pub(crate) const LOCK_PATIENCE: Duration = Duration::from_secs(60);
/// One of git's object files is kept as it is, and its revision is made from its name.
pub(crate) const RAW: &str = "raw";
/// With more files than this, syncing the file system once is quicker than syncing each.
const MAX_SYNCED_ALONE: usize = 32;

pub(crate) type Revision = [u8; 32];

#[derive(Clone)]
pub(crate) struct Store(PathBuf);

/// Versions that are being added. Those that it has not published go when it is dropped.
pub(crate) struct Batch {
    store: Store,
    staged: HashMap<Revision, PathBuf>,
    added_bytes: u64,
    _lock: FolderLock,
}

impl Store {
    pub(crate) fn of(root: &StorageRoot) -> Self {
        Self(root.snapshots())
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.0
    }

    pub(crate) fn versions(&self) -> PathBuf {
        self.0.join("versions")
    }

    pub(crate) fn projects(&self) -> PathBuf {
        self.0.join("projects")
    }

    /// A list of sizes: that of the store at the last sweep, then what each batch has added.
    pub(crate) fn usage_file(&self) -> PathBuf {
        self.0.join("usage")
    }

    pub(crate) fn batch(&self) -> Result<Batch, StorageError> {
        private::create_folder(&self.versions())?;
        let lock = FolderLock::share(&self.0, LOCK_PATIENCE)?;
        let _lock = lock.ok_or_else(|| StorageError::Locked(self.0.clone()))?;
        Ok(Batch { store: self.clone(), staged: HashMap::new(), added_bytes: 0, _lock })
    }

    pub(crate) fn has(&self, revision: &Revision) -> bool {
        self.file(revision).exists() || self.raw_file(revision).exists()
    }

    pub(crate) fn read(&self, revision: &Revision) -> Result<Vec<u8>, SnapshotError> {
        let path = self.file(revision);
        let file = private::optional(File::open(&path)).context("read", &path)?;
        Ok(unpack(file.ok_or(SnapshotError::Dropped)?, revision).context("read", &path)?)
    }

    pub(crate) fn raw_file(&self, revision: &Revision) -> PathBuf {
        self.file(revision).with_extension(RAW)
    }

    fn file(&self, revision: &Revision) -> PathBuf {
        self.versions().join(hex::encode(revision))
    }
}

impl Batch {
    pub(crate) fn add(&mut self, bytes: &[u8]) -> Result<Revision, StorageError> {
        let revision = revision_of(bytes);
        if self.renew(&revision) {
            return Ok(revision);
        }
        let path = self.store.versions().join(format!(".{}", clat_protocol::new_id()));
        let written = zstd::bulk::compress(bytes, 1).and_then(|packed| {
            private_options().write(true).create_new(true).open(&path)?.write_all(&packed)?;
            Ok(packed.len() as u64)
        });
        if written.is_err() {
            discard(&path);
        }
        self.count(written.context("write to", &self.store.versions())?);
        self.staged.insert(revision, path);
        Ok(revision)
    }

    /// Gives the file at `mirrored` a name in the store.
    pub(crate) fn add_raw(
        &mut self,
        revision: &Revision,
        mirrored: &Path,
    ) -> Result<(), StorageError> {
        let path = self.store.raw_file(revision);
        if !path.exists() {
            fs::hard_link(mirrored, &path).context("write", &path)?;
            self.count(path.metadata().map_or(0, |it| it.size()));
        }
        Ok(())
    }

    /// Makes a version the last to be dropped for lack of room. False if it is not there.
    pub(crate) fn renew(&self, revision: &Revision) -> bool {
        let touch = || File::open(self.store.file(revision))?.set_modified(SystemTime::now());
        self.staged.contains_key(revision) || touch().is_ok()
    }

    /// Counts a file against the quota.
    pub(crate) fn count(&mut self, bytes: u64) {
        self.added_bytes += bytes.next_multiple_of(BLOCK_BYTES);
    }

    /// Returns once all that was added is on the disk.
    pub(crate) fn publish(&mut self) -> Result<(), StorageError> {
        if self.added_bytes == 0 {
            return Ok(());
        }
        let folder = self.store.versions();
        let publish = || {
            sync_files(self.staged.values().map(File::open))?;
            for (revision, path) in &self.staged {
                fs::rename(path, self.store.file(revision))?;
            }
            File::open(&folder)?.sync_all()?;
            let mut usage =
                private_options().append(true).create(true).open(self.store.usage_file())?;
            usage.write_all(&self.added_bytes.to_le_bytes())
        };
        publish().context("write to", &folder)?;
        self.staged.clear();
        self.added_bytes = 0;
        Ok(())
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.staged.values().for_each(|path| discard(path));
    }
}

pub(crate) fn revision_of(bytes: &[u8]) -> Revision {
    Sha256::digest(bytes).into()
}

pub(crate) fn parse_revision(text: &str) -> Result<Revision, SnapshotError> {
    let mut revision = Revision::default();
    hex::decode_to_slice(text, &mut revision).map_err(|_| SnapshotError::Malformed(text.into()))?;
    Ok(revision)
}

/// A short name for a path or an id, which may be any text.
pub(crate) fn key_of(bytes: &[u8]) -> u64 {
    u64::from_be_bytes(revision_of(bytes).as_chunks().0[0])
}

pub(crate) fn unpack(file: File, revision: &Revision) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    zstd::Decoder::new(file)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    let is_sound = revision_of(&bytes) == *revision;
    is_sound.then_some(bytes).ok_or_else(|| io::Error::other("it is damaged"))
}

/// The files are all on one file system.
pub(crate) fn sync_files(
    mut files: impl ExactSizeIterator<Item = io::Result<File>>,
) -> io::Result<()> {
    if cfg!(target_os = "linux") && files.len() > MAX_SYNCED_ALONE {
        #[cfg(target_os = "linux")]
        return files.next().map_or(Ok(()), |file| Ok(rustix::fs::syncfs(file?)?));
    }
    files.try_for_each(|file| file?.sync_all())
}

pub(crate) fn private_options() -> fs::OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

/// What stays is removed by a later sweep.
pub(crate) fn discard(path: &Path) {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    if let Err(error) = private::optional(removed) {
        tracing::debug!(%error, "a file of the snapshots was not removed");
    }
}

/// Nothing, if the folder cannot be listed.
pub(crate) fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
