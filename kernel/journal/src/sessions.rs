//! The sessions of a storage root, and where each of them is.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use clat_storage::{Attachments, IoContext, StorageRoot, private};

use crate::format::file_name;
use crate::frame::Encoding;
use crate::owner::Ownership;
use crate::reader::Reader;
use crate::{JournalError, SessionHeader, names, preflight};

/// Anything shorter is too easily a slip.
const MIN_ID_PART: usize = 4;
/// A start looks into so many sessions, which tells how a new journal is to be encoded. Only a
/// listing looks into all.
const SAMPLE: usize = 32;

#[derive(Clone)]
pub struct Sessions {
    pub(crate) root: StorageRoot,
    /// Where they really are. The user may have put a link in the folder's place.
    folder: PathBuf,
    /// That of the journals which it has seen. None if they differ.
    encoding: Option<Encoding>,
    has_seen_all: bool,
}

/// The folder of one session.
#[derive(Clone, Debug)]
pub struct Place {
    pub id: String,
    pub(crate) folder: PathBuf,
    pub(crate) encoding: Encoding,
    /// Which of its journals is meant. Only [`Place::newest`] looks for a later one than 0.
    pub(crate) version: u32,
}

impl Sessions {
    /// Looks over the sessions folder, and tells the root of what it passes over. Writes nothing.
    pub fn inspect(root: &StorageRoot) -> Result<Self, JournalError> {
        let named = root.sessions();
        let folder = named.canonicalize().ok().filter(|_| named.is_symlink()).unwrap_or(named);
        Self::look_into(root, folder, SAMPLE)
    }

    /// The same with every session seen.
    pub fn inspect_all(&self) -> Result<Self, JournalError> {
        match self.has_seen_all {
            true => Ok(self.clone()),
            false => Self::look_into(&self.root, self.folder.clone(), usize::MAX),
        }
    }

    fn look_into(root: &StorageRoot, folder: PathBuf, most: usize) -> Result<Self, JournalError> {
        let inspection = preflight::inspect(&folder, most)?;
        root.report_strays(&inspection.strays);
        let (encoding, has_seen_all) = (inspection.encoding(), !inspection.is_partial);
        Ok(Self { root: root.clone(), folder, encoding, has_seen_all })
    }

    /// Finds a session by its id or the start of it, in `project` first and then anywhere.
    pub fn find(&self, project: &str, id: &str) -> Result<Place, JournalError> {
        let exact = self.place(project, id);
        // An id that is too long for a name is an error here, and is not found below.
        if !id.is_empty() && exact.has_journal().unwrap_or(false) {
            return Ok(exact);
        }
        let mut places = self.places(None)?;
        let is_exact = places.iter().any(|place| place.id == id);
        let part = id.strip_prefix("session-").unwrap_or(id);
        places.retain(|place| match is_exact {
            true => place.id == id,
            false => {
                part.len() >= MIN_ID_PART
                    && place.id.trim_start_matches("session-").starts_with(part)
            }
        });
        places.retain(|place| place.has_journal().unwrap_or(true));
        let is_here = |place: &Place| {
            place
                .folder
                .parent()
                .is_some_and(|folder| folder.ends_with(names::project_key(project)))
        };
        if places.iter().any(is_here) {
            places.retain(is_here);
        }
        match &places[..] {
            [] => Err(JournalError::NotFound(id.into())),
            [place] => Ok(place.clone()),
            several => {
                let ids = several.iter().take(5).map(|place| place.id.clone()).collect();
                Err(JournalError::Ambiguous { part: id.into(), ids })
            }
        }
    }

