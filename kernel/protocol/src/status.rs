//! How a session stands, and what it has to know of its clients.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Activity, CommandSpec, ContextUsage, Effect, Mode, ModelInfo, ServerInfo, SessionInfo, Tier,
    View,
};

/// It is worth asking again after any event that is not a delta.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub session: SessionInfo,
    /// How many entries the journal has.
    pub next_seq: u64,
    pub activity: Activity,
    pub model: ModelInfo,
    /// The saved profile that the model is made from, with or without changes.
    pub profile: Option<String>,
    /// The user's changes to the model's profile, by field. A null takes the profile's value out.
    pub overrides: BTreeMap<String, Value>,
    pub mode: Mode,
    /// The client has given no mode, so every side effect asks.
    pub ignores_mode: bool,
    /// What confines commands in this mode, if that is known.
    pub sandbox: Option<Tier>,
    /// The next request's estimated tokens.
    pub context: ContextUsage,
    /// What components want kept in sight, such as a checklist.
    pub standing_views: Vec<View>,
    /// What they want in the status line.
    pub items: Vec<String>,
    /// A few words on each command that runs in the background, with its addresses. No event says
    /// that one has ended.
    pub jobs: Vec<String>,
    pub commands: Vec<CommandSpec>,
    pub servers: Vec<ServerInfo>,
    /// Why the user's file of MCP servers cannot be read.
    pub servers_problem: Option<String>,
    /// The strongest effect that each tool can have.
    pub tool_effects: BTreeMap<String, Effect>,
}

/// Facts about the frontend that a process runs. What follows from them is the kernel's to decide.
#[derive(Clone, Copy, Debug)]
pub struct ClientOptions {
    /// What another process is told has this one's session, such as `clat exec`.
    pub name: &'static str,
    /// A person is there to answer approvals.
    pub can_approve: bool,
    pub can_fill_forms: bool,
    /// The user has said yes in advance. Secret files and protected paths still ask.
    pub assume_yes: bool,
    /// Follow the session's mode. Otherwise every side effect asks.
    pub use_mode: bool,
    /// The process stays after a run, so there is time for work in the background.
    pub is_interactive: bool,
}

impl ClientOptions {
    /// For a frontend that a person sits at.
    pub fn interactive(name: &'static str) -> Self {
        Self {
            name,
            can_approve: true,
            can_fill_forms: true,
            assume_yes: false,
            use_mode: true,
            is_interactive: true,
        }
    }
}
