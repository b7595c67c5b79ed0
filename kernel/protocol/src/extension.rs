//! The plugins and MCP servers that CLAT has, as they are listed.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PluginInfo {
    pub id: String,
    pub version: String,
    pub description: String,
    /// `built-in`, `publisher/verified`, `local/unverified`, `claude/unsigned` or `plugins.json`.
    pub origin: String,
    pub enabled: bool,
    /// The plugin that stands in for this built-in.
    pub replaced_by: Option<String>,
    /// Why it does not work.
    pub problem: Option<String>,
    pub tools: Vec<String>,
    pub commands: Vec<String>,
    /// Each completes "it may …".
    pub capabilities: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerInfo {
    pub name: String,
    pub state: ServerState,
    /// `stdio`, `http` or `package`.
    pub transport: Option<String>,
    /// The version of MCP that it speaks.
    pub protocol: Option<String>,
    pub tools: Vec<String>,
    /// Why it has failed.
    pub problem: Option<String>,
    /// What it offers and the model does not get, with the reason.
    pub left_out: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerState {
    #[default]
    Starting,
    Ready,
    Failed,
    Off,
    /// The project configures it, and the user has yet to approve that.
    Unapproved,
}

impl ServerInfo {
    /// What a user has to be told of it.
    pub fn troubles(&self) -> Vec<String> {
        let name = &self.name;
        let failure =
            self.problem.iter().map(|problem| format!("The MCP server {name} failed: {problem}"));
        let unapproved = (self.state == ServerState::Unapproved).then(|| {
            format!(
                "The project's MCP server {name} is not approved, so it is not started. \
                 `clat mcp approve {name}` shows it and asks."
            )
        });
        failure
            .chain(unapproved)
            .chain(
                self.left_out
                    .iter()
                    .map(|what| format!("Left out of the MCP server {name}: {what}.")),
            )
            .collect()
    }
}

impl fmt::Display for ServerState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
