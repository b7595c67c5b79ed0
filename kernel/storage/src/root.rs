//! The root folder, and where things are in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::{FolderLock, IoContext, StorageError, Unit};

/// The lock is held for one small write, so only a suspended process takes this long.
const LOCK_PATIENCE: Duration = Duration::from_secs(20);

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

    /// The files that hold CLAT's keys and token, or the user's private commands, and what is left of them.
    pub fn key_files(&self) -> Vec<PathBuf> {
        let names = [
            "credentials.json",
            "settings.json",
            "web-token",
            "im.json",
            "clat.db",
            crate::inputs::FILE,
            "mcp.json",
            "mcp-logins.json",
            "plugins.json",
            "plugin-store/registry.json",
            "publisher.key",
        ];
        let is_copy = |name: &str| names.iter().any(|key| name.contains(&format!("{key}.")));
        let entries = self.path.read_dir().into_iter().flatten().flatten();
        let copies = entries.filter(|entry| is_copy(&entry.file_name().to_string_lossy()));
        let copies = copies.map(|entry| entry.path());
        names.iter().map(|name| self.path.join(name)).chain(copies).collect()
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
