//! Which files and contents a repository's index names.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix_index::File;
use gix_index::hash::{Kind, ObjectId, hasher};
use parking_lot::Mutex;

use super::Repository;
use crate::disk::{Look, Stamp, read_small};

/// What each index names, for as long as it stays as it is.
#[derive(Default)]
pub(crate) struct Indexes(Mutex<HashMap<PathBuf, Arc<Named>>>);

struct Named {
    /// None if it is too recent to rely on.
    stamp: Option<Stamp>,
    ids: HashSet<ObjectId>,
    /// Relative to the worktree, each with the size and the time of change that git has last seen.
    paths: HashMap<Box<[u8]>, [u32; 3]>,
}

impl Indexes {
    /// Those of these small files whose exact bytes git has. A command can write an index, but
    /// cannot put an object's name there without knowing its bytes.
    pub(crate) fn committed<'a>(
        &self,
        repository: &Repository,
        files: &[&'a Path],
    ) -> Vec<&'a Path> {
        let ids = &self.of(repository).ids;
        let Some(kind) = ids.iter().next().map(ObjectId::kind) else { return Vec::new() };
        let is_named = |file: &&Path| blob_id(file, kind).is_some_and(|id| ids.contains(&id));
        files.iter().copied().filter(is_named).collect()
    }

    /// Those of these files that git tracks, whatever they hold now.
    pub(crate) fn tracked<'a>(&self, repository: &Repository, files: &[&'a Path]) -> Vec<&'a Path> {
        let paths = &self.of(repository).paths;
        let is_tracked = |file: &&Path| {
            let relative = file.strip_prefix(&repository.worktree);
            relative.is_ok_and(|path| paths.contains_key(path.as_os_str().as_encoded_bytes()))
        };
        files.iter().copied().filter(is_tracked).collect()
    }

    /// Whether it is a tracked file that still holds what git has of it.
    pub(crate) fn is_unchanged(&self, repository: &Repository, file: &Path) -> bool {
        let (named, relative) = (self.of(repository), file.strip_prefix(&repository.worktree));
        let seen =
            relative.ok().and_then(|path| named.paths.get(path.as_os_str().as_encoded_bytes()));
        let Some((seen, now)) = seen.zip(file.status()) else { return false };
        *seen == [now.len() as u32, now.mtime() as u32, now.mtime_nsec() as u32]
            || !self.committed(repository, &[file]).is_empty()
    }

    pub(crate) fn tracks_below(&self, repository: &Repository, folder: &Path) -> bool {
        let Ok(relative) = folder.strip_prefix(&repository.worktree) else { return false };
        let start = relative.join("");
        self.of(repository)
            .paths
            .keys()
            .any(|it| it.starts_with(start.as_os_str().as_encoded_bytes()))
    }

    fn of(&self, repository: &Repository) -> Arc<Named> {
        let (path, mut all) = (repository.index_file(), self.0.lock());
        let stamp = Stamp::of(&path);
        if let Some(known) = all.get(&path).filter(|it| it.stamp.is_some() && it.stamp == stamp) {
            return Arc::clone(known);
        }
        let (mut ids, mut paths) = (HashSet::new(), HashMap::new());
        if let Some(index) = repository.index() {
            for entry in index.entries() {
                ids.insert(entry.id);
                let seen = [entry.stat.size, entry.stat.mtime.secs, entry.stat.mtime.nsecs];
                paths.insert(entry.path(&index).to_vec().into(), seen);
            }
        }
        let named = Arc::new(Named { stamp: stamp.filter(|it| it.is_settled()), ids, paths });
        all.insert(path, Arc::clone(&named));
        named
    }
}

impl Repository {
    /// Whether the index has a path that starts with `prefix` and goes on with one
    /// of `then`, or with anything if that is empty. In doubt, yes.
    pub(crate) fn tracks(&self, prefix: &[u8], then: &[u8]) -> bool {
        let Some(index) = self.index() else { return self.index_file().is_present() };
        index.entries().iter().any(|entry| {
            let path: &[u8] = entry.path(&index);
            let goes_on =
                |rest: &[u8]| then.is_empty() || then.contains(rest.first().unwrap_or(&0));
            // A sparse index has one entry for a whole folder.
            let is_folded = path.ends_with(b"/") && prefix.starts_with(path);
            is_folded || path.strip_prefix(prefix).is_some_and(goes_on)
        })
    }

    /// The checksum at its end tells which hash the repository uses.
    fn index(&self) -> Option<File> {
        let path = Some(self.index_file()).filter(|path| path.is_regular_file())?;
        let read = |kind| File::at(&path, kind, false, Default::default()).ok();
        [Kind::Sha1, Kind::Sha256].into_iter().find_map(read)
    }
}

fn blob_id(file: &Path, kind: Kind) -> Option<ObjectId> {
    let (text, mut hasher) = (read_small(file), hasher(kind));
    hasher.update(format!("blob {}\0{text}", text.len()).as_bytes());
    let is_whole = file.status()?.len() == text.len() as u64;
    hasher.try_finalize().ok().filter(|_| is_whole)
}
