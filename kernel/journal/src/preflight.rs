//! Walks the sessions folder. It reads no file, so one bad journal does not keep the others from
//! opening. What sync tools and file managers leave there is passed over, and no link is followed.

use std::fs::{self, FileType};
use std::path::{Path, PathBuf};

use clat_storage::{IoContext, StorageError, private};

use crate::format::parse_file_name;
use crate::frame::Encoding;
use crate::{checkpoint, names, owner};

const UUID_CHARS: usize = 36;

pub(crate) struct Inspection {
    /// Those that any journal has.
    encodings: Vec<Encoding>,
    /// The entries that are no part of any session.
    pub(crate) strays: Vec<PathBuf>,
    /// It has stopped before it had seen every session.
    pub(crate) is_partial: bool,
}

impl Inspection {
    /// The one that every journal has. None if there are both kinds.
    pub(crate) fn encoding(&self) -> Option<Encoding> {
        match self.encodings[..] {
            [] => Some(Encoding::default()),
            [only] => Some(only),
            _ => None,
        }
    }
}

/// It looks into no more than `room` sessions.
pub(crate) fn inspect(root: &Path, mut room: usize) -> Result<Inspection, StorageError> {
    let (mut encodings, mut strays) = (Vec::new(), Vec::new());
    for (_, project) in folders(root, project_key, usize::MAX, &mut strays)? {
        if room == 0 {
            break;
        }
        let sessions = folders(&project, session_id, room, &mut strays)?;
        room -= sessions.len();
        for (_, session) in sessions {
            let Ok(found) = contents(&session) else {
                strays.push(session);
                continue;
            };
            strays.extend(found.strays);
            for encoding in found.encodings {
                encodings.extend((!encodings.contains(&encoding)).then_some(encoding));
            }
        }
    }
    strays.sort();
    Ok(Inspection { encodings, strays, is_partial: room == 0 })
}

/// Each project's key and folder.
pub(crate) fn projects(root: &Path) -> Result<Vec<(String, PathBuf)>, StorageError> {
    folders(root, project_key, usize::MAX, &mut Vec::new())
}

/// Each session's id and folder.
pub(crate) fn sessions(project: &Path) -> Result<Vec<(String, PathBuf)>, StorageError> {
    folders(project, session_id, usize::MAX, &mut Vec::new())
}

#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) encodings: Vec<Encoding>,
    /// What has the name of one of the session's own files, and is no regular file.
    strays: Vec<PathBuf>,
}

impl Contents {
    /// A folder has none for a moment while its session is made or deleted.
    pub(crate) fn has_journal(&self) -> bool {
        !self.encodings.is_empty()
    }
}

/// Whatever else is in a session's folder may be DSH's, and is left alone.
pub(crate) fn contents(session: &Path) -> Result<Contents, StorageError> {
    let mut contents = Contents::default();
    for entry in entries(session)? {
        let (name, kind) = entry?;
        let encoding = parse_file_name(&name).map(|(_, encoding)| encoding);
        let is_own = encoding.is_some() || [checkpoint::FILE, owner::FILE].contains(&name.as_str());
        if kind.is_symlink() || (is_own && !kind.is_file()) {
            contents.strays.push(session.join(name));
            continue;
        }
        contents.encodings.extend(encoding.filter(|it| !contents.encodings.contains(it)));
    }
    Ok(contents)
}

fn project_key(name: &str) -> Option<String> {
    names::is_project_key(name).then(|| name.into())
}

/// A sync tool's copy of a session is named for it and then some, as `ID.sync-conflict-…` is.
fn session_id(name: &str) -> Option<String> {
    let own = name.strip_prefix("session-").and_then(|rest| rest.split_at_checked(UUID_CHARS));
    let is_uuid = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let is_copy = own.is_some_and(|(uuid, more)| is_uuid(uuid) && !more.is_empty());
    names::unescape(name).filter(|_| !is_copy)
}

/// The first folders whose names `decode` takes, up to `most`. The other entries join `strays`.
fn folders(
    parent: &Path,
    decode: fn(&str) -> Option<String>,
    most: usize,
    strays: &mut Vec<PathBuf>,
) -> Result<Vec<(String, PathBuf)>, StorageError> {
    let mut folders = Vec::new();
    for entry in entries(parent)? {
        if folders.len() == most {
            break;
        }
        let (name, kind) = entry?;
        let path = parent.join(&name);
        match decode(&name).filter(|_| kind.is_dir()) {
            Some(decoded) => folders.push((decoded, path)),
            // File managers leave hidden files wherever they have been.
            None if name.starts_with('.') && kind.is_file() => {}
            None => strays.push(path),
        }
    }
    Ok(folders)
}

/// Another process may delete any of it meanwhile.
fn entries(
    folder: &Path,
) -> Result<impl Iterator<Item = Result<(String, FileType), StorageError>>, StorageError> {
    let described = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry?;
        Ok((entry.file_name().to_string_lossy().into_owned(), entry.file_type()?))
    };
    let listed =
        private::optional(fs::read_dir(folder)).context("list", folder)?.into_iter().flatten();
    Ok(listed.filter_map(move |entry| {
        private::optional(described(entry)).context("list", folder).transpose()
    }))
}
