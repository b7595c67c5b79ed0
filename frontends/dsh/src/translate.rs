//! DSH's events as the protocol's: as history, and as a run that is under way.

use std::collections::HashMap;

use clat_protocol::{
    ContentBlock, Failure, FailureCode, FinishReason, HistoryEntry, HistoryEvent, Image,
    ReplyOutcome, RunEvent, StreamEvent, ToolCall, TurnOutcome, Usage, new_id,
};
use serde_json::{Value, json};

use crate::{list, number, string, views};

const INTERRUPTED: &str = "DSH was stopped during this turn.";

#[derive(Default)]
pub(crate) struct Translator {
    /// Those with no result yet, each with DSH's card for it.
    calls: HashMap<String, (ToolCall, Value)>,
    turn: u32,
    is_running: bool,
    has_streamed: bool,
    /// Taken out of the host's queue by a cancel.
    pub(crate) unsent: Vec<String>,
}

impl Translator {
    pub(crate) fn call(&self, id: &str) -> Option<&(ToolCall, Value)> {
        self.calls.get(id)
    }

    pub(crate) fn past(&mut self, entry: &Value) -> Option<HistoryEntry> {
        let (event, data) = (&entry["event"], &entry["event"]["data"]);
        self.turn = data["turn"].as_u64().map_or(self.turn, |turn| turn as u32);
        let shown = match event["type"].as_str()? {
            // It only shortens what the model sees.
            _ if event["surfaceOp"].is_object() => return None,
            "user/message" if data["source"]["kind"] == "user" => {
                let (text, images) = (
                    text_of(&data["content"], "text"),
                    list(&data["content"]).iter().filter_map(image),
                );
                HistoryEvent::UserMessage {
                    content_blocks: ContentBlock::list(&text, &images.collect::<Vec<_>>()),
                    text,
                    message_id: message_id(data),
                }
            }
            "assistant/message" => {
                let [text, reasoning] =
                    ["text", "reasoning"].map(|kind| text_of(&data["message"]["content"], kind));
                HistoryEvent::AssistantMessage { text, reasoning }
            }
            "tool/call" => {
                let arguments =
                    serde_json::from_str(&string(&data["arguments"])).ok().filter(Value::is_object);
                let call = ToolCall {
                    id: string(&data["callId"]),
                    name: string(&data["name"]),
                    arguments: arguments.unwrap_or(json!({})),
                };
                self.calls.insert(call.id.clone(), (call.clone(), entry["view"]["view"].clone()));
                HistoryEvent::ToolRequested { caption: clat_protocol::Caption::plain(&call), call }
            }
            "tool/result" => {
                let block = &data["message"]["content"][0];
                let (call, _) = self.calls.remove(block["toolCallId"].as_str()?)?;
                HistoryEvent::ToolFinished {
                    result: views::result(call, block, &entry["view"]["view"]),
                }
            }
            "llm/retry" => HistoryEvent::RetryScheduled {
                retry: number(&data["retry"]) as u32,
                message: string(&data["failure"]["message"]),
            },
            "compaction/summary" => {
                HistoryEvent::Compaction { summary: text_of(&data["summary"], "text") }
            }
            "turn/end" => ending(&data["reason"]),
            _ => return None,
        };
        Some(HistoryEntry {
            seq: number(&event["seq"]),
            turn: self.turn,
            time_ms: number(&event["time"]),
            event: shown,
        })
    }

