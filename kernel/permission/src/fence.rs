//! Turns a path that a model wrote into the place that it really names.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use clat_storage::StorageRoot;
use parking_lot::Mutex;

use crate::disk::{Look, entries, expand_home, is_within, list, real_path};
use crate::execution::Needs;
use crate::git::{Indexes, Repository};
use crate::home::{Open, closed_folders};
use crate::memo::Memo;
use crate::secrets::KnownSecrets;
use crate::survey::{Findings, Survey};
use crate::{Confinement, MainCheckout, Restrictions, Secrets};

const MAX_PATH_BYTES: usize = 4096;

pub struct Fence {
    project: PathBuf,
    /// None unless the project is in one of CLAT's worktrees.
    pub(crate) main: Option<MainCheckout>,
    /// Tells the project's folder from another that has taken its path.
    identity: Mutex<Option<Identity>>,
    pub(crate) storage_root: PathBuf,
    /// As the user names it, perhaps through links.
    pub(crate) named_storage_root: PathBuf,
    /// Where the sessions are, which a link can put outside the storage root.
    pub(crate) sessions: PathBuf,
    pub(crate) home: Option<PathBuf>,
    /// As the user names it.
    pub(crate) named_home: Option<PathBuf>,
    pub(crate) closed: Vec<PathBuf>,
    pub(crate) temporary: Vec<PathBuf>,
    secrets: Secrets,
    pub(crate) restrictions: Mutex<Arc<Restrictions>>,
    pub(crate) known: KnownSecrets,
    /// Spares reading the secret files again.
    pub(crate) learnt: Memo<Findings, ()>,
    pub(crate) confinements: Memo<Needs, Confinement>,
    /// With the time that it was found.
    pub(crate) open: Mutex<Option<(Arc<Open>, Instant)>>,
    pub(crate) survey: Survey,
    pub(crate) indexes: Indexes,
}

/// The inode, and its time of birth where that is kept, as inodes are used again.
type Identity = (u64, Option<SystemTime>);

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// Absolute, with no link or `..` in it. It need not exist.
    pub path: PathBuf,
    /// For people and models: relative to the project if it is inside.
    pub shown: String,
    pub in_project: bool,
    pub secret: bool,
    /// The path as it was given, made absolute.
    pub named: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum FenceError {
    #[error("{0:?} is not a usable path. Give one relative to the project, such as src/main.rs.")]
    Malformed(String),
    #[error(
        "{given} leads outside the project, to {}. A relative path must stay inside; \
         name anything else by its absolute path.",
        target.display()
    )]
    Escapes { given: String, target: PathBuf },
    #[error("{given} does not exist, and several names look like it: {names}. Give one exactly.")]
    LookAlikes { given: String, names: String },
    #[error("{0} goes through a loop of symbolic links.")]
    LinkLoop(String),
    #[error(
        "The project's folder, {}, has been moved, deleted or replaced. Start CLAT where the \
         project is now; `clat session fork ID --here` brings a session along.",
        .0.display()
    )]
    ProjectGone(PathBuf),
}

impl Fence {
    /// `project` is canonical.
    pub fn new(project: &Path, root: &StorageRoot, home: Option<&Path>, secrets: Secrets) -> Self {
        let real = |path: &Path| real_path(path).unwrap_or_else(|| path.into());
        let closed = closed_folders(project, home);
        let mut temporary = vec![real(Path::new("/tmp")), real(&std::env::temp_dir())];
        temporary.dedup();
        let home_path = home.and_then(real_path);
        temporary.retain(|folder| folder.parent().is_some() && Some(folder) != home_path.as_ref());
        Self {
            project: project.into(),
            main: None,
            identity: identity_of(project).into(),
            storage_root: real(root.path()),
            named_storage_root: root.path().into(),
            sessions: real(&root.sessions()),
            home: home_path,
            named_home: home.map(Into::into),
            closed,
            temporary,
            secrets,
            restrictions: Mutex::default(),
            known: KnownSecrets::default(),
            learnt: Memo::default(),
            confinements: Memo::default(),
            open: Mutex::default(),
            survey: Survey::default(),
            indexes: Indexes::default(),
        }
    }

