//! One session's use of the snapshots. All of it blocks.
//!
//! [`SessionSnapshots::take`] returns changes, and [`SessionSnapshots::settle`] says that the
//! journal has them. A process that dies between the two leaves its marker set, and the next one
//! to open the session works the changes out again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use clat_permission::Deletion;
use clat_protocol::{FileChange, FileState};
use clat_storage::Attachments;
use parking_lot::Mutex;

use crate::baseline::Position;
use crate::claims::Claims;
use crate::entry::{Content, Entry, Reason, Stat};
use crate::marker::{Mark, Marker};
use crate::restore::{self, Restoration};
use crate::store::{Revision, parse_revision, unpack};
use crate::tracker::{Limits, Span, Tracker};
use crate::workspace::Snapshots;
use crate::{SnapshotError, names, sweep};

/// A span opens on a look at the tree that is no older than this.
const FRESH_FOR: Duration = Duration::from_millis(20);
/// How long after its last sign of life a process may have lived.
const LAST_MOMENTS: Duration = SessionSnapshots::HEARTBEAT.saturating_mul(2);

pub struct SessionSnapshots {
    workspace: Arc<Snapshots>,
    id: String,
    attachments: Arc<Attachments>,
    /// Take it before the tracker.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The claims since the span opened, if one is open.
    open: Option<Claims>,
    /// What spans have seen that could not be stored yet.
    unstored: Vec<(Span, Claims)>,
    /// What the latest command was to destroy. No scan sees into an ignored folder.
    at_stake: Vec<(PathBuf, Entry)>,
    marker: Option<Marker>,
    /// What the marker says, and what it will say once the journal has all that was taken.
    marked: Option<Position>,
    settled: Option<Position>,
    has_restored: bool,
    has_stored: bool,
}

/// What could not be taken back, were a command to run now.
#[derive(Default)]
pub struct Assessment {
    pub failure: Option<SnapshotError>,
    /// How many files and folders have no copy for lack of room.
    pub without_room: usize,
    /// What it would delete that has no copy, each with the reason.
    pub uncovered: Vec<(String, &'static str)>,
}

/// What a process did before it died, which the journal may lack.
#[derive(Default)]
pub struct Recovered {
    pub changes: Vec<FileChange>,
    pub restoration: Option<Restoration>,
}

impl SessionSnapshots {
    /// How often [`Self::beat`] has to be called while a span is open.
    pub const HEARTBEAT: Duration = Duration::from_secs(1);

    pub fn new(workspace: Arc<Snapshots>, id: &str, attachments: Arc<Attachments>) -> Self {
        Self { workspace, id: id.into(), attachments, state: Mutex::default() }
    }

    pub fn assess(&self, deletions: &[Deletion], limits: Limits<'_>) -> Assessment {
        let mut state = self.state.lock();
        let mut tracker = self.workspace.tracker();
        let mut failure = tracker.refresh(limits, false).err();
        if failure.is_none() && state.marker.is_none() {
            let position = state.marked;
            failure = self.mark(&mut state, position).err();
        }
        let uncovered: Vec<_> =
            deletions.iter().flat_map(|it| tracker.tree.uncovered(it)).collect();
        let unseen = uncovered.iter().filter(|(path, _)| tracker.tree.get(path).is_none());
        let seen =
            |(path, reason): &(PathBuf, Reason)| Some((path.clone(), left_out(path, *reason)?));
        state.at_stake = unseen.filter_map(seen).collect();
        let named = |(path, reason): (PathBuf, Reason)| {
            (names::text_of(&path, self.project()), reason.words())
        };
        Assessment {
            failure,
            without_room: tracker.without_room,
            uncovered: uncovered.into_iter().map(named).collect(),
        }
    }

    /// Opens a span, unless one is open. After an error it is open too, and covers what it can.
    pub fn begin(&self, limits: Limits<'_>) -> Result<(), SnapshotError> {
        let mut state = self.state.lock();
        let mut tracker = self.workspace.tracker();
        let is_fresh = tracker.refreshed.is_some_and(|time| time.elapsed() < FRESH_FOR);
        let refreshed = if is_fresh { Ok(()) } else { tracker.refresh(limits, false) };
        if state.open.is_none() {
            state.open = Some(Claims::from_now(&self.workspace.folder));
            tracker.spans.insert(self.id.clone(), Span::new());
            state.settled = state.settled.or(tracker.position());
        }
        refreshed?;
        let position = state.marked.or(state.settled);
        self.mark(&mut state, position)
    }

