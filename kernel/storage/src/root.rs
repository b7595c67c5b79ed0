//! The root folder, and where things are in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::{FolderLock, IoContext, StorageError, Unit};

/// The lock is held for one small write, so only a suspended process takes this long.
const LOCK_PATIENCE: Duration = Duration::from_secs(20);

/// CLAT's keys and token, and the user's private commands.
const KEY_FILES: [&str; 11] = [
    "clat.db",
    "credentials.json",
    "im.json",
    crate::inputs::FILE,
    "mcp-logins.json",
    "mcp.json",
    "plugin-store/registry.json",
    "plugins.json",
    "publisher.key",
    "settings.json",
    "web-token",
];
const OTHER_ENTRIES: [&str; 10] = [
    "config.json",
    "dsh-last-session",
    "im-lock",
    "market-cache",
    "markets.json",
    "plugin-store",
    "sandbox",
    "sessions",
    "storages",
    "trust.json",
];

#[derive(Clone, Debug)]
pub struct StorageRoot {
    path: PathBuf,
    /// The latest word about each file, until the user has been told.
    notices: Arc<Mutex<BTreeMap<&'static str, String>>>,
}

impl StorageRoot {
    /// Checks that `path` is unused, or holds a root that this version can use. Writes nothing.
    pub fn inspect(path: &Path) -> Result<Self, StorageError> {
        let path = std::path::absolute(path).context("find", path)?;
        let root = Self { path, notices: Arc::default() };
        root.check()?;
        Ok(root)
    }

    /// What was found damaged or was set aside since the last call, in words for the user.
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut *self.notices()).into_values().collect()
    }

    /// Whether the root could be written to, or made. It writes nothing.
    pub fn check_writable(&self) -> Result<(), StorageError> {
        let nearest = self.path.ancestors().find(|path| path.exists()).unwrap_or(&self.path);
        rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK)
            .map_err(Into::into)
            .context("write to", nearest)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn sessions(&self) -> PathBuf {
        self.path.join("sessions")
    }

    pub fn list_cache(&self) -> PathBuf {
        self.path.join("storages/session_projcache.json")
    }

    /// Where sandboxed commands keep what they add to toolchain caches.
    pub fn sandbox_caches(&self) -> PathBuf {
        self.path.join("sandbox")
    }

    /// The names that are CLAT's own, and neither a component's nor the user's to choose.
    pub fn own_names() -> impl Iterator<Item = &'static str> {
        KEY_FILES.into_iter().chain(OTHER_ENTRIES)
    }

    /// Whether an entry of the root is one of those, or what is left of a key file.
    pub fn owns(name: &str) -> bool {
        Self::own_names().any(|own| own == name) || is_copy_of_key_file(name)
    }

    /// The files that hold keys, and what is left of them.
    pub fn key_files(&self) -> Vec<PathBuf> {
        let entries = self.path.read_dir().into_iter().flatten().flatten();
        let copies =
            entries.filter(|entry| is_copy_of_key_file(&entry.file_name().to_string_lossy()));
        let copies = copies.map(|entry| entry.path());
        KEY_FILES.iter().map(|name| self.path.join(name)).chain(copies).collect()
    }

    /// The user's additions to the list of secret files.
    pub fn secret_list(&self) -> PathBuf {
        self.path.join("secret-files")
    }

    /// Excludes other writers of the control plane until the result is dropped.
    pub fn lock(&self) -> Result<FolderLock, StorageError> {
        FolderLock::take(&self.path, LOCK_PATIENCE)?
            .ok_or_else(|| StorageError::Locked(self.path.clone()))
    }

    pub(crate) fn notify<About: Unit>(&self, message: String) {
        self.notices().insert(About::FILE, message);
    }

    fn notices(&self) -> MutexGuard<'_, BTreeMap<&'static str, String>> {
        self.notices.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_copy_of_key_file(name: &str) -> bool {
    KEY_FILES
        .iter()
        .any(|key| name.split_once(key).is_some_and(|(_, rest)| rest.starts_with(['.', '~', '#'])))
}
