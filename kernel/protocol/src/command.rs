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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandOutcome {
    /// The whole outcome as plain text, for where the views cannot be drawn.
    pub text: String,
    /// A table whose rows have actions is a picker.
    pub views: Vec<View>,
    /// A run has begun, and is followed through its events.
    #[serde(default)]
    pub started_run: bool,
    /// A prompt that was taken out of the conversation, for the user to edit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returned_prompt: Option<String>,
}

impl CommandOutcome {
    pub fn new(text: String, views: Vec<View>) -> Self {
        Self { text, views, ..Self::default() }
    }
}

impl From<String> for CommandOutcome {
    fn from(text: String) -> Self {
        Self::new(text, Vec::new())
    }
}

impl CommandSpec {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name].into_iter().chain(&self.aliases).map(String::as_str)
    }
}
