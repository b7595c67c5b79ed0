//! DSH's messages, and what they are to a model.

pub use clat_protocol::Role;
use clat_protocol::{AssistantMessage, Item, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::new_id;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: String,
    pub role: Role,
    pub content: Vec<Block>,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Block {
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    /// `arguments` is a string of JSON.
    ToolCall {
        id: String,
        name: String,
        arguments: String,
    },
    ToolResult {
        tool_call_id: String,
        content: Vec<Block>,
        #[serde(default)]
        is_error: bool,
    },
    Image {
        attachment: Value,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Source {
    /// The only source that is a person's own words.
    User {},
    Plugin {
        plugin: String,
    },
    Model {
        provider: String,
        model: String,
    },
    Tool {
        call_id: String,
    },
    #[serde(other)]
    Other,
}

impl Message {
    pub fn user(text: &str, source: Source) -> Self {
        let content = vec![Block::Text { text: text.into() }];
        Self { id: new_id(), role: Role::User, content, source }
    }

    pub fn assistant(reply: &AssistantMessage, provider: &str, model: &str) -> Self {
        let present = |text: &String| (!text.is_empty()).then(|| text.clone());
        let reasoning = present(&reply.reasoning).map(|text| Block::Reasoning { text });
        let text = present(&reply.text).map(|text| Block::Text { text });
        let calls = reply.calls.iter().map(|call| Block::ToolCall {
            id: call.id.clone(),
            name: call.name.clone(),
            arguments: call.arguments.to_string(),
        });
        Self {
            id: new_id(),
            role: Role::Assistant,
            content: reasoning.into_iter().chain(text).chain(calls).collect(),
            source: Source::Model { provider: provider.into(), model: model.into() },
        }
    }

    pub fn tool_result(call_id: &str, text: &str, is_error: bool) -> Self {
        let content = vec![Block::Text { text: text.into() }];
        Self {
            id: new_id(),
            role: Role::User,
            content: vec![Block::ToolResult { tool_call_id: call_id.into(), content, is_error }],
            source: Source::Tool { call_id: call_id.into() },
        }
    }

    pub(crate) fn text(&self) -> String {
        text_of(&self.content)
    }

    pub(crate) fn has_text(&self) -> bool {
        self.content.iter().any(|block| matches!(block, Block::Text { text } if !text.is_empty()))
    }

    pub(crate) fn reasoning(&self) -> String {
        let texts = self.content.iter().filter_map(|block| match block {
            Block::Reasoning { text } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    pub(crate) fn to_item(&self) -> Item {
        match (self.role, &self.content[..]) {
            (Role::User, [Block::ToolResult { tool_call_id, content, is_error }]) => {
                let call_id = tool_call_id.clone();
                Item::ToolResult { call_id, text: text_of(content), is_error: *is_error }
            }
            (Role::User, blocks) => Item::User { text: text_of(blocks) },
            (Role::Assistant, blocks) => {
                let calls = blocks.iter().filter_map(|block| match block {
                    Block::ToolCall { id, name, arguments } => Some(call_of(id, name, arguments)),
                    _ => None,
                });
                Item::Assistant(AssistantMessage {
                    text: self.text(),
                    reasoning: self.reasoning(),
                    calls: calls.collect(),
                })
            }
        }
    }
}

pub(crate) fn text_of(blocks: &[Block]) -> String {
    let texts = blocks.iter().filter_map(|block| match block {
        Block::Text { text } => Some(text.as_str()),
        Block::Image { .. } => Some("[An image that cannot be shown]"),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

pub(crate) fn call_of(id: &str, name: &str, arguments: &str) -> ToolCall {
    // Other writers keep arguments as the model sent them, even cut off.
    let arguments: Map<_, _> = serde_json::from_str(arguments).unwrap_or_default();
    ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() }
}
