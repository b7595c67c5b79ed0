//! Shapes a conversation so that a strict server accepts it, whatever the
//! journal holds. One bad record would otherwise be sent with every request,
//! and the session would never work again.
//!
//! A message's shape depends only on what came before it and on its own
//! results, so a longer conversation keeps the prefix that a server has cached.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use clat_protocol::{Item, ToolCall};
use serde_json::Value;

pub(crate) const UNNAMED: &str = "unnamed";
const NO_RESULT: &str = "This call was interrupted and may have partly run.";
const EMPTY_RESULT: &str = "[no output]";
/// The limit of the strictest servers.
const MAX_NAME_CHARS: usize = 64;

/// No text is blank, and each call carries its one result.
pub(crate) enum Exchange<'a> {
    User(&'a str),
    Assistant { text: Option<&'a str>, reasoning: Option<&'a str>, calls: Vec<AnsweredCall<'a>> },
}

pub(crate) struct AnsweredCall<'a> {
    /// Unique in the conversation.
    pub(crate) id: Cow<'a, str>,
    pub(crate) name: Cow<'a, str>,
    pub(crate) arguments: &'a Value,
    pub(crate) result: &'a str,
}

pub(crate) fn well_formed(conversation: &[Arc<Item>]) -> Vec<Exchange<'_>> {
    let mut used_ids = HashSet::new();
    let mut exchanges = Vec::new();
    for (index, item) in conversation.iter().enumerate() {
        match &**item {
            Item::User { text } => exchanges.extend(unless_blank(text).map(Exchange::User)),
            Item::Assistant(message) => {
                let mut results = results(&conversation[index + 1..]);
                let calls: Vec<_> = (message.calls.iter())
                    .map(|call| answered(call, &mut results, &mut used_ids))
                    .collect();
                let (text, reasoning) =
                    (unless_blank(&message.text), unless_blank(&message.reasoning));
                if text.is_some() || !calls.is_empty() {
                    exchanges.push(Exchange::Assistant { text, reasoning, calls });
                }
            }
            Item::ToolResult { .. } => {}
        }
    }
    exchanges
}

/// The ids and texts of the results before the model's next message.
fn results(later: &[Arc<Item>]) -> Vec<(&str, &str)> {
    (later.iter().take_while(|item| !matches!(***item, Item::Assistant(_))))
        .filter_map(|item| match &**item {
            Item::ToolResult { call_id, text, .. } => Some((call_id.as_str(), text.as_str())),
            _ => None,
        })
        .collect()
}

fn answered<'a>(
    call: &'a ToolCall,
    results: &mut Vec<(&str, &'a str)>,
    used_ids: &mut HashSet<Cow<'a, str>>,
) -> AnsweredCall<'a> {
    let result = match results.iter().position(|(id, _)| *id == call.id) {
        Some(index) => unless_blank(results.remove(index).1).unwrap_or(EMPTY_RESULT),
        None => NO_RESULT,
    };
    // Some servers number the calls of every reply from zero.
    let mut id = Cow::from(&call.id);
    while id.is_empty() || used_ids.contains(&id) {
        id = format!("{id}_{}", used_ids.len()).into();
    }
    used_ids.insert(id.clone());
    AnsweredCall { id, name: valid_name(&call.name), arguments: &call.arguments, result }
}

fn valid_name(name: &str) -> Cow<'_, str> {
    let valid =
        |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '-');
    match name {
        "" => UNNAMED.into(),
        _ if name.len() <= MAX_NAME_CHARS && name.chars().all(valid) => name.into(),
        _ => name.chars().take(MAX_NAME_CHARS).map(|c| if valid(c) { c } else { '_' }).collect(),
    }
}

fn unless_blank(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.trim().is_empty())
}
