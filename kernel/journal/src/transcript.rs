//! The whole history as people see it. Compaction takes nothing out of it.

use std::collections::HashMap;

use clat_protocol::{
    ContentBlock, HistoryEntry, HistoryEvent, HistoryPage, Item, OutlineRow, ToolResult,
    TurnOutcome, one_line,
};
use serde::Deserialize;

use crate::event::{self, TurnEndReason};
use crate::message::{Source, call_of, text_of};
use crate::state::Open;
use crate::{Entry, Event};

const MAX_OUTLINE_ROWS: usize = 2000;
const MAX_PREVIEW_CHARS: usize = 120;

#[derive(Debug, Default, PartialEq)]
pub struct Transcript {
    entries: Vec<HistoryEntry>,
    /// The turn of each of the user's messages, by its id.
    turns: HashMap<String, u32>,
}

impl Transcript {
    pub fn entries(&self) -> &[HistoryEntry] {
        &self.entries
    }

    pub fn turn_of(&self, message_id: &str) -> Option<u32> {
        self.turns.get(message_id).copied()
    }

    /// The last `messages` messages before a seq, and the rest of the turn that they start in.
    pub fn page(&self, before_seq: Option<u64>, messages: usize) -> HistoryPage {
        let older = &self.entries
            [..self.entries.partition_point(|entry| before_seq.is_none_or(|seq| entry.seq < seq))];
        let mut latest = older.iter().rev().filter(|entry| entry.event.message().is_some());
        let first_turn = latest.nth(messages.saturating_sub(1)).map_or(0, |entry| entry.turn);
        let start = older.partition_point(|entry| entry.turn < first_turn);
        HistoryPage { events: older[start..].to_vec(), has_more: start > 0 }
    }

    /// The first prompt of each turn that has one.
    pub fn prompts(&self) -> Vec<(u32, String)> {
        let prompt = |entry: &HistoryEntry| match &entry.event {
            HistoryEvent::UserMessage { text, .. } => Some((entry.turn, text.clone())),
            _ => None,
        };
        let mut prompts: Vec<_> = self.entries.iter().filter_map(prompt).collect();
        prompts.dedup_by_key(|(turn, _)| *turn);
        prompts
    }

    /// The text of the prompt that began a turn, and the ids of its images.
    pub fn prompt_of(&self, turn: u32) -> Option<(String, Vec<String>)> {
        self.entries.iter().filter(|entry| entry.turn == turn).find_map(|entry| {
            let HistoryEvent::UserMessage { text, content_blocks, .. } = &entry.event else {
                return None;
            };
            let images = content_blocks.iter().filter_map(ContentBlock::image);
            Some((text.clone(), images.map(|image| image.attachment_id.clone()).collect()))
        })
    }

    /// The latest messages, oldest first.
    pub fn outline(&self) -> Vec<OutlineRow> {
        let row = |entry: &HistoryEntry| {
            let (role, text) = entry.event.message()?;
            Some(OutlineRow {
                seq: entry.seq,
                turn: entry.turn,
                role,
                preview: one_line(text, MAX_PREVIEW_CHARS),
            })
        };
        let mut rows: Vec<_> =
            self.entries.iter().rev().filter_map(row).take(MAX_OUTLINE_ROWS).collect();
        rows.reverse();
        rows
    }

    pub(crate) fn shift(&mut self, seqs: u64) {
        for entry in &mut self.entries {
            entry.seq += seqs;
        }
    }

    /// `open` is as it was before the entry.
    pub(crate) fn apply(&mut self, entry: &Entry, turn: u32, open: &Open) {
        let shown = shown(&entry.event, open).filter(|_| !entry.replaces());
        if let (Event::UserMessage(message), Some(_)) = (&entry.event, &shown) {
            self.turns.insert(message.id.clone(), turn);
        }
        self.entries.extend(shown.map(|event| HistoryEntry {
            seq: entry.seq,
            turn,
            time_ms: entry.time,
            event,
        }));
    }
}

fn shown(event: &Event, open: &Open) -> Option<HistoryEvent> {
    Some(match event {
        Event::UserMessage(message) if message.source == (Source::User {}) => {
            let text = message.text();
            HistoryEvent::UserMessage {
                content_blocks: ContentBlock::list(&text, &message.images()),
                text,
                message_id: message.id.clone(),
            }
        }
        Event::Shown(event) => HistoryEvent::deserialize(event).ok()?,
        Event::AssistantMessage(reply) => {
            let (text, reasoning) = (reply.message.text(), reply.message.reasoning());
            if text.is_empty() && reasoning.is_empty() {
                return None;
            }
            HistoryEvent::AssistantMessage { text, reasoning }
        }
        Event::ApprovalDecided(decided) => {
            let asked = open.approvals.iter().find(|asked| asked.id == decided.id)?;
            let (tool, reason) =
                (asked.tool_name.clone(), asked.reason.clone().unwrap_or_default());
            HistoryEvent::PermissionChecked { tool, reason, outcome: decided.outcome }
        }
        Event::ToolCall(call) => HistoryEvent::ToolRequested {
            call: call_of(&call.call_id, &call.name, &call.arguments),
            caption: Default::default(),
        },
        Event::ToolResult(result) => HistoryEvent::ToolFinished { result: finished(result, open)? },
        Event::Retry(retry) => HistoryEvent::RetryScheduled {
            retry: retry.retry,
            message: retry.failure.message.clone(),
        },
        Event::CompactionSummary(compaction) => {
            HistoryEvent::Compaction { summary: text_of(&compaction.summary) }
        }
        Event::TurnEnd(end) => {
            let (outcome, message) = match &end.reason {
                TurnEndReason::Completed => (TurnOutcome::Completed, None),
                TurnEndReason::Aborted { .. } => (TurnOutcome::Cancelled, None),
                TurnEndReason::Interrupted => (TurnOutcome::Interrupted, None),
                TurnEndReason::Error { error } => {
                    (TurnOutcome::Failed, Some(error.message.as_str()))
                }
                TurnEndReason::MaxTokens => {
                    (TurnOutcome::Failed, Some("The reply reached the model's output limit."))
                }
                TurnEndReason::Blocked => (TurnOutcome::Failed, Some("The turn was blocked.")),
            };
            HistoryEvent::TurnEnded { outcome, message: message.map(Into::into) }
        }
        _ => return None,
    })
}

fn finished(result: &event::ToolResult, open: &Open) -> Option<ToolResult> {
    let Item::ToolResult { call_id, text, images, is_error } = result.message.to_item() else {
        return None;
    };
    let meta = &result.meta["clat"];
    Some(ToolResult {
        tool_name: open.calls.iter().find(|call| call.id == call_id)?.name.clone(),
        call_id,
        is_error,
        summary: match meta["summary"].as_str().filter(|summary| !summary.is_empty()) {
            Some(summary) => summary.into(),
            None => one_line(&text, MAX_PREVIEW_CHARS),
        },
        content_blocks: ContentBlock::list(&text, &images),
        output: text,
        views: Deserialize::deserialize(&meta["views"]).unwrap_or_default(),
        facts: meta["facts"].clone(),
    })
}
