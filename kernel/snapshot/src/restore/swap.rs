//! The order in which a restore changes the project.
//!
//! 1. Every new file is written aside and synced, so a full disk changes nothing.
//! 2. What goes or changes its kind is removed, the deepest first.
//! 3. What comes is put in place, the shallowest first.
//! 4. Folders get their modes, which may forbid the steps before.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use clat_protocol::{FileKind, FileState, Version};
use clat_storage::{Folder, IoContext, Likeness};

use super::Present;
use crate::entry::Stat;
use crate::store::{Store, parse_revision, sync_files};
use crate::{SnapshotError, history};

const OWNERS_RIGHTS: u32 = 0o700;

/// One path going from `before` to `after`, where None is nothing.
pub(super) struct Swap {
    /// Its place in the record, which names its temporary file.
    index: usize,
    path: PathBuf,
    stat: Option<Stat>,
    before: Option<Version>,
    after: Option<Version>,
    /// The folder that has its temporary file.
    staged_in: Option<PathBuf>,
}

/// Returns the places of the folders that were to go, and stay because they are not empty.
pub(super) fn apply(
    mut swaps: Vec<Swap>,
    id: &str,
    store: &Store,
) -> Result<HashSet<usize>, SnapshotError> {
    swaps.sort_by(|one, other| one.path.cmp(&other.path));
    for swap in swaps.iter().filter(|it| kind(&it.before) == Some(FileKind::Folder)) {
        let permissions = swap.before.as_ref().and_then(|it| it.permissions).unwrap_or(0);
        if permissions & OWNERS_RIGHTS != OWNERS_RIGHTS {
            swap.set_mode(permissions | OWNERS_RIGHTS).context("change", &swap.path)?;
        }
    }
    let going: HashSet<_> =
        swaps.iter().filter(|it| it.removes()).map(|it| it.path.clone()).collect();
    for swap in swaps.iter_mut().filter(|it| it.needs_contents()) {
        swap.stage(&going, id, store)?;
    }
    let staged: BTreeSet<_> = swaps
        .iter()
        .filter(|it| kind(&it.after) == Some(FileKind::File))
        .filter_map(|it| Some((it.staged_in.as_ref()?, it.index)))
        .collect();
    let open =
        |(folder, index): &(&PathBuf, usize)| Folder::at(folder)?.open(&staged_name(id, *index));
    sync_files(staged.iter().map(open)).context("sync", store.folder())?;

    let mut stayed = HashSet::new();
    for swap in swaps.iter().rev().filter(|it| it.removes()) {
        swap.check()?;
        match swap.remove() {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty && swap.after.is_none() => {
                stayed.insert(swap.index);
            }
            removed => removed.context("remove", &swap.path)?,
        }
    }
    for swap in swaps.iter().filter(|it| it.after.is_some()) {
        if !swap.removes() {
            swap.check()?;
        }
        swap.land(id).context("restore", &swap.path)?;
    }
    let folders: BTreeSet<_> = swaps
        .iter()
        .filter_map(|it| it.path.parent())
        .filter(|it| it.is_dir() && !it.is_symlink())
        .collect();
    let open = |folder: &&Path| Folder::at(folder)?.readable().map(File::from);
    if let Err(error) = sync_files(folders.iter().map(open)) {
        tracing::debug!(%error, "a restored folder was not synced");
    }
    for swap in swaps.iter().rev() {
        if let Some(Version { kind: FileKind::Folder, permissions: Some(bits), .. }) = swap.after {
            swap.set_mode(bits).context("change", &swap.path)?;
        }
    }
    Ok(stayed)
}

/// It is in one of the folders above the path, if anywhere.
pub(super) fn remove_staged(path: &Path, id: &str, index: usize) {
    let remove = |folder: &Path| Folder::at(folder)?.remove_file(&staged_name(id, index));
    for folder in path.ancestors().skip(1) {
        if remove(folder).is_ok() {
            break;
        }
    }
}

impl Swap {
    pub(super) fn new(index: usize, path: PathBuf, present: &Present, after: &FileState) -> Self {
        let (before, after) = (present.state.version().cloned(), after.version().cloned());
        Self { index, path, stat: present.stat, before, after, staged_in: None }
    }

    /// A rename replaces a file or a link, but neither replaces nor makes way for a folder.
    fn removes(&self) -> bool {
        let is_folder = |version| kind(version) == Some(FileKind::Folder);
        self.before.is_some()
            && (self.after.is_none() || is_folder(&self.before) != is_folder(&self.after))
    }

