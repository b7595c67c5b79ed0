//! What happens while a model replies.

use serde::{Deserialize, Serialize};

use crate::{ToolCall, Usage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum StreamEvent {
    ResponseStarted {
        #[serde(skip_serializing_if = "Option::is_none")]
        response_id: Option<String>,
    },
    TextDelta {
        delta: String,
    },
    RefusalDelta {
        delta: String,
    },
    ReasoningDelta {
        delta: String,
    },
    ToolCallStarted {
        call_id: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<String>,
    },
    ToolArgumentsDelta {
        call_id: String,
        delta: String,
    },
    ToolCallCompleted {
        call: ToolCall,
    },
    Usage(Usage),
    ResponseCompleted {
        finish_reason: FinishReason,
    },
    /// The attempt failed, and every delta since the request is void.
    RetryScheduled {
        retry: u32,
        /// An estimate, since it is the time that is limited.
        max_retries: u32,
        delay_ms: u64,
        failure: Failure,
    },
    RetryStarted {
        retry: u32,
    },
}

impl StreamEvent {
    /// How much of the model's output it brings.
    pub fn output_bytes(&self) -> usize {
        match self {
            Self::TextDelta { delta }
            | Self::RefusalDelta { delta }
            | Self::ReasoningDelta { delta }
            | Self::ToolArgumentsDelta { delta, .. } => delta.len(),
            _ => 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FinishReason {
    Completed,
    ToolCalls,
    MaxTokens,
    Refusal,
    Cancelled,
    Unknown(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplyOutcome {
    pub has_text: bool,
    pub tool_calls: usize,
}

/// Why a model request gave no reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub message: String,
    pub code: FailureCode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_retry_after_ms: Option<u64>,
    /// The window that the server named as it refused a request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<u64>,
    /// The field of the request that the server blames.
    #[serde(skip)]
    pub param: Option<Box<str>>,
    /// The server's own code for the error.
    #[serde(skip)]
    pub vendor_code: Option<Box<str>>,
}

impl Failure {
    pub fn new(code: FailureCode, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            code,
            status: None,
            provider_retry_after_ms: None,
            context_tokens: None,
            param: None,
            vendor_code: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureCode {
    Transport,
    /// The server has never answered this process, so its address is more likely wrong than down.
    Unreachable,
    Timeout,
    RateLimit,
    Server,
    Auth,
    Quota,
    InvalidRequest,
    Decode,
    Certificate,
    /// The request does not fit the model's window.
    Overflow,
    ImageRefused,
    /// The server no longer takes reasoning that it once signed.
    ReplayRefused,
    SpendLimit,
}

impl FailureCode {
    /// Whether the same request may succeed a little later.
    pub fn is_passing(self) -> bool {
        matches!(self, Self::Transport | Self::Timeout | Self::RateLimit | Self::Server)
    }
}
