//! The journal: the append-only record that a session is rebuilt from.
//!
//! The format is that of DeepSeek Harness (DSH): JSON lines in checksummed zstd frames.
//! [`Sessions`] finds journals, a [`Place`] opens one, [`Journal`] appends to it, and
//! [`State`] is the fold of its entries, the same live as on replay. A new journal has
//! version 0, and `format` translates the later ones.

mod checkpoint;
mod closure;
mod compaction;
mod entry;
mod error;
pub mod event;
mod fork;
mod format;
mod frame;
mod header;
mod line;
mod listing;
pub mod message;
mod names;
mod open;
mod owner;
mod preflight;
mod reader;
mod relay;
mod sessions;
mod shared;
mod state;
mod summary;
mod tail;
mod transcript;
mod usage;
mod writer;

use clat_protocol::new_id;
pub use closure::closing_entries;
pub use compaction::Compaction;
pub use entry::{Draft, Entry};
pub use error::JournalError;
pub use event::Event;
pub use fork::Fork;
pub use format::NEWEST_FORMAT;
pub use header::SessionHeader;
pub use open::Opened;
pub use sessions::{Place, Sessions};
pub use state::{Author, Node, PastChange, Position, State};
pub use summary::Summary;
pub use transcript::Transcript;
pub use writer::{CommitError, Journal};
