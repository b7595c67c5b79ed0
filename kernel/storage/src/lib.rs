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
mod time;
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
pub use time::{local_date, now_ms};
pub use unit::Unit;
pub use workspaces::Selection;
