//! The journal: the append-only record that a session is rebuilt from.
//!
//! The format is version 0 of DeepSeek Harness (DSH): JSON lines in checksummed
//! zstd frames. [`Sessions`] finds and opens journals, [`Journal`] appends to
//! one, and [`State`] is the fold of its entries, the same live as on replay.

mod closure;
mod entry;
mod error;
pub mod event;
mod frame;
pub mod message;
mod sessions;
mod state;
mod writer;

pub use closure::closing_entries;
pub use entry::{Draft, Entry};
pub use error::JournalError;
pub use event::Event;
pub use sessions::{Opened, Sessions};
pub use state::{Position, State};
pub use writer::Journal;

/// A fresh random id.
pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
