//! Why a turn stopped short of an answer.

use clat_journal::event::Failure;
use clat_protocol::{Error, ErrorKind, one_line};

pub(super) enum Halt {
    Cancelled,
    OutputLimit,
    Failed(Failure),
}

impl Halt {
    pub(super) fn failed(code: &str, message: impl Into<String>) -> Self {
        Self::Failed(Failure { message: message.into(), code: code.into(), status: None })
    }

    pub(super) fn refusal(reason: Option<&str>) -> Self {
        let reason =
            reason.map(|words| format!(": {}", one_line(words, 1000).trim_end_matches('.')));
        let message = format!(
            "The model refused{}. Its reply is discarded, and none of its calls ran. Put the \
             request another way, go back to before it, or pick another model.",
            reason.unwrap_or_default()
        );
        Self::failed("REFUSAL", message)
    }

    /// A run that goes on by itself has used up one part of its budget.
    pub(super) fn at_cap(count: u64, unit: &str) -> Self {
        let plural = if count == 1 { "" } else { "s" };
        let message = format!(
            "The run stopped at its limit of {count} {unit}{plural}, with its work unfinished."
        );
        Self::failed("LEASE", message)
    }
}

impl From<clat_protocol::Failure> for Halt {
    fn from(failure: clat_protocol::Failure) -> Self {
        Self::Failed((&failure).into())
    }
}

impl From<clat_permission::FenceError> for Halt {
    fn from(error: clat_permission::FenceError) -> Self {
        Self::failed("PROJECT", error.to_string())
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error.kind {
            ErrorKind::Cancelled => Self::Cancelled,
            _ => Self::failed("STORAGE", error.message),
        }
    }
}
