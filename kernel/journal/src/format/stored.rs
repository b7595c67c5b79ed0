//! A line of any format, parsed and checked. It needs no other line, so any thread can do it.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{ATTEMPT, OWN_CHUNK, OWN_PROMPT, SYSTEM_MESSAGE, WITH_STREAMS, WITH_SYSTEM_MESSAGES};
use crate::line::{Row, type_of, without_lone_surrogates};
use crate::message::{Block, text_of};
use crate::{Entry, Event};

pub(crate) struct Stored {
    /// Its seqs are the file's, until a [`super::Layout`] has read it.
    pub(super) entry: Entry,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    /// An entry, and how many chunks it holds. Version 0 has those as entries before it.
    Entry { chunks: u64 },
    /// Chunks alone.
    Attempt { chunks: u64 },
    /// The system prompt from now on. Version 0 has it in the next request's header.
    Prompt(String),
}

impl Stored {
    pub(crate) fn decode(
        version: u32,
        line: &str,
        mut each: impl FnMut(Self) -> Result<(), String>,
    ) -> Result<(), String> {
        let plain = |entry| Self { entry, kind: Kind::Entry { chunks: 0 } };
        if version < WITH_STREAMS {
            return Entry::decode(line, |entry| each(plain(entry)));
        }
        let line = without_lone_surrogates(line);
        let tag = type_of(&line)?;
        match &*tag {
            "assistant/message" => {
                let chunks = parse::<Streamed>(&tag, &line)?.1.chunks();
                Entry::decode(&line, |entry| each(Self { entry, kind: Kind::Entry { chunks } }))
            }
            ATTEMPT => {
                let (entry, attempt) = parse::<Streamed>(&tag, &line)?;
                each(Self { entry, kind: Kind::Attempt { chunks: attempt.chunks() } })
            }
            OWN_CHUNK => {
                let (entry, chunk) = parse(&tag, &line)?;
                each(plain(Entry { event: Event::AssistantChunk(chunk), ..entry }))
            }
            SYSTEM_MESSAGE | OWN_PROMPT if version >= WITH_SYSTEM_MESSAGES => {
                let (entry, Prompt { message }) = parse(&tag, &line)?;
                each(Self { entry, kind: Kind::Prompt(text_of(&message.content)) })
            }
            _ => Entry::decode(&line, |entry| each(plain(entry))),
        }
    }
}

/// A line's envelope, as an entry that means nothing, and its data.
fn parse<Data: DeserializeOwned>(tag: &str, line: &str) -> Result<(Entry, Data), String> {
    let row: Row<Data> =
        serde_json::from_str(line).map_err(|error| format!("a {tag} is invalid ({error})"))?;
    let mut data = None;
    let entry = row.into_entry(|parsed| {
        data = Some(parsed);
        Event::Foreign
    });
    entry.zip(data).ok_or_else(|| format!("a {tag} has no seq or no time"))
}

#[derive(Deserialize)]
struct Streamed {
    stream: Vec<Record>,
}

/// One chunk, or a packed run of them.
#[derive(Deserialize)]
struct Record {
    #[serde(alias = "args")]
    texts: Option<Vec<IgnoredAny>>,
}

impl Streamed {
    fn chunks(&self) -> u64 {
        self.stream.iter().map(|record| record.texts.as_ref().map_or(1, Vec::len) as u64).sum()
    }
}

#[derive(Deserialize)]
struct Prompt {
    message: Content,
}

#[derive(Deserialize)]
struct Content {
    content: Vec<Block>,
}
