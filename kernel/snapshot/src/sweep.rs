//! Keeps the store bounded.
//!
//! A version stays while a session holds it or a project's baseline names it. Past the quota the
//! oldest go all the same, but for those that a running process needs to cover its project, and
//! those that the project's latest undo has replaced.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use clat_storage::{Attachments, FolderLock, IoContext, StorageError, StorageRoot, private};

use crate::baseline::Position;
use crate::entry::{BLOCK_BYTES, Content};
use crate::marker::Mark;
use crate::store::{Revision, Store, discard, files_in, parse_revision};
use crate::tracker::PROJECT_FILE;
use crate::{history, restore};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// A session that has run no command for this long no longer keeps its project's baseline.
const FORGET_AFTER: Duration = DAY.saturating_mul(30);
/// A process that is adding to the store sweeps it afterwards if need be.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
const SWEPT_FILE: &str = "swept";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// Without the files that are second names of a repository's.
    pub bytes: u64,
    pub versions: usize,
}

#[derive(Default)]
struct Needs {
    /// What has to stay whatever the quota says.
    pinned: HashSet<Revision>,
    wanted: HashSet<Revision>,
    /// The folders of projects that no process is using.
    idle: Vec<PathBuf>,
}

/// It writes nothing.
pub fn measure(root: &StorageRoot) -> Usage {
    let store = Store::of(root);
    Usage { bytes: bytes_in(store.folder()), versions: files_in(&store.versions()).count() }
}

/// It does nothing while another process is adding to the store.
pub fn sweep(root: &StorageRoot, quota: u64) -> Result<(), StorageError> {
    let store = Store::of(root);
    if !store.folder().is_dir() {
        return Ok(());
    }
    let Some(_lock) = FolderLock::take(store.folder(), LOCK_PATIENCE)? else { return Ok(()) };
    let mut needs = Needs::default();
    for project in files_in(&store.projects()) {
        sweep_project(project, &mut needs)?;
    }
    for project in folders_in(&root.sessions())? {
        for session in folders_in(&project)? {
            needs.wanted.extend(Attachments::held_revisions(&session)?);
        }
    }

    let mut spare = Vec::new();
    for file in files_in(&store.versions()) {
        let revision =
            file.file_stem().and_then(OsStr::to_str).and_then(|it| parse_revision(it).ok());
        match revision {
            Some(revision) if needs.pinned.contains(&revision) => {}
            Some(revision) if needs.wanted.contains(&revision) => spare.push(file),
            _ => discard(&file),
        }
    }
    let mut bytes = bytes_in(store.folder());
    if bytes > quota {
        // An object file has the time at which git wrote it, and the time of its link is later.
        spare.sort_by_cached_key(|file| {
            file.metadata().map(|it| (it.ctime(), it.ctime_nsec())).ok()
        });
        // With some room made, the next sweep is a while away.
        for path in needs.idle.iter().chain(&spare) {
            if bytes > quota / 10 * 8 {
                bytes = bytes.saturating_sub(bytes_in(path));
                discard(path);
            }
        }
    }
    private::replace_derived(&store.usage_file(), &bytes.to_le_bytes())?;
    private::replace_derived(&store.folder().join(SWEPT_FILE), &[])
}

pub(crate) fn is_due(store: &Store, quota: u64) -> bool {
    let usage = fs::read(store.usage_file()).unwrap_or_default();
    let sizes: Vec<_> =
        usage.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect();
    let (total, at_last_sweep) =
        (sizes.iter().fold(0, |sum: u64, it| sum.saturating_add(*it)), sizes.first().copied());
    let swept = store.folder().join(SWEPT_FILE).metadata().and_then(|it| it.modified());
    // What the last sweep could not free, the next cannot either.
    let limit = quota.max(at_last_sweep.filter(|it| *it > quota).unwrap_or(0) + quota / 10);
    total > limit || swept.map_or(true, |time| age(time) > DAY)
}

fn sweep_project(project: PathBuf, needs: &mut Needs) -> Result<(), StorageError> {
    let mut marks = Mark::all(&project);
    let baselines = Position::all(&project);
    let live: Vec<_> = baselines.iter().filter(|it| it.is_live(&project)).map(|it| it.id).collect();
    let is_over = |mark: &mut Mark| !mark.session_folder.exists() || age(mark.time) > FORGET_AFTER;
    for mark in marks.extract_if(.., |mark| live.is_empty() && is_over(mark)) {
        discard(&mark.path);
    }
    let marked: Vec<_> = marks.iter().filter_map(|mark| Some(mark.position?.id)).collect();
    let is_in_use = !live.is_empty() || !marked.is_empty() || restore::is_unsettled(&project);
    let is_there = fs::read(project.join(PROJECT_FILE))
        .is_ok_and(|path| Path::new(OsStr::from_bytes(&path)).is_dir());
    if !is_in_use && (marks.is_empty() || !is_there) {
        discard(&project);
        return Ok(());
    }
    needs.pinned.extend(restore::last_replaced(&project));
    for staged in files_in(&project)
        .filter(|file| file.file_name().is_some_and(|it| it.as_bytes().starts_with(b".")))
    {
        discard(&staged);
    }
    for baseline in &baselines {
        if live.contains(&baseline.id) || marked.contains(&baseline.id) {
            baseline.read(&project, |_, entry| {
                needs.pinned.extend(entry.and_then(|it| stored(it.content)))
            })?;
        } else if is_in_use || Some(baseline) != baselines.last() {
            baseline.remove(&project);
        }
    }
    if let Some(latest) = baselines.last().filter(|_| !is_in_use) {
        let entries = latest.entries(&project)?;
        needs.wanted.extend(entries.values().filter_map(|it| stored(it.content)));
        let mirrored: HashSet<_> =
            entries.keys().filter_map(|path| history::mirrored_file(&project, path)).collect();
        for (file, _) in
            files_below(&history::mirrors(&project)).filter(|(file, _)| !mirrored.contains(file))
        {
            discard(&file);
        }
        needs.idle.push(project);
    }
    Ok(())
}

fn stored(content: Content) -> Option<Revision> {
    if let Content::Stored(revision) = content { Some(revision) } else { None }
}

/// A session that cannot be seen must not be taken to need nothing.
fn folders_in(folder: &Path) -> Result<Vec<PathBuf>, StorageError> {
    let list = || {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()
    };
    let mut paths = private::optional(list()).context("list", folder)?.unwrap_or_default();
    paths.retain(|path| path.is_dir());
    Ok(paths)
}

fn bytes_in(path: &Path) -> u64 {
    let is_own = |(file, metadata): &(PathBuf, fs::Metadata)| {
        metadata.nlink() == 1 || file.extension().is_some_and(|it| it == crate::store::RAW)
    };
    files_below(path)
        .filter(is_own)
        .map(|(_, metadata)| metadata.len().next_multiple_of(BLOCK_BYTES))
        .sum()
}

fn files_below(path: &Path) -> impl Iterator<Item = (PathBuf, fs::Metadata)> + use<> {
    let entries = ignore::WalkBuilder::new(path).standard_filters(false).build().flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    files.filter_map(|entry| Some((entry.path().to_owned(), entry.metadata().ok()?)))
}

fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}
