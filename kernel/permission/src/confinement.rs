//! What a sandbox has to enforce for one command, in terms of no one sandbox.
//!
//! The storage root is covered whole and the user's own files are put back, as the cover of a
//! single key file would come off when CLAT saves that file anew.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use crate::disk::{Look, entries};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Confinement {
    /// The deepest entry above a path decides. With none, it is read-only.
    pub paths: BTreeMap<PathBuf, Access>,
    /// Links in closed folders that have to go on working, each with its text.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// What the command gets in place of a hidden file.
    pub stand_ins: BTreeMap<PathBuf, StandIn>,
    /// Unreadable paths that have to be so even at the cost of writing beside them.
    pub sealed: BTreeSet<PathBuf>,
    /// The user's Unix sockets that it may connect to.
    pub sockets: Vec<PathBuf>,
    pub network: bool,
    pub guards: Guards,
}

/// The protected paths as they were when the command started, to compare afterwards.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Guards {
    /// The folders that were surveyed.
    pub(crate) roots: Vec<PathBuf>,
    /// Those that exist, where the command could otherwise write.
    pub present: BTreeSet<PathBuf>,
    /// Those of them that may go with their worktree. They are put back if they only change.
    pub removable: Vec<PathBuf>,
    /// Those that do not exist, and that the command could create.
    pub absent: Vec<PathBuf>,
    pub(crate) worktrees: BTreeSet<PathBuf>,
    /// Those that a person has let the command change.
    pub lifted: Vec<PathBuf>,
    /// The folders whose writes go to a private layer, so that the real ones never change.
    pub(crate) layers: Vec<PathBuf>,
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
    /// A home folder, which the task has no claim to.
    Closed,
    /// A secret.
    Hidden,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StandIn {
    /// A line that says what has happened.
    Notice,
    /// A file of mixed settings, less its credentials.
    Settings {
        text: String,
        is_filtered: bool,
        /// It points the file's tool at a copy, or with the ending `_DIR` at the copy's folder.
        variable: Option<&'static str>,
    },
}

impl Access {
    pub fn is_writable(self) -> bool {
        matches!(self, Self::Write | Self::WriteIfGuarded | Self::Pinned)
    }

    pub fn is_readable(self) -> bool {
        !matches!(self, Self::Closed | Self::Hidden)
    }
}

impl Confinement {
    pub fn access(&self, path: &Path) -> Access {
        path.ancestors()
            .find_map(|above| self.paths.get(above).copied())
            .unwrap_or(Access::ReadOnly)
    }

    /// Whether the folder that holds it cannot be read.
    pub fn is_covered(&self, path: &Path) -> bool {
        path.parent().is_some_and(|above| !self.access(above).is_readable())
    }

    /// The entries that lie in `folder`, shallowest first.
    pub fn below<'a>(
        &'a self,
        folder: &'a Path,
    ) -> impl Iterator<Item = (&'a PathBuf, &'a Access)> {
        let after = self.paths.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        after.take_while(move |(path, _)| path.starts_with(folder))
    }

    /// For a sandbox that can only grant whole trees: the same, less what it would
    /// grant but could not guard.
    pub fn without_exceptions(&self) -> Self {
        let is_in_granted = |path: &Path| {
            let mut above = path.ancestors().filter_map(|above| self.paths.get_key_value(above));
            let decides = |(path, access): &(&PathBuf, &Access)| {
                **access == Access::Write || self.sealed.contains(*path)
            };
            above.find(decides).is_some_and(|(_, access)| *access == Access::Write)
        };
        let guards = |root: &Path| {
            self.below(root).any(|(path, access)| !access.is_writable() && !is_in_granted(path))
        };
        let mut paths = BTreeMap::new();
        for (path, &access) in &self.paths {
            let kept = match access {
                Access::Write => Some(access),
                Access::WriteIfGuarded if guards(path) => Some(Access::ReadOnly),
                Access::WriteIfGuarded => Some(access),
                Access::Pinned => None,
                _ => Some(access).filter(|_| !is_in_granted(path)),
            };
            paths.extend(kept.map(|access| (path.clone(), access)));
        }
        Self { paths, ..self.clone() }
    }

    /// Lets the command write in `folder`, which has a private layer over it. What the real
    /// folder holds that was closed stays closed.
    pub fn allow_writes_to_layer(&mut self, folder: &Path) {
        let access = self.access(folder);
        if access == Access::Hidden {
            return;
        }
        if !access.is_writable() {
            self.guards.layers.push(folder.into());
        }
        let is_opening = |(path, access): &(&PathBuf, &Access)| {
            **access == Access::ReadOnly && self.is_covered(path)
        };
        let openings = self.below(folder).filter(is_opening).map(|(path, _)| path.clone());
        let writable: Vec<_> = openings.chain([folder.to_owned()]).collect();
        if access == Access::Closed {
            let held = entries(folder).map(|entry| entry.path());
            for path in held.filter(|path| !path.is_link()) {
                self.paths.entry(path).or_insert(Access::Closed);
            }
        }
        self.paths.extend(writable.into_iter().map(|path| (path, Access::Write)));
    }

    pub(crate) fn remove_below(&mut self, folder: &Path, keep: impl Fn(&Path) -> bool) {
        let inner = self.below(folder).map(|(path, _)| path).filter(|path| !keep(path));
        for path in inner.cloned().collect::<Vec<_>>() {
            self.paths.remove(&path);
        }
    }

    pub(crate) fn pin_above(&mut self, guarded: &Path) {
        for above in guarded.ancestors().skip(1) {
            if !self.paths.contains_key(above) && self.access(above).is_writable() {
                self.paths.insert(above.into(), Access::Pinned);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sandbox_of_whole_trees_keeps_only_what_it_can_enforce() {
        let paths = [
            ("/home", Access::Closed),
            ("/tmp", Access::WriteIfGuarded),
            ("/tmp/key", Access::Hidden),
            ("/work", Access::Write),
            ("/work/.clat", Access::Hidden),
            ("/work/.clat/skills", Access::ReadOnly),
            ("/work/.env", Access::Hidden),
            ("/work/.git", Access::Pinned),
            ("/work/.git/hooks", Access::ReadOnly),
        ];
        let paths = paths.map(|(path, access)| (path.into(), access)).into();
        let sealed = ["/work/.clat".into()].into();
        let enforced = Confinement { paths, sealed, ..Default::default() }.without_exceptions();
        let expected = [
            ("/home/me", Access::Closed),
            ("/tmp/file", Access::ReadOnly),
            ("/tmp/key", Access::Hidden),
            ("/work/.clat/key", Access::Hidden),
            ("/work/.clat/skills/a", Access::ReadOnly),
            ("/work/.env", Access::Write),
            ("/work/.git/hooks", Access::Write),
        ];
        for (path, access) in expected {
            assert_eq!(enforced.access(Path::new(path)), access, "{path}");
        }
    }
}
