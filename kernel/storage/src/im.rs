//! `im.json`: all that remote control remembers. It is one file, so that a message, the cursor
//! past it and its reply each change hands in one write.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{FolderLock, StorageError, StorageRoot, Unit, private};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Im {
    pub binding: Option<Binding>,
    pub cursor: String,
    pub pairing: Option<Pairing>,
    /// By the messenger's id of each user.
    pub chats: BTreeMap<String, Chat>,
    /// The messenger's ids of the latest messages.
    pub receipts: VecDeque<String>,
    /// A message stays until its reply is in the outbox.
    pub inbox: Vec<Letter>,
    pub outbox: VecDeque<Chunk>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub messenger: String,
    /// Only the messenger reads it.
    pub credential: Value,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pairing {
    pub code: String,
    pub expires_at_ms: u64,
    pub wrong_guesses: BTreeMap<String, u32>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Chat {
    pub allowed: bool,
    /// What the messenger wants back with a reply.
    pub context: Option<String>,
    /// By project.
    pub sessions: BTreeMap<String, String>,
    /// Chunks that the outbox had no room for, until the user has been told.
    pub dropped: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Letter {
    /// Its id in a journal too.
    pub id: String,
    pub user: String,
    pub text: String,
    pub images: Vec<Value>,
    /// The one that was being served as it came.
    pub project: String,
    /// Written before it is handed to a run. Whether the run took it, only that journal says.
    pub session: Option<String>,
    pub was_told_to_wait: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    pub id: String,
    pub user: String,
    pub text: String,
}

impl Unit for Im {
    const FILE: &str = "im.json";
    const NAME: &str = "im";
    const VERSION: u32 = 1;
    const HOLDS: &str = "its messenger's binding and the paired users";
}

impl StorageRoot {
    /// The right to receive messages. None if another process has it.
    pub fn lock_inbox(&self) -> Result<Option<FolderLock>, StorageError> {
        let folder = self.path().join("im-lock");
        private::create_folder(&folder)?;
        FolderLock::take(&folder, Duration::ZERO)
    }
}
