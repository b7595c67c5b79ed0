//! Sessions as people see them: a line in a list, and a transcript in pages.

use serde::{Deserialize, Serialize};

use crate::{ApprovalOutcome, Caption, ContentBlock, ToolCall, ToolResult, Usage, View};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionInfo {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The name that it was given, or else the start of its first prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The start of its latest prompt, unless that is its first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_prompt: Option<String>,
    pub created_at_ms: u64,
    pub last_activity_ms: u64,
    /// The person's messages, and the model's that have text.
    pub message_count: u64,
    pub turns: u32,
    pub usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
    /// The session that has started this one as its child.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// The name of the worktree that it works in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<String>,
    pub state: LiveState,
    /// The text that a search found, with a little around it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<String>,
    /// The seq of the message that has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_seq: Option<u64>,
    /// Why it cannot be opened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// What a session is doing, in whichever process has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LiveState {
    Running,
    /// It has put a question to the user.
    Waiting,
    Idle,
    /// No process has it open.
    #[default]
    Closed,
}

impl SessionInfo {
    /// Whether some process has it.
    pub fn is_open(&self) -> bool {
        self.state != LiveState::Closed
    }

    /// What it is doing, or else its age.
    pub fn state_or_age(&self, now_ms: u64) -> String {
        match self.state {
            LiveState::Running => "running".into(),
            LiveState::Waiting => "needs you".into(),
            LiveState::Idle | LiveState::Closed => self.age(now_ms),
        }
    }

    /// Enough of the id to name the session by.
    pub fn short_id(&self) -> &str {
        self.id.strip_prefix("session-").and_then(|uuid| uuid.get(..8)).unwrap_or(&self.id)
    }

    /// The time since its last activity, such as "3 h ago".
    fn age(&self, now_ms: u64) -> String {
        match now_ms.saturating_sub(self.last_activity_ms) / 60_000 {
            0 => "just now".into(),
            minutes @ ..60 => format!("{minutes} min ago"),
            minutes @ ..2880 => format!("{} h ago", minutes / 60),
            minutes => format!("{} days ago", minutes / 1440),
        }
    }
}

/// Whole turns, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HistoryPage {
    pub events: Vec<HistoryEntry>,
    /// Whether there are older ones, which come before the first event's `seq`.
    pub has_more: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub seq: u64,
    pub turn: u32,
    pub time_ms: u64,
    #[serde(flatten)]
    pub event: HistoryEvent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum HistoryEvent {
    UserMessage {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        content_blocks: Vec<ContentBlock>,
        message_id: String,
    },
    AssistantMessage {
        text: String,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        reasoning: String,
    },
    /// A call needed an approval.
    PermissionChecked {
        tool: String,
        reason: String,
        outcome: ApprovalOutcome,
    },
    ToolRequested {
        call: ToolCall,
        /// No journal has it, so only a [`HistoryPage`] does.
        #[serde(default, skip_serializing_if = "Caption::is_empty")]
        caption: Caption,
    },
    ToolFinished {
        result: ToolResult,
    },
    RetryScheduled {
        retry: u32,
        message: String,
    },
    /// From here on the model has this in place of older messages.
    Compaction {
        summary: String,
    },
    /// This and the next three are what the run events of the same names showed.
    Notice {
        message: String,
    },
    Remark {
        message: String,
    },
    ViewShown {
        view: View,
    },
    CommandFinished {
        line: String,
        text: String,
        views: Vec<View>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_failed: bool,
    },
    TurnEnded {
        outcome: TurnOutcome,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnOutcome {
    Completed,
    Cancelled,
    Failed,
    /// The process died.
    Interrupted,
}

/// One message, for finding one's way in a long session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutlineRow {
    pub seq: u64,
    pub turn: u32,
    pub role: Role,
    pub preview: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

impl HistoryPage {
    pub fn with_captions(mut self, describe: impl Fn(&ToolCall) -> Caption) -> Self {
        for entry in &mut self.events {
            if let HistoryEvent::ToolRequested { call, caption } = &mut entry.event {
                *caption = describe(call);
            }
        }
        self
    }
}

impl HistoryEvent {
    /// Who said what, if this is a message with text.
    pub fn message(&self) -> Option<(Role, &str)> {
        match self {
            Self::UserMessage { text, .. } => Some((Role::User, text)),
            Self::AssistantMessage { text, .. } if !text.is_empty() => {
                Some((Role::Assistant, text))
            }
            _ => None,
        }
    }
}

/// One of the user's preferences.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub value: serde_json::Value,
    pub description: String,
}
