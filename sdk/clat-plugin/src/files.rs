//! Read files, and change several at once or not at all.

use crate::bindings::clat::plugin::files as host;
pub use host::{Change, Contents, Delete, Info, Kind, Move, Write, read, read_range, stat};

use crate::{Approved, Intent, Result};

impl Change {
    /// Creates a file, which must not exist yet.
    pub fn create(path: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self::Write(Write { path: path.into(), base: None, bytes: bytes.into() })
    }

    /// Replaces a file, which must still be at `revision`.
    pub fn replace(path: &str, revision: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self::Write(Write { path: path.into(), base: Some(revision.into()), bytes: bytes.into() })
    }
}

impl Intent for Vec<Change> {
    fn propose(&self) -> Result<()> {
        host::propose(self)
    }
}

impl Approved<Vec<Change>> {
    /// Applies every change or none, and returns each file's new revision in
    /// order. A deleted file has none.
    pub fn commit(self) -> Result<Vec<Option<String>>> {
        host::commit(&self.0)
    }
}