    /// What has changed in the span, which `stays_open` for jobs that are running.
    /// After an error the next call returns those changes too.
    pub fn take(
        &self,
        stays_open: bool,
        is_by_command: bool,
        limits: Limits<'_>,
    ) -> Result<Vec<FileChange>, SnapshotError> {
        let mut state = self.state.lock();
        if state.open.is_none() && state.unstored.is_empty() {
            return Ok(Vec::new());
        }
        let mut tracker = self.workspace.tracker();
        if let Some(claims) = state.open.take() {
            // A file that has no copy afterwards says so itself, and the next assessment fails.
            if let Err(error) = tracker.refresh(limits, is_by_command) {
                tracing::warn!(%error, "changed files were not copied");
            }
            tracker.refreshed = None;
            let mut span = tracker.spans.remove(&self.id).unwrap_or_default();
            for (path, before) in std::mem::take(&mut state.at_stake) {
                let after = before.reason().and_then(|reason| left_out(&path, reason));
                span.entry(path).or_insert((Some(before), after));
            }
            state.unstored.push((span, claims));
            if stays_open {
                state.open = Some(Claims::from_now(&self.workspace.folder));
                tracker.spans.insert(self.id.clone(), Span::new());
            }
        }
        let mut changes = Vec::new();
        for (span, claims) in &state.unstored {
            changes.extend(self.store(&tracker, span, Some(claims))?);
        }
        let stored = std::mem::take(&mut state.unstored);
        state.has_stored |= stored.iter().any(|(span, _)| !span.is_empty());
        state.settled = tracker.position().filter(|_| state.open.is_some());
        Ok(changes)
    }

    /// Call it once the journal has all that was taken, recovered or restored.
    pub fn settle(&self) -> Result<(), SnapshotError> {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.has_restored) {
            restore::forget_landed(&self.workspace, &self.id);
        }
        let position = state.settled;
        if state.marked == position { Ok(()) } else { self.mark(&mut state, position) }
    }

    /// Whether [`Self::tidy`] may have work to do.
    pub fn has_stored(&self) -> bool {
        self.state.lock().has_stored
    }

    /// Sweeps the store if that is due, and this session has added to it.
    pub fn tidy(&self, quota: u64) -> Result<(), SnapshotError> {
        let has_stored = std::mem::take(&mut self.state.lock().has_stored);
        if has_stored && sweep::is_due(&self.workspace.store, quota) {
            sweep::sweep(&self.workspace.root, quota)?;
        }
        Ok(())
    }

    /// Leaves a sign of life, without waiting for other work.
    pub fn beat(&self) {
        let Some(state) = self.state.try_lock() else { return };
        if let Some(Err(error)) = state.marker.as_ref().map(|marker| marker.set(state.marked)) {
            tracing::debug!(%error, "a session's marker was not written");
        }
    }

    pub fn recover(&self, limits: Limits<'_>) -> Result<Recovered, SnapshotError> {
        let mut state = self.state.lock();
        let folder = &self.workspace.folder;
        let restoration = restore::landed(&self.workspace, &self.id);
        state.has_restored = restoration.is_some();
        let Some(Mark { position: Some(position), time, .. }) = Mark::of(folder, &self.id) else {
            return Ok(Recovered { restoration, ..Recovered::default() });
        };
        (state.marked, state.settled) = (Some(position), Some(position));
        let earlier = position.entries(folder).inspect_err(|_| state.settled = None)?;
        let mut tracker = self.workspace.tracker();
        tracker.refresh(limits, false)?;
        let mut changes = self.store(&tracker, &tracker.span_since(&earlier), None)?;
        changes.retain(|change| !change.states().0.matches(&change.states().1));
        for change in &mut changes {
            let changed = names::path_of(&change.path, self.project())
                .ok()
                .and_then(|it| time_of_change(&it));
            change.uncertain = changed.is_none_or(|changed| changed > time + LAST_MOMENTS);
        }
        state.settled = None;
        Ok(Recovered { changes, restoration })
    }

    /// Returns once they are on the disk, and held for the session.
    pub fn keep(&self, contents: &[&[u8]]) -> Result<Vec<String>, SnapshotError> {
        let mut batch = self.workspace.store.batch()?;
        let revisions =
            contents.iter().map(|bytes| batch.add(bytes)).collect::<Result<Vec<_>, _>>()?;
        batch.publish()?;
        self.attachments.hold_revisions(&revisions)?;
        self.state.lock().has_stored = true;
        Ok(revisions.iter().map(hex::encode).collect())
    }

