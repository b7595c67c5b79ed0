//! What a sandbox has to enforce for one command, in terms of no one sandbox.

use std::collections::BTreeMap;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use clat_protocol::{Mode, Tier};
use clat_storage::StorageRoot;

use crate::fence::real_path;
use crate::git::Repository;
use crate::secrets::is_dotenv_path;
use crate::{Command, Fence, Place, Policy, SandboxChoice, protected};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Confinement {
    /// The deepest entry above a path decides. With none, it is read-only.
    pub paths: BTreeMap<PathBuf, Access>,
    /// Protected paths that do not exist, and that the command could create.
    pub absent: Vec<PathBuf>,
    pub network: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// The project, or a path that was approved.
    Write,
    /// Writable only for convenience, as the temporary folder is. A sandbox that
    /// cannot guard the paths below it leaves it read-only.
    WriteIfGuarded,
    /// Writable inside, but it cannot be renamed, which would move a guarded path away.
    Pinned,
    ReadOnly,
    Hidden,
}

impl Access {
    pub fn is_writable(self) -> bool {
        matches!(self, Self::Write | Self::WriteIfGuarded | Self::Pinned)
    }
}

impl Confinement {
    pub fn access(&self, path: &Path) -> Access {
        path.ancestors()
            .find_map(|above| self.paths.get(above).copied())
            .unwrap_or(Access::ReadOnly)
    }

    /// What can be reached although it lies in a hidden folder.
    pub fn revealed(&self) -> impl Iterator<Item = &PathBuf> {
        let is_in_hidden =
            |path: &Path| path.parent().is_some_and(|above| self.access(above) == Access::Hidden);
        let readable = self.paths.iter().filter(|(_, access)| **access != Access::Hidden);
        readable.map(|(path, _)| path).filter(move |path| is_in_hidden(path))
    }

    /// For a sandbox that can only grant whole trees: the same, less what it would
    /// grant but could not guard.
    pub fn without_exceptions(&self) -> Self {
        let in_tree =
            |path: &Path, kind| path.ancestors().any(|above| self.paths.get(above) == Some(&kind));
        let guards = |root: &Path| {
            let mut below = self.paths.iter().filter(|(path, _)| path.starts_with(root));
            below.any(|(path, access)| !access.is_writable() && !in_tree(path, Access::Write))
        };
        let mut paths = self.paths.clone();
        paths.retain(|path, access| match access {
            Access::Write => true,
            Access::WriteIfGuarded => !guards(path),
            Access::Hidden => !in_tree(path, Access::Write),
            Access::ReadOnly => self.revealed().any(|revealed| revealed == path),
            Access::Pinned => false,
        });
        Self { paths, ..self.clone() }
    }

    fn pin_above(&mut self, guarded: &Path) {
        for above in guarded.ancestors().skip(1) {
            if !self.paths.contains_key(above) && self.access(above).is_writable() {
                self.paths.insert(above.into(), Access::Pinned);
            }
        }
    }
}

impl Fence {
    /// None if the command runs unconfined.
    pub fn confinement(&self, command: &Command, policy: Policy) -> Option<Confinement> {
        let is_free =
            policy == Policy::Mode(Mode::FullAccess) && command.sandbox != SandboxChoice::Required;
        if is_free || command.tier == Tier::None {
            return None;
        }
        let mut confinement = Confinement { network: command.network, ..Confinement::default() };
        let repository = Repository::around(self.project());
        self.add_defaults(&mut confinement, policy, repository.as_ref());

        // Only a person can have approved these, and they lift the guards below them.
        let (lifted, plain): (Vec<&Place>, Vec<&Place>) =
            command.paths.iter().partition(|place| place.secret || self.is_protected(place));
        confinement.paths.extend(plain.iter().map(|place| (place.path.clone(), Access::Write)));
        let mut roots = vec![self.project()];
        roots.extend(plain.iter().filter(|place| !place.in_project).map(|place| &*place.path));
        let is_lifted = |path: &Path, secret| {
            lifted.iter().any(|place| place.secret == secret && path.starts_with(&place.path))
        };

        let (protected, secrets) = self.guarded_paths(&roots, repository.as_ref());
        for path in protected.into_iter().filter(|path| !is_lifted(path, false)) {
            if !confinement.access(&path).is_writable() || self.project().starts_with(&path) {
                continue;
            }
            if path.symlink_metadata().is_ok() {
                confinement.pin_above(&path);
                confinement.paths.insert(path, Access::ReadOnly);
            } else {
                confinement.absent.push(path);
            }
        }
        for path in secrets.into_iter().filter(|path| !is_lifted(path, true)) {
            // A `.env` is found again wherever it goes, and a pin would get in the way of `mv`.
            if !is_dotenv_path(&path) {
                confinement.pin_above(&path);
            }
            // A guard or a pin inside it would reveal that part. Only the project may be there.
            let is_work = |inner: &Path| {
                self.project().starts_with(&path) && inner.starts_with(self.project())
            };
            confinement.paths.retain(|inner, _| !inner.starts_with(&path) || is_work(inner));
            confinement.paths.insert(path, Access::Hidden);
        }
        if lifted.iter().all(|place| !place.path.starts_with(&self.storage_root)) {
            self.hide_storage(&mut confinement);
        }
        for place in lifted.into_iter().filter(|place| !place.secret) {
            // An entry of its own would keep a file from being replaced, as git does its config.
            if place.path.is_dir() || !confinement.access(&place.path).is_writable() {
                confinement.paths.insert(place.path.clone(), Access::Write);
            }
        }
        Some(confinement)
    }

