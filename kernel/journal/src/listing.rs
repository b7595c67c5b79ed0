//! Lists sessions from a cache of their checkpoints, without reading conversations.
//!
//! The cache has the shape of DSH's own, with one more row for each session, so
//! that either program can use a folder that the other has written.

use std::collections::{BTreeMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use clat_protocol::{LiveState, SessionInfo};
use clat_storage::{FolderLock, StorageError, private};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::checkpoint::{self, Checkpoint};
use crate::reader::Reader;
use crate::{JournalError, Place, SessionHeader, Sessions, Summary};

const MAX_CACHE_BYTES: u64 = 256 << 20;
/// The cache is not worth a wait.
const CACHE_PATIENCE: Duration = Duration::from_millis(100);
const ROW: &str = "clatCheckpoint";

#[derive(Serialize, Deserialize)]
struct Cache {
    unit: Value,
    global: Value,
    tables: Tables,
}

#[derive(Default, Serialize, Deserialize)]
struct Tables {
    sessions: BTreeMap<String, Record>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    identity: Box<RawValue>,
    rows: BTreeMap<String, Box<RawValue>>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    ver: u32,
    seq: i64,
    val: Checkpoint,
}

impl Sessions {
    /// A project's sessions, or all, the latest first. One that cannot be read is there with its
    /// problem. One that is open counts as idle, since only its process knows more.
    ///
    /// A child is listed only while it is open, as one run may leave many.
    pub fn list(&self, project: Option<&str>) -> Result<Vec<(Place, SessionInfo)>, JournalError> {
        let mut listed = self.list_with_children(project)?;
        listed.retain(|(_, info)| info.parent.is_none() || info.is_open());
        Ok(listed)
    }

    pub fn list_with_children(
        &self,
        project: Option<&str>,
    ) -> Result<Vec<(Place, SessionInfo)>, JournalError> {
        let places = self.inspect_all()?.places(project)?;
        let mut cache = self.load_cache();
        let mut is_changed = cache.forget_all_but(&places, project);
        let mut listed = Vec::with_capacity(places.len());
        for place in places {
            let (place, refusal) = match place.newest() {
                Ok(newest) => (newest, None),
                Err(error) => (place, Some(error)),
            };
            let journal = place.journal().symlink_metadata();
            let checkpoint = match (refusal, &journal, cache.get(&place.id)) {
                (Some(error), ..) => Err(error),
                (_, Ok(journal), Some(cached)) if cached.is_current(&place, journal) => Ok(cached),
                (_, Ok(journal), cached) => {
                    Checkpoint::refresh(&place, journal, cached).inspect(|new| {
                        is_changed |= cache.put(new.clone()).is_ok();
                    })
                }
                // Opening it names the cause.
                (_, Err(_), _) => {
                    Err(Reader::open(&place).err().unwrap_or(JournalError::NotFound(String::new())))
                }
            };
            let info = match checkpoint {
                Err(JournalError::NotFound(_)) => continue,
                Ok(found) if project.is_some() && found.header.cwd.as_deref() != project => {
                    continue;
                }
                Ok(found) => found.header.describe(&found.summary),
                Err(error) => unreadable(&place, journal.ok(), &error),
            };
            if project.zip(info.project.as_deref()).is_some_and(|(wanted, own)| wanted != own) {
                continue;
            }
            let state = if place.holder().is_some() { LiveState::Idle } else { LiveState::Closed };
            listed.push((place, SessionInfo { state, ..info }));
        }
        if is_changed && let Err(error) = self.save_cache(&cache) {
            tracing::debug!(%error, "the list of sessions was not cached");
        }
        listed.sort_by(|(_, a), (_, b)| {
            (b.last_activity_ms, &b.id).cmp(&(a.last_activity_ms, &a.id))
        });
        Ok(listed)
    }

    fn load_cache(&self) -> Cache {
        let bytes = private::read(&self.root.list_cache(), MAX_CACHE_BYTES).ok().flatten();
        let unit = json!({ "name": "session_projcache", "version": 3 });
        let loaded = bytes.and_then(|bytes| serde_json::from_slice::<Cache>(&bytes).ok());
        (loaded.filter(|cache| cache.unit == unit)).unwrap_or(Cache {
            unit,
            global: Value::Null,
            tables: Tables::default(),
        })
    }

    fn save_cache(&self, cache: &Cache) -> Result<(), StorageError> {
        let path = self.root.list_cache();
        if let (true, Ok(json), Some(folder)) =
            (self.root.is_published(), serde_json::to_vec(cache), path.parent())
        {
            let Some(_lock) = FolderLock::take(self.root.path(), CACHE_PATIENCE)? else {
                return Ok(());
            };
            private::create_folder(folder)?;
            private::replace_derived(&path, &json)?;
        }
        Ok(())
    }
}

impl Cache {
    fn get(&self, id: &str) -> Option<Checkpoint> {
        let row: Row =
            serde_json::from_str(self.tables.sessions.get(id)?.rows.get(ROW)?.get()).ok()?;
        (row.ver == checkpoint::VERSION).then_some(row.val)
    }

    fn put(&mut self, checkpoint: Checkpoint) -> serde_json::Result<()> {
        let SessionHeader { id, created_at, cwd, .. } = checkpoint.header.clone();
        let mut identity = json!({ "createdAt": created_at });
        if let Some(cwd) = cwd {
            identity["cwd"] = cwd.into();
        }
        let record = Record { identity: to_raw_value(&identity)?, rows: BTreeMap::new() };
        let seq = checkpoint.summary.next_seq.cast_signed() - 1;
        let row = to_raw_value(&Row { ver: checkpoint::VERSION, seq, val: checkpoint })?;
        self.tables.sessions.entry(id).or_insert(record).rows.insert(ROW.into(), row);
        Ok(())
    }

    /// Drops the records of sessions that are gone, and says whether there were any.
    fn forget_all_but(&mut self, places: &[Place], project: Option<&str>) -> bool {
        let exists: HashSet<&String> = places.iter().map(|place| &place.id).collect();
        let is_elsewhere = |record: &Record| {
            let identity: Value = serde_json::from_str(record.identity.get()).unwrap_or_default();
            project.is_some_and(|project| identity["cwd"] != project)
        };
        let before = self.tables.sessions.len();
        self.tables.sessions.retain(|id, record| exists.contains(id) || is_elsewhere(record));
        self.tables.sessions.len() < before
    }
}

impl SessionHeader {
    pub fn describe(&self, summary: &Summary) -> SessionInfo {
        SessionInfo {
            id: self.id.clone(),
            project: self.cwd.clone(),
            title: summary.title.clone().or_else(|| summary.first_prompt.clone()),
            last_prompt: summary.last_prompt.clone(),
            created_at_ms: self.created_at,
            last_activity_ms: summary.last_time.max(self.created_at),
            message_count: summary.messages,
            turns: summary.position.turn,
            usage: summary.usage,
            forked_from: self.parent_session.clone().filter(|_| self.delegation_depth == 0),
            parent: self.parent_session.clone().filter(|_| self.delegation_depth > 0),
            worktree: summary.worktree.clone(),
            ..SessionInfo::default()
        }
    }
}

fn unreadable(place: &Place, journal: Option<Metadata>, error: &JournalError) -> SessionInfo {
    let changed = journal.map_or(0, |file| file.mtime() * 1000 + file.mtime_nsec() / 1_000_000);
    // A copy or a restore changes the file's time, and would make it the latest session.
    let saved = Checkpoint::saved(place);
    SessionInfo {
        id: place.id.clone(),
        last_activity_ms: saved
            .as_ref()
            .map_or(changed.try_into().unwrap_or(0), |saved| saved.summary.last_time),
        project: saved.and_then(|saved| saved.header.cwd),
        problem: Some(error.to_string()),
        ..SessionInfo::default()
    }
}
