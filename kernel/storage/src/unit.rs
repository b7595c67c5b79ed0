//! A control-plane file: one JSON document that names itself and its version.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{IoContext, StorageError, StorageRoot, private};

const MAX_BYTES: u64 = 64 << 20;

pub trait Unit: Clone + Default + PartialEq + Serialize + DeserializeOwned {
    /// Relative to the root.
    const FILE: &str;
    const NAME: &str;
    const VERSION: u32;
    /// What is lost with the file, in words for the user.
    const HOLDS: &str;
    /// Damage is an error, as going on without it would not be safe.
    const FAILS_CLOSED: bool = false;
}

pub(crate) enum Found<U> {
    Absent,
    /// With what is wrong.
    Torn(String),
    Whole {
        stored: Stored<U>,
        bytes: Vec<u8>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Stored<U> {
    unit: Header,
    #[serde(flatten)]
    pub(crate) body: U,
    /// Keys that a later CLAT, or DSH, has added.
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) name: String,
    pub(crate) version: u32,
}

#[derive(Deserialize)]
struct Labelled {
    unit: Header,
}

impl StorageRoot {
    /// As the file has it now. A torn file reads as empty, and is left for a write to set aside.
    pub fn load<U: Unit>(&self) -> Result<U, StorageError> {
        Ok(match self.find::<U>()? {
            Found::Whole { stored, .. } => stored.body,
            Found::Absent => U::default(),
            Found::Torn(problem) => {
                self.notify::<U>(self.loss::<U>(&problem));
                U::default()
            }
        })
    }

    /// Changes a unit, losing nobody else's change. After an error it is as it was.
    pub fn update<U: Unit, T, E: From<StorageError>>(
        &self,
        change: impl FnOnce(&mut U) -> Result<T, E>,
    ) -> Result<T, E> {
        self.publish()?;
        let _lock = self.lock()?;
        let (mut stored, old_bytes) = match self.find::<U>()? {
            Found::Whole { stored, bytes } => (stored, Some(bytes)),
            Found::Absent => (Stored::new(U::default()), None),
            Found::Torn(problem) => {
                self.set_aside::<U>(&problem)?;
                (Stored::new(U::default()), None)
            }
        };
        let before = stored.body.clone();
        let outcome = change(&mut stored.body)?;
        if stored.body != before {
            self.save(&stored, old_bytes)?;
        }
        Ok(outcome)
    }

    /// Sets the file aside if it is torn.
    pub(crate) fn mend<U: Unit>(&self) -> Result<(), StorageError> {
        match self.find::<U>()? {
            Found::Torn(_) => self.update(|_: &mut U| Ok(())),
            _ => Ok(()),
        }
    }

    /// A file of another name or version is an error, never a guess.
    pub(crate) fn labelled<U: Unit>(&self) -> Result<Option<Vec<u8>>, StorageError> {
        let path = self.file::<U>();
        let Some(bytes) = private::read(&path, MAX_BYTES)? else { return Ok(None) };
        let json = without_bom(&bytes);
        if let Ok(Labelled { unit: Header { name, version } }) = serde_json::from_slice(json)
            && (name.as_str(), version) != (U::NAME, U::VERSION)
        {
            let found = format!("{name} version {version}");
            return Err(StorageError::Unsupported { path, found });
        }
        Ok(Some(bytes))
    }

    pub(crate) fn find<U: Unit>(&self) -> Result<Found<U>, StorageError> {
        let Some(bytes) = self.labelled::<U>()? else { return Ok(Found::Absent) };
        let path = self.file::<U>();
        Ok(match serde_json::from_slice(without_bom(&bytes)) {
            Ok(stored) => Found::Whole { stored, bytes },
            Err(error) if U::FAILS_CLOSED => {
                return Err(StorageError::Damaged { path, problem: error.to_string() });
            }
            Err(error) => Found::Torn(error.to_string()),
        })
    }

    pub(crate) fn save<U: Unit>(
        &self,
        stored: &Stored<U>,
        old_bytes: Option<Vec<u8>>,
    ) -> Result<(), StorageError> {
        let path = self.file::<U>();
        let mut bytes =
            serde_json::to_vec_pretty(stored).map_err(Into::into).context("encode", &path)?;
        bytes.push(b'\n');
        private::create_folder(path.parent().unwrap_or(self.path()))?;
        let saved = private::replace(&path, &bytes);
        // A change that is reported as failed must not take effect.
        match (&saved, old_bytes) {
            (Err(StorageError::Unsynced { .. }), Some(old)) => _ = private::replace(&path, &old),
            (Err(StorageError::Unsynced { .. }), None) => _ = std::fs::remove_file(&path),
            _ => {}
        }
        saved
    }

    pub(crate) fn file<U: Unit>(&self) -> PathBuf {
        self.entry(U::FILE)
    }

    fn set_aside<U: Unit>(&self, problem: &str) -> Result<(), StorageError> {
        let remnant = private::dated_name(&self.file::<U>(), "torn");
        private::rename(&self.file::<U>(), &remnant)?;
        let loss = self.loss::<U>(problem);
        self.notify::<U>(format!("{loss} What is left of it is in {}.", remnant.display()));
        Ok(())
    }

    fn loss<U: Unit>(&self, problem: &str) -> String {
        let path = self.file::<U>();
        format!("{} is damaged ({problem}), so CLAT goes on without {}.", path.display(), U::HOLDS)
    }
}

impl<U: Unit> Stored<U> {
    pub(crate) fn new(body: U) -> Self {
        let unit = Header { name: U::NAME.into(), version: U::VERSION };
        Self { unit, body, unknown: Map::new() }
    }
}

/// Some editors save a byte-order mark, which JSON does not allow.
pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
