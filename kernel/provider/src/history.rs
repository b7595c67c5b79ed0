//! Shapes a conversation so that a strict server accepts it, whatever the
//! journal holds. One bad record would otherwise be sent with every request,
//! and the session would never work again.
//!
//! A message's shape depends only on what came before it and on its own
//! results, so a longer conversation keeps the prefix that a server has cached.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use clat_protocol::{AssistantMessage, Image, Item, ReplayPart, ToolCall};
use serde_json::Value;

use crate::reply::Fields;

pub(crate) const UNNAMED: &str = "unnamed";
const NO_RESULT: &str = "This call was interrupted and may have partly run.";
const EMPTY_RESULT: &str = "[no output]";
/// The limits of the strictest servers.
const MAX_NAME_CHARS: usize = 64;
const MAX_ID_CHARS: usize = 40;

/// No text is blank, and each call carries its one result.
pub(crate) enum Exchange<'a> {
    User {
        text: Option<&'a str>,
        images: &'a [Image],
    },
    /// In the order that they came. The last is text or a call.
    Assistant {
        pieces: Vec<Piece<'a>>,
        reasoning: &'a str,
    },
}

/// Only a reply of this very model has more than plain text and calls.
pub(crate) enum Piece<'a> {
    Opaque(&'a Value),
    Reasoning { field: &'a str },
    Text { text: &'a str, extra: Option<&'a Fields> },
    Call(AnsweredCall<'a>),
}

pub(crate) struct AnsweredCall<'a> {
    /// Unique in the conversation.
    pub(crate) id: Cow<'a, str>,
    pub(crate) name: Cow<'a, str>,
    pub(crate) arguments: &'a Value,
    pub(crate) extra: Option<&'a Fields>,
    pub(crate) result: &'a str,
    pub(crate) images: &'a [Image],
    pub(crate) is_error: bool,
}

/// `origin` is that of the model which will read it.
pub(crate) fn well_formed<'a>(conversation: &'a [Arc<Item>], origin: &str) -> Vec<Exchange<'a>> {
    let mut used_ids = HashSet::new();
    let mut exchanges = Vec::new();
    for (index, item) in conversation.iter().enumerate() {
        match &**item {
            Item::User { text, images } if unless_blank(text).is_some() || !images.is_empty() => {
                exchanges.push(Exchange::User { text: unless_blank(text), images });
            }
            Item::Assistant(message) => {
                let replay = message.replay.as_ref().filter(|replay| replay.origin == origin);
                let later = conversation[index + 1..].iter().map(|item| &**item);
                let mut results =
                    later.take_while(|item| !matches!(item, Item::Assistant(_))).collect();
                let calls = message.calls.iter().map(|call| {
                    let id = unique_id(&call.id, replay.is_some(), &mut used_ids);
                    answered(call, id, &mut results)
                });
                let pieces = arrange(message, replay.map_or(&[], |replay| &replay.parts), calls);
                if !pieces.is_empty() {
                    exchanges.push(Exchange::Assistant { pieces, reasoning: &message.reasoning });
                }
            }
            _ => {}
        }
    }
    exchanges
}

/// Text and calls that `parts` do not account for come after those that they do.
fn arrange<'a>(
    message: &'a AssistantMessage,
    parts: &'a [ReplayPart],
    mut calls: impl Iterator<Item = AnsweredCall<'a>>,
) -> Vec<Piece<'a>> {
    let (mut pieces, mut rest) = (Vec::new(), message.text.as_str());
    let text_piece = |text, extra| Some(Piece::Text { text: unless_blank(text)?, extra });
    for part in parts {
        pieces.extend(match part {
            ReplayPart::Opaque { block } => Some(Piece::Opaque(block)),
            ReplayPart::Reasoning { field } => Some(Piece::Reasoning { field }),
            ReplayPart::Text { bytes, extra } => {
                let text;
                (text, rest) = rest.split_at(rest.floor_char_boundary(*bytes));
                text_piece(text, Some(extra))
            }
            ReplayPart::Call { extra } => {
                calls.next().map(|call| Piece::Call(AnsweredCall { extra: Some(extra), ..call }))
            }
        });
    }
    pieces.extend(text_piece(rest, None).into_iter().chain(calls.map(Piece::Call)));
    // Reasoning that led to nothing is refused.
    while pieces.pop_if(|last| matches!(last, Piece::Opaque(_) | Piece::Reasoning { .. })).is_some()
    {
    }
    pieces
}

fn answered<'a>(
    call: &'a ToolCall,
    id: Cow<'a, str>,
    later: &mut Vec<&'a Item>,
) -> AnsweredCall<'a> {
    let answers =
        |item: &&Item| matches!(item, Item::ToolResult { call_id, .. } if *call_id == call.id);
    let result = later.iter().position(answers).map(|index| later.remove(index));
    AnsweredCall {
        id,
        name: if call.name.is_empty() { UNNAMED.into() } else { plain(&call.name, MAX_NAME_CHARS) },
        arguments: &call.arguments,
        extra: None,
        result: result
            .map_or(NO_RESULT, |result| unless_blank(result.text()).unwrap_or(EMPTY_RESULT)),
        images: result.map_or(&[], Item::images),
        is_error: !matches!(result, Some(Item::ToolResult { is_error: false, .. })),
    }
}

/// A server gets its own ids back, but may refuse another's.
fn unique_id<'a>(given: &'a str, is_own: bool, used: &mut HashSet<Cow<'a, str>>) -> Cow<'a, str> {
    let mut id = if is_own { given.into() } else { plain(given, MAX_ID_CHARS) };
    // Some servers number the calls of every reply from zero.
    let mut number = used.len();
    while id.is_empty() || used.contains(&id) {
        id = format!("{}_{number}", plain(given, MAX_ID_CHARS - 8)).into();
        number += 1;
    }
    used.insert(id.clone());
    id
}

fn plain(name: &str, max_chars: usize) -> Cow<'_, str> {
    let valid =
        |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '-');
    if name.len() <= max_chars && name.chars().all(valid) {
        return name.into();
    }
    name.chars().take(max_chars).map(|each| if valid(each) { each } else { '_' }).collect()
}

pub(crate) fn unless_blank(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.trim().is_empty())
}
