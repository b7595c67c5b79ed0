//! An event in its envelope.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Event;
use crate::event::SeqRange;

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
    pub(crate) ignorable: bool,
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
        #[serde(alias = "startSeq")]
        start: u64,
        #[serde(alias = "endSeq")]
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
            Event::Rule(_)
                | Event::Sampled(_)
                | Event::Kept(_)
                | Event::Approval(_)
                | Event::Shown(_)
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

    /// A copy whose data `rewrite` has changed, if `is_concerned` says so of its line.
    /// The values of components are left as they are, since those read them again.
    pub fn rewritten(
        &self,
        is_concerned: impl FnOnce(&str) -> bool,
        rewrite: impl FnOnce(&mut Value),
    ) -> Option<Self> {
        let line = serde_json::to_string(self).ok().filter(|line| is_concerned(line))?;
        let before: Value = serde_json::from_str(&line).ok()?;
        let mut after = before.clone();
        rewrite(&mut after["data"]);
        for pointer in ["/data/state", "/data/meta/clat/state"] {
            if let Some((kept, changed)) = before.pointer(pointer).zip(after.pointer_mut(pointer)) {
                changed.clone_from(kept);
            }
        }
        Self::of_type(before["type"].as_str()?, &after.to_string())?.ok()?
    }

    /// Whether it takes the place of earlier messages in the model's context.
    pub(crate) fn replaces(&self) -> bool {
        matches!(self.surface_op, Some(SurfaceOp::Replace { .. }))
    }
}
