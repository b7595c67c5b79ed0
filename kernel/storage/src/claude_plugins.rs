//! The installed plugins in Claude Code's format.
//!
//! Components read this file and the plugins' folders beside it, as they do the user's own skills.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Unit;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ClaudePlugins {
    pub plugins: BTreeMap<String, ClaudePlugin>,
}

/// What the user has accepted of one plugin. No file in its folder can add to the programs here.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClaudePlugin {
    pub version: String,
    pub description: String,
    /// The folder or git URL that an update takes it from.
    pub source: String,
    /// Relative to the storage root.
    pub folder: String,
    pub disabled: bool,
    /// Files and folders, relative to `folder`.
    pub skills: Vec<String>,
    pub commands: Vec<String>,
    pub agents: Vec<String>,
    /// By event. Each command is a script that sets the plugin's variables first.
    pub hooks: Map<String, Value>,
    /// Its MCP servers, by name.
    pub servers: Map<String, Value>,
}

impl ClaudePlugins {
    pub const FOLDER: &str = "claude-plugins";
    /// The shell variable that holds the storage root's path for a configured program.
    pub const ROOT_VARIABLE: &str = "CLAT_STORAGE_ROOT";
}

impl Unit for ClaudePlugins {
    const FILE: &str = "claude-plugins/installed.json";
    const NAME: &str = "claude-plugins";
    const VERSION: u32 = 1;
    const HOLDS: &str = "your plugins in Claude Code's format";
    const FAILS_CLOSED: bool = true;
}
