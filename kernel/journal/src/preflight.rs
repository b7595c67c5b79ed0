//! Walks the sessions folder, and refuses a shape that CLAT could be misled by.
//! It reads no file, so one bad journal does not keep the others from opening.

use std::fs::{self, FileType};
use std::path::{Path, PathBuf};

use clat_storage::{IoContext, StorageError, private};

use crate::frame::Encoding;
use crate::reader::later_version;
use crate::{checkpoint, names, owner};

/// The root's encoding, if it has any journal.
pub(crate) fn check(root: &Path) -> Result<Option<Encoding>, StorageError> {
    if root.is_symlink() {
        return Err(misshapen(root, "is a symbolic link"));
    }
    let mut first: Option<(Encoding, PathBuf)> = None;
    for (_, project) in projects(root)? {
        for (_, session) in sessions(&project)? {
            for encoding in contents(&session)?.encodings {
                let file = || session.join(encoding.file_name());
                let (usual, other) = first.get_or_insert_with(|| (encoding, file()));
                if encoding != *usual {
                    return Err(StorageError::Inconsistent {
                        path: file(),
                        problem: format!("is not in the same encoding as {}", other.display()),
                        remedy: "journals are all compressed or all raw, so move one kind away",
                    });
                }
            }
        }
    }
    Ok(first.map(|(encoding, _)| encoding))
}

/// Each project's key and folder.
pub(crate) fn projects(root: &Path) -> Result<Vec<(String, PathBuf)>, StorageError> {
    folders(root, "a project", |name| names::is_project_key(name).then(|| name.into()))
}

/// Each session's id and folder.
pub(crate) fn sessions(project: &Path) -> Result<Vec<(String, PathBuf)>, StorageError> {
    folders(project, "a session", names::unescape)
}

#[derive(Default)]
pub(crate) struct Contents {
    encodings: Vec<Encoding>,
    has_later_version: bool,
}

impl Contents {
    /// A folder has none for a moment while its session is made or deleted.
    pub(crate) fn has_journal(&self) -> bool {
        self.has_later_version || !self.encodings.is_empty()
    }
}

/// Whatever else is in a session's folder may be DSH's, and is left alone.
pub(crate) fn contents(session: &Path) -> Result<Contents, StorageError> {
    let mut contents = Contents::default();
    for (name, kind) in entries(session)? {
        let encoding = Encoding::ALL.into_iter().find(|encoding| encoding.file_name() == name);
        let is_own = encoding.is_some() || [checkpoint::FILE, owner::FILE].contains(&name.as_str());
        if is_own && !kind.is_file() {
            return Err(misshapen(&session.join(name), "is not a regular file"));
        }
        contents.encodings.extend(encoding);
        contents.has_later_version |= later_version(&name).is_some();
    }
    Ok(contents)
}

fn folders(
    parent: &Path,
    of_what: &str,
    decode: fn(&str) -> Option<String>,
) -> Result<Vec<(String, PathBuf)>, StorageError> {
    // File managers leave hidden files wherever they have been.
    let is_litter = |(name, kind): &(String, FileType)| name.starts_with('.') && kind.is_file();
    let folder = |(name, kind): (String, FileType)| {
        let path = parent.join(&name);
        match decode(&name).filter(|_| kind.is_dir()) {
            Some(decoded) => Ok((decoded, path)),
            None => Err(misshapen(&path, &format!("is not the folder of {of_what}"))),
        }
    };
    entries(parent)?.into_iter().filter(|entry| !is_litter(entry)).map(folder).collect()
}

/// Another process may delete any of it meanwhile.
fn entries(folder: &Path) -> Result<Vec<(String, FileType)>, StorageError> {
    let list = || {
        let described = |entry: fs::DirEntry| {
            Ok((entry.file_name().to_string_lossy().into_owned(), entry.file_type()?))
        };
        fs::read_dir(folder)?.map(|entry| described(entry?)).collect::<std::io::Result<Vec<_>>>()
    };
    let entries = private::optional(list()).context("list", folder)?.unwrap_or_default();
    match entries.iter().find(|(_, kind)| kind.is_symlink()) {
        Some((name, _)) => Err(misshapen(&folder.join(name), "is a symbolic link")),
        None => Ok(entries),
    }
}

fn misshapen(path: &Path, problem: &str) -> StorageError {
    let remedy = "move it away, and use CLAT_HOME to keep sessions elsewhere";
    StorageError::Inconsistent { path: path.into(), problem: problem.into(), remedy }
}
