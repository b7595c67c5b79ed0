//! An event in its envelope, and the JSON line that holds it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::event::{AssistantChunk, Chunk, RETIRED_TYPES, SeqRange};
use crate::message::{Block, Role, Source};
use crate::{Event, Position};

const PACKED_TYPES: [&str; 3] = ["text-chunks", "reasoning-chunks", "tool-call-chunks"];

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub event: Event,
    /// From 0, with no gaps.
    pub seq: u64,
    pub time: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) surface_op: Option<SurfaceOp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) source_event_seqs: Vec<u64>,
    /// A reader that does not know the type may skip it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    ignorable: bool,
}

/// An entry that has no place in the sequence yet.
#[derive(Clone, Debug)]
pub struct Draft {
    pub event: Event,
    /// The earlier entries that this one follows from.
    pub cites: Vec<u64>,
    /// The messages whose place it takes in the model's context.
    pub replaces: Option<SeqRange>,
}

impl From<Event> for Draft {
    fn from(event: Event) -> Self {
        Self { event, cites: Vec::new(), replaces: None }
    }
}

/// How a message enters the model's context.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SurfaceOp {
    Append,
    /// In place of the messages from seq `start` to seq `end`.
    #[serde(untagged)]
    Replace {
        op: String,
        start: u64,
        end: u64,
    },
}

impl Event {
    fn is_message(&self) -> bool {
        matches!(self, Self::UserMessage(_) | Self::AssistantMessage(_) | Self::ToolResult(_))
    }
}

impl Entry {
    pub fn new(draft: Draft, seq: u64, time: u64) -> Self {
        let surface_op = match draft.replaces {
            Some(SeqRange { start, end }) => {
                Some(SurfaceOp::Replace { op: "replace".into(), start, end })
            }
            None => draft.event.is_message().then_some(SurfaceOp::Append),
        };
        let ignorable = matches!(
            draft.event,
            Event::Rule(_) | Event::Sampled(_) | Event::Kept(_) | Event::Approval(_)
        );
        Self {
            event: draft.event,
            seq,
            time,
            surface_op,
            source_event_seqs: draft.cites,
            ignorable,
        }
    }

    /// Whether it takes the place of earlier messages in the model's context.
    pub(crate) fn replaces(&self) -> bool {
        matches!(self.surface_op, Some(SurfaceOp::Replace { .. }))
    }

    /// Decodes and checks a line, which holds one entry or, packed by DSH, a run of chunks.
    pub(crate) fn decode(
        line: &str,
        mut each: impl FnMut(Self) -> Result<(), String>,
    ) -> Result<(), String> {
        let line = without_lone_surrogates(line);
        let row: Row<'_> = serde_json::from_str(&line)
            .map_err(|error| format!("a line is not an event ({error})"))?;
        let invalid = |error: serde_json::Error| format!("a {} is invalid ({error})", row.tag);
        let (seq, time) = match (row.seq.zip(row.time), row.seq0.zip(row.time0)) {
            (Some(place), None) => place,
            (None, Some((seq, time))) if PACKED_TYPES.contains(&&*row.tag) => {
                let packed: Packed = serde_json::from_str(row.data.get()).map_err(invalid)?;
                let events = packed.events(row.tag == "text-chunks");
                return (seq..=u64::MAX)
                    .zip(events)
                    .try_for_each(|(seq, event)| each(Self::new(event.into(), seq, time)));
            }
            _ => return Err(format!("a {} has no seq or no time", row.tag)),
        };
        let event = match Event::decode(&row.tag, row.data.get()) {
            Some(event) => event.map_err(invalid)?,
            None if RETIRED_TYPES.contains(&&*row.tag) => {
                return Err(format!("the event type {:?} is retired", row.tag));
            }
            None if row.ignorable => Event::Foreign,
            None => {
                return Err(format!("the event type {:?} is unknown and not ignorable", row.tag));
            }
        };
        let Row { tag, surface_op, source_event_seqs, ignorable, .. } = row;
        let entry = Self { event, seq, time, surface_op, source_event_seqs, ignorable };
        entry.check().map_err(|problem| format!("the {tag} at seq {seq} {problem}"))?;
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

/// DSH is JavaScript: where it cuts a text inside a character, it writes half of it as an escape.
fn without_lone_surrogates(line: &str) -> Cow<'_, str> {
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
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Row<'a> {
    #[serde(rename = "type", borrow)]
    tag: Cow<'a, str>,
    seq: Option<u64>,
    time: Option<u64>,
    seq0: Option<u64>,
    time0: Option<u64>,
    #[serde(borrow)]
    data: &'a RawValue,
    surface_op: Option<SurfaceOp>,
    #[serde(default)]
    source_event_seqs: Vec<u64>,
    #[serde(default)]
    ignorable: bool,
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
