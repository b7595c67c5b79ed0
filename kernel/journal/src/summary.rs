//! The part of a session's state that stays small however long the session grows.

use clat_protocol::{Mode, Usage, one_line};
use serde::{Deserialize, Serialize};

use crate::message::Source;
use crate::{Entry, Event, Position};

const MAX_TITLE_CHARS: usize = 200;
const MAX_PREVIEW_CHARS: usize = 80;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub next_seq: u64,
    pub last_time: u64,
    /// The latest turn, and its latest step.
    pub position: Position,
    pub mode: Option<Mode>,
    pub title: Option<String>,
    pub first_prompt: Option<String>,
    /// None while there is only the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_prompt: Option<String>,
    pub messages: u64,
    pub usage: Usage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<String>,
}

impl Summary {
    pub fn apply(&mut self, entry: &Entry) -> Result<(), String> {
        if entry.seq != self.next_seq {
            return Err(format!("seq {} stands where {} should", entry.seq, self.next_seq));
        }
        match &entry.event {
            Event::TurnStart(start) => self.position = Position { turn: start.turn, step: 0 },
            Event::StepStart(position) => self.position = *position,
            Event::UserMessage(message)
                if message.source == (Source::User {}) && !entry.replaces() =>
            {
                self.messages += 1;
                let preview = match (message.text(), message.images().first()) {
                    (text, Some(image)) if text.is_empty() => image.name().into(),
                    (text, _) => one_line(&text, MAX_PREVIEW_CHARS),
                };
                match self.first_prompt {
                    None => self.first_prompt = Some(preview),
                    Some(_) => self.last_prompt = Some(preview),
                }
            }
            Event::AssistantMessage(reply) => {
                self.messages += u64::from(reply.message.has_text());
                let meta = reply.message.meta();
                self.usage += Usage {
                    cost_micro_usd: meta.and_then(|meta| meta.cost_micro_usd),
                    cost_is_partial: meta.is_some_and(|meta| meta.cost_is_partial),
                    ..reply.usage.map(Into::into).unwrap_or_default()
                };
            }
            Event::CompactionSummary(compaction) => {
                self.usage += compaction.usage.map(Into::into).unwrap_or_default();
            }
            Event::Sampled(sampled) => self.usage += sampled.usage,
            Event::SandboxMode(change) => self.mode = Some(change.mode),
            Event::Title(named) => self.title = Some(one_line(&named.title, MAX_TITLE_CHARS)),
            Event::Kept(kept) if let Some(name) = kept.worktree() => {
                self.worktree = (!name.is_empty()).then(|| name.into());
            }
            _ => {}
        }
        self.next_seq += 1;
        self.last_time = entry.time;
        Ok(())
    }
}
