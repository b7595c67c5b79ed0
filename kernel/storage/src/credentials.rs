//! The API keys that the user has had CLAT remember.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Unit;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Credentials {
    /// By vendor.
    pub keys: BTreeMap<String, String>,
}

impl Unit for Credentials {
    const FILE: &str = "credentials.json";
    const NAME: &str = "credentials";
    const VERSION: u32 = 1;
    const HOLDS: &str = "your saved API keys";
}
