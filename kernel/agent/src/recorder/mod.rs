//! The one door to a session's journal and to its clients.
//!
//! A [`Record`] is one step: its entries get their seqs and are folded under one
//! lock, and one thread then writes them. The events of a committed record go out
//! only after the sync, so a crash never takes back a result that someone has seen,
//! and later events queue behind them. So the journal, the live state and every
//! client agree on one order. Known secrets are masked in all that passes, so that no tool can
//! forget to.

mod masking;
mod record;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;

use clat_host::LandedCommit;
use clat_journal::event::SandboxMode;
use clat_journal::{Entry, Event, Journal, SessionHeader, State};
use clat_permission::Fence;
use clat_protocol::{Error, ErrorKind, Feed, Mode, RunEvent};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

pub use self::record::Record;
use self::writer::{Receipt, Step, Writer};

pub struct Recorder {
    pub header: SessionHeader,
    state: Mutex<State>,
    /// Take it after the state.
    writer: Mutex<Writer>,
    feed: Arc<Feed>,
    pub(crate) fence: Arc<Fence>,
}

impl Recorder {
    /// `state` is the fold of what `journal` holds.
    pub(crate) fn new(
        journal: Journal,
        state: State,
        feed: Arc<Feed>,
        fence: Arc<Fence>,
    ) -> Result<Self, Error> {
        let header = journal.header().clone();
        let writer = Writer::start(journal, Arc::clone(&feed)).map_err(not_saved)?;
        Ok(Self { header, state: state.into(), writer: writer.into(), feed, fence })
    }

    /// Goes on from a journal that has been opened again.
    pub(crate) fn write_to(&self, journal: Journal, state: State) -> Result<(), Error> {
        let writer = Writer::start(journal, Arc::clone(&self.feed)).map_err(not_saved)?;
        let mut held = self.state();
        *held = state;
        *self.writer.lock() = writer;
        Ok(())
    }

    /// A new session is not before its first prompt. A copy of another is from the start.
    pub fn is_on_disk(&self) -> bool {
        self.header.is_copy() || self.has_turns()
    }

