//! The thread that writes a session's journal, and releases the events that waited for it.
//!
//! Events wait for it only behind a commit, so a streamed token wakes no other thread.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use clat_host::LandedCommit;
use clat_journal::{CommitError, Entry, Journal};
use clat_protocol::{Feed, RunEvent};
use tokio::sync::oneshot;

/// Entries that nobody waits for reach the disk within this time.
const WRITE_BEHIND: Duration = Duration::from_millis(200);

pub(super) struct Writer {
    queue: mpsc::Sender<Message>,
    shared: Arc<Shared>,
}

struct Shared {
    feed: Arc<Feed>,
    /// The queued messages that no event may overtake. With none, events skip the queue.
    ahead: AtomicUsize,
    /// The last commit failed cleanly, and its entries wait for the next.
    has_backlog: AtomicBool,
    /// Why nothing more is written.
    poison: OnceLock<String>,
}

/// Takes the outcome of a commit.
pub(super) type Receipt = oneshot::Sender<Result<(), String>>;

/// The outcome of [`Journal::update`].
type Updated = Result<Option<PathBuf>, String>;

pub(super) struct Step {
    pub(super) entries: Vec<Entry>,
    pub(super) events: Vec<RunEvent>,
    pub(super) next_seq: u64,
    /// With one, the events wait for a sync.
    pub(super) receipt: Option<Receipt>,
}

enum Message {
    /// Those of a step whose events have gone out already.
    Entries(Vec<Entry>),
    Step(Step),
    /// To be dropped once all before it has been written.
    Release(LandedCommit),
    Update(oneshot::Sender<Updated>),
    Close(Receipt),
}

impl Writer {
    pub(super) fn start(journal: Journal, feed: Arc<Feed>) -> io::Result<Self> {
        let (queue, messages) = mpsc::channel();
        let shared =
            Shared { feed, ahead: 0.into(), has_backlog: false.into(), poison: OnceLock::new() };
        let shared = Arc::new(shared);
        let thread = Thread { journal, shared: Arc::clone(&shared), held: Vec::new() };
        std::thread::Builder::new()
            .name("journal".into())
            .spawn(move || thread.serve(&messages))?;
        Ok(Self { queue, shared })
    }

    pub(super) fn take(&self, mut step: Step) {
        if step.receipt.is_some() || self.shared.ahead.load(Ordering::Acquire) > 0 {
            self.shared.ahead.fetch_add(1, Ordering::AcqRel);
            return self.send(Message::Step(step));
        }
        step.send_events(&self.shared.feed);
        if !step.entries.is_empty() {
            self.send(Message::Entries(step.entries));
        }
    }

    pub(super) fn release_afterwards(&self, commit: LandedCommit) {
        self.send(Message::Release(commit));
    }

    pub(super) fn update(&self) -> oneshot::Receiver<Updated> {
        let (receipt, updated) = oneshot::channel();
        self.send(Message::Update(receipt));
        updated
    }

    pub(super) fn close(&self) -> oneshot::Receiver<Result<(), String>> {
        let (receipt, closed) = oneshot::channel();
        // It is never counted off, so a closed journal sends no more events.
        self.shared.ahead.fetch_add(1, Ordering::AcqRel);
        self.send(Message::Close(receipt));
        closed
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.shared.has_backlog.load(Ordering::Relaxed)
    }

    /// Keeps whatever is not on the disk yet from ever getting there.
    pub(super) fn poison(&self, cause: String) {
        self.shared.poison(cause);
    }

    pub(super) fn poisoned_by(&self) -> Option<String> {
        self.shared.poison.get().cloned()
    }

    fn send(&self, message: Message) {
        // A receipt in it is then dropped, which tells whoever waits for it.
        if self.queue.send(message).is_err() {
            tracing::debug!("a record came after the journal had closed");
        }
    }
}

impl Shared {
    /// Returns the first cause.
    fn poison(&self, cause: String) -> String {
        self.poison.get_or_init(|| cause).clone()
    }
}

