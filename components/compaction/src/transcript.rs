//! Messages as text for the summariser to read.

use clat_plugin::compaction::{Message, Role};
use clat_plugin::model::count_tokens;

/// What a call took and gave matters less than what was said about it.
const MAX_RESULT_TOKENS: u64 = 600;
const MAX_ARGUMENT_TOKENS: u64 = 200;

pub(crate) fn entry(message: &Message) -> String {
    let text = with_images(message);
    let mut entry = match message.role {
        Role::User => format!("User: {text}"),
        Role::Assistant => format!("Assistant: {text}"),
        Role::Tool => format!("Result: {}", shortened(&text, MAX_RESULT_TOKENS)),
        Role::Summary => format!("Summary of what came before: {text}"),
        _ => format!("Notice: {text}"),
    };
    for call in &message.calls {
        let arguments = shortened(&call.arguments.to_string(), MAX_ARGUMENT_TOKENS);
        entry += &format!("\nCall: {} {arguments}", call.name);
    }
    entry
}

/// With the ids by which its images can be seen again.
pub(crate) fn with_images(message: &Message) -> String {
    message.images.iter().fold(message.text.clone(), |text, id| format!("{text}\n[Image {id}]"))
}

/// The start and the end of a text.
pub(crate) fn shortened(text: &str, max_tokens: u64) -> String {
    let tokens = count_tokens(text);
    if tokens <= max_tokens {
        return text.into();
    }
    // Under the limit with its marker, so that shortening it again changes nothing.
    let bytes = (text.len() as u64 * max_tokens * 9 / 10 / tokens) as usize;
    let (head, tail) =
        (text.floor_char_boundary(bytes * 2 / 3), text.ceil_char_boundary(text.len() - bytes / 3));
    format!("{} […] {}", &text[..head], &text[tail..])
}
