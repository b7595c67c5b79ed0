//! The states that a root can be found in, and the way from each to a usable one.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::legacy::Legacy;
use crate::trust::Trust;
use crate::unit::{Found, Stored};
use crate::workspaces::Registry;
use crate::{Credentials, Settings, StorageError, StorageRoot, Unit, now_ms, private};

/// Written before any other file, it marks the root as CLAT's.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sentinel {
    control_format: String,
    session_format: String,
    session_format_version: u32,
    created_at_ms: u64,
}

impl Unit for Sentinel {
    const FILE: &str = "config.json";
    const NAME: &str = "clat";
    const VERSION: u32 = 1;
    const HOLDS: &str = "the mark of its format";
}

impl Default for Sentinel {
    fn default() -> Self {
        Self {
            control_format: "json".into(),
            session_format: "dsh".into(),
            session_format_version: 0,
            created_at_ms: now_ms(),
        }
    }
}

enum Startup {
    Ready,
    /// Fresh, unless there is something of an old CLAT's to set aside.
    Unpublished(Legacy),
}

impl StorageRoot {
    /// Makes the root usable, and sets torn files aside.
    pub fn mount(&self) -> Result<(), StorageError> {
        self.publish()?;
        self.mend::<Settings>()?;
        self.mend::<Credentials>()?;
        self.mend::<Trust>()
    }

    pub fn is_published(&self) -> bool {
        matches!(self.find::<Sentinel>(), Ok(Found::Whole { .. }))
    }

    pub(crate) fn check(&self) -> Result<(), StorageError> {
        // Another process may be half-way through publishing, and holds the lock while it is.
        self.classify().or_else(|error| {
            let _lock = self.lock().map_err(|_| error)?;
            self.classify()
        })?;
        self.find::<Settings>()?;
        self.find::<Credentials>()?;
        self.find::<Trust>()?;
        // It grows with the sessions, and a start has no need of what it holds.
        self.labelled::<Registry>().map(drop)
    }

    pub(crate) fn publish(&self) -> Result<(), StorageError> {
        if self.is_published() {
            return Ok(());
        }
        private::create_folder(self.path())?;
        let _lock = self.lock()?;
        let Startup::Unpublished(legacy) = self.classify()? else { return Ok(()) };
        legacy.set_aside()?.into_iter().for_each(|notice| self.notify::<Sentinel>(notice));
        self.save(&Stored::new(Sentinel::default()), None)
    }

    /// The unit's file, if it is there and cannot be read as that unit.
    fn unless_whole<U: Unit>(&self) -> Result<Option<PathBuf>, StorageError> {
        Ok(matches!(self.find::<U>()?, Found::Torn(_)).then(|| self.file::<U>()))
    }

    fn classify(&self) -> Result<Startup, StorageError> {
        let path = self.file::<Sentinel>();
        let found = self.find::<Sentinel>()?;
        let legacy = Legacy::find(self.path())?;
        match found {
            Found::Whole { stored: Stored { body, .. }, .. } => {
                if body != (Sentinel { created_at_ms: body.created_at_ms, ..Sentinel::default() }) {
                    let Sentinel { control_format, session_format, session_format_version, .. } =
                        body;
                    let found =
                        format!("{control_format}, {session_format} {session_format_version}");
                    return Err(StorageError::Unsupported { path, found });
                }
                legacy.refuse_beside_current()?;
                Ok(Startup::Ready)
            }
            Found::Torn(problem) if !legacy.has_sentinel() => Err(StorageError::Inconsistent {
                path,
                problem: format!("is damaged, or is not CLAT's ({problem})"),
                remedy: "restore it from a backup, or set CLAT_HOME to another folder",
            }),
            Found::Torn(_) | Found::Absent => {
                // A dotfile manager may have restored these alone, and each names its own format.
                let unmarked = [
                    self.unless_whole::<Settings>()?,
                    self.unless_whole::<Credentials>()?,
                    self.unless_whole::<Trust>()?,
                ];
                match unmarked.into_iter().flatten().next() {
                    None => Ok(Startup::Unpublished(legacy)),
                    Some(path) => Err(StorageError::Inconsistent {
                        path,
                        problem: "is there, but the config.json that marks its format is not"
                            .into(),
                        remedy: "restore config.json, or move this file away until CLAT has made a new one",
                    }),
                }
            }
        }
    }
}
