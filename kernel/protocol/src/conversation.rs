//! The conversation as a model sees it, in no provider's dialect.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One entry of the model's context.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    User { text: String },
    Assistant(AssistantMessage),
    ToolResult { call_id: String, text: String, is_error: bool },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AssistantMessage {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Always an object: `{}` stands in for arguments that did not parse.
    pub arguments: Value,
}

/// A tool as it is offered to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema for the arguments.
    pub parameters: Value,
}

impl ToolCall {
    /// The first text argument of one line, which is nearly always what the call is about.
    pub fn subject(&self) -> &str {
        let mut values = self.arguments.as_object().into_iter().flat_map(|fields| fields.values());
        values
            .find_map(|value| value.as_str().filter(|text| !text.contains('\n')))
            .unwrap_or_default()
    }
}
