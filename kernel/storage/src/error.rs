//! Storage errors name the file and the way out.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("cannot {action} {}: {error}", path.display())]
    Io { action: &'static str, path: PathBuf, error: io::Error },
    #[error("{} is damaged ({problem}); mend it or move it away", path.display())]
    Damaged { path: PathBuf, problem: String },
    #[error(
        "{} is in a format that this CLAT cannot read ({found}); \
         upgrade CLAT, or set CLAT_HOME to another folder",
        path.display()
    )]
    Unsupported { path: PathBuf, found: String },
}

pub trait IoContext<T> {
    /// Completes the sentence "cannot `action` `path`".
    fn context(self, action: &'static str, path: &Path) -> Result<T, StorageError>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T, StorageError> {
        self.map_err(|error| StorageError::Io { action, path: path.into(), error })
    }
}
