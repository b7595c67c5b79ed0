//! An event in its envelope, and the JSON line that holds it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::event::{AssistantChunk, Chunk};
use crate::{Event, Position};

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
}

impl From<Event> for Draft {
    fn from(event: Event) -> Self {
        Self { event, cites: Vec::new() }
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
        let surface_op = draft.event.is_message().then_some(SurfaceOp::Append);
        let ignorable = matches!(draft.event, Event::Rule(_));
        Self {
            event: draft.event,
            seq,
            time,
            surface_op,
            source_event_seqs: draft.cites,
            ignorable,
        }
    }

    /// Decodes a line, which holds one entry or, packed by DSH, a run of chunks.
    pub(crate) fn decode(
        line: &str,
        mut each: impl FnMut(Self) -> Result<(), String>,
    ) -> Result<(), String> {
        let row: Row<'_> = serde_json::from_str(line).map_err(|error| error.to_string())?;
        let invalid = |error: serde_json::Error| format!("its {} is invalid: {error}", row.tag);
        let (seq, time) = match (row.seq.zip(row.time), row.seq0.zip(row.time0)) {
            (Some(place), None) => place,
            (None, Some((seq, time))) if row.tag.ends_with("-chunks") => {
                let packed: Packed = serde_json::from_str(row.data.get()).map_err(invalid)?;
                let events = packed.events(row.tag == "text-chunks");
                return (seq..)
                    .zip(events)
                    .try_for_each(|(seq, event)| each(Self::new(event.into(), seq, time)));
            }
            _ => return Err(format!("its {} has no seq or no time", row.tag)),
        };
        let event = match Event::decode(&row.tag, row.data.get()) {
            Some(event) => event.map_err(invalid)?,
            None if row.ignorable => Event::Foreign,
            None => return Err(format!("its type {:?} is unknown and not ignorable", row.tag)),
        };
        if event.is_message() != row.surface_op.is_some() {
            return Err(format!("its {} has the wrong surfaceOp", row.tag));
        }
        let Row { surface_op, source_event_seqs, ignorable, .. } = row;
        each(Self { event, seq, time, surface_op, source_event_seqs, ignorable })
    }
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
