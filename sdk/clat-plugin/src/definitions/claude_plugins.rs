//! The installed plugins in Claude Code's format.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Result, files};

#[derive(Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ClaudePlugin {
    /// Relative to the storage root. The paths below are relative to it.
    pub folder: String,
    pub skills: Vec<String>,
    pub commands: Vec<String>,
    pub agents: Vec<String>,
    /// By event, as in that agent's settings.
    pub hooks: Value,
    disabled: bool,
}

#[derive(Deserialize)]
struct Installed {
    plugins: BTreeMap<String, ClaudePlugin>,
}

/// Those that are switched on, by name.
pub fn claude_plugins() -> Result<BTreeMap<String, ClaudePlugin>> {
    let path = files::storage_root() + "/claude-plugins/installed.json";
    let Some(text) = files::read_text(&path, 15 << 20)? else { return Ok(BTreeMap::new()) };
    let Installed { mut plugins } = serde_json::from_str(&text)
        .map_err(|error| Error::Invalid(format!("{path} is damaged: {error}.")))?;
    plugins.retain(|_, plugin| !plugin.disabled);
    Ok(plugins)
}
