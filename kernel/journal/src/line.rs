//! From a line of JSON to the entries that it holds, checked.
//!
//! A new entry is admitted by this same code, so nothing is written that could not be opened.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::entry::SurfaceOp;
use crate::event::{AssistantChunk, Chunk, FOREIGN_TYPES, RETIRED_TYPES};
use crate::format::Cited;
use crate::message::{Block, Role, Source};
use crate::{Entry, Event, Position};

pub(crate) const PACKED_TYPES: [&str; 3] = ["text-chunks", "reasoning-chunks", "tool-call-chunks"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Row<Data> {
    #[serde(rename = "type")]
    _tag: IgnoredAny,
    seq: Option<u64>,
    time: Option<u64>,
    seq0: Option<u64>,
    time0: Option<u64>,
    data: Data,
    surface_op: Option<SurfaceOp>,
    #[serde(default)]
    source_event_seqs: Vec<Cited>,
    #[serde(default)]
    ignorable: bool,
}

impl<Data> Row<Data> {
    /// None if it has no place in the sequence.
    pub(crate) fn into_entry(self, event: impl FnOnce(Data) -> Event) -> Option<Entry> {
        let Self { seq, time, seq0, time0, data, surface_op, source_event_seqs, ignorable, .. } =
            self;
        let (seq, time) = seq.zip(time).filter(|_| seq0.zip(time0).is_none())?;
        // All that reading asks of them is that none comes later, so a range's end is enough.
        let source_event_seqs = source_event_seqs.iter().map(|cited| cited.last).collect();
        Some(Entry { event: event(data), seq, time, surface_op, source_event_seqs, ignorable })
    }
}

impl Entry {
    /// A line holds one entry or, packed by DSH, a run of chunks.
    pub(crate) fn decode(
        line: &str,
        mut each: impl FnMut(Self) -> Result<(), String>,
    ) -> Result<(), String> {
        let line = without_lone_surrogates(line);
        let tag = type_of(&line)?;
        let invalid = |error: serde_json::Error| format!("a {tag} is invalid ({error})");
        let unplaced = || format!("a {tag} has no seq or no time");
        let entry = match Self::of_type(&tag, &line) {
            Some(entry) => entry.map_err(invalid)?,
            None if PACKED_TYPES.contains(&&*tag) => {
                let row: Row<Packed> = serde_json::from_str(&line).map_err(invalid)?;
                let first = row.seq0.zip(row.time0).filter(|_| row.seq.zip(row.time).is_none());
                let (seq, time) = first.ok_or_else(unplaced)?;
                return (seq..=u64::MAX)
                    .zip(row.data.events(tag == "text-chunks"))
                    .try_for_each(|(seq, event)| each(Self::new(event.into(), seq, time)));
            }
            None if RETIRED_TYPES.contains(&&*tag) => {
                return Err(format!("the event type {tag:?} is retired"));
            }
            None => {
                let row: Row<IgnoredAny> = serde_json::from_str(&line).map_err(invalid)?;
                if !row.ignorable && !FOREIGN_TYPES.contains(&&*tag) {
                    return Err(format!("the event type {tag:?} is unknown and not ignorable"));
                }
                row.into_entry(|_| Event::Foreign)
            }
        };
        let entry = entry.ok_or_else(unplaced)?;
        entry.check().map_err(|problem| format!("the {tag} at seq {} {problem}", entry.seq))?;
        each(entry)
    }

    /// What the types alone do not say.
    fn check(&self) -> Result<(), &'static str> {
        let (message, role) = match &self.event {
            Event::UserMessage(message) => (message, Role::User),
            Event::AssistantMessage(reply) => (&reply.message, Role::Assistant),
            Event::ToolResult(result) => {
                match (&result.message.content[..], &result.message.source) {
                    ([Block::ToolResult { tool_call_id, .. }], Source::Tool { call_id })
                        if tool_call_id == call_id =>
                    {
                        (&result.message, Role::User)
                    }
                    _ => return Err("does not hold exactly the result of its call"),
                }
            }
            _ if self.surface_op.is_none() && self.source_event_seqs.is_empty() => return Ok(()),
            _ => return Err("is no message, but has a message's envelope"),
        };
        if self.surface_op.is_none() {
            Err("has no surfaceOp")
        } else if message.id.is_empty() || message.role != role {
            Err("has no id, or the wrong role")
        } else if self.source_event_seqs.iter().any(|&cited| cited >= self.seq) {
            Err("cites an entry that comes after it")
        } else {
            Ok(())
        }
    }
}

/// CLAT and DSH both write the type first, which saves a pass over the line.
pub(crate) fn type_of(line: &str) -> Result<Cow<'_, str>, String> {
    #[derive(Deserialize)]
    struct Typed {
        r#type: String,
    }
    match line.strip_prefix(r#"{"type":""#).and_then(|rest| rest.split_once('"')) {
        Some((tag, _)) if !tag.contains('\\') => Ok(tag.into()),
        _ => serde_json::from_str(line)
            .map(|Typed { r#type }| r#type.into())
            .map_err(|error| format!("a line is not an event ({error})")),
    }
}

/// DSH is JavaScript: where it cuts a text inside a character, it writes half of it as an escape.
pub(crate) fn without_lone_surrogates(line: &str) -> Cow<'_, str> {
    let mut mended = Cow::Borrowed(line);
    let is_half = |at: usize, first: u16| {
        let digits = line.get(at..at + 6).and_then(|escape| escape.strip_prefix("\\u"));
        digits
            .and_then(|digits| u16::from_str_radix(digits, 16).ok())
            .is_some_and(|unit| unit & 0xfc00 == first)
    };
    let mut next = 0;
    for at in memchr::memchr_iter(b'\\', line.as_bytes()) {
        if at < next {
            continue;
        }
        next = at + 2;
        if is_half(at, 0xd800) && is_half(at + 6, 0xdc00) {
            next = at + 12;
        } else if is_half(at, 0xd800) || is_half(at, 0xdc00) {
            mended.to_mut().replace_range(at..at + 6, "\\ufffd");
        }
    }
    mended
}

#[derive(Deserialize)]
struct Packed {
    turn: u32,
    step: u32,
    index: u32,
    #[serde(alias = "args")]
    texts: Vec<String>,
}

impl Packed {
    fn events(self, is_text: bool) -> impl Iterator<Item = Event> {
        let (at, index) = (Position { turn: self.turn, step: self.step }, self.index);
        self.texts.into_iter().map(move |text| {
            let chunk = if is_text { Chunk::TextDelta { index, text } } else { Chunk::Other };
            Event::AssistantChunk(AssistantChunk { at, chunk })
        })
    }
}
