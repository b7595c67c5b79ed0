//! Events, history and status as the protocol's session updates.

use std::collections::{BTreeMap, HashMap};

use clat_protocol::{
    Caption, CommandOutcome, Effect, HistoryEvent, Mode, RunEvent, Status, StreamEvent, ToolCall,
    ToolResult, View, grouped, one_line,
};
use serde_json::{Value, json};

use crate::content;

/// An update replaces a call's content, so each one repeats this much of its output.
const LIVE_OUTPUT_BYTES: usize = 4 << 10;
const MAX_TITLE_CHARS: usize = 120;

pub(crate) struct Translator {
    project: String,
    /// Of each tool, as of the latest status.
    pub(crate) effects: BTreeMap<String, Effect>,
    /// The latest of what each running call has printed.
    outputs: HashMap<String, String>,
    /// Of each call that has not finished.
    captions: HashMap<String, Caption>,
}

impl Translator {
    pub(crate) fn new(project: &str) -> Self {
        Self {
            project: project.into(),
            effects: BTreeMap::new(),
            outputs: HashMap::new(),
            captions: HashMap::new(),
        }
    }

    /// For a call that asks, which may be a child's or a command's.
    pub(crate) fn title(&self, call_id: &str, tool: &str, arguments: &Value) -> String {
        let call = ToolCall { id: String::new(), name: tool.into(), arguments: arguments.clone() };
        let caption = self.captions.get(call_id).cloned().unwrap_or_else(|| Caption::plain(&call));
        one_line(&caption.in_progress(), MAX_TITLE_CHARS)
    }

    pub(crate) fn of_event(&mut self, event: &RunEvent) -> Option<Value> {
        Some(match event {
            RunEvent::ModelStream { event, .. } => match event {
                StreamEvent::TextDelta { delta } | StreamEvent::RefusalDelta { delta } => {
                    said(delta)
                }
                StreamEvent::ReasoningDelta { delta } => thought(delta),
                StreamEvent::RetryScheduled { failure, delay_ms, .. } => {
                    let seconds = delay_ms.div_ceil(1000);
                    remark(&format!(
                        "{failure} Trying again in {seconds} s, from the start of this reply."
                    ))
                }
                _ => return None,
            },
            RunEvent::ToolRequested { call, caption } => self.requested(call, caption),
            RunEvent::ToolStarted { call_id, .. } => tagged(
                "tool_call_update",
                json!({ "toolCallId": call_id, "status": "in_progress" }),
            ),
            RunEvent::ToolOutput { call_id, text } => {
                let output = self.outputs.entry(call_id.clone()).or_default();
                output.push_str(text);
                output.drain(
                    ..output.ceil_char_boundary(output.len().saturating_sub(LIVE_OUTPUT_BYTES)),
                );
                tagged(
                    "tool_call_update",
                    json!({ "toolCallId": call_id, "content": content::views(&[View::Terminal { text: output.clone() }], "") }),
                )
            }
            RunEvent::ToolFinished { result } => {
                self.outputs.remove(&result.call_id);
                self.finished(result)
            }
            RunEvent::ViewShown { view } => shown(view),
            RunEvent::Notice { message }
            | RunEvent::Remark { message }
            | RunEvent::CompactionFailed { message } => remark(message),
            RunEvent::CompactionFinished { tokens_before, tokens_after } => remark(&format!(
                "Compacted the conversation from {} tokens to {}.",
                grouped(*tokens_before),
                grouped(*tokens_after)
            )),
            RunEvent::ModeChanged { mode: new } => mode(*new),
            RunEvent::SessionRenamed { title } => {
                tagged("session_info_update", json!({ "title": title }))
            }
            _ => return None,
        })
    }

    pub(crate) fn of_history(&mut self, event: &HistoryEvent) -> Vec<Value> {
        let from_user = |text| chunk("user_message_chunk", json!({ "type": "text", "text": text }));
        match event {
            HistoryEvent::UserMessage { text, .. } => vec![from_user(text)],
            HistoryEvent::AssistantMessage { text, reasoning } => {
                let reasoning = (!reasoning.is_empty()).then(|| thought(reasoning));
                reasoning.into_iter().chain((!text.is_empty()).then(|| said(text))).collect()
            }
            HistoryEvent::ToolRequested { call, caption } => vec![self.requested(call, caption)],
            HistoryEvent::ToolFinished { result } => vec![self.finished(result)],
            HistoryEvent::ViewShown { view } => vec![shown(view)],
            HistoryEvent::CommandFinished { line, text, views, .. } => {
                let outcome = CommandOutcome::new(text.clone(), views.clone());
                vec![from_user(line), said(&content::outcome(&outcome))]
            }
            HistoryEvent::Notice { message }
            | HistoryEvent::Remark { message }
            | HistoryEvent::TurnEnded { message: Some(message), .. } => vec![remark(message)],
            _ => Vec::new(),
        }
    }
}

