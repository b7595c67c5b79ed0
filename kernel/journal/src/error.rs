//! Why a journal cannot be opened or written.

use std::path::PathBuf;

use clat_protocol::ErrorKind;
use clat_storage::StorageError;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(
        "there is no session {0:?}; `clat session list` shows the ids, and four characters of one are enough"
    )]
    NotFound(String),
    #[error("{part:?} could mean {}; give more of the id", ids.join(" or "))]
    Ambiguous { part: String, ids: Vec<String> },
    #[error(
        "session {id} belongs to {project}; go there to continue it, or copy it here with `clat session fork --here`"
    )]
    OtherProject { id: String, project: String },
    #[error(
        "session {id} is open in {holder}. Wait for it to end, read it with `clat session show`, \
         or go on in a copy with `clat session fork`"
    )]
    InUse { id: String, holder: String },
    #[error(
        "the journal {} is damaged: {problem}. It was left as it is; `clat session show` \
         reads it up to the damage, and `clat session fork` copies any whole turns before that",
        path.display()
    )]
    Damaged { path: PathBuf, problem: String },
    #[error(
        "the journal {} is in a format that this CLAT cannot read ({format}). It was left as it is",
        path.display()
    )]
    Unsupported { path: PathBuf, format: String },
    #[error(
        "the journal {} cannot be put in the newest format: {problem}. It was left as it is, \
         and the session goes on in it",
        path.display()
    )]
    Inconvertible { path: PathBuf, problem: String },
    #[error("there is no turn {asked} to fork from; the last whole turn is {last}")]
    NoSuchTurn { asked: u32, last: u32 },
    #[error("the journal {} is damaged before the end of its first turn: {problem}. It was left as it is; restore it from a backup, or use `clat session delete`", path.display())]
    NothingToSalvage { path: PathBuf, problem: String },
    #[error("{} was moved or changed by another program", .0.display())]
    Disturbed(PathBuf),
    #[error("an event cannot be journaled: {0}")]
    Inadmissible(String),
}

impl From<JournalError> for clat_protocol::Error {
    fn from(error: JournalError) -> Self {
        let kind = match error {
            JournalError::NotFound(_) => ErrorKind::NotFound,
            JournalError::InUse { .. } => ErrorKind::Busy,
            _ => ErrorKind::Invalid,
        };
        kind.because(error.to_string())
    }
}
