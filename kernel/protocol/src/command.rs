//! Slash commands.

use serde::{Deserialize, Serialize};

use crate::View;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandSpec {
    /// Without the slash.
    pub name: String,
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandOutcome {
    /// The whole outcome as plain text, for where the views cannot be drawn.
    pub text: String,
    pub views: Vec<View>,
}

impl From<String> for CommandOutcome {
    fn from(text: String) -> Self {
        Self { text, views: Vec::new() }
    }
}
