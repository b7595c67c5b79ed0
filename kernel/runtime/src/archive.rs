//! The stored sessions, for looking at and copying with no project open.

use std::path::Path;

use clat_journal::{Fork, Place};
use clat_protocol::{Error, HistoryEntry, SessionInfo, one_line};
use clat_socket::Survey;

use crate::storage::{ProjectStorage, Storage};

const FRONTEND: &str = "clat session";
const EXCERPT_LEAD_CHARS: usize = 20;
const EXCERPT_CHARS: usize = 100;

/// An id may be given by its start, and may be another project's.
pub struct Archive(ProjectStorage);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Project,
    Everywhere,
}

pub struct Location {
    pub id: String,
    pub project: String,
    /// The id of the process that has it open.
    pub holder: Option<u32>,
}

impl Archive {
    pub fn open(project: &Path, storage_root: &Path) -> Result<Self, Error> {
        Ok(Self(Storage::inspect(storage_root)?.project(project)?))
    }

    pub(crate) fn of(storage: ProjectStorage) -> Self {
        Self(storage)
    }

    /// What was passed over, as no part of a session.
    pub fn take_notices(&self) -> Vec<String> {
        self.0.root.take_notices()
    }

    /// The latest first. With a `query`, only those that have it in their title or a
    /// message, in any case, and those that cannot be searched.
    pub fn list(&self, scope: Scope, query: Option<&str>) -> Result<Vec<SessionInfo>, Error> {
        Ok(matching(self.0.sessions.list(self.project_in(scope))?, query))
    }

    /// The same with the children that have ended.
    pub fn list_with_children(
        &self,
        scope: Scope,
        query: Option<&str>,
    ) -> Result<Vec<SessionInfo>, Error> {
        Ok(matching(self.0.sessions.list_with_children(self.project_in(scope))?, query))
    }

    fn project_in(&self, scope: Scope) -> Option<&str> {
        (scope == Scope::Project).then_some(&self.0.project)
    }

    /// Asks the processes that have some of these open what they are doing.
    pub async fn add_live_states(&self, listed: &mut [SessionInfo]) {
        if listed.iter().any(SessionInfo::is_open) {
            Survey::take(&self.0.root).await.update(listed);
        }
    }

    /// A session's whole id, its project, and whether a process has it open.
    pub fn locate(&self, id: &str) -> Result<Location, Error> {
        let place = self.0.find(id)?;
        let project = place.project().unwrap_or_else(|| self.0.project.clone());
        Ok(Location { project, holder: place.holder(), id: place.id })
    }

    /// Ends a session's run and jobs, and has its process close it. False if it was not open.
    pub async fn stop(&self, Location { id, holder, .. }: &Location) -> Result<bool, Error> {
        let Some(holder) = *holder else { return Ok(false) };
        match Survey::take(&self.0.root).await.stop(id, holder).await {
            Err(error) if self.0.find(id)?.holder().is_some() => Err(error),
            _ => Ok(true),
        }
    }

    /// The whole transcript, even of a session that is open. Of a damaged one, the start, with the `problem`.
    pub fn read(&self, id: &str) -> Result<(SessionInfo, Vec<HistoryEntry>), Error> {
        let (header, state, damage) = self.0.find(id)?.read_to_damage()?;
        let problem = damage.map(|error| error.to_string());
        Ok((
            SessionInfo { problem, ..header.describe(&state.summary) },
            state.transcript.entries().to_vec(),
        ))
    }

    /// The copy belongs to this project if `here`, and else to the original's.
    pub fn fork(&self, id: &str, last_turn: Option<u32>, here: bool) -> Result<Fork, Error> {
        Ok(self.0.find(id)?.fork(last_turn, here.then_some(&self.0.project), FRONTEND)?)
    }

    /// Deletes sessions with their children, or nothing unless all are found and closed. Tells
    /// `deleted` of each as it goes.
    pub fn delete(&self, ids: &[String], deleted: impl FnMut(&str)) -> Result<(), Error> {
        let mut places = ids.iter().map(|id| self.0.find(id)).collect::<Result<Vec<_>, _>>()?;
        let mut others = self.0.sessions.list_with_children(None)?;
        let mut parents: Vec<_> = places.iter().map(|place| place.id.clone()).collect();
        while let Some(parent) = parents.pop() {
            for (child, _) in others.extract_if(.., |(_, it)| it.parent.as_ref() == Some(&parent)) {
                parents.push(child.id.clone());
                places.push(child);
            }
        }
        places.sort_by(|a, b| a.id.cmp(&b.id));
        places.dedup_by(|a, b| a.id == b.id);
        Place::delete(&places, FRONTEND, deleted)?;
        for place in &places {
            crate::unseen::remove(&self.0.root, &place.id)?;
        }
        let quota = crate::preferences::for_cleaning(&self.0.root).snapshot_bytes();
        Ok(clat_snapshot::sweep(&self.0.root, quota)?)
    }
}

fn matching(listed: Vec<(Place, SessionInfo)>, query: Option<&str>) -> Vec<SessionInfo> {
    let listed = listed.into_iter();
    match query.map(str::to_lowercase) {
        None => listed.map(|(_, info)| info).collect(),
        Some(query) => listed.filter_map(|(place, info)| search(&place, info, &query)).collect(),
    }
}

fn search(place: &Place, info: SessionInfo, query: &str) -> Option<SessionInfo> {
    let state = match place.read() {
        Ok((_, state)) => state,
        Err(error) => return Some(SessionInfo { problem: Some(error.to_string()), ..info }),
    };
    let hit = |entry: &HistoryEntry| Some((excerpt(entry.event.message()?.1, query)?, entry.seq));
    let (excerpt, match_seq) = state.transcript.entries().iter().find_map(hit).unzip();
    let in_title = info.title.as_ref().is_some_and(|title| title.to_lowercase().contains(query));
    (in_title || excerpt.is_some()).then_some(SessionInfo { excerpt, match_seq, ..info })
}

fn excerpt(text: &str, query: &str) -> Option<String> {
    let lowered = text.to_lowercase();
    let skipped =
        lowered[..lowered.find(query)?].chars().count().saturating_sub(EXCERPT_LEAD_CHARS);
    let rest: String = text.chars().skip(skipped).collect();
    Some(format!("{}{}", if skipped > 0 { "…" } else { "" }, one_line(&rest, EXCERPT_CHARS)))
}
