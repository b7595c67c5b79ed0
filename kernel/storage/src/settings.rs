//! What the user has chosen, for every project.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Unit;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Only those that were set, so that the others follow their defaults.
    pub preferences: Map<String, Value>,
    /// By name. Each is parsed when it is used, so that one bad profile costs only itself.
    pub profiles: Map<String, Value>,
    pub active_profile: Option<String>,
}

impl Unit for Settings {
    const FILE: &str = "settings.json";
    const NAME: &str = "settings";
    const VERSION: u32 = 1;
    const HOLDS: &str = "your settings and model profiles";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preferences {
    pub keep_command_output: bool,
    pub spend_limit: u64,
}

impl Preferences {
    /// Each one's name and meaning.
    pub const ALL: &[(&str, &str)] = &[
        ("keep_command_output", "Save what commands print, so the model has it after a resume"),
        ("spend_limit", "The most tokens, in and out, that one run may use; 0 for no limit"),
    ];
}
