//! The storage root as a project sees it: its trust, and which session to open. All of it blocks.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use clat_journal::{Opened, Place, SessionHeader, Sessions};
use clat_protocol::{ClientOptions, Error, ErrorKind, SessionInfo};
use clat_storage::{StorageRoot, Unit};
use clat_worktree::Worktrees;
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub struct Storage {
    pub root: StorageRoot,
    pub(crate) sessions: Sessions,
}

#[derive(Clone)]
pub struct ProjectStorage {
    pub root: StorageRoot,
    pub(crate) sessions: Sessions,
    /// The canonical path of the project's folder, in the main checkout.
    pub project: String,
    /// The worktree that the folder which the user named lies in.
    pub(crate) worktree: Option<String>,
}

/// The session that a person last worked in, by project. Scripts leave it alone.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct LastInteractive {
    sessions: BTreeMap<String, String>,
}

impl Unit for LastInteractive {
    const FILE: &str = "storages/interactive.json";
    const NAME: &str = "interactive";
    const VERSION: u32 = 1;
    const HOLDS: &str = "which session --continue opens; the sessions themselves are unharmed";
}

impl Storage {
    /// Checks the root, and writes nothing.
    pub fn inspect(path: &Path) -> Result<Self, Error> {
        let root = StorageRoot::inspect(path)?;
        Ok(Self { sessions: Sessions::inspect(&root)?, root })
    }

    /// It reads nothing of the project.
    pub fn project(&self, folder: &Path) -> Result<ProjectStorage, Error> {
        let project = canonical(folder).map_err(|error| {
            Error::invalid(format!("cannot use {} as the project: {error}", folder.display()))
        })?;
        let (project, worktree) =
            match Worktrees::containing(project.as_ref(), users_home().as_deref()) {
                Some((main, name)) => (main.to_string_lossy().into(), Some(name)),
                None => (project, None),
            };
        let Self { root, sessions } = self.clone();
        Ok(ProjectStorage { root, sessions, project, worktree })
    }
}

impl ProjectStorage {
    pub fn is_trusted(&self) -> Result<bool, Error> {
        Ok(self.root.is_trusted(&self.project)?)
    }

    pub fn worktrees(&self) -> Worktrees {
        Worktrees::of(self.project.as_ref(), users_home().as_deref())
    }

    /// Finds a session by its id or the start of it, here first and then in any project.
    pub(crate) fn find(&self, id: &str) -> Result<Place, Error> {
        Ok(self.sessions.find(&self.project, id)?)
    }

    /// Locks and reads a session, or makes a new one. Its journal stays as it is.
    pub(crate) fn open(&self, id: Option<&str>, client: ClientOptions) -> Result<Opened, Error> {
        Ok(match id {
            Some(id) => self.find(id)?.open(&self.project, client.name)?,
            None => self.sessions.create(&self.project, client.name)?,
        })
    }

    /// The same after a failed write, which may have been the session's first.
    pub(crate) fn reopen(
        &self,
        header: SessionHeader,
        client: ClientOptions,
    ) -> Result<Opened, Error> {
        match self.open(Some(&header.id), client) {
            Err(error) if error.kind == ErrorKind::NotFound => {
                Ok(self.sessions.create_with(header, &self.project, client.name)?)
            }
            opened => opened,
        }
    }

    /// For a person, the session that one last worked in. Otherwise, or if that is gone, the one
    /// that was written to or selected last.
    pub(crate) fn latest(&self, client: ClientOptions) -> Result<String, Error> {
        let infos = self.sessions.list(Some(&self.project))?.into_iter().map(|(_, info)| info);
        let listed: Vec<_> = infos.filter(|info| info.parent.is_none()).collect();
        if client.is_interactive
            && let Some(id) = self.root.load::<LastInteractive>()?.sessions.remove(&self.project)
            && listed.iter().any(|info| info.id == id)
        {
            return Ok(id);
        }
        let selection = self.root.selection(&self.project)?;
        let used_at = |info: &SessionInfo| {
            let selected = selection.as_ref().filter(|selection| selection.session_id == info.id);
            let time = info.last_activity_ms.max(selected.map_or(0, |selection| selection.time_ms));
            (time, info.problem.is_none())
        };
        let none = "this project has no session to continue; start one first";
        let latest = listed.into_iter().max_by_key(used_at);
        Ok(latest.ok_or_else(|| ErrorKind::NotFound.because(none))?.id)
    }

    /// Notes that a session has just been opened or prompted.
    pub(crate) fn select(&self, id: &str, is_by_person: bool) -> Result<(), Error> {
        if self.root.select(&self.project, id)? {
            self.sessions.reconcile(&self.project)?;
        }
        crate::unseen::remove(&self.root, id)?;
        if !is_by_person {
            return Ok(());
        }
        self.root.update(|last: &mut LastInteractive| {
            last.sessions.insert(self.project.clone(), id.into());
            Ok(())
        })
    }
}

pub(crate) fn users_home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}

/// Journals and tools name the project in JSON, so its path has to be text.
fn canonical(folder: &Path) -> io::Result<String> {
    let canonical = folder.canonicalize()?;
    if !canonical.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    let text = canonical.into_os_string().into_string();
    text.map_err(|_| io::Error::other("its path is not UTF-8; rename the folder"))
}
