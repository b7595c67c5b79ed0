//! A session's place in the sandbox's folder of the storage root.
//!
//! ```text
//! sandbox/HASH/    what a project's sessions share: layers, moved caches, builds
//!           1/     one session's own, which it keeps locked
//! ```

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clat_storage::{FolderLock, private};
use parking_lot::{Mutex, MutexGuard};

use super::{discard, short_hash};

/// Holds the project's path. Its time is that of the last use.
pub(super) const PROJECT_FILE: &str = "project";
const PATIENCE: Duration = Duration::from_secs(30);

pub(in crate::sandbox) struct Slot {
    pub(in crate::sandbox) shared: PathBuf,
    pub(in crate::sandbox) own: PathBuf,
    _lock: File,
}

/// While one is held, no session comes and no folder is cleaned.
pub(in crate::sandbox) struct Turn {
    _among_processes: FolderLock,
    _among_threads: MutexGuard<'static, ()>,
}

impl Slot {
    pub(super) fn claim(sandbox: &Path, project: &Path) -> io::Result<Self> {
        private::create_folder_unsynced(sandbox).map_err(io::Error::other)?;
        let _turn = take_turn(sandbox)?;
        let shared = sandbox.canonicalize()?.join(short_hash(project));
        for name in ["builds", "moved"] {
            fs::create_dir_all(shared.join(name))?;
        }
        fs::write(shared.join(PROJECT_FILE), project.as_os_str().as_encoded_bytes())?;
        let mut folders = (1..).map(|number: u32| shared.join(number.to_string()));
        let own = folders.find(|folder| !is_held(folder)).ok_or(io::ErrorKind::NotFound)?;
        discard(&own);
        for name in ["settings", "tmp"] {
            fs::create_dir_all(own.join(name))?;
        }
        let lock = File::open(&own)?;
        lock.try_lock()?;
        Ok(Self { shared, own, _lock: lock })
    }

    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(in crate::sandbox) fn take_turn(&self) -> io::Result<Turn> {
        take_turn(&self.shared.with_file_name(""))
    }

    /// The folders of the project's other open sessions.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(in crate::sandbox) fn others(&self) -> impl Iterator<Item = PathBuf> {
        held_in(&self.shared).filter(|folder| *folder != self.own)
    }
}

/// This process's own sessions queue up first. Hundreds that polled the lock would starve its holder.
pub(super) fn take_turn(sandbox: &Path) -> io::Result<Turn> {
    static QUEUE: Mutex<()> = Mutex::new(());
    let _among_threads = QUEUE.lock();
    let lock = FolderLock::take(sandbox, PATIENCE).map_err(io::Error::other)?;
    Ok(Turn { _among_processes: lock.ok_or(io::ErrorKind::TimedOut)?, _among_threads })
}

pub(super) fn held_in(shared: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(shared).into_iter().flatten().flatten();
    let slots = entries.filter(|it| it.file_name().to_string_lossy().parse::<u32>().is_ok());
    slots.map(|entry| entry.path()).filter(|folder| is_held(folder))
}

fn is_held(slot: &Path) -> bool {
    // An unlock reaches the copies that a child has just inherited, which a close would not.
    let is_free = |folder: File| folder.try_lock().is_ok() && folder.unlock().is_ok();
    File::open(slot).is_ok_and(|folder| !is_free(folder))
}