impl Step {
    fn send_events(&mut self, feed: &Feed) {
        for event in self.events.drain(..) {
            feed.send(event, Some(self.next_seq));
        }
    }
}

struct Thread {
    journal: Journal,
    shared: Arc<Shared>,
    /// The file commits whose changes the disk does not have yet.
    held: Vec<LandedCommit>,
}

impl Thread {
    fn serve(mut self, messages: &mpsc::Receiver<Message>) {
        let mut due: Option<Instant> = None;
        let receipt = loop {
            let is_stuck = self.is_stuck();
            if !is_stuck {
                self.held.clear();
            }
            due = (self.journal.is_behind() && !is_stuck)
                .then(|| due.unwrap_or_else(|| Instant::now() + WRITE_BEHIND));
            let message = match due.map(|due| due.checked_duration_since(Instant::now())) {
                Some(Some(wait)) => messages.recv_timeout(wait),
                Some(None) => Err(RecvTimeoutError::Timeout),
                None => messages.recv().map_err(Into::into),
            };
            match message {
                // A failure poisons the writer, and the next commit reports it.
                Ok(Message::Entries(entries)) => drop(self.write(&entries, false)),
                Ok(Message::Step(step)) => self.write_step(step),
                Ok(Message::Release(commit)) => self.held.push(commit),
                Ok(Message::Update(receipt)) => {
                    // Whoever asked may have stopped waiting.
                    receipt.send(self.update()).ok();
                }
                Ok(Message::Close(receipt)) => break Some(receipt),
                Err(RecvTimeoutError::Timeout) => self.write_behind(),
                Err(RecvTimeoutError::Disconnected) => break None,
            }
        };
        let saved = self.write(&[], self.journal.is_behind());
        self.journal.checkpoint();
        if self.is_stuck() {
            for commit in self.held.drain(..) {
                commit.leave_for_recovery();
            }
        }
        // The session's lock must be free by the time that `close` returns.
        drop(self);
        if let Some(receipt) = receipt {
            receipt.send(saved).ok();
        }
    }

    fn is_stuck(&self) -> bool {
        self.shared.has_backlog.load(Ordering::Relaxed) || self.shared.poison.get().is_some()
    }

    fn write_step(&mut self, mut step: Step) {
        let saved = self.write(&step.entries, step.receipt.is_some());
        if saved.is_ok() || step.receipt.is_none() {
            step.send_events(&self.shared.feed);
        }
        // Before the receipt, so that the events which follow a commit skip the queue again.
        self.shared.ahead.fetch_sub(1, Ordering::AcqRel);
        if let Some(receipt) = step.receipt {
            // Whoever committed may have stopped waiting.
            receipt.send(saved).ok();
        }
    }

    fn update(&mut self) -> Updated {
        self.write(&[], self.journal.is_behind())?;
        self.journal.update().map_err(|error| match error {
            CommitError::NotCommitted(cause) => cause.to_string(),
            CommitError::Unknown(cause) => self.shared.poison(cause.to_string()),
        })
    }

    fn write_behind(&mut self) {
        if let Err(problem) = self.write(&[], true) {
            let message = format!("The session could not be saved: {problem}.");
            self.shared.feed.send(RunEvent::Notice { message }, None);
        }
    }

    fn write(&mut self, entries: &[Entry], commit: bool) -> Result<(), String> {
        let shared = &*self.shared;
        if let Some(cause) = shared.poison.get() {
            return Err(cause.clone());
        }
        for entry in entries {
            self.journal.append(entry).map_err(|error| shared.poison(error.to_string()))?;
        }
        if !commit {
            return Ok(());
        }
        let committed = self.journal.commit();
        shared.has_backlog.store(committed.is_err(), Ordering::Relaxed);
        let cause = match committed {
            Ok(()) => return Ok(()),
            Err(CommitError::NotCommitted(cause)) => cause.to_string(),
            Err(CommitError::Unknown(cause)) => shared.poison(cause.to_string()),
        };
        tracing::warn!(cause, "a commit to the journal failed");
        Err(cause)
    }
}
