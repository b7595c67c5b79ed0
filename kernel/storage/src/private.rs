//! Files and folders that only their owner can read, and that survive a power cut.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::{IoContext, StorageError};

/// Creates a folder and any missing parents.
pub fn create_folder(path: &Path) -> Result<(), StorageError> {
    if path.is_dir() {
        return Ok(());
    }
    let parent = parent(path);
    create_folder(parent)?;
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
        created => created.and_then(|()| sync_folder(parent)).context("create the folder", path),
    }
}

/// Replaces a file in one step: a reader sees all of the old or all of the new.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), StorageError> {
    let publish = || {
        let mut staged = tempfile::NamedTempFile::new_in(parent(path))?;
        staged.as_file_mut().write_all(bytes)?;
        staged.as_file().sync_all()?;
        staged.persist(path)?;
        sync_folder(parent(path))
    };
    publish().context("write", path)
}

/// Reads a file that need not exist.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>, StorageError> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).context("read", path),
    }
}

fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
