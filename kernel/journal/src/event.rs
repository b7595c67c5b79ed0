//! The catalogue of events. DSH's keep exactly DSH's shapes, or DSH would
//! refuse the journal; CLAT's own facts go in [`ResultMeta`] and `clat/` events.
//!
//! To add one, put it in the catalogue, fold it in `State` or `Summary`, and have the generator in
//! `tests/e2e/replay.rs` write it.

use std::collections::BTreeMap;

use clat_protocol::{ApprovalOutcome, FileChange, Mode, Rule, ToolSpec, View};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::line::Row;
use crate::message::{Block, Message};
pub use crate::usage::Usage;
use crate::{Entry, Position};

macro_rules! catalogue {
    ($($tag:literal => $variant:ident($data:ty),)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(tag = "type", content = "data")]
        pub enum Event {
            $(#[serde(rename = $tag)] $variant($data),)*
            /// Takes a place in the sequence and means nothing to the kernel.
            #[serde(skip)]
            Foreign,
        }

        impl Entry {
            /// None if the type is not in the catalogue, and an inner None if it has no seq or time.
            pub(crate) fn of_type(tag: &str, line: &str) -> Option<serde_json::Result<Option<Self>>> {
                Some(match tag {
                    $($tag => serde_json::from_str(line)
                        .map(|row: Row<$data>| row.into_entry(Event::$variant)),)*
                    _ => return None,
                })
            }
        }
    };
}

catalogue! {
    "turn/start" => TurnStart(TurnStart),
    "turn/end" => TurnEnd(TurnEnd),
    "step/start" => StepStart(Position),
    "step/end" => StepEnd(Position),
    "user/message" => UserMessage(Message),
    "request/header" => RequestHeader(RequestHeader),
    "assistant/chunk" => AssistantChunk(AssistantChunk),
    "assistant/message" => AssistantMessage(AssistantMessage),
    "tool/call" => ToolCall(ToolCall),
    "tool/result" => ToolResult(ToolResult),
    "approval/asked" => ApprovalAsked(ApprovalAsked),
    "approval/decided" => ApprovalDecided(ApprovalDecided),
    "sandbox/mode" => SandboxMode(SandboxMode),
    "llm/retry" => Retry(Retry),
    "llm/retry-started" => RetryStarted(RetryStarted),
    "session/end-seed" => EndSeed(EndSeed),
    "session/title" => Title(Title),
    "compaction/start" => CompactionStart(CompactionBound),
    "compaction/summary" => CompactionSummary(CompactionSummary),
    "compaction/end" => CompactionEnd(CompactionBound),
    "plan/mode" => PlanMode(Value),
    "todo/write" => TodoWrite(Value),
    "clat/state" => Kept(Kept),
    "clat/approval" => Approval(Approval),
    "clat/rule" => Rule(RuleChange),
    "clat/usage" => Sampled(Sampled),
    "clat/shown" => Shown(Value),
}

/// Types that once changed a session's meaning, so that skipping them would misread it.
pub(crate) const RETIRED_TYPES: &[&str] = &["mode/set", "request/header-delta"];

