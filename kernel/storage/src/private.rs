//! Files and folders that only their owner can read, and that survive a power cut.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, openat, renameat, unlinkat};
use serde::de::DeserializeOwned;

use crate::{IoContext, StorageError};

const MAX_EDITED_BYTES: u64 = 4 << 20;

/// Creates a folder and any missing parents.
pub fn create_folder(path: &Path) -> Result<(), StorageError> {
    if path.is_dir() {
        return Ok(());
    }
    create_folder_unsynced(path)?;
    sync_folder(parent(path)).context("create the folder", path)
}

/// The same, but the folder itself survives a power cut only after [`sync_entry`].
pub fn create_folder_unsynced(path: &Path) -> Result<(), StorageError> {
    create_folder(parent(path))?;
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
        created => created.context("create the folder", path),
    }
}

/// Makes a name in a folder survive a power cut.
pub fn sync_entry(path: &Path) -> Result<(), StorageError> {
    sync_folder(parent(path)).map_err(|error| StorageError::Unsynced { path: path.into(), error })
}

/// Replaces a file in one step: a reader sees all of the old or all of the new.
/// The caller holds a lock that keeps other writers of the file out.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), StorageError> {
    let folder = publish(path, bytes, File::sync_all).context("write", path)?;
    folder.sync_all().map_err(|error| StorageError::Unsynced { path: path.into(), error })
}

/// The same without a sync, for a file that can be rebuilt.
pub fn replace_derived(path: &Path, bytes: &[u8]) -> Result<(), StorageError> {
    publish(path, bytes, |_| Ok(())).map(drop).context("write", path)
}

/// Returns the folder, which stays the same one even if its path is swapped meanwhile.
fn publish(path: &Path, bytes: &[u8], sync: fn(&File) -> io::Result<()>) -> io::Result<File> {
    let folder = File::open(parent(path))?;
    let name = path.file_name().ok_or(ErrorKind::InvalidInput)?;
    // Always the same name, so that what a crash leaves is gone after the next write.
    let staged = OsString::from_iter([".".as_ref(), name, ".new".as_ref()]);
    let discard = || unlinkat(&folder, &staged, AtFlags::empty());
    let _ = discard();
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(openat(&folder, &staged, flags, Mode::RUSR | Mode::WUSR)?);
    let published = (file.write_all(bytes).and_then(|()| sync(&file)))
        .and_then(|()| Ok(renameat(&folder, &staged, &folder, name)?));
    published.inspect_err(|_| _ = discard())?;
    Ok(folder)
}

/// Opens one of CLAT's own files, which is never a link, a pipe or a device.
pub fn open(path: &Path, flags: OFlags) -> io::Result<File> {
    let irregular = || io::Error::other("it is not a regular file; put one in its place");
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match rustix::fs::open(path, flags, Mode::empty()) {
        Err(rustix::io::Errno::LOOP) => return Err(irregular()),
        opened => File::from(opened?),
    };
    if file.metadata()?.is_file() { Ok(file) } else { Err(irregular()) }
}

/// Reads one of CLAT's own files, which need not exist.
pub fn read(path: &Path, max_bytes: u64) -> Result<Option<Vec<u8>>, StorageError> {
    optional(open(path, OFlags::RDONLY).and_then(|file| read_all(file, max_bytes)))
        .context("read", path)
}

fn read_all(file: File, max_bytes: u64) -> io::Result<Vec<u8>> {
    let length = file.metadata()?.len();
    if length > max_bytes {
        let limit = format!("it is over the limit of {} KiB; move it away", max_bytes >> 10);
        return Err(io::Error::other(limit));
    }
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(max_bytes).read_to_end(&mut bytes).map(|_| bytes)
}

/// Reads a file that people edit. It may be a link, and need not exist.
pub fn read_edited(path: &Path) -> Result<Option<Vec<u8>>, StorageError> {
    // A project may have put a pipe there, which would never open.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let opened = rustix::fs::open(path, flags, Mode::empty()).map_err(io::Error::from);
    optional(opened.and_then(|file| read_all(file.into(), MAX_EDITED_BYTES))).context("read", path)
}

/// The same as text, with no byte-order mark.
pub fn read_edited_text(path: &Path) -> Result<Option<String>, StorageError> {
    let not_text =
        |_| StorageError::Mistaken { path: path.into(), problem: "it is not UTF-8".into() };
    let text = read_edited(path)?.map(String::from_utf8).transpose().map_err(not_text)?;
    Ok(text.map(|text| text.trim_start_matches('\u{feff}').into()))
}

/// The same as JSON. A blank file counts as none.
pub fn read_edited_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, StorageError> {
    let text = read_edited_text(path)?.filter(|text| !text.trim().is_empty());
    let parsed = text.map(|text| serde_json::from_str(&text)).transpose();
    parsed.map_err(|error| StorageError::Mistaken { path: path.into(), problem: error.to_string() })
}

/// The same for a file that other agents read too, which may have comments and trailing commas.
/// One whose name ends in `.toml` is TOML.
pub fn read_settings<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, StorageError> {
    let Some(text) = read_edited_text(path)? else { return Ok(None) };
    let mistaken = |problem| StorageError::Mistaken { path: path.into(), problem };
    if path.extension().is_some_and(|ending| ending == "toml") {
        return parse_toml(&text).map(Some).map_err(mistaken);
    }
    let parsed = jsonc_parser::parse_to_serde_value(&text, &jsonc_parser::ParseOptions::default());
    parsed.map_err(|error| mistaken(error.to_string()))
}

/// An error names the line.
pub(crate) fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    toml_edit::de::from_str(text).map_err(|error| {
        let end = error.span().map_or(0, |span| span.start).min(text.len());
        let line = text.as_bytes()[..end].iter().filter(|&&byte| byte == b'\n').count() + 1;
        format!("line {line}: {}", error.message())
    })
}

/// Turns "not found" into None.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// An unused name to keep a file under, such as `trust.json.torn-2030-01-31`.
pub fn dated_name(path: &Path, reason: &str) -> PathBuf {
    let today = crate::local_date(crate::now_ms());
    let named = |count: String| path.with_added_extension(format!("{reason}-{today}{count}"));
    let (mut name, mut count) = (named(String::new()), 1);
    while name.symlink_metadata().is_ok() {
        count += 1;
        name = named(format!(".{count}"));
    }
    name
}

pub fn rename(from: &Path, to: &Path) -> Result<(), StorageError> {
    fs::rename(from, to).and_then(|()| sync_folder(parent(to))).context("rename", from)
}

fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
