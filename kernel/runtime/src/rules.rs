//! The user's standing rules, across all projects.

use std::path::{Path, PathBuf};

use clat_agent::load_rules;
use clat_permission::WrittenRestriction;
use clat_protocol::{Error, Rule};
use clat_storage::StorageRoot;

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
        Ok(load_rules(&self.0)?)
    }

    /// The deny and ask rules in the same file.
    pub fn restrictions(&self) -> Result<Vec<WrittenRestriction>, Error> {
        WrittenRestriction::all_in(&self.file())
    }

    /// Only for rules that the user has just seen and agreed to.
    pub fn add(&self, rules: &[Rule]) -> Result<(), Error> {
        self.list()?;
        self.0.mount()?;
        Ok(self.0.add_rules(rules)?)
    }

    pub fn remove(&self, rule: &Rule) -> Result<(), Error> {
        Ok(self.0.remove_rule(rule)?)
    }
}
