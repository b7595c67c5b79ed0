//! The user's standing rules, across all projects.

use std::path::{Path, PathBuf};

use clat_permission::check_rule;
use clat_protocol::Rule;
use clat_storage::{StorageError, StorageRoot};

use crate::Error;

/// Lists and removes rules. Only an answered question, or the user's editor, adds one.
pub struct RuleBook(StorageRoot);

impl RuleBook {
    pub fn open(storage_root: &Path) -> Result<Self, Error> {
        Ok(Self(StorageRoot::inspect(storage_root)?))
    }

    pub fn file(&self) -> PathBuf {
        self.0.rules_file()
    }

    /// In the file's order.
    pub fn list(&self) -> Result<Vec<Rule>, Error> {
        Ok(load(&self.0)?)
    }

    pub fn remove(&self, rule: &Rule) -> Result<(), Error> {
        Ok(self.0.remove_rule(rule)?)
    }
}

/// One bad rule makes the whole file an error, since the rest may lean on it.
pub(crate) fn load(root: &StorageRoot) -> Result<Vec<Rule>, StorageError> {
    let rules = root.rules()?;
    for (number, rule) in (1..).zip(&rules) {
        check_rule(rule).map_err(|problem| StorageError::Damaged {
            path: root.rules_file(),
            problem: format!("rule {number}: {problem}"),
        })?;
    }
    Ok(rules)
}
