//! The storage root: private files, locks and the control plane.
//!
//! Start at [`StorageRoot::inspect`], which writes nothing. Several processes
//! may share one root, so a change locks it, rereads the file and replaces it
//! in one step.

mod error;
pub mod private;
mod root;
mod rules;
mod trust;
mod unit;

pub use error::{IoContext, StorageError};
pub use root::StorageRoot;

/// Milliseconds since the Unix epoch, as every stored time is.
pub fn now_ms() -> u64 {
    let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_millis().try_into().unwrap_or(u64::MAX)
}
