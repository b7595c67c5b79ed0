//! Keeps what commands add to caches within bounds.
//!
//! A project's folder goes as a whole, since half a cache may be worse than none. It goes when the
//! project is deleted, after a month without use, or as the oldest when the space runs out, and
//! never while a session has it.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use walkdir::WalkDir;

use super::slot::{PROJECT_FILE, held_in, take_turn};
use crate::Settings;

const SIZE_FILE: &str = "size";
const TRASH: &str = "trash";
const UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// Measuring a larger folder would hold up an exit, so that is done only this often.
const LARGE_BYTES: u64 = 100 << 20;
const MEASURED_FOR: Duration = Duration::from_secs(10 * 60);

struct Stored {
    folder: PathBuf,
    bytes: u64,
    /// None if its project has gone.
    unused_for: Option<Duration>,
}

/// As each project's sessions have last measured it.
pub fn cached_bytes(sandbox: &Path) -> u64 {
    stored_in(sandbox).iter().map(|stored| stored.bytes).sum()
}

pub(crate) fn clean_caches(Settings { caches, cache_bytes, .. }: &Settings) {
    let (mut all, mut kept_bytes) = (stored_in(caches), 0);
    all.sort_by_key(|stored| Reverse(stored.unused_for.map(Reverse)));
    for Stored { folder, bytes, unused_for } in all {
        let is_wanted = unused_for.is_some_and(|time| time < UNUSED_FOR);
        if (is_wanted && kept_bytes + bytes <= *cache_bytes) || !throw_away(&folder, caches) {
            kept_bytes += bytes;
        }
    }
    discard(&caches.join(TRASH));
}

pub(super) fn measure(shared: &Path) {
    let file = shared.join(SIZE_FILE);
    if size_of(shared) > LARGE_BYTES && age_of(&file).is_some_and(|age| age < MEASURED_FOR) {
        return;
    }
    let entries = WalkDir::new(shared).into_iter().flatten();
    let blocks: u64 = entries.filter_map(|entry| entry.metadata().ok()).map(|it| it.blocks()).sum();
    if let Err(error) = fs::write(file, (blocks * 512).to_string()) {
        tracing::debug!(%error, "the size of a project's caches was not noted");
    }
}

/// Removes a layer's files that would hide a newer one of the user's. It must not be mounted.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) fn drop_outdated(changes: &Path, cache: &Path) {
    let real = |path: &Path| cache.join(path.strip_prefix(changes).ok()?).symlink_metadata().ok();
    let in_both = WalkDir::new(changes).into_iter().filter_entry(|it| real(it.path()).is_some());
    let changed = |metadata: fs::Metadata| (metadata.mtime(), metadata.mtime_nsec());
    for entry in in_both.flatten().filter(|entry| !entry.file_type().is_dir()) {
        let is_outdated = entry.metadata().ok().map(changed) < real(entry.path()).map(changed);
        if is_outdated && let Err(error) = fs::remove_file(entry.path()) {
            tracing::debug!(%error, "an outdated file stays in a cache's layer");
        }
    }
}

/// Overlays and Go make folders that their owner may not enter or change.
pub(super) fn discard(folder: &Path) {
    if fs::remove_dir_all(folder).is_ok() || !folder.symlink_metadata().is_ok_and(|it| it.is_dir())
    {
        return;
    }
    let opened = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        discard(&entry.path());
    }
    if let Err(error) = opened.and_then(|()| fs::remove_dir_all(folder)) {
        tracing::debug!(%error, "a folder of caches was not removed");
    }
}

/// False if a session has it. Deleting takes long, so under the lock it is only moved.
fn throw_away(folder: &Path, sandbox: &Path) -> bool {
    let Ok(_turn) = take_turn(sandbox) else { return false };
    let place = sandbox.join(TRASH).join(uuid::Uuid::new_v4().to_string());
    held_in(folder).next().is_none()
        && fs::create_dir_all(sandbox.join(TRASH)).and_then(|()| fs::rename(folder, place)).is_ok()
}

fn stored_in(sandbox: &Path) -> Vec<Stored> {
    let is_projects = |entry: &fs::DirEntry| {
        entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_hexdigit)
    };
    let stored = |folder: PathBuf| {
        let file = folder.join(PROJECT_FILE);
        let project = PathBuf::from(OsString::from_vec(fs::read(&file).unwrap_or_default()));
        let unused_for = age_of(&file).filter(|_| project.is_dir());
        Stored { bytes: size_of(&folder), unused_for, folder }
    };
    let entries = fs::read_dir(sandbox).into_iter().flatten().flatten();
    entries.filter(is_projects).map(|entry| stored(entry.path())).collect()
}

fn size_of(shared: &Path) -> u64 {
    fs::read_to_string(shared.join(SIZE_FILE)).unwrap_or_default().parse().unwrap_or(0)
}

fn age_of(file: &Path) -> Option<Duration> {
    Some(file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default())
}
