//! The root folder and the sentinel that marks it as CLAT's.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::unit::Unit;
use crate::{IoContext, StorageError, now_ms, private};

#[derive(Clone, Debug)]
pub struct StorageRoot {
    path: PathBuf,
}

impl StorageRoot {
    /// Checks that `path` is unused or holds a root of this version. Writes nothing.
    pub fn inspect(path: &Path) -> Result<Self, StorageError> {
        let path = std::path::absolute(path).context("find", path)?;
        Sentinel::load(&path)?;
        Ok(Self { path })
    }

    /// Creates the root if it is not there yet.
    pub fn publish(&self) -> Result<(), StorageError> {
        if Sentinel::load(&self.path)?.is_some() {
            return Ok(());
        }
        private::create_folder(&self.path)?;
        let _lock = self.lock()?;
        match Sentinel::load(&self.path)? {
            Some(_) => Ok(()),
            None => Sentinel { created_at_ms: now_ms() }.save(&self.path),
        }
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

    /// Where sandboxed commands keep what they add to toolchain caches.
    pub fn sandbox_caches(&self) -> PathBuf {
        self.path.join("sandbox")
    }

    /// The files that hold CLAT's keys and token.
    pub fn key_files(&self) -> [PathBuf; 3] {
        ["credentials.json", "settings.json", "web-token"].map(|name| self.path.join(name))
    }

    /// The user's additions to the list of secret files.
    pub fn secret_list(&self) -> PathBuf {
        self.path.join("secret-files")
    }

    /// Excludes other writers of the control plane until the result is dropped.
    /// The lock is on the folder itself, so a dead process leaves none behind.
    pub(crate) fn lock(&self) -> Result<File, StorageError> {
        let folder = File::open(&self.path).context("open", &self.path)?;
        folder.lock().context("lock", &self.path)?;
        Ok(folder)
    }
}

#[derive(Serialize, Deserialize)]
struct Sentinel {
    created_at_ms: u64,
}

impl Unit for Sentinel {
    const FILE: &str = "config.json";
    const NAME: &str = "clat";
    const VERSION: u32 = 1;
}
