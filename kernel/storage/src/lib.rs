//! The storage root: private files, locks, the control plane and attachments.
//!
//! Start at [`StorageRoot::inspect`], which writes nothing. Several processes
//! may share one root, so none keeps a copy of a file: a change locks the root,
//! rereads the file and replaces it in one step.

mod attachments;
mod claude_plugins;
mod credentials;
mod documents;
mod error;
mod folder;
mod legacy;
mod lock;
mod picture;
pub mod private;
mod root;
mod rules;
mod settings;
mod startup;
mod token;
mod trust;
mod unit;
mod workspaces;

pub use attachments::Attachments;
pub use claude_plugins::{ClaudePlugin, ClaudePlugins};
pub use credentials::{Credentials, Login};
pub use documents::Document;
pub use error::{IoContext, StorageError};
pub use folder::{Folder, Likeness};
pub use lock::FolderLock;
pub use picture::{ImageError, Picture};
pub use root::StorageRoot;
pub use settings::{Preferences, Settings};
pub use unit::Unit;
pub use workspaces::Selection;

/// Milliseconds since the Unix epoch, as stored times are.
pub fn now_ms() -> u64 {
    let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_millis().try_into().unwrap_or(u64::MAX)
}

/// The day of such a time where the user is, as in 2026-03-01.
pub fn local_date(ms: u64) -> String {
    let time = jiff::Timestamp::from_millisecond(ms.cast_signed()).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).date().to_string()
}