    /// As a whole, since the cover of one key file comes off when CLAT saves that file anew.
    /// What the user keeps there, such as a skill's scripts, stays readable.
    fn hide_storage(&self, confinement: &mut Confinement) {
        let (root, project) = (&self.storage_root, self.project());
        let holds_work = self
            .home
            .iter()
            .map(|home| &**home)
            .chain([project])
            .any(|folder| folder.starts_with(root));
        let Some(entries) =
            root.read_dir().ok().filter(|_| !holds_work && !root.starts_with(project))
        else {
            return;
        };
        let is_users = |entry: &DirEntry| {
            !StorageRoot::owns(&entry.file_name().to_string_lossy())
                && !is_dotenv_path(&entry.path())
        };
        let mut users: Vec<_> =
            entries.flatten().filter(is_users).map(|entry| entry.path()).collect();
        users.retain(|path| confinement.access(path) != Access::Hidden);
        confinement.paths.retain(|path, access| {
            *access != Access::Hidden
                || !path.starts_with(root)
                || users.iter().any(|above| path.starts_with(above))
        });
        confinement.paths.insert(root.clone(), Access::Hidden);
        for path in users {
            confinement.paths.entry(path).or_insert(Access::ReadOnly);
        }
    }

    fn add_defaults(
        &self,
        confinement: &mut Confinement,
        policy: Policy,
        repository: Option<&Repository>,
    ) {
        let project = self.project();
        let temporary = [PathBuf::from("/tmp"), std::env::temp_dir()];
        let temporary = temporary.iter().filter_map(|folder| folder.canonicalize().ok());
        let temporary = temporary.filter(|folder| folder.parent().is_some());
        confinement.paths.extend(temporary.map(|folder| (folder, Access::WriteIfGuarded)));
        confinement.pin_above(project);
        if policy == Policy::Mode(Mode::ReadOnly) {
            confinement.paths.insert(project.into(), Access::ReadOnly);
            return;
        }
        confinement.paths.insert(project.into(), Access::Write);
        // A repository in the home folder holds the user's dotfiles, not this project.
        let repository = repository.filter(|found| Some(&found.worktree) != self.home.as_ref());
        if let Some(folder) = repository.and_then(Repository::writable_folder)
            && !folder.starts_with(project)
        {
            confinement.paths.insert(folder.into(), Access::WriteIfGuarded);
        }
    }

    /// The protected paths and the secret ones that exist, each after those above it.
    fn guarded_paths(
        &self,
        roots: &[&Path],
        repository: Option<&Repository>,
    ) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let found = self.survey.of(roots, self.project(), self.secrets());
        let mut named = protected::targets_in(repository, self.project(), self.home.as_deref());
        named.push(self.storage_root.clone());
        // The targets have this one's control files already.
        let own_git = repository.map(|repository| repository.worktree.join(".git"));
        for entry in found.protected.into_iter().filter(|entry| Some(entry) != own_git.as_ref()) {
            match entry.parent().filter(|_| entry.ends_with(".git")).and_then(Repository::at) {
                Some(repository) => named.extend(repository.control_files()),
                None => named.push(entry),
            }
        }
        // This runs before every command. Most share a folder, and bytes compare faster than paths.
        let (mut folders, mut protected) = (BTreeMap::new(), Vec::new());
        for path in &named {
            let in_real_folder = path.parent().zip(path.file_name()).and_then(|(folder, name)| {
                Some(
                    folders
                        .entry(folder.as_os_str())
                        .or_insert_with(|| real_path(folder))
                        .as_ref()?
                        .join(name),
                )
            });
            // A link has to stay as it is, and so has what it leads to.
            protected.extend(
                (in_real_folder.is_none() || path.is_symlink()).then(|| real_path(path)).flatten(),
            );
            protected.extend(in_real_folder);
        }
        protected.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        protected.dedup_by(|a, b| a.as_os_str() == b.as_os_str());
        let mut secrets: Vec<_> = found.secrets.iter().filter_map(|path| real_path(path)).collect();
        // Git would show such a file anyway, and hiding it would look to git like a change.
        let is_in_git =
            |path: &Path| Repository::around(path).is_some_and(|found| found.has_contents_of(path));
        secrets.retain(|path| !(is_dotenv_path(path) && is_in_git(path)));
        secrets.extend(self.secrets().locations.iter().cloned());
        secrets.retain(|path| path.exists());
        secrets.sort();
        secrets.dedup_by(|inner, outer| inner.starts_with(outer));
        (protected, secrets)
    }
}
