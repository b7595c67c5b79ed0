//! DSH's messages, and what they are to a model.

use std::borrow::Cow;
use std::collections::BTreeSet;

pub use clat_protocol::Role;
use clat_protocol::{AssistantMessage, Image, Item, Replay, ToolCall};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Map;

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
        attachment: Attachment,
    },
    /// Only DSH writes it, and keeps the file. CLAT shows its name.
    File {
        attachment: NamedFile,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedFile {
    name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    attachment_id: String,
    media_type: String,
    width: u32,
    height: u32,
    bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

/// What requests have shown of a model, up to a reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measure: Option<Measure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<StatedWindow>,
    /// The ids of images that it goes without.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub lost_images: BTreeSet<String>,
    /// Replies before this seq go without their signed or encrypted reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_from: Option<u64>,
    /// The optional fields and the tools that its server refuses.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub refused_parts: BTreeSet<String>,
}

/// A request's tokens by the estimator alone, and by the server.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    pub estimated: u64,
    pub reported: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatedWindow {
    pub tokens: u64,
    /// What the route said at the time. The statement lapses when that changes.
    pub configured: Option<u64>,
}

/// DSH lets each writer keep any JSON here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplayState {
    clat: ReplyMeta,
}

/// What CLAT keeps about a reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplyMeta {
    #[serde(default, deserialize_with = "if_known", skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
    #[serde(flatten, deserialize_with = "if_known")]
    pub findings: Findings,
    #[serde(default, deserialize_with = "if_known", skip_serializing_if = "Option::is_none")]
    pub cost_micro_usd: Option<u64>,
    /// The model has a price, but an attempt at this reply reported no tokens.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cost_is_partial: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Source {
    /// The only source that is a person's own words.
    User {},
    Plugin {
        plugin: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        compaction_id: Option<String>,
    },
    Model {
        provider: String,
        model: String,
        #[serde(default, deserialize_with = "if_known", skip_serializing_if = "Option::is_none")]
        replay_state: Option<Box<ReplayState>>,
    },
    Tool {
        call_id: String,
    },
    #[serde(other)]
    Other,
}

impl Message {
    pub fn user(text: &str, source: Source) -> Self {
        let content = Vec::from_iter((!text.is_empty()).then(|| Block::Text { text: text.into() }));
        Self { id: new_id(), role: Role::User, content, source }
    }

    /// The kernel's own words to the model.
    pub fn notice(text: &str) -> Self {
        Self::user(text, Source::Plugin { plugin: "clat".into(), compaction_id: None })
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
            source: Source::Model {
                provider: provider.into(),
                model: model.into(),
                replay_state: None,
            },
        }
    }

    pub fn with_meta(mut self, meta: &ReplyMeta) -> Self {
        if let Source::Model { replay_state, .. } = &mut self.source {
            *replay_state = Some(Box::new(ReplayState { clat: meta.clone() }));
        }
        self
    }

    pub fn with_images(mut self, images: &[Image]) -> Self {
        let content = match &mut self.content[..] {
            [Block::ToolResult { content, .. }] => content,
            _ => &mut self.content,
        };
        content.extend(images.iter().cloned().map(|image| {
            let Image {
                attachment_id, media_type, width, height, bytes, display_name: name, ..
            } = image;
            Block::Image {
                attachment: Attachment { attachment_id, media_type, width, height, bytes, name },
            }
        }));
        self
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

    pub fn text(&self) -> String {
        text_of(&self.content)
    }

    pub(crate) fn images(&self) -> Vec<Image> {
        images_of(&self.content)
    }

    pub(crate) fn meta(&self) -> Option<&ReplyMeta> {
        match &self.source {
            Source::Model { replay_state: Some(state), .. } => Some(&state.clat),
            _ => None,
        }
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
                Item::ToolResult {
                    call_id,
                    text: text_of(content),
                    images: images_of(content),
                    is_error: *is_error,
                }
            }
            (Role::User, blocks) => Item::User { text: text_of(blocks), images: images_of(blocks) },
            (Role::Assistant, blocks) => {
                let calls = blocks.iter().filter_map(|block| match block {
                    Block::ToolCall { id, name, arguments } => Some(call_of(id, name, arguments)),
                    _ => None,
                });
                Item::Assistant(AssistantMessage {
                    text: self.text(),
                    reasoning: self.reasoning(),
                    calls: calls.collect(),
                    replay: self.meta().and_then(|meta| meta.replay.clone()),
                })
            }
        }
    }
}

/// Another writer's shape is left out. A [`Source`] is buffered, so giving up midway is safe there.
fn if_known<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    buffered: D,
) -> Result<T, D::Error> {
    Ok(T::deserialize(buffered).unwrap_or_default())
}

pub(crate) fn text_of(blocks: &[Block]) -> String {
    let texts = blocks.iter().filter_map(|block| match block {
        Block::Text { text } => Some(Cow::from(text)),
        Block::File { attachment } => {
            Some(format!("[Attached in DSH: {}]", attachment.name).into())
        }
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

fn images_of(blocks: &[Block]) -> Vec<Image> {
    let image = |block: &Block| {
        let Block::Image { attachment } = block else { return None };
        let Attachment { attachment_id, media_type, width, height, bytes, name: display_name } =
            attachment.clone();
        let (original_width, original_height) = (None, None);
        Some(Image {
            attachment_id,
            media_type,
            width,
            height,
            bytes,
            display_name,
            original_width,
            original_height,
        })
    };
    blocks.iter().filter_map(image).collect()
}

pub(crate) fn call_of(id: &str, name: &str, arguments: &str) -> ToolCall {
    // Other writers keep arguments as the model sent them, even cut off.
    let arguments: Map<_, _> = serde_json::from_str(arguments).unwrap_or_default();
    ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() }
}
