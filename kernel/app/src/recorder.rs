//! The one door to a session's journal and to its frontends.
//!
//! A [`Record`] is one step: its entries get their seqs and are folded under one
//! lock, and one thread then writes them and hands out its events. So the
//! journal, the live state and every frontend agree on one order. The events of
//! a committed record go out only after the sync, so a crash never takes back a
//! result that someone has seen.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use clat_journal::{Draft, Entry, Journal, Opened, State};
use clat_protocol::RunEvent;
use tokio::sync::oneshot;

use crate::Error;
use crate::subscribers::Subscribers;

/// Entries that nobody waits for reach the disk within this time.
const WRITE_BEHIND: Duration = Duration::from_millis(200);

pub(crate) struct Recorder {
    pub(crate) session_id: String,
    /// What opening the session mended, until the user has been told.
    repairs: Mutex<Vec<String>>,
    state: Mutex<State>,
    queue: mpsc::Sender<Message>,
    /// Once a write has failed, nothing more is written: memory is ahead of the disk.
    failure: Arc<OnceLock<String>>,
}

#[derive(Default)]
#[must_use]
pub(crate) struct Record {
    /// What the journal keeps, and what the live state gets if that differs.
    entries: Vec<(Draft, Option<Draft>)>,
    events: Vec<RunEvent>,
}

enum Message {
    Record { entries: Vec<Entry>, events: Vec<RunEvent>, committed: Option<oneshot::Sender<()>> },
    Close(oneshot::Sender<()>),
}

impl Record {
    pub(crate) fn entry(mut self, draft: impl Into<Draft>) -> Self {
        self.entries.push((draft.into(), None));
        self
    }

    /// An entry with more in it than may be saved. The model sees `live` for as
    /// long as the session stays open.
    pub(crate) fn private_entry(mut self, saved: impl Into<Draft>, live: impl Into<Draft>) -> Self {
        self.entries.push((saved.into(), Some(live.into())));
        self
    }

    pub(crate) fn event(mut self, event: RunEvent) -> Self {
        self.events.push(event);
        self
    }
}

impl Recorder {
    pub(crate) fn start(opened: Opened, subscribers: Arc<Subscribers>) -> Result<Arc<Self>, Error> {
        let Opened { journal, state, repairs } = opened;
        let (queue, messages) = mpsc::channel();
        let (session_id, failure) = (journal.id().to_owned(), Arc::<OnceLock<String>>::default());
        let writer = Writer { journal, subscribers, failure: Arc::clone(&failure) };
        (thread::Builder::new().name("journal".into()).spawn(move || writer.serve(&messages)))
            .map_err(|error| Error::NotSaved(error.to_string()))?;
        Ok(Arc::new(Self {
            session_id,
            repairs: repairs.into(),
            state: state.into(),
            queue,
            failure,
        }))
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn take_repairs(&self) -> Vec<String> {
        std::mem::take(&mut self.repairs.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn announce(&self, event: RunEvent) {
        self.record(Record::default().event(event));
    }

    /// Records without waiting for the disk.
    pub(crate) fn record(&self, record: Record) {
        self.enqueue(&mut self.state(), record, None);
    }

    /// Returns once the record and everything before it is on the disk.
    pub(crate) async fn commit(&self, record: Record) -> Result<(), Error> {
        self.commit_from(|_| record).await
    }

    /// The same, for a record that depends on the very state it is added to.
    pub(crate) async fn commit_from(
        &self,
        make: impl FnOnce(&State) -> Record,
    ) -> Result<(), Error> {
        let (committed, done) = oneshot::channel();
        {
            let mut state = self.state();
            let record = make(&state);
            self.enqueue(&mut state, record, Some(committed));
        }
        done.await.map_err(|_| self.health().err().unwrap_or(Error::Closed))
    }

    pub(crate) fn health(&self) -> Result<(), Error> {
        self.failure.get().map_or(Ok(()), |failure| Err(Error::NotSaved(failure.clone())))
    }

    /// Writes what is left, and lets go of the session.
    pub(crate) async fn close(&self) -> Result<(), Error> {
        let (closed, done) = oneshot::channel();
        let _ = self.queue.send(Message::Close(closed));
        let _ = done.await;
        self.health()
    }

    fn enqueue(&self, state: &mut State, record: Record, committed: Option<oneshot::Sender<()>>) {
        let time = clat_storage::now_ms();
        let mut entries = Vec::with_capacity(record.entries.len());
        for (saved, live) in record.entries {
            let saved = Entry::new(saved, state.next_seq, time);
            let live = live.map(|live| Entry::new(live, state.next_seq, time));
            if let Err(problem) = state.apply(live.as_ref().unwrap_or(&saved)) {
                self.failure.get_or_init(|| problem);
            }
            entries.push(saved);
        }
        // Sending fails only after `close`, and then `committed` is dropped unanswered.
        let _ = self.queue.send(Message::Record { entries, events: record.events, committed });
    }
}

struct Writer {
    journal: Journal,
    subscribers: Arc<Subscribers>,
    failure: Arc<OnceLock<String>>,
}

impl Writer {
    fn serve(mut self, messages: &mpsc::Receiver<Message>) {
        let mut due: Option<Instant> = None;
        let closed = loop {
            let message = match due.map(|due| due.checked_duration_since(Instant::now())) {
                Some(Some(wait)) => messages.recv_timeout(wait),
                Some(None) => Err(RecvTimeoutError::Timeout),
                None => messages.recv().map_err(Into::into),
            };
            match message {
                Ok(Message::Record { entries, events, committed }) => {
                    let saved = self.write(&entries, committed.is_some());
                    if saved || committed.is_none() {
                        events.iter().for_each(|event| self.subscribers.send(event));
                    }
                    committed.filter(|_| saved).map(|committed| committed.send(()));
                }
                Err(RecvTimeoutError::Timeout) => drop(self.write(&[], true)),
                Ok(Message::Close(closed)) => break Some(closed),
                Err(RecvTimeoutError::Disconnected) => break None,
            }
            let behind = self.journal.is_behind() && self.failure.get().is_none();
            due = behind.then(|| due.unwrap_or_else(|| Instant::now() + WRITE_BEHIND));
        };
        self.write(&[], self.journal.is_behind());
        // The session's lock must be free by the time that `close` returns.
        drop(self);
        drop(closed);
    }

    fn write(&mut self, entries: &[Entry], commit: bool) -> bool {
        if self.failure.get().is_none() {
            let appended = entries.iter().try_for_each(|entry| self.journal.append(entry));
            if let Err(error) =
                appended.and_then(|()| if commit { self.journal.commit() } else { Ok(()) })
            {
                self.failure.get_or_init(|| error.to_string());
            }
        }
        self.failure.get().is_none()
    }
}
