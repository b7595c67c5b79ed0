//! Why a request was refused.

use serde::{Deserialize, Serialize};

use crate::{Failure, MessageState};

/// The message is for the user, and names a way forward. Programs look at the kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// Any refusal that has no kind of its own.
    Invalid,
    /// There is no such session or profile.
    NotFound,
    /// The session is at work, or another process has it.
    Busy,
    /// The question no longer waits, or there is no run to steer.
    NotPending,
    /// Another message has this id, and has got this far.
    IdReused(MessageState),
    Untrusted,
    /// It takes a form, and the client cannot draw one.
    Unattended,
    UnknownCommand,
    Cancelled,
    Closed,
    /// The storage or a component has failed.
    Internal,
}

impl ErrorKind {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        ErrorKind::Invalid.because(message)
    }

    pub fn busy() -> Self {
        ErrorKind::Busy.because(
            "a run or a compaction is in progress; steer it, cancel it or wait for it to end",
        )
    }

    pub fn idle() -> Self {
        ErrorKind::NotPending.because("no run is in progress; send this as a new prompt")
    }

    pub fn not_pending() -> Self {
        ErrorKind::NotPending.because("that question is no longer waiting for an answer")
    }

    pub fn id_reused(state: MessageState) -> Self {
        ErrorKind::IdReused(state)
            .because("that id was used for another message; give this one its own")
    }

    pub fn untrusted(project: &str) -> Self {
        ErrorKind::Untrusted.because(format!("{project} is not trusted"))
    }

    pub fn cancelled() -> Self {
        ErrorKind::Cancelled.because("cancelled")
    }

    pub fn closed() -> Self {
        ErrorKind::Closed.because("the session has been closed")
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::invalid(failure.message)
    }
}

/// A parser's complaint about a value, without the names of Rust's types.
pub fn in_plain_words(error: &serde_json::Error) -> String {
    let complaint = error.to_string();
    let wanted = match complaint.rsplit_once(", expected ").map(|(_, wanted)| wanted) {
        Some("u8" | "u16" | "u32" | "u64" | "usize") => "a whole number that is not negative",
        Some("f32" | "f64") => "a number",
        Some("a boolean") => "true or false",
        Some("a string") => "a text",
        Some("a sequence") => "a list",
        _ => return complaint,
    };
    format!("it takes {wanted}")
}
