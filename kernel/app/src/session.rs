//! What belongs to the open session, and ends with it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clat_journal::event::{Title, TitleSource};
use clat_journal::{Event, Opened};
use clat_process::ProcessService;
use clat_protocol::{RunEvent, one_line};
use clat_storage::Attachments;

use crate::Error;
use crate::context::Lessons;
use crate::kernel::Kernel;
use crate::recorder::{Record, Recorder};

const MAX_TITLE_CHARS: usize = 200;

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) processes: Arc<ProcessService>,
    pub(crate) attachments: Arc<Attachments>,
    lessons: Arc<Mutex<Lessons>>,
    /// What waits for the model's next request, as a message cannot come between a call and its result.
    notes: Arc<Mutex<Vec<Record>>>,
}

impl Session {
    pub(crate) fn start(kernel: &Kernel, opened: Opened) -> Result<Self, Error> {
        let attachments = Arc::new(opened.journal.attachments());
        if opened.state.summary.next_seq > 0 {
            let _ = attachments.sweep(|id| opened.state.images.contains_key(id));
        }
        let recorder = Recorder::start(opened, Arc::clone(&kernel.subscribers))?;
        let processes = ProcessService::new(kernel.processes.clone());
        Ok(Self {
            recorder,
            processes,
            attachments,
            lessons: Arc::default(),
            notes: Arc::default(),
        })
    }

    /// Take it after the recorder's state, never before.
    pub(crate) fn lessons(&self) -> MutexGuard<'_, Lessons> {
        self.lessons.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn tell_model_later(&self, note: Record) {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).push(note);
    }

    pub(crate) fn take_notes(&self) -> Record {
        let mut notes = self.notes.lock().unwrap_or_else(PoisonError::into_inner);
        notes.drain(..).fold(Record::default(), Record::then)
    }

    pub(crate) async fn close(&self) -> Result<(), Error> {
        self.processes.close().await;
        self.recorder.close().await
    }
}

/// `message_seqs` are the prompts that the title was made from.
pub(crate) fn titled(title: &str, source: TitleSource, message_seqs: Vec<u64>) -> Record {
    let title = one_line(title, MAX_TITLE_CHARS);
    let entry = Event::Title(Title { title: title.clone(), message_seqs, source });
    Record::default().entry(entry).event(RunEvent::SessionRenamed { title })
}