    fn needs_contents(&self) -> bool {
        let contents = |it: &Version| (it.kind, it.revision.clone());
        kind(&self.after).is_some_and(|kind| kind != FileKind::Folder)
            && self.before.as_ref().map(contents) != self.after.as_ref().map(contents)
    }

    /// Writes it in the nearest folder that is there and stays.
    fn stage(
        &mut self,
        going: &HashSet<PathBuf>,
        id: &str,
        store: &Store,
    ) -> Result<(), SnapshotError> {
        let Some(after) = &self.after else { return Ok(()) };
        let mut staying = self.path.ancestors().skip(1).filter(|above| !going.contains(*above));
        let nearest = staying.find_map(|above| Some((above, Folder::at(above).ok()?)));
        let (above, folder) =
            nearest.ok_or(ErrorKind::NotFound.into()).context("restore", &self.path)?;
        let (name, revision) = (staged_name(id, self.index), parse_revision(&after.revision)?);
        let create = || folder.create_empty(&name, self.likeness(&folder, after.permissions)?);
        let staged = if history::object_revision(&self.path) == Some(revision) {
            File::open(store.raw_file(&revision))
                .and_then(|mut raw| io::copy(&mut raw, &mut create()?))
                .map(drop)
        } else if after.kind == FileKind::Link {
            folder.create_link(&name, &store.read(&revision)?)
        } else {
            let bytes = store.read(&revision)?;
            create().and_then(|mut file| file.write_all(&bytes))
        };
        staged.context("restore", &self.path)?;
        self.staged_in = Some(above.into());
        Ok(())
    }

    /// The owner is that of the file which it replaces, or else that of `folder`.
    fn likeness(&self, folder: &Folder, permissions: Option<u32>) -> io::Result<Option<Likeness>> {
        let replaced =
            Folder::holding(&self.path).and_then(|(folder, name)| folder.stat(name)).ok();
        let Some(bits) = permissions else { return Ok(replaced.map(Into::into)) };
        let model = replaced.map_or_else(|| folder.stat_entry(OsStr::new(".")), Ok)?;
        Ok(Some(Likeness::with_mode(Some(model.into()), bits)))
    }

    /// Somebody may have written to it since its contents were stored.
    fn check(&self) -> Result<(), SnapshotError> {
        let now = Folder::holding(&self.path).and_then(|(folder, name)| folder.stat_entry(name));
        let is_same = match (self.stat, now.ok().as_ref().map(Stat::new)) {
            (Some(then), Some(now)) => then.kind() == now.kind() && then.has_same_bytes(&now),
            (then, now) => then.is_none() && now.is_none(),
        };
        if is_same { Ok(()) } else { Err(SnapshotError::Stale(self.path.display().to_string())) }
    }

    fn remove(&self) -> io::Result<()> {
        let (folder, name) = Folder::holding(&self.path)?;
        match kind(&self.before) {
            Some(FileKind::Folder) => folder.remove_folder(name),
            _ => folder.remove_file(name),
        }
    }

    fn land(&self, id: &str) -> io::Result<()> {
        let (folder, name) = Folder::creating(&self.path)?;
        match (&self.staged_in, &self.after) {
            (Some(above), _) => {
                Folder::at(above)?.move_to(&staged_name(id, self.index), &folder, name)
            }
            (_, Some(Version { kind: FileKind::Folder, permissions, .. }))
                if kind(&self.before) != Some(FileKind::Folder) =>
            {
                folder.create_folder(name)?;
                let owner = folder.stat_entry(OsStr::new("."))?.into();
                // One whose mode is not known keeps what the umask has given it.
                let bits = match permissions {
                    Some(_) => OWNERS_RIGHTS,
                    None => Stat::new(&folder.stat_entry(name)?).mode & 0o7777,
                };
                folder.liken(name, Likeness::with_mode(Some(owner), bits))
            }
            (_, Some(Version { kind: FileKind::File, permissions: Some(bits), .. })) => {
                self.set_mode(*bits)
            }
            _ => Ok(()),
        }
    }

    fn set_mode(&self, bits: u32) -> io::Result<()> {
        let (folder, name) = Folder::holding(&self.path)?;
        folder.liken(name, Likeness::with_mode(None, bits))
    }
}

fn kind(version: &Option<Version>) -> Option<FileKind> {
    version.as_ref().map(|version| version.kind)
}

fn staged_name(id: &str, index: usize) -> OsString {
    format!(".clat-{id}-{index}.tmp").into()
}
