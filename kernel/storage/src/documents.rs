//! The documents that components keep in the root, each in a file with a unit's header.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::unit::Header;
use crate::{IoContext, StorageError, StorageRoot, private};

const MAX_BYTES: u64 = 16 << 20;

pub struct Document {
    pub version: u32,
    pub data: Value,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    unit: Header,
    data: Value,
}

impl StorageRoot {
    /// With its revision. A damaged one is an error, and so is never replaced.
    pub fn load_document(&self, file: &str) -> Result<Option<(Document, String)>, StorageError> {
        let path = self.entry(file);
        let Some(bytes) = private::read(&path, MAX_BYTES)? else { return Ok(None) };
        let Stored { unit, data } = serde_json::from_slice(crate::unit::without_bom(&bytes))
            .map_err(|error| StorageError::Damaged { path, problem: error.to_string() })?;
        Ok(Some((Document { version: unit.version, data }, hex::encode(Sha256::digest(&bytes)))))
    }

    /// False if it is no longer at the revision `base`.
    pub fn save_document(
        &self,
        file: &str,
        document: Document,
        base: Option<&str>,
    ) -> Result<bool, StorageError> {
        let _lock = self.lock()?;
        if self.load_document(file)?.as_ref().map(|(_, revision)| revision.as_str()) != base {
            return Ok(false);
        }
        let unit =
            Header { name: file.trim_end_matches(".json").into(), version: document.version };
        let text = format!("{:#}\n", serde_json::json!(Stored { unit, data: document.data }));
        let path = self.entry(file);
        if text.len() as u64 > MAX_BYTES {
            return Err(std::io::Error::other("it would be over the limit of 16 MiB"))
                .context("write", &path);
        }
        private::replace(&path, text.as_bytes()).map(|()| true)
    }
}
