//! Closing a turn from wherever it stopped. A normal end, a cancel, a failure
//! and the repair after a crash all close it this one way.

use clat_protocol::ApprovalOutcome;

use crate::event::{self, TurnEndReason};
use crate::message::Message;
use crate::{Draft, Event, Position, State};

const OUTCOME_UNKNOWN: &str = "This call was interrupted and may have partly run. \
    Check what it did before you repeat it.";
/// Later DSH releases accept a not-started result only in exactly these words.
const NOT_STARTED: &str = "The tool call was interrupted before the Harness recorded it as \
    started. Retry it if it is still needed.";

/// The entries that must come next to end the open turn, if there is one.
pub fn closing_entries(state: &State, reason: TurnEndReason) -> Vec<Draft> {
    let (open, at) = (&state.open, state.summary.position);
    if !open.turn {
        return Vec::new();
    }
    let mut drafts: Vec<Draft> = Vec::new();
    // Text from a reply that failed is no answer; text that the user cut short stays.
    let was_cut_short =
        matches!(reason, TurnEndReason::Interrupted | TurnEndReason::Aborted { .. });
    if let Some(header) = &state.header
        && was_cut_short
        && !open.text.is_empty()
    {
        let reply =
            clat_protocol::AssistantMessage { text: open.text.clone(), ..Default::default() };
        let message = Message::assistant(&reply, &header.config.provider, &header.config.model);
        let partial = event::AssistantMessage { at, message, usage: None, interrupted: true };
        drafts.push(Event::AssistantMessage(partial).into());
    }
    for asked in &open.approvals {
        let decided =
            event::ApprovalDecided { id: asked.id.clone(), outcome: ApprovalOutcome::Cancelled };
        drafts.push(Event::ApprovalDecided(decided).into());
    }
    for call in &open.calls {
        drafts.push(interrupted(
            at,
            &call.id,
            call.seq,
            state.summary.next_seq + drafts.len() as u64,
        ));
    }
    if open.step {
        drafts.push(Event::StepEnd(at).into());
    }
    drafts.push(Event::TurnEnd(event::TurnEnd { turn: at.turn, reason }).into());
    drafts
}

fn interrupted(at: Position, call_id: &str, call_seq: Option<u64>, own_seq: u64) -> Draft {
    let (text, name, code) = match call_seq {
        Some(_) => (OUTCOME_UNKNOWN, "ToolOutcomeUnknownError", "TOOL_OUTCOME_UNKNOWN"),
        None => (NOT_STARTED, "ToolNotStartedError", "TOOL_NOT_STARTED"),
    };
    let id = format!("interrupted-tool-result-{call_id}-{own_seq}");
    let result = event::ToolResult {
        at,
        message: Message { id, ..Message::tool_result(call_id, text, true) },
        error: Some(event::ToolError { name: name.into(), code: code.into() }),
        meta: serde_json::Value::Null,
    };
    Draft {
        event: Event::ToolResult(result),
        cites: call_seq.into_iter().collect(),
        replaces: None,
    }
}