    pub fn has_turns(&self) -> bool {
        self.state().summary.position.turn > 0
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn mode(&self) -> Mode {
        self.state().summary.mode.unwrap_or_default()
    }

    /// Sends an event that leaves no trace in the journal.
    pub fn announce(&self, event: RunEvent) {
        self.record(Record::default().event(event));
    }

    /// Tells the user something that they should know.
    pub fn notify(&self, message: impl Into<String>) {
        self.record(Record::default().notice(message));
    }

    /// A crash must not bring back rights that the user has taken away, so it is not written behind.
    pub fn set_mode(&self, mode: Mode) {
        let entry = Event::SandboxMode(SandboxMode { mode });
        self.record(Record::default().entry(entry).event(RunEvent::ModeChanged { mode }));
        if self.is_on_disk() {
            self.commit_unawaited(Record::default());
        }
    }

    /// Records without waiting for the disk.
    pub fn record(&self, record: Record) {
        self.record_from(|_| record);
    }

    pub(crate) fn record_from(&self, make: impl FnOnce(&State) -> Record) {
        let mut state = self.state();
        let record = make(&state);
        self.enqueue(&mut state, record, None);
    }

    /// Lets go of a file commit's own record once the disk has this one.
    pub(crate) fn record_holding(&self, record: Record, commit: LandedCommit) {
        self.commit_unawaited(record);
        self.writer.lock().release_afterwards(commit);
    }

    /// Waits for the disk too. If the journal fails, the file commits' own records stay.
    pub(crate) async fn commit_holding(
        &self,
        record: Record,
        commits: Vec<LandedCommit>,
    ) -> Result<(), Error> {
        let committed = self.commit_once_begun(record).await;
        if committed.is_err() {
            for commit in commits {
                self.writer.lock().release_afterwards(commit);
            }
        }
        committed
    }

    /// Returns once the record and everything before it is on the disk.
    pub async fn commit(&self, record: Record) -> Result<(), Error> {
        self.commit_from(|_| record).await
    }

    /// The same, for a record that depends on the very state it is added to.
    pub(crate) async fn commit_from(
        &self,
        make: impl FnOnce(&State) -> Record,
    ) -> Result<(), Error> {
        self.write_out(make).await.map_err(not_saved)
    }

    /// For a record whose failure the user is told of, and which must then never be saved later.
    pub(crate) async fn commit_now_or_never(&self, record: Record) -> Result<(), Error> {
        let written = self.write_out(|_| record).await;
        written.inspect_err(|cause| self.poison(cause.clone())).map_err(not_saved)
    }

    /// Commits, unless that would put a session with no prompt on the disk.
    pub async fn commit_once_begun(&self, record: Record) -> Result<(), Error> {
        if self.is_on_disk() {
            return self.commit(record).await;
        }
        self.record(record);
        Ok(())
    }

    /// Tries again to write what a full disk or the like has held up.
    pub async fn save_backlog(&self) -> Result<(), Error> {
        if self.has_backlog() { self.commit(Record::default()).await } else { Ok(()) }
    }

    pub fn has_backlog(&self) -> bool {
        self.writer.lock().has_backlog()
    }

    /// Fails once nothing more can be written, until the journal is opened again.
    pub fn health(&self) -> Result<(), Error> {
        self.poisoned_by().map_or(Ok(()), |cause| Err(not_saved(cause)))
    }

    /// Goes on in a file of the newest format, and returns it. None if the journal has that format
    /// already. Every entry keeps its seq, so the state and the clients need not hear of it.
    pub async fn update_format(&self) -> Result<Option<PathBuf>, Error> {
        let updated = self.writer.lock().update();
        let updated = updated.await.map_err(|_| Error::closed())?;
        updated.map_err(|cause| ErrorKind::Internal.because(format!("the update failed: {cause}")))
    }

    /// Writes what is left, and lets go of the journal.
    pub async fn close(&self) -> Result<(), Error> {
        let closed = self.writer.lock().close();
        match closed.await {
            Ok(saved) => saved.map_err(not_saved),
            Err(_) => self.health(),
        }
    }

    async fn write_out(&self, make: impl FnOnce(&State) -> Record) -> Result<(), String> {
        let (receipt, written) = oneshot::channel();
        {
            let mut state = self.state();
            let record = make(&state);
            self.enqueue(&mut state, record, Some(receipt));
        }
        let stopped = || self.poisoned_by().unwrap_or_else(|| "it has been closed".into());
        written.await.unwrap_or_else(|_| Err(stopped()))
    }

    fn commit_unawaited(&self, record: Record) {
        let (receipt, _) = oneshot::channel();
        self.enqueue(&mut self.state(), record, Some(receipt));
    }

    fn poison(&self, cause: String) {
        self.writer.lock().poison(cause);
    }

    fn poisoned_by(&self) -> Option<String> {
        self.writer.lock().poisoned_by()
    }

    fn enqueue(&self, state: &mut State, record: Record, receipt: Option<Receipt>) {
        let time = clat_storage::now_ms();
        let masks = self.fence.masks();
        let mut entries = Vec::with_capacity(record.entries.len());
        for (saved, live) in record.entries {
            // A transcript begins with its first prompt.
            if matches!(saved.event, Event::Shown(_)) && state.summary.position.turn == 0 {
                continue;
            }
            let seq = state.summary.next_seq;
            let saved = masking::entry(Entry::new(saved, seq, time), &masks);
            let live = live.map(|live| Entry::new(live, seq, time));
            let shown = live.as_ref().and_then(|live| masking::shown(live, &masks));
            let live = live.as_ref().unwrap_or(&saved);
            if let Err(problem) = state.apply_showing(live, shown.as_ref().unwrap_or(live)) {
                self.poison(problem);
            }
            entries.push(saved);
        }
        let events = record.events.into_iter().map(|event| masking::event(event, &masks)).collect();
        let step = Step { entries, events, next_seq: state.summary.next_seq, receipt };
        self.writer.lock().take(step);
    }
}

fn not_saved(cause: impl std::fmt::Display) -> Error {
    ErrorKind::Internal.because(format!("the session could not be saved: {cause}"))
}
