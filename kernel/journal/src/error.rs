//! Why a journal cannot be opened or written.

use std::path::PathBuf;

use clat_storage::StorageError;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("this project has no session {0:?}; check the id, or leave it out to start a new one")]
    NotFound(String),
    #[error("session {0} is open in another process; wait for it to end, or start a new session")]
    InUse(String),
    #[error(
        "the journal {} is damaged: {problem}. It was left as it is; start a new session",
        path.display()
    )]
    Damaged { path: PathBuf, problem: String },
    #[error(
        "the journal {} is in a format that this CLAT cannot read ({format}). It was left as it is",
        path.display()
    )]
    Unsupported { path: PathBuf, format: String },
    #[error("an event of {0} bytes is over the journal's limit of 64 MiB")]
    TooLarge(usize),
}
