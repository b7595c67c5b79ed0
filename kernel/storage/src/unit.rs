//! A control-plane file: one JSON document that names itself and its version.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{StorageError, private};

pub(crate) trait Unit: Serialize + DeserializeOwned {
    const FILE: &str;
    const NAME: &str;
    const VERSION: u32;

    fn load(root: &Path) -> Result<Option<Self>, StorageError> {
        let path = root.join(Self::FILE);
        let Some(bytes) = private::read(&path)? else { return Ok(None) };
        let damaged = |error: serde_json::Error| StorageError::Damaged {
            path: path.clone(),
            problem: error.to_string(),
        };
        let Header { name, version } =
            serde_json::from_slice::<Stored<()>>(&bytes).map_err(damaged)?.unit;
        if (name.as_str(), version) != (Self::NAME, Self::VERSION) {
            let found = format!("{name} version {version}");
            return Err(StorageError::Unsupported { path, found });
        }
        Ok(Some(serde_json::from_slice::<Stored<Self>>(&bytes).map_err(damaged)?.body))
    }

    fn save(&self, root: &Path) -> Result<(), StorageError> {
        let path = root.join(Self::FILE);
        let unit = Header { name: Self::NAME.into(), version: Self::VERSION };
        let mut bytes =
            serde_json::to_vec_pretty(&Stored { unit, body: self }).map_err(|error| {
                StorageError::Io { action: "encode", path: path.clone(), error: error.into() }
            })?;
        bytes.push(b'\n');
        private::replace(&path, &bytes)
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    unit: Header,
    #[serde(flatten)]
    body: T,
}

#[derive(Serialize, Deserialize)]
struct Header {
    name: String,
    version: u32,
}
