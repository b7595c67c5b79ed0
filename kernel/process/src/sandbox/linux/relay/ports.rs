//! Which TCP ports are listened on.

use std::collections::BTreeSet;
use std::path::Path;

use crate::listeners::listeners;

/// In the network namespace of the process whose folder in `/proc` this is.
pub(super) fn listening(process: &Path) -> BTreeSet<u16> {
    listeners(process).iter().map(|listener| listener.port).collect()
}

pub(super) fn is_users(port: u16) -> bool {
    listening(Path::new("/proc/self")).contains(&port)
}
