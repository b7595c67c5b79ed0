//! The sessions that have closed while nobody was looking. Each stays in the overview until it is
//! opened, so that the user learns how it has ended. All of it blocks.

use clat_protocol::{Error, LiveSession, LiveState};
use clat_storage::{StorageRoot, Unit};
use serde::{Deserialize, Serialize};

const MAX_KEPT: usize = 50;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Unseen {
    /// The latest last.
    sessions: Vec<LiveSession>,
}

impl Unit for Unseen {
    const FILE: &str = "storages/unseen.json";
    const NAME: &str = "unseen";
    const VERSION: u32 = 1;
    const HOLDS: &str =
        "which ended sessions the overview shows; the sessions themselves are unharmed";
}

pub(crate) fn list(root: &StorageRoot) -> Result<Vec<LiveSession>, Error> {
    Ok(root.load::<Unseen>()?.sessions)
}

pub(crate) fn add(root: &StorageRoot, mut row: LiveSession) -> Result<(), Error> {
    (row.info.state, row.questions) = (LiveState::Closed, Vec::new());
    root.update(|Unseen { sessions }| {
        sessions.retain(|held| held.info.id != row.info.id);
        sessions.push(row);
        sessions.drain(..sessions.len().saturating_sub(MAX_KEPT));
        Ok(())
    })
}

pub(crate) fn remove(root: &StorageRoot, id: &str) -> Result<(), Error> {
    // Most sessions are not among them, and need no lock.
    if list(root)?.iter().all(|row| row.info.id != id) {
        return Ok(());
    }
    root.update(|Unseen { sessions }| {
        sessions.retain(|row| row.info.id != id);
        Ok(())
    })
}