    pub(crate) fn live(&mut self, entry: &Value, session_id: &str) -> Vec<RunEvent> {
        let (data, past) = (&entry["event"]["data"], self.past(entry).map(|entry| entry.event));
        let turn = number(&data["step"]) as u32;
        let stream = |event| RunEvent::ModelStream { turn, event };
        let started = |prompt, content_blocks, message_id| RunEvent::RunStarted {
            project: String::new(),
            prompt,
            content_blocks,
            session_id: session_id.into(),
            message_id,
        };
        let mut events = match past {
            Some(HistoryEvent::UserMessage { text, content_blocks, message_id }) => {
                return vec![match std::mem::replace(&mut self.is_running, true) {
                    true => RunEvent::SteeringApplied { text, content_blocks, message_id },
                    false => started(text, content_blocks, message_id),
                }];
            }
            Some(HistoryEvent::TurnEnded { outcome, message }) => {
                return self.end(outcome, message);
            }
            Some(HistoryEvent::Compaction { .. }) => {
                return vec![RunEvent::Remark {
                    message: "DSH has summarised the older messages.".into(),
                }];
            }
            Some(HistoryEvent::ToolFinished { result }) => {
                return vec![RunEvent::ToolFinished { result }];
            }
            Some(HistoryEvent::ToolRequested { call, caption }) => {
                vec![RunEvent::ToolRequested { call, caption }]
            }
            Some(HistoryEvent::AssistantMessage { text, reasoning }) => {
                let outcome = ReplyOutcome { has_text: !text.is_empty(), tool_calls: 0 };
                let whole = [
                    StreamEvent::ReasoningDelta { delta: reasoning },
                    StreamEvent::TextDelta { delta: text },
                ];
                let has_streamed = std::mem::take(&mut self.has_streamed);
                let unstreamed = whole.into_iter().filter(|_| !has_streamed).map(stream);
                unstreamed
                    .chain([RunEvent::ModelResponded {
                        turn,
                        outcome,
                        finish_reason: FinishReason::Completed,
                    }])
                    .collect()
            }
            Some(HistoryEvent::RetryScheduled { retry, message }) => {
                vec![stream(StreamEvent::RetryScheduled {
                    retry,
                    max_retries: (number(&data["maxRetries"]) as u32).max(retry),
                    delay_ms: number(&data["delayMs"]),
                    failure: Failure::new(FailureCode::Server, message),
                })]
            }
            _ => {
                let Some(event) = delta(&data["chunk"]) else { return Vec::new() };
                self.has_streamed = true;
                vec![stream(event)]
            }
        };
        if !std::mem::replace(&mut self.is_running, true) {
            events.insert(0, started("(DSH goes on by itself)".into(), Vec::new(), new_id()));
        }
        events
    }

    /// Ends a run that the host has forgotten.
    pub(crate) fn abandon(&mut self) -> Vec<RunEvent> {
        self.end(TurnOutcome::Interrupted, Some(INTERRUPTED.into()))
    }

    fn end(&mut self, outcome: TurnOutcome, message: Option<String>) -> Vec<RunEvent> {
        let Self { is_running, unsent, .. } = std::mem::take(self);
        let (turns, usage) = (0, Usage::default());
        let event = match (outcome, message) {
            (_, Some(message)) if is_running => {
                RunEvent::RunFailed { message, code: String::new(), usage, unsent }
            }
            (TurnOutcome::Failed, Some(message)) => RunEvent::Notice { message },
            _ if !is_running => return Vec::new(),
            (TurnOutcome::Cancelled, _) => RunEvent::RunCancelled { turns, usage, unsent },
            _ => RunEvent::RunCompleted { output: String::new(), turns, usage },
        };
        vec![event]
    }
}

/// The id that a client sent the message under, or else the host's own.
pub(crate) fn message_id(message: &Value) -> String {
    string(message["source"].get("rpcId").unwrap_or(&message["id"]))
}

/// The blocks of one kind.
pub(crate) fn text_of(blocks: &Value, kind: &str) -> String {
    let blocks = list(blocks).iter().filter(|block| block["type"] == kind);
    blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
}

fn delta(chunk: &Value) -> Option<StreamEvent> {
    let delta = string(&chunk["text"]);
    Some(match chunk["type"].as_str()? {
        "text-delta" => StreamEvent::TextDelta { delta },
        "reasoning-delta" => StreamEvent::ReasoningDelta { delta },
        "tool-call-delta" => StreamEvent::ToolCallStarted {
            call_id: string(&chunk["id"]),
            name: Some(chunk["name"].as_str()?.into()),
        },
        _ => return None,
    })
}

fn ending(reason: &Value) -> HistoryEvent {
    let (outcome, message) = match reason["kind"].as_str().unwrap_or_default() {
        "completed" => (TurnOutcome::Completed, None),
        "aborted" if reason["reason"]["kind"] != "disposed" => (TurnOutcome::Cancelled, None),
        "aborted" | "interrupted" => (TurnOutcome::Interrupted, Some(INTERRUPTED.into())),
        "error" => (TurnOutcome::Failed, Some(string(&reason["error"]["message"]))),
        other => (TurnOutcome::Failed, Some(format!("DSH ended the turn: {other}."))),
    };
    HistoryEvent::TurnEnded { outcome, message }
}

pub(crate) fn image(block: &Value) -> Option<Image> {
    let attachment = block.get("attachment")?;
    Some(Image {
        attachment_id: string(&attachment["attachmentId"]),
        media_type: string(&attachment["mediaType"]),
        width: number(&attachment["width"]) as u32,
        height: number(&attachment["height"]) as u32,
        bytes: number(&attachment["bytes"]),
        display_name: attachment["name"].as_str().map(Into::into),
        original_width: None,
        original_height: None,
    })
}
