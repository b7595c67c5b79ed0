//! What the user has chosen, for every project.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Unit;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Only those that were set, so that the others follow their defaults.
    pub preferences: Map<String, Value>,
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
}

impl Preferences {
    /// Each one's name and meaning.
    pub const ALL: &[(&str, &str)] =
        &[("keep_command_output", "Save what commands print, so the model has it after a resume")];
}