    /// Brings the workspace registry into line with a project's journals.
    pub fn reconcile(&self, project: &str) -> Result<(), JournalError> {
        self.root.reconcile(project, |registered: &HashSet<&str>| {
            let mut found = Vec::new();
            for place in self.places(Some(project))? {
                if registered.contains(place.id.as_str()) {
                    let exists = place.journal().exists() || !place.files().is_empty();
                    found.extend(exists.then_some((0, place.id)));
                } else if let Ok((_, header)) = Reader::open_whole(&place)
                    && header.cwd.as_deref() == Some(project)
                    && header.delegation_depth == 0
                {
                    found.push((header.created_at, place.id));
                }
            }
            found.sort();
            Ok(found.into_iter().rev().map(|(_, id)| id).collect())
        })
    }

    pub(crate) fn place(&self, project: &str, id: &str) -> Place {
        self.place_at(
            id.into(),
            self.folder.join(names::project_key(project)).join(names::escape(id)),
        )
    }

    fn place_at(&self, id: String, folder: PathBuf) -> Place {
        // Where somebody has unpacked a copy beside a journal, the journal counts.
        let own = || match preflight::contents(&folder).unwrap_or_default().encodings[..] {
            [] => self.encoding.unwrap_or_default(),
            [only] => only,
            _ => Encoding::default(),
        };
        let encoding = self.encoding.filter(|_| self.has_seen_all).unwrap_or_else(own);
        Place { id, encoding, folder, version: 0 }
    }

    /// Those in a project's folder, which other projects may share, or else all.
    pub(crate) fn places(&self, project: Option<&str>) -> Result<Vec<Place>, JournalError> {
        let key = project.map(names::project_key);
        let mut places = Vec::new();
        for (name, folder) in preflight::projects(&self.folder)? {
            if key.as_ref().is_none_or(|key| *key == name) {
                let place = |(id, folder)| self.place_at(id, folder);
                places.extend(preflight::sessions(&folder)?.into_iter().map(place));
            }
        }
        Ok(places)
    }
}

impl Place {
    /// Removes sessions for good, or none of them if one is open. Tells `deleted` of each as it goes.
    pub fn delete(
        places: &[Self],
        frontend: &str,
        mut deleted: impl FnMut(&str),
    ) -> Result<(), JournalError> {
        places.iter().try_for_each(|place| Ownership::take(place, frontend).map(drop))?;
        for place in places {
            let _ownership = Ownership::take(place, frontend)?;
            // The journals go first, so that a crash leaves no session with parts missing, and
            // the oldest of them first, so that it brings back no stale one.
            for (version, encoding) in place.files() {
                let journal = place.folder.join(file_name(version, encoding));
                private::optional(fs::remove_file(&journal)).context("delete", &journal)?;
            }
            fs::remove_dir_all(&place.folder).context("delete", &place.folder)?;
            deleted(&place.id);
        }
        Ok(())
    }

    pub(crate) fn attachments(&self) -> Attachments {
        // The folder is ROOT/sessions/PROJECT/ID.
        let root = self.folder.ancestors().nth(3).unwrap_or(&self.folder);
        Attachments::new(root, self.folder.strip_prefix(root).unwrap_or(&self.folder))
    }

    pub(crate) fn journal(&self) -> PathBuf {
        self.folder.join(file_name(self.version, self.encoding))
    }

    pub(crate) fn has_journal(&self) -> Result<bool, JournalError> {
        Ok(self.link_on_the_way().is_none() && preflight::contents(&self.folder)?.has_journal())
    }

    /// A link in place of its folder or its project's would lead its files anywhere.
    pub(crate) fn link_on_the_way(&self) -> Option<&Path> {
        self.folder.ancestors().take(2).find(|folder| folder.is_symlink())
    }

    /// The place of another session in the same root.
    pub(crate) fn beside(&self, header: &SessionHeader) -> Self {
        let mut folder = self.folder.with_file_name("");
        if let Some(project) = &header.cwd {
            folder.set_file_name(names::project_key(project));
        }
        Self {
            id: header.id.clone(),
            folder: folder.join(names::escape(&header.id)),
            encoding: self.encoding,
            version: header.version,
        }
    }
}