    pub fn project(&self) -> &Path {
        &self.project
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// Takes whichever folder now has the project's path for the project, as a new run does.
    pub fn find_project(&self) -> Result<(), FenceError> {
        *self.identity.lock() = identity_of(&self.project);
        self.check_project()
    }

    /// Fails once the project's folder is no longer at its path.
    pub fn check_project(&self) -> Result<(), FenceError> {
        match identity_of(&self.project) {
            Some(identity) if *self.identity.lock() == Some(identity) => Ok(()),
            _ => Err(FenceError::ProjectGone(self.project.clone())),
        }
    }

    pub fn resolve(&self, given: &str) -> Result<Place, FenceError> {
        if given.contains('\0') || given.len() > MAX_PATH_BYTES {
            return Err(FenceError::Malformed(given[..given.floor_char_boundary(200)].into()));
        }
        let expanded = expand_home(given, self.home.as_deref());
        let named = self.project.join(&expanded);
        let place = self.place(named).ok_or_else(|| FenceError::LinkLoop(given.into()))?;
        if expanded.is_relative() && !place.in_project {
            return Err(FenceError::Escapes { given: given.into(), target: place.path });
        }
        Ok(place)
    }

    /// Resolves a path that a command asks for. A folder that cannot be
    /// listed may hold any secret, so it is one itself.
    pub fn resolve_for_command(&self, given: &str) -> Result<Place, FenceError> {
        let place = self.resolve(given)?;
        let is_unlisted = place.path.is_folder() && list(&place.path).is_err();
        Ok(Place { secret: place.secret || is_unlisted, ..place })
    }

    /// An absolute path as people and models should see it.
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.project) {
            Ok(relative) if relative.as_os_str().is_empty() => ".".into(),
            Ok(relative) => relative.to_string_lossy().into_owned(),
            Err(_) => path.to_string_lossy().into_owned(),
        }
    }

    /// `named` is absolute. None for a loop of links.
    pub fn place(&self, named: PathBuf) -> Option<Place> {
        let path = real_path(&named)?;
        let is_folder = path.is_folder();
        let secret = [&path, &named].iter().any(|path| self.secrets.covers(path, is_folder));
        let in_project = path.starts_with(&self.project);
        Some(Place { shown: self.show(&path), path, in_project, secret, named })
    }

    pub fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    /// One at or above the home folder holds the user's dotfiles, and is not the project's.
    pub fn repository(&self) -> Option<Repository> {
        Repository::around(&self.project).filter(|it| !self.holds_closed_folder(&it.worktree))
    }

    /// Whether it is among the sessions, caches and control files of the storage root.
    pub fn is_claimed_by_clat(&self, path: &Path) -> bool {
        let entry = || path.strip_prefix(&self.storage_root).ok()?.iter().next();
        let is_own = || entry().is_some_and(|name| StorageRoot::owns(&name.to_string_lossy()));
        (is_within(path, &self.storage_root) && is_own()) || is_within(path, &self.sessions)
    }

    /// Whether the storage root is a folder of its own, and not the home folder or one above it.
    pub fn has_storage_apart(&self) -> bool {
        self.home.as_ref().is_none_or(|home| !is_within(home, &self.storage_root))
    }

    /// What the user keeps in the storage root, such as skills and their scripts.
    pub(crate) fn users_storage(&self) -> Vec<PathBuf> {
        let all = entries(&self.storage_root).map(|entry| entry.path());
        all.filter(|path| self.has_storage_apart() && !self.is_claimed_by_clat(path)).collect()
    }
}

fn identity_of(folder: &Path) -> Option<Identity> {
    let metadata = folder.link_status().filter(|metadata| metadata.is_dir())?;
    Some((metadata.ino(), metadata.created().ok()))
}

impl From<FenceError> for clat_protocol::Error {
    fn from(error: FenceError) -> Self {
        Self::invalid(error.to_string())
    }
}
