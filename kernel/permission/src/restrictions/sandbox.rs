//! Has the sandbox keep every program from restricted paths.

use std::path::{Path, PathBuf};

use super::Operand;
use crate::disk::{Look, real_path};
use crate::survey::Findings;
use crate::{Access, Confinement, Fence};

/// People restrict these to save tokens or to stop edits by hand, and no build works without them.
/// So they are kept from tools and from the commands that name them, but not from other programs.
const BUILD_FOLDERS: &str = ".cache .gradle .mypy_cache .next .nuxt .pytest_cache .ruff_cache .turbo \
    .venv __pycache__ build coverage dist node_modules obj out target vendor venv";
/// The same, but only for reading.
const LOCK_FILES: &str = "bun.lockb go.sum npm-shrinkwrap.json package-lock.json pnpm-lock.yaml";
/// A sandbox that cannot guard a file keeps a copy of it, if it is no larger.
const MAX_COPIED_BYTES: u64 = 16 << 20;

/// A restricted path that a person has let one command have, and whether for writing.
pub(crate) type Lifted = (PathBuf, bool);

impl Fence {
    /// Those of a command's `operands` that a person was asked about, or else it would not run.
    pub(crate) fn lifted_among(&self, operands: impl Iterator<Item = Operand>) -> Vec<Lifted> {
        let restrictions = self.restrictions();
        let restricted =
            operands.filter(|it| restrictions.on_place(&it.place, it.writes).is_some());
        restricted.map(|Operand { place, writes }| (place.path, writes)).collect()
    }

    /// Makes read-only what may not be changed, and returns what has to be hidden.
    pub(crate) fn uphold_restrictions(
        &self,
        confinement: &mut Confinement,
        found: &Findings,
        lifted: &[Lifted],
    ) -> Vec<PathBuf> {
        let restrictions = self.restrictions();
        let elsewhere =
            restrictions.paths.literals.iter().filter(|it| !it.starts_with(self.project()));
        let mut hidden = Vec::new();
        for named in found.restricted.iter().chain(elsewhere) {
            let path = real_path(named).filter(|path| path.is_present());
            let Some(path) = path.filter(|path| !self.project().starts_with(path)) else {
                continue;
            };
            confinement.guards.restricted.insert(named.clone());
            let is_unreadable = restrictions.on_path(named, false).is_some();
            let is_lifted = |only_writing: bool| {
                lifted.iter().any(|(it, writes)| path.starts_with(it) && (*writes || !only_writing))
            };
            if self.is_for_builds(&path) || is_lifted(true) {
                continue;
            } else if is_unreadable && !is_lifted(false) {
                if !is_lock_file(&path) {
                    hidden.push(path);
                }
            } else if confinement.access(&path).is_writable() {
                confinement.pin_above(&path);
                confinement.paths.insert(path.clone(), Access::ReadOnly);
                if path.status().is_some_and(|it| it.is_file() && it.len() <= MAX_COPIED_BYTES) {
                    confinement.guards.present.insert(path);
                }
            }
        }
        for (path, _) in lifted.iter().filter(|(_, writes)| *writes) {
            confinement.guards.restricted.insert(path.clone());
            // It may be a part of a folder that is read-only now.
            let is_in_guarded =
                confinement.guards.restricted.iter().any(|it| path.starts_with(it) && it != path);
            if is_in_guarded
                && path.is_present()
                && confinement.access(self.project()).is_writable()
                && path.starts_with(self.project())
            {
                confinement.paths.insert(path.clone(), Access::Write);
            }
        }
        hidden
    }

    /// What a command has made where nothing may be changed.
    pub(crate) fn newly_restricted(
        &self,
        confinement: &Confinement,
        found: &Findings,
    ) -> Vec<PathBuf> {
        let (restrictions, known) = (self.restrictions(), &confinement.guards.restricted);
        let is_new = |path: &&PathBuf| {
            restrictions.on_path(path, false).is_none()
                && !self.is_for_builds(path)
                && !known.iter().any(|it| path.starts_with(it) || it.starts_with(path))
        };
        found.restricted.iter().filter(is_new).cloned().collect()
    }

    fn is_for_builds(&self, path: &Path) -> bool {
        let mut names = path.strip_prefix(self.project()).into_iter().flatten();
        names.any(|name| BUILD_FOLDERS.split_whitespace().any(|folder| name == folder))
    }
}

fn is_lock_file(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "lock")
        || LOCK_FILES.split(' ').any(|name| path.ends_with(name))
}
