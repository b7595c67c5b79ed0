//! The events of a run, in the order that every frontend sees them.
//!
//! A run opens with `run_started` and ends with exactly one of
//! `run_completed`, `run_cancelled` and `run_failed`. Readers skip tags and
//! fields that they do not know, so additions stay in version 1.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ApprovalOutcome, ApprovalRequest, Caption, ContentBlock, ContextUsage, Decision, FinishReason,
    Form, Mode, ModelInfo, QueuedMessage, ReplyOutcome, StreamEvent, ToolCall, Usage, View,
};

/// In each variant, `turn` counts the run's model requests from 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum RunEvent {
    RunStarted {
        project: String,
        prompt: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        content_blocks: Vec<ContentBlock>,
        session_id: String,
        message_id: String,
    },
    ModelRequested {
        turn: u32,
        provider: String,
        model: String,
        context: ContextUsage,
    },
    ModelStream {
        turn: u32,
        event: StreamEvent,
    },
    ModelResponded {
        turn: u32,
        outcome: ReplyOutcome,
        finish_reason: FinishReason,
    },
    /// The user's own shell commands come as calls named `!` and `!!`, between runs too.
    ToolRequested {
        call: ToolCall,
        #[serde(default)]
        caption: Caption,
    },
    PermissionChecked {
        call_id: String,
        tool: String,
        decision: Decision,
        /// It is about a connection that a running command makes.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_connection: bool,
    },
    ApprovalRequested {
        request: ApprovalRequest,
    },
    ApprovalResolved {
        id: String,
        outcome: ApprovalOutcome,
        /// Who answered, if anybody did.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        actor: Option<String>,
    },
    /// This and its end may also come between runs. Neither is journaled.
    FormRequested {
        form: Form,
    },
    FormResolved {
        id: String,
        /// Who answered or declined, if anybody did.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        actor: Option<String>,
    },
    PermissionDenied {
        call_id: String,
        tool: String,
        reason: String,
    },
    ToolStarted {
        call_id: String,
        tool: String,
    },
    /// What a running command has just printed. Only for watching: it has gaps
    /// when output is fast or a frontend is slow.
    ToolOutput {
        call_id: String,
        text: String,
    },
    ToolFinished {
        result: ToolResult,
    },
    SteeringApplied {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        content_blocks: Vec<ContentBlock>,
        message_id: String,
    },
    /// The messages that the model has not been given are now these.
    QueueChanged {
        messages: Vec<QueuedMessage>,
    },
    /// A slash command has changed the session, and its outcome is part of the transcript.
    CommandFinished {
        line: String,
        text: String,
        views: Vec<View>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_failed: bool,
    },
    /// Old tool results were shortened for the model. The transcript keeps them whole.
    ContextPruned {
        results: usize,
    },
    /// This and its end may also come between runs.
    CompactionStarted {
        tokens: u64,
    },
    CompactionFinished {
        tokens_before: u64,
        tokens_after: u64,
    },
    /// It failed or was cancelled, and the history is as it was.
    CompactionFailed {
        message: String,
    },
    /// Something that the user should know, such as a repaired journal.
    Notice {
        message: String,
    },
    /// What a component wants seen before its call has ended.
    ViewShown {
        view: View,
    },
    /// Something worth a quiet line, such as how a step between two forms went.
    Remark {
        message: String,
    },
    /// The client has been moved to another session. No session sends this itself.
    SessionChanged {
        session_id: String,
    },
    SessionRenamed {
        title: String,
    },
    /// The next run uses another model.
    ModelChanged {
        model: ModelInfo,
    },
    ModeChanged {
        mode: Mode,
    },
    RunCompleted {
        output: String,
        turns: u32,
        usage: Usage,
    },
    RunCancelled {
        turns: u32,
        usage: Usage,
        /// Steering that the model never got, handed back to the user.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        unsent: Vec<String>,
    },
    RunFailed {
        message: String,
        /// The kind of failure, for programs, such as `MAX_TOKENS`, `STEPS` or `REFUSAL`.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        code: String,
        usage: Usage,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        unsent: Vec<String>,
    },
}

impl RunEvent {
    /// How the run ended, if this is its terminal event.
    pub fn outcome(&self) -> Option<RunOutcome> {
        match self {
            Self::RunCompleted { .. } => Some(RunOutcome::Completed),
            Self::RunCancelled { .. } => Some(RunOutcome::Cancelled),
            Self::RunFailed { message, .. } => Some(RunOutcome::Failed(message.clone())),
            _ => None,
        }
    }

    /// The id of the approval or form that this event asks.
    pub fn opens_question(&self) -> Option<&str> {
        match self {
            Self::ApprovalRequested { request } => Some(&request.id),
            Self::FormRequested { form } => Some(&form.id),
            _ => None,
        }
    }

    /// The id of the approval or form that waits no longer.
    pub fn closes_question(&self) -> Option<&str> {
        match self {
            Self::ApprovalResolved { id, .. } | Self::FormResolved { id, .. } => Some(id),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunOutcome {
    Completed,
    Cancelled,
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub tool_name: String,
    /// The text that the model reads.
    pub output: String,
    pub is_error: bool,
    /// One line for people.
    pub summary: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub views: Vec<View>,
    /// The tool's own data about the result, for programs. With an `exit_code` other than 0
    /// or with `has_failed`, the call is drawn as one that failed.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub facts: Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub content_blocks: Vec<ContentBlock>,
}

impl ToolResult {
    /// It was refused, or it has run and gone wrong.
    pub fn has_failed(&self) -> bool {
        self.is_error || tells_of_failure(&self.facts)
    }
}

/// Whether a reply's facts say that its work has failed, although the call itself has not.
pub fn tells_of_failure(facts: &Value) -> bool {
    facts["has_failed"] == true || facts["exit_code"].as_i64().is_some_and(|code| code != 0)
}

/// An event as it crosses a process boundary.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope<E> {
    pub v: u32,
    pub event: E,
}

impl<E: Serialize> Envelope<E> {
    pub fn new(event: E) -> Self {
        Self { v: 1, event }
    }

    /// One line of JSON that is safe to print on a terminal.
    pub fn to_line(&self) -> serde_json::Result<String> {
        Ok(crate::harmless_json(&serde_json::to_string(self)?))
    }
}
