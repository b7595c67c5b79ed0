//! Has the sandbox keep every program from restricted paths.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{GitWork, Operand};
use crate::disk::{Look, entries, real_path};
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
        (lifted, git): (&[Lifted], GitWork),
    ) -> Vec<PathBuf> {
        let restrictions = self.restrictions();
        let (literals, git) =
            (&restrictions.paths.literals, if git.is_alone { git } else { GitWork::default() });
        let (mut hidden, mut met) = (Vec::new(), BTreeSet::new());
        for named in BTreeSet::from_iter(found.restricted.iter().chain(literals)) {
            let path = real_path(named).filter(|path| path.is_present());
            let Some(path) = path.filter(|path| !self.project().starts_with(path)) else {
                continue;
            };
            met.insert(named.clone());
            let is_unreadable = restrictions.on_path(named, false).is_some();
            let is_lifted = |only_writing: bool| {
                lifted.iter().any(|(it, writes)| path.starts_with(it) && (*writes || !only_writing))
            };
            let is_singled_out = literals.contains(named) && path.is_regular_file();
            if (self.is_for_builds(&path) && !is_singled_out) || is_lifted(true) {
                continue;
            } else if is_unreadable && !is_lifted(false) {
                if is_lock_file(&path) {
                    continue;
                } else if !git.compares {
                    hidden.push(path);
                    continue;
                }
                let is_partly_open = self.hide_all_but_committed(&path, &mut hidden);
                if is_partly_open && !git.rewrites && confinement.access(&path).is_writable() {
                    confinement.pin_above(&path);
                    confinement.paths.insert(path, Access::ReadOnly);
                }
            } else if confinement.access(&path).is_writable() && !git.rewrites {
                confinement.pin_above(&path);
                confinement.paths.insert(path.clone(), Access::ReadOnly);
                if path.status().is_some_and(|it| it.is_file() && it.len() <= MAX_COPIED_BYTES) {
                    confinement.guards.present.insert(path);
                }
            }
        }
        for (path, _) in lifted.iter().filter(|(_, writes)| *writes) {
            // It may be a part of a folder that is read-only now.
            let is_in_guarded = met.iter().any(|it| path.starts_with(it) && it != path);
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

    /// A tracked path that the sandbox has to keep from a script, although its git would need it.
    pub(super) fn in_gits_way(&self, git: GitWork) -> Option<PathBuf> {
        let repository = self.repository().filter(|_| git.compares && !git.is_alone)?;
        let restrictions = self.restrictions();
        let is_in_way = |path: &PathBuf| {
            let is_hidden = restrictions.on_path(path, false).is_some() && !is_lock_file(path);
            (is_hidden || git.rewrites)
                && !self.is_for_builds(path)
                && (self.indexes.tracks_below(&repository, path)
                    || !self.indexes.tracked(&repository, &[path]).is_empty())
        };
        self.survey(std::slice::from_ref(&repository.worktree))
            .restricted
            .into_iter()
            .find(is_in_way)
    }

    /// Git could show what it has from its own objects anyway. Returns whether there is any such file.
    fn hide_all_but_committed(&self, path: &Path, hidden: &mut Vec<PathBuf>) -> bool {
        let repository = self.repository();
        if repository.as_ref().is_some_and(|it| self.indexes.is_unchanged(it, path)) {
            return true;
        }
        let has_tracked = repository.is_some_and(|it| self.indexes.tracks_below(&it, path));
        if !has_tracked || path.is_link() {
            hidden.push(path.into());
            return false;
        }
        for inner in entries(path).map(|entry| entry.path()).filter(|it| !it.is_link()) {
            self.hide_all_but_committed(&inner, hidden);
        }
        true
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
