//! The conversation as a model sees it, in no provider's dialect.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Image;

/// One entry of the model's context.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    User { text: String, images: Vec<Image> },
    Assistant(AssistantMessage),
    ToolResult { call_id: String, text: String, images: Vec<Image>, is_error: bool },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AssistantMessage {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
    pub replay: Option<Replay>,
}

/// What it takes to give a reply back to its server as it came. It repeats neither
/// the text nor the arguments, of which the journal may keep only a part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    /// The protocol, server and model that made it. No other gets it.
    pub origin: String,
    pub parts: Vec<ReplayPart>,
}

/// `extra` is the server's own fields on that part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ReplayPart {
    /// Signed or encrypted reasoning.
    Opaque { block: Value },
    /// The message's reasoning, which came under this name.
    Reasoning { field: String },
    /// The next bytes of the message's text.
    Text {
        bytes: usize,
        #[serde(default, skip_serializing_if = "Map::is_empty")]
        extra: Map<String, Value>,
    },
    /// The message's next call.
    Call {
        #[serde(default, skip_serializing_if = "Map::is_empty")]
        extra: Map<String, Value>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Always an object: `{}` stands in for arguments that did not parse.
    pub arguments: Value,
}

impl ToolCall {
    /// The name of a shell command that the user has typed.
    pub const SHELL: &str = "!";
    /// The same, for one that the model is not told of.
    pub const PRIVATE_SHELL: &str = "!!";

    pub fn is_users_own(&self) -> bool {
        [Self::SHELL, Self::PRIVATE_SHELL].contains(&self.name.as_str())
    }
}

/// A tool as it is offered to the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema for the arguments.
    pub parameters: Value,
    /// In Lark, for its one required argument.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grammar: Option<String>,
}

impl ToolSpec {
    /// The argument that a model can write as plain text, and its grammar.
    pub fn freeform(&self) -> Option<(&str, &str)> {
        self.parameters["required"][0].as_str().zip(self.grammar.as_deref())
    }
}

impl Item {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into(), images: Vec::new() }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::User { text, .. } | Self::ToolResult { text, .. } => text,
            Self::Assistant(message) => &message.text,
        }
    }

    pub fn images(&self) -> &[Image] {
        match self {
            Self::User { images, .. } | Self::ToolResult { images, .. } => images,
            Self::Assistant(_) => &[],
        }
    }
}