    /// Keeps the versions in these changes of another session's for this one too.
    pub fn hold(&self, changes: &[FileChange]) -> Result<(), SnapshotError> {
        let revisions = changes.iter().flat_map(|it| it.before.iter().chain(&it.after));
        let revisions = revisions.map(|it| parse_revision(it)).collect::<Result<Vec<_>, _>>()?;
        Ok(self.attachments.hold_revisions(&revisions)?)
    }

    /// Tells the open spans of every session that these changes are not theirs.
    pub fn claim(&self, changes: &[FileChange]) {
        Claims::from_now(&self.workspace.folder).add(&self.workspace.folder, changes);
    }

    pub fn has(&self, revision: &str) -> bool {
        let has =
            |it: Revision| self.workspace.store.has(&it) || self.attachments.original(&it).is_ok();
        parse_revision(revision).is_ok_and(has)
    }

    pub fn contents(&self, revision: &str) -> Result<Vec<u8>, SnapshotError> {
        let revision = parse_revision(revision)?;
        self.workspace.store.read(&revision).or_else(|error| {
            let original = self.attachments.original(&revision);
            original.and_then(|file| unpack(file, &revision)).map_err(|_| error)
        })
    }

    /// What is at a path now. It keeps no copy.
    pub fn present(&self, path: &str) -> Result<FileState, SnapshotError> {
        Ok(restore::look(&self.workspace, &names::path_of(path, self.project())?).state)
    }

    /// None for what could have no copy.
    pub fn present_bytes(&self, path: &str) -> Option<Vec<u8>> {
        restore::look(&self.workspace, &names::path_of(path, self.project()).ok()?).bytes
    }

    /// Makes all of the changes or none, and returns them as they were made.
    /// The component's `values` belong to them, and are recovered with them.
    pub fn restore(
        &self,
        package: &str,
        values: &BTreeMap<String, String>,
        changes: Vec<FileChange>,
    ) -> Result<Vec<FileChange>, SnapshotError> {
        let is_original = |revision: &&str| {
            parse_revision(revision).is_ok_and(|it| self.attachments.original(&it).is_ok())
        };
        for revision in changes.iter().filter_map(|it| it.after.as_deref()).filter(is_original) {
            self.keep(&[&self.contents(revision)?])?;
        }
        let restoration = Restoration::new(&self.id, package, values.clone(), changes);
        let landed = restore::restore(&self.workspace, restoration, |held| {
            self.attachments.hold_revisions(held)
        })?;
        self.claim(&landed);
        let mut state = self.state.lock();
        (state.has_restored, state.has_stored) = (true, true);
        Ok(landed)
    }

    fn project(&self) -> &Path {
        self.workspace.fence.project()
    }

    fn store(
        &self,
        tracker: &Tracker,
        span: &Span,
        claims: Option<&Claims>,
    ) -> Result<Vec<FileChange>, SnapshotError> {
        if span.is_empty() {
            return Ok(Vec::new());
        }
        let (mut batch, folder) = (self.workspace.store.batch()?, &self.workspace.folder);
        let mut changes = tracker.changes(span, claims.map(Claims::began), &mut batch)?;
        if let Some(claims) = claims {
            changes = claims.subtract(folder, changes);
        }
        self.hold(&changes)?;
        if let Some(claims) = claims {
            claims.add(folder, &changes);
        }
        Ok(changes)
    }

    fn mark(&self, state: &mut State, position: Option<Position>) -> Result<(), SnapshotError> {
        let marker = match state.marker.take() {
            Some(marker) => marker,
            None => {
                state.has_stored = true;
                Marker::open(&self.workspace.folder, &self.id, &self.attachments.session_folder())?
            }
        };
        state.marker.insert(marker).set(position)?;
        state.marked = position;
        Ok(())
    }
}

impl Drop for SessionSnapshots {
    fn drop(&mut self) {
        if self.state.get_mut().open.is_some() {
            self.workspace.tracker().spans.remove(&self.id);
        }
    }
}

fn left_out(path: &Path, reason: Reason) -> Option<Entry> {
    Some(Entry::new(Stat::new(&rustix::fs::lstat(path).ok()?), Content::LeftOut(reason)))
}

/// For a path that is gone, that of the nearest folder which is not.
fn time_of_change(path: &Path) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let metadata = path.ancestors().find_map(|it| it.symlink_metadata().ok())?;
    Some(SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.ctime().try_into().ok()?))
}
