//! Slash commands.

use serde::{Deserialize, Serialize};

use crate::View;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandSpec {
    /// Without the slash.
    pub name: String,
    pub description: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandOutcome {
    /// The whole outcome as plain text, for where the views cannot be drawn.
    pub text: String,
    /// A table whose rows have actions is a picker.
    pub views: Vec<View>,
}

impl From<String> for CommandOutcome {
    fn from(text: String) -> Self {
        Self { text, views: Vec::new() }
    }
}
