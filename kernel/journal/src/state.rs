//! The fold of a journal's entries: all that a session needs to go on.

use std::collections::BTreeMap;
use std::sync::Arc;

use clat_protocol::{FileChange, Image, Item};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::entry::SurfaceOp;
use crate::event::{ApprovalAsked, Chunk, Header, Kept, Route, TitleSource};
use crate::message::{Block, Findings, Message, Source};
use crate::{Entry, Event, Summary, Transcript};

/// A turn is one prompt and all that follows from it. A step is one model
/// request and its tool calls. Both count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub turn: u32,
    pub step: u32,
}

#[derive(Debug, Default, PartialEq)]
pub struct State {
    pub summary: Summary,
    pub transcript: Transcript,
    /// The seq of the model's latest message.
    pub last_reply: u64,

    pub header: Option<Header>,
    /// The model's context.
    pub surface: Vec<Node>,
    /// Every image that the session has had, by id.
    pub images: BTreeMap<String, Image>,
    /// As of the latest whole reply, with the model that gave it.
    pub findings: Option<(Route, Findings)>,
    pub is_named_by_user: bool,
    /// The latest data of each event type that a component may own.
    pub shared: BTreeMap<&'static str, Value>,
    /// Every commit to the project's files, oldest first.
    pub changes: Vec<PastChange>,
    /// By component, then by key.
    values: BTreeMap<String, BTreeMap<String, String>>,
    pub(crate) open: Open,
    /// Nothing has happened since the session was last opened.
    pub(crate) is_at_seed_end: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PastChange {
    pub turn: u32,
    pub package: String,
    pub file: FileChange,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub seq: u64,
    pub author: Author,
    pub item: Arc<Item>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    Person,
    /// It stands for older messages.
    Compaction,
    Other,
}

/// What has begun and not ended.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Open {
    pub(crate) turn: bool,
    pub(crate) step: bool,
    /// Text that was streamed and is in no message yet.
    pub(crate) text: String,
    pub(crate) calls: Vec<OpenCall>,
    pub(crate) approvals: Vec<ApprovalAsked>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct OpenCall {
    pub(crate) id: String,
    pub(crate) name: String,
    /// That of its `tool/call`, once it has one.
    pub(crate) seq: Option<u64>,
}

impl State {
    pub fn value(&self, component: &str, key: &str) -> Option<&str> {
        Some(self.values.get(component)?.get(key)?)
    }

    pub fn has_values(&self, component: &str) -> bool {
        self.values.contains_key(component)
    }

    pub fn is_in_turn(&self) -> bool {
        self.open.turn
    }

    /// The seq of an unanswered call's `tool/call`, if it has one.
    pub fn call_seq(&self, call_id: &str) -> Option<u64> {
        self.open.calls.iter().find(|call| call.id == call_id)?.seq
    }

    pub fn apply(&mut self, entry: &Entry) -> Result<(), String> {
        self.apply_showing(entry, entry)
    }

    /// The model gets `entry`, and the transcript has `shown` in its place.
    pub fn apply_showing(&mut self, entry: &Entry, shown: &Entry) -> Result<(), String> {
        self.summary.apply(entry)?;
        self.transcript.apply(shown, self.summary.position.turn, &self.open);
        self.is_at_seed_end = matches!(entry.event, Event::EndSeed(_));
        match &entry.event {
            Event::TurnStart(_) => self.open = Open { turn: true, ..Open::default() },
            Event::TurnEnd(_) => self.open = Open::default(),
            Event::StepStart(_) => self.open.step = true,
            Event::StepEnd(_) => self.open = Open { turn: self.open.turn, ..Open::default() },
            Event::UserMessage(message) => self.add_message(entry, message)?,
            Event::RequestHeader(request) => self.header = Some(request.header.clone()),
            Event::Title(title) => self.is_named_by_user = title.source == TitleSource::User,
            Event::AssistantChunk(chunk) => {
                if let Chunk::TextDelta { text, .. } = &chunk.chunk {
                    self.open.text.push_str(text);
                }
            }
            Event::Retry(_) => self.open.text.clear(),
            Event::AssistantMessage(reply) => {
                self.add_message(entry, &reply.message)?;
                self.last_reply = entry.seq;
                if let Source::Model { provider, model, .. } = &reply.message.source
                    && let Some(meta) = reply.message.meta()
                {
                    self.findings = Some((
                        Route { provider: provider.clone(), model: model.clone() },
                        meta.findings.clone(),
                    ));
                }
                self.open.text.clear();
                for block in &reply.message.content {
                    if let Block::ToolCall { id, name, .. } = block {
                        self.open.calls.push(OpenCall {
                            id: id.clone(),
                            name: name.clone(),
                            seq: None,
                        });
                    }
                }
            }
            Event::ToolCall(call) => {
                if let Some(open) = self.open.calls.iter_mut().find(|open| open.id == call.call_id)
                {
                    open.seq = Some(entry.seq);
                }
            }
            Event::ToolResult(result) => {
                self.add_message(entry, &result.message)?;
                if let Source::Tool { call_id } = &result.message.source {
                    self.open.calls.retain(|call| call.id != *call_id);
                }
                // A result that DSH wrote has no such part.
                if let Ok(kept) = Kept::deserialize(&result.meta["clat"]) {
                    self.keep(kept);
                }
            }
            Event::Kept(kept) => self.keep(kept.clone()),
            Event::ApprovalAsked(asked) => self.open.approvals.push(asked.clone()),
            Event::ApprovalDecided(decided) => {
                self.open.approvals.retain(|asked| asked.id != decided.id)
            }
            other => self.shared.extend(other.as_shared().map(|(tag, data)| (tag, data.clone()))),
        }
        Ok(())
    }

    fn add_message(&mut self, entry: &Entry, message: &Message) -> Result<(), String> {
        let author = match message.source {
            Source::Plugin { .. } if entry.replaces() => Author::Compaction,
            Source::User {} => Author::Person,
            _ => Author::Other,
        };
        let node = Node { seq: entry.seq, author, item: Arc::new(message.to_item()) };
        self.images.extend(
            node.item.images().iter().map(|image| (image.attachment_id.clone(), image.clone())),
        );
        let Some(SurfaceOp::Replace { start, end, .. }) = entry.surface_op else {
            self.surface.push(node);
            return Ok(());
        };
        let place = |seq| self.surface.iter().position(|held| held.seq == seq);
        let (first, last) = (place(start).zip(place(end)))
            .filter(|(first, last)| first <= last)
            .ok_or_else(|| format!("it replaces seqs {start} to {end}, which are not in use"))?;
        self.surface.splice(first..=last, [node]);
        Ok(())
    }

    fn keep(&mut self, Kept { package, state, changes }: Kept) {
        let turn = self.summary.position.turn;
        let past = |file| PastChange { turn, package: package.clone(), file };
        self.changes.extend(changes.into_iter().map(past));
        if !state.is_empty() {
            self.values.entry(package).or_default().extend(state);
        }
    }
}