/// A standing checklist is the plan.
pub(crate) fn of_status(status: &Status) -> Vec<Value> {
    let command = |spec: &clat_protocol::CommandSpec| json!({ "name": spec.name, "description": spec.description, "input": { "hint": "" } });
    let tasks = status
        .standing_views
        .iter()
        .flat_map(|view| if let View::Checklist { tasks } = view { &tasks[..] } else { &[] });
    let entries: Value = tasks
        .map(|task| json!({ "content": task.text, "priority": "medium", "status": task.progress }))
        .collect();
    let cost = status
        .session
        .usage
        .cost_micro_usd
        // The protocol has no way to say that a cost is only a part.
        .filter(|_| !status.session.usage.cost_is_partial)
        .map(|micros| json!({ "amount": micros as f64 / 1e6, "currency": "USD" }));
    vec![
        tagged(
            "available_commands_update",
            json!({ "availableCommands": status.commands.iter().map(command).collect::<Value>() }),
        ),
        tagged("plan", json!({ "entries": entries })),
        tagged(
            "usage_update",
            json!({ "used": status.context.input(), "size": status.context.window, "cost": cost }),
        ),
    ]
}

pub(crate) fn modes(present: Mode) -> Value {
    let available = Mode::ALL
        .map(|mode| json!({ "id": mode, "name": mode.to_string(), "description": mode.meaning() }));
    json!({ "currentModeId": present, "availableModes": available })
}

pub(crate) fn mode(present: Mode) -> Value {
    tagged("current_mode_update", json!({ "currentModeId": present }))
}

pub(crate) fn said(text: &str) -> Value {
    chunk("agent_message_chunk", json!({ "type": "text", "text": text }))
}

/// Something that CLAT says, and not the model.
pub(crate) fn remark(text: &str) -> Value {
    said(&format!("\n\n> {}\n\n", content::escaped(text).replace('\n', "\n> ")))
}

pub(crate) fn chunk(kind: &str, content: Value) -> Value {
    tagged(kind, json!({ "content": content }))
}

pub(crate) fn tagged(kind: &str, mut update: Value) -> Value {
    update["sessionUpdate"] = kind.into();
    update
}

fn shown(view: &View) -> Value {
    said(&format!("\n\n{}\n\n", content::markdown(view)))
}

fn thought(text: &str) -> Value {
    chunk("agent_thought_chunk", json!({ "type": "text", "text": text }))
}

impl Translator {
    fn requested(&mut self, call: &ToolCall, caption: &Caption) -> Value {
        self.captions.insert(call.id.clone(), caption.clone());
        let kind = match self.effects.get(&call.name) {
            Some(Effect::Read | Effect::ExternalRead) => "read",
            Some(Effect::Write) => "edit",
            Some(Effect::Execute) => "execute",
            Some(Effect::Network) => "fetch",
            Some(Effect::SessionWrite) => "think",
            _ => "other",
        };
        let file = Some(std::path::Path::new(&self.project).join(&caption.subject))
            .filter(|path| path.is_file());
        let locations: Value = file.iter().map(|path| json!({ "path": path })).collect();
        let title = one_line(&caption.in_progress(), MAX_TITLE_CHARS);
        tagged(
            "tool_call",
            json!({ "toolCallId": call.id, "title": title, "kind": kind, "status": "pending", "locations": locations, "rawInput": call.arguments }),
        )
    }

    fn finished(&mut self, result: &ToolResult) -> Value {
        let caption = self.captions.remove(&result.call_id).filter(|_| !result.is_error);
        let title = caption.map(|caption| one_line(&caption.finished(), MAX_TITLE_CHARS));
        let plain = [View::Terminal { text: result.output.clone() }];
        let content = content::views(
            if result.views.is_empty() { &plain } else { &result.views },
            &self.project,
        );
        let status = if result.has_failed() { "failed" } else { "completed" };
        tagged(
            "tool_call_update",
            json!({ "toolCallId": result.call_id, "title": title, "status": status, "content": content }),
        )
    }
}