/// The rest of the types that DSH writes without marking them ignorable.
pub(crate) const FOREIGN_TYPES: &[&str] = &[
    "agent-preset/selected",
    "agent/inbox/spliced",
    "approval/policy",
    "command/done",
    "command/run",
    "compaction/prune",
    "feedback/message-delete",
    "feedback/message-put",
    "feedback/record",
    "goal/change",
    "hook/invoked",
    "hook/result",
    "model/selection",
    "permission/preset",
    "request/context",
    "schedule/change",
    "session-log-deepseek/delivery-accepted",
    "session/title-llm-request",
    "subagent/descriptor",
    "subagent/model-selection-policy",
    "team/member",
    "team/message/delivered",
    "team/message/queued",
    "team/task",
    "tool-workflow/agent-end",
    "tool-workflow/agent-start",
    "tool-workflow/run-end",
    "tool-workflow/run-start",
    "tool/code-dispatch",
    "tool/code-dispatch-start",
    "tool/ptc-dispatch",
    "tool/ptc-dispatch-start",
    "web/deepseek-search-llm-request",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnStart {
    pub turn: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnEnd {
    pub turn: u32,
    pub reason: TurnEndReason,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum TurnEndReason {
    Completed,
    Aborted {
        reason: AbortReason,
    },
    Error {
        error: Failure,
    },
    /// The process died.
    Interrupted,
    MaxTokens,
    Blocked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum AbortReason {
    User,
    #[serde(other)]
    Legacy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    pub code: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
}

impl From<&clat_protocol::Failure> for Failure {
    fn from(failure: &clat_protocol::Failure) -> Self {
        let code = serde_json::json!(failure.code).as_str().unwrap_or_default().to_uppercase();
        Self { message: failure.message.clone(), code, status: failure.status }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestHeader {
    pub header: Header,
    pub reason: HeaderReason,
}

/// Everything in a request but the conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub config: Route,
    #[serde(default)]
    pub system: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<ToolSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub provider: String,
    pub model: String,
}

/// A request that a component made, which has no message to carry its usage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampled {
    pub package: String,
    #[serde(flatten)]
    pub route: Route,
    pub usage: clat_protocol::Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HeaderReason {
    Initial,
    Resume,
    Change,
    /// Only DSH writes it.
    Series,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssistantChunk {
    #[serde(flatten)]
    pub at: Position,
    pub chunk: Chunk,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Chunk {
    TextDelta {
        index: u32,
        text: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssistantMessage {
    #[serde(flatten)]
    pub at: Position,
    pub message: Message,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    #[serde(flatten)]
    pub at: Position,
    pub call_id: String,
    pub name: String,
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    #[serde(flatten)]
    pub at: Position,
    pub message: Message,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ToolError>,
    /// Free JSON to DSH. CLAT's part is a [`ResultMeta`] under `clat`.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub meta: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolError {
    pub name: String,
    pub code: String,
}

/// What CLAT keeps about a call beside its text.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ResultMeta {
    /// The component that ran.
    pub package: String,
    /// The paths and commands that it was granted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subjects: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denied_by: Option<String>,
    pub summary: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub views: Vec<View>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub facts: Value,
    /// The values that the call set for its component.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub state: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<FileChange>,
    /// What each of its child runs was given, and what it used.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Value>,
}

/// What a component left behind with no result to carry it. A [`ResultMeta`] reads as one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub package: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub state: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<FileChange>,
}

impl Kept {
    /// The most changes in one entry, which keeps the journal's lines short.
    pub const MAX_CHANGES: usize = 2000;

    const WORKTREE: &str = "worktree";

    /// The kernel's note of the worktree that the session works in from now on.
    pub fn in_worktree(name: Option<&str>) -> Self {
        let state = [(Self::WORKTREE.into(), name.unwrap_or_default().into())].into();
        Self { package: String::new(), state, changes: Vec::new() }
    }

    /// The name in such a note, which is empty for the main checkout.
    pub(crate) fn worktree(&self) -> Option<&str> {
        self.state.get(Self::WORKTREE).filter(|_| self.package.is_empty()).map(String::as_str)
    }

    /// As many entries as it takes, and none for nothing.
    pub fn split(
        package: &str,
        mut state: BTreeMap<String, String>,
        mut changes: Vec<FileChange>,
    ) -> Vec<Self> {
        let mut entries = Vec::new();
        while !state.is_empty() || !changes.is_empty() {
            let rest = changes.split_off(changes.len().min(Self::MAX_CHANGES));
            entries.push(Self {
                package: package.into(),
                state: std::mem::take(&mut state),
                changes,
            });
            changes = rest;
        }
        entries
    }
}

/// A question between turns, where DSH has no event for one. It is written without an
/// outcome before a person is asked, and again with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub id: String,
    pub asker: String,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<ApprovalOutcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actor: Option<String>,
}

impl From<&ResultMeta> for Value {
    fn from(meta: &ResultMeta) -> Self {
        serde_json::json!({ "clat": meta })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalAsked {
    pub id: String,
    pub tool_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalDecided {
    pub id: String,
    #[serde(with = "Outcome")]
    pub outcome: ApprovalOutcome,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ApprovalOutcome", rename_all = "kebab-case")]
enum Outcome {
    #[serde(rename = "allowed-once")]
    Allowed,
    Rejected,
    Cancelled,
    Unavailable,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SandboxMode {
    pub mode: Mode,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    /// The same for every retry of one request.
    pub retry_id: String,
    #[serde(flatten)]
    pub at: Position,
    pub provider: String,
    pub mode: String,
    pub policy_key: String,
    pub retry: u32,
    pub max_retries: Option<u32>,
    pub delay_ms: serde_json::Number,
    pub failure: Failure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RetryStarted {
    pub retry_id: String,
    #[serde(flatten)]
    pub at: Position,
    pub retry: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EndSeed {
    /// All before it is what a fork inherited. Before format 2, the header says that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Title {
    pub title: String,
    /// The prompts that it was made from.
    pub message_seqs: Vec<u64>,
    pub source: TitleSource,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum TitleSource {
    User,
    Fallback,
    Provider { provider: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CompactionBound {
    pub compaction_id: String,
    /// None between turns.
    pub turn: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CompactionSummary {
    pub compaction_id: String,
    pub summary: Vec<Block>,
    #[serde(flatten)]
    pub shadowed: Shadowed,
    #[serde(flatten)]
    pub route: Route,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// The messages that leave the model's context.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shadowed {
    pub shadowed_range: SeqRange,
    pub shadowed_seqs: Vec<u64>,
    pub shadowed_token_count: u64,
}

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeqRange {
    pub start: u64,
    pub end: u64,
}

/// For audit only: replaying it grants nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleChange {
    pub approval_id: String,
    pub actor: String,
    pub rules: Vec<Rule>,
    pub status: RuleStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleStatus {
    Requested,
    Applied,
    Failed,
}
