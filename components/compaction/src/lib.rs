//! Puts a summary in place of the older messages.
//!
//! The model reads them as a transcript, with no tools on offer, so any server takes
//! the request and no reply can act. The user's last words are carried over by code,
//! not by the model, so that no number of compactions wears them down.

mod summarise;
mod transcript;

use clat_plugin::compaction::{Job, Message, Role, Summary};
use clat_plugin::{Error, Result};

use self::transcript::shortened;

clat_plugin::export!(compaction: compact);

const PREAMBLE: &str = "[To make room, the earlier part of this conversation was replaced by this \
    summary. Go on with the work from here, and read a file again before you change it.]";
const REQUEST_HEADING: &str = "\n\n[The user's last message in that part:]\n";

fn compact(job: Job) -> Result<Summary> {
    let older = &job.messages[..cut(&job)];
    if older.is_empty() {
        return Err(Error::Invalid("There are no older messages to summarise.".into()));
    }
    let mut text = format!("{PREAMBLE}\n\n{}", summarise::in_parts(older, &job)?);
    if let Some(request) = older.iter().rev().find_map(request_in) {
        text += REQUEST_HEADING;
        text += &shortened(&request, job.summary_tokens.max(job.room_tokens / 3));
    }
    Ok(Summary { replaces: older.len() as u32, text })
}

/// How many messages go. What stays is as much as fits, and never starts with a result.
fn cut(job: &Job) -> usize {
    let mut kept = 0;
    let fitting = job.messages.iter().enumerate().rev().take_while(|(_, message)| {
        kept += message.tokens;
        kept <= job.keep_tokens
    });
    let starts = fitting.filter(|(_, message)| message.role != Role::Tool);
    starts.last().map_or(job.replaceable, |(index, _)| index.min(job.replaceable))
}

fn request_in(message: &Message) -> Option<String> {
    match message.role {
        Role::User => Some(transcript::with_images(message)),
        Role::Summary => Some(message.text.split_once(REQUEST_HEADING)?.1.into()),
        _ => None,
    }
}
