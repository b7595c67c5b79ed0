//! Lists, reads and copies a checkout's files. A command may have planted a link anywhere in a
//! checkout, so none is followed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use clat_process::Git;
use clat_protocol::{FileKind, FileState, Version};
use clat_snapshot::MAX_FILE_BYTES;
use clat_storage::Folder;
use sha2::{Digest, Sha256};

/// What is at a path.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Item {
    Absent,
    File {
        bytes: Vec<u8>,
        permissions: u32,
    },
    Link(Vec<u8>),
    Folder,
    /// With the reason that it was not read.
    Unread(&'static str),
}

impl Item {
    pub(crate) fn at(path: &Path) -> Self {
        let unread = |error: io::Error| match error.kind() {
            ErrorKind::PermissionDenied => Self::Unread("it cannot be read"),
            // A file or a link in place of a folder on the way holds nothing either.
            _ if Folder::holding(path).is_err() || path.symlink_metadata().is_err() => Self::Absent,
            _ => Self::Unread("it is no regular file"),
        };
        Self::read(path).unwrap_or_else(unread)
    }

    /// As a change names it.
    pub(crate) fn state(&self) -> FileState {
        let (kind, bytes, permissions) = match self {
            Self::Absent => return FileState::Absent,
            Self::Unread(why) => return FileState::LeftOut((*why).into()),
            Self::File { bytes, permissions } => (FileKind::File, &bytes[..], Some(*permissions)),
            Self::Link(text) => (FileKind::Link, &text[..], None),
            Self::Folder => (FileKind::Folder, &[][..], None),
        };
        FileState::Kept(Version { kind, revision: hex::encode(Sha256::digest(bytes)), permissions })
    }

    /// Puts a file or a link at a new name, and does nothing for anything else.
    pub(crate) fn write(&self, path: &Path) -> io::Result<()> {
        match self {
            Self::File { bytes, permissions } => {
                fs::write(path, bytes)?;
                fs::set_permissions(path, fs::Permissions::from_mode(*permissions))
            }
            Self::Link(text) => symlink(OsStr::from_bytes(text), path),
            _ => Ok(()),
        }
    }

    fn read(path: &Path) -> io::Result<Self> {
        let (folder, name) = Folder::holding(path)?;
        let status = path.symlink_metadata()?;
        Ok(if status.is_symlink() {
            Self::Link(folder.read_link(name)?)
        } else if status.is_dir() {
            Self::Folder
        } else if status.len() > MAX_FILE_BYTES {
            Self::Unread("it is too large")
        } else {
            Self::File {
                bytes: folder.read(name, 0, u64::MAX)?,
                permissions: status.mode() & 0o777,
            }
        })
    }
}

/// Whether a file is still as it was when `copy` was made of it with its times.
pub(crate) fn is_unchanged(path: &Path, copy: &Path) -> bool {
    let status = |path: &Path| path.symlink_metadata().ok().filter(|it| it.is_file());
    if let Some((own, copied)) = status(path).zip(status(copy)) {
        let stamp = |it: &fs::Metadata| (it.len(), it.mode(), it.mtime(), it.mtime_nsec());
        // Whole seconds could hide a change, and `mv` keeps the time of the file that it moves here.
        let is_exact = own.mtime_nsec() != 0
            && (own.ctime(), own.ctime_nsec()) <= (copied.ctime(), copied.ctime_nsec());
        if stamp(&own) == stamp(&copied) && (is_exact || own.len() > MAX_FILE_BYTES) {
            return true;
        }
    }
    let item = Item::at(path);
    !matches!(item, Item::Unread(_)) && item == Item::at(copy)
}

/// What `git ls-files` prints for these flags, relative to the checkout.
pub(crate) fn listed(git: &Git, checkout: &Path, flags: &[&str]) -> io::Result<Vec<PathBuf>> {
    let mut arguments: Vec<&dyn AsRef<OsStr>> = vec![&"ls-files", &"-z"];
    arguments.extend(flags.iter().map(|flag| flag as &dyn AsRef<OsStr>));
    let output = git.run(checkout, &arguments)?;
    let names = output.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    Ok(names.map(|name| Path::new(OsStr::from_bytes(name)).components().collect()).collect())
}

/// The files and links that git does not ignore, those of submodules too.
pub(crate) fn unignored(git: &Git, checkout: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut paths = BTreeSet::new();
    for path in listed(git, checkout, &["--cached", "--others", "--exclude-standard"])? {
        match checkout.join(&path).symlink_metadata() {
            Ok(status) if status.is_dir() => paths.extend(in_repository(checkout, &path)),
            Ok(_) => drop(paths.insert(path)),
            Err(_) => {}
        }
    }
    Ok(paths)
}

/// The same for a repository that lies in the checkout, of which git lists only the folder.
pub(crate) fn in_repository(checkout: &Path, folder: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(checkout.join(folder));
    walk.hidden(false).ignore(false).parents(false).require_git(false);
    let entries = walk.filter_entry(|entry| entry.file_name() != ".git").build().flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    files.filter_map(|entry| Some(entry.path().strip_prefix(checkout).ok()?.into())).collect()
}

/// The files and links in a folder of CLAT's own, relative to it.
pub(crate) fn all_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files.filter_map(move |entry| Some(entry.path().strip_prefix(folder).ok()?.into()))
}

/// Copies a file or a link to a new name, as a clone where the file system can. It passes over
/// anything else, and what has gone or cannot be read.
pub(crate) fn copy(from: &Path, to: &Path, keeps_time: bool) -> io::Result<()> {
    let Ok((folder, name)) = Folder::holding(from) else { return Ok(()) };
    if let Ok(text) = folder.read_link(name) {
        return make_parent(to).and_then(|()| symlink(OsStr::from_bytes(&text), to));
    }
    let Ok(mut source) = folder.open(name) else { return Ok(()) };
    make_parent(to)?;
    let (status, mut target) = (source.metadata()?, File::create_new(to)?);
    target.set_permissions(fs::Permissions::from_mode(status.mode() & 0o777))?;
    io::copy(&mut source, &mut target)?;
    if keeps_time { target.set_modified(status.modified()?) } else { Ok(()) }
}

/// It fails where a link stands in the place of a folder. `Folder::creating` would sync each one,
/// which is too slow for a `node_modules`.
fn make_parent(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    match Folder::at(parent) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            make_parent(parent)?;
            fs::create_dir(parent)
        }
        found => found.map(drop),
    }
}
