//! An open folder, reached without following any link.
//!
//! A path has had its links resolved by the time that its permission is checked. One met here
//! was planted since, and would lead somewhere that nobody approved.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Dir, FileType, Gid, Mode, OFlags, Stat, Uid};
use rustix::io::Errno;

/// With this, a folder that may be entered but not listed can be on the way.
#[cfg(target_os = "linux")]
const TRAVERSE: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const TRAVERSE: OFlags = OFlags::RDONLY;
const NO_LINKS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

pub struct Folder(OwnedFd);

/// What a file takes over from the one that it stands for.
#[derive(Clone, Copy)]
pub struct Likeness {
    mode: Mode,
    owner: Option<(Uid, Gid)>,
}

impl Folder {
    /// The folder that holds the absolute `path`, and the name in it.
    pub fn holding(path: &Path) -> io::Result<(Self, &OsStr)> {
        Self::walk(path, false)
    }

    /// The same, creating the missing folders.
    pub fn creating(path: &Path) -> io::Result<(Self, &OsStr)> {
        Self::walk(path, true)
    }

    /// The folder at the absolute `path`.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::descend(path, false)
    }

    fn walk(path: &Path, creates: bool) -> io::Result<(Self, &OsStr)> {
        let (parent, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        Ok((Self::descend(parent, creates)?, name))
    }

    fn descend(path: &Path, creates: bool) -> io::Result<Self> {
        let mut folder =
            Self(fs::open("/", TRAVERSE | OFlags::DIRECTORY | NO_LINKS, Mode::empty())?);
        for part in path.iter().skip(1) {
            folder = match folder.child(part) {
                Err(error) if creates && error.kind() == io::ErrorKind::NotFound => {
                    folder.create_folder(part)?;
                    folder.sync()?;
                    folder.child(part)?
                }
                opened => opened?,
            };
        }
        Ok(folder)
    }

    pub fn child(&self, name: &OsStr) -> io::Result<Self> {
        Ok(Self(fs::openat(&self.0, name, TRAVERSE | OFlags::DIRECTORY | NO_LINKS, Mode::empty())?))
    }

    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in Dir::new(self.readable()?)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                names.push(name.into());
            }
        }
        Ok(names)
    }

    /// Of an entry of any kind.
    pub fn stat_entry(&self, name: &OsStr) -> io::Result<Stat> {
        Ok(fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Fails for anything but a regular file.
    pub fn stat(&self, name: &OsStr) -> io::Result<Stat> {
        regular(self.stat_entry(name)?)
    }

    /// Opens a regular file to read it.
    pub fn open(&self, name: &OsStr) -> io::Result<File> {
        // Checked before opening, since merely opening a pipe or device can block or act.
        self.stat(name)?;
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | NO_LINKS;
        let file = fs::openat(&self.0, name, flags, Mode::empty())?;
        regular(fs::fstat(&file)?)?;
        Ok(file.into())
    }

    pub fn read(&self, name: &OsStr, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut file = self.open(name)?;
        let expected = file.metadata()?.len().saturating_sub(offset).min(length);
        file.seek(SeekFrom::Start(offset))?;
        let mut bytes = Vec::with_capacity(expected as usize);
        file.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The text of a symbolic link.
    pub fn read_link(&self, name: &OsStr) -> io::Result<Vec<u8>> {
        Ok(fs::readlinkat(&self.0, name, Vec::new())?.into_bytes())
    }

    /// Writes and syncs a new file.
    pub fn create(&self, name: &OsStr, bytes: &[u8], like: Option<Likeness>) -> io::Result<()> {
        let mut file = self.create_empty(name, like)?;
        file.write_all(bytes)?;
        file.sync_all()
    }

    pub fn create_empty(&self, name: &OsStr, like: Option<Likeness>) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | NO_LINKS;
        let mode = Mode::from_raw_mode(if like.is_some() { 0o600 } else { 0o666 });
        let file = fs::openat(&self.0, name, flags, mode)?;
        if let Some(like) = like {
            like.apply(&file)?;
        }
        Ok(file.into())
    }

    pub fn create_folder(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::mkdirat(&self.0, name, Mode::from_raw_mode(0o777))?)
    }

    pub fn create_link(&self, name: &OsStr, text: &[u8]) -> io::Result<()> {
        Ok(fs::symlinkat(text, &self.0, name)?)
    }

    /// Gives a file or a folder another mode, and perhaps another owner.
    pub fn liken(&self, name: &OsStr, like: Likeness) -> io::Result<()> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | NO_LINKS;
        match fs::openat(&self.0, name, flags, Mode::empty()) {
            Ok(entry) => like.apply(&entry),
            // A link would have failed otherwise, and an owner can always give a right back.
            Err(Errno::ACCESS) => Ok(fs::chmodat(&self.0, name, like.mode, AtFlags::empty())?),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Gives an entry a second name, anywhere on its file system.
    pub fn link_out(&self, name: &OsStr, path: &Path) -> io::Result<()> {
        Ok(fs::linkat(&self.0, name, fs::CWD, path, AtFlags::empty())?)
    }

    pub fn move_to(&self, name: &OsStr, other: &Self, other_name: &OsStr) -> io::Result<()> {
        Ok(fs::renameat(&self.0, name, &other.0, other_name)?)
    }

    pub fn link(&self, name: &OsStr, other_name: &OsStr) -> io::Result<()> {
        Ok(fs::linkat(&self.0, name, &self.0, other_name, AtFlags::empty())?)
    }

    pub fn rename(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        self.move_to(from, self, to)
    }

    pub fn remove_file(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::unlinkat(&self.0, name, AtFlags::empty())?)
    }

    pub fn remove_folder(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::unlinkat(&self.0, name, AtFlags::REMOVEDIR)?)
    }

    pub fn sync(&self) -> io::Result<()> {
        Ok(fs::fsync(self.readable()?)?)
    }

    pub fn readable(&self) -> io::Result<OwnedFd> {
        Ok(fs::openat(&self.0, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?)
    }
}

impl Likeness {
    pub fn with_mode(present: Option<Self>, bits: u32) -> Self {
        Self { mode: Mode::from_raw_mode(bits as _), owner: present.and_then(|file| file.owner) }
    }

    fn apply(self, entry: &OwnedFd) -> io::Result<()> {
        // Only root may give a file away; for anyone else it becomes their own.
        let (user, group) = self.owner.unzip();
        if let Err(error) = fs::fchown(entry, user, group) {
            tracing::debug!(%error, "a file's owner was not kept");
        }
        Ok(fs::fchmod(entry, self.mode)?)
    }
}

impl From<Stat> for Likeness {
    fn from(file: Stat) -> Self {
        let owner = Some((Uid::from_raw(file.st_uid), Gid::from_raw(file.st_gid)));
        Self { mode: Mode::from_raw_mode(file.st_mode), owner }
    }
}

fn regular(stat: Stat) -> io::Result<Stat> {
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => Ok(stat),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}
