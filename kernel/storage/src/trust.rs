//! The projects that the user has said they trust.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::unit::Unit;
use crate::{StorageError, StorageRoot, now_ms};

impl StorageRoot {
    /// `project` is a canonical path. Trust does not extend to the folders in it.
    pub fn is_trusted(&self, project: &str) -> Result<bool, StorageError> {
        Ok(Trust::load(self.path())?.is_some_and(|trust| trust.projects.contains_key(project)))
    }

    pub fn trust(&self, project: &str) -> Result<(), StorageError> {
        let _lock = self.lock()?;
        let mut trust = Trust::load(self.path())?.unwrap_or_default();
        trust.projects.entry(project.into()).or_insert_with(now_ms);
        trust.save(self.path())
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Trust {
    /// When each was trusted.
    projects: BTreeMap<String, u64>,
}

impl Unit for Trust {
    const FILE: &str = "trust.json";
    const NAME: &str = "trust";
    const VERSION: u32 = 1;
}
