//! What a session holds from one run to the next.

mod changes;
mod queue;
mod queue_file;
mod recovery;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use clat_host::CallEffects;
use clat_journal::event::{Kept, Title, TitleSource};
use clat_journal::{Event, Opened};
use clat_process::{KeptOutputs, ProcessService};
use clat_protocol::{Error, Feed, FileChange, Questions, Rule, RunEvent, one_line};
use clat_snapshot::SessionSnapshots;
use clat_storage::Attachments;
use parking_lot::Mutex;

use self::changes::ChangeTracker;
use self::queue::Queue;
use self::queue_file::QueueFile;
use crate::environment::Environment;
use crate::recorder::{Record, Recorder};

const MAX_TITLE_CHARS: usize = 200;
const MAX_WARNINGS: usize = 200;

pub struct SessionState {
    pub recorder: Arc<Recorder>,
    pub feed: Arc<Feed>,
    pub questions: Questions,
    pub queue: Queue,
    pub processes: Arc<ProcessService>,
    pub(crate) outputs: Arc<KeptOutputs>,
    pub attachments: Arc<Attachments>,
    pub changes: Arc<ChangeTracker>,
    /// Held from choosing a turn's number until the journal has it.
    pub(crate) turn_lock: tokio::sync::Mutex<()>,
    pub(crate) merge_lock: tokio::sync::Mutex<()>,
    unsaved: Mutex<Unsaved>,
}

/// What is never journaled, or not yet.
#[derive(Default)]
struct Unsaved {
    /// The components' values, by component and then by key.
    values: BTreeMap<String, BTreeMap<String, String>>,
    /// What the user has allowed until the session closes.
    rules: Vec<Rule>,
    is_running: bool,
    /// Its hooks have heard of its start.
    has_started: bool,
    warned_of: BTreeSet<String>,
    /// What the user has yet to be told, such as what opening the session mended.
    notices: Vec<String>,
    /// What waits for the model's next request, as no message may come between a call and its result.
    for_model: Record,
}

impl SessionState {
    /// It blocks on the disk.
    pub fn open(environment: &Environment, opened: Opened) -> Result<Self, Error> {
        let attachments = Arc::new(opened.journal.attachments());
        let file = QueueFile::new(opened.journal.folder(), Arc::clone(&attachments));
        let mut left = Vec::new();
        if opened.state.summary.next_seq > 0 {
            left = file.load();
            left.retain(|message| opened.state.transcript.turn_of(&message.id).is_none());
            let is_queued = |id: &str| {
                left.iter().flat_map(|message| message.images()).any(|it| it.attachment_id == id)
            };
            let swept =
                attachments.sweep(|id| opened.state.images.contains_key(id) || is_queued(id));
            if let Err(error) = swept {
                tracing::debug!(%error, "unused attachments were not removed");
            }
        }
        let feed = Arc::new(Feed::new(opened.state.summary.next_seq));
        let Opened { journal, state, repairs } = opened;
        let fence = Arc::clone(&environment.fence);
        let recorder = Arc::new(Recorder::new(journal, state, Arc::clone(&feed), fence)?);
        let processes = ProcessService::new(environment.processes.clone());
        let workspace = Arc::clone(&environment.snapshots);
        let snapshots =
            SessionSnapshots::new(workspace, &recorder.header.id, Arc::clone(&attachments));
        let session = Self {
            changes: ChangeTracker::new(snapshots, Arc::clone(&recorder), Arc::clone(&processes))
                .into(),
            queue: Queue::new(Arc::clone(&recorder), file, left),
            turn_lock: Default::default(),
            merge_lock: Default::default(),
            questions: Questions::new(Arc::clone(&feed)),
            outputs: KeptOutputs::new(&attachments.session_folder()).into(),
            processes,
            recorder,
            feed,
            attachments,
            unsaved: Unsaved { rules: environment.added_folders.clone(), ..Unsaved::default() }
                .into(),
        };
        session.note_opening(repairs, environment);
        Ok(session)
    }

    /// Goes on from what the disk really holds.
    pub fn write_to(&self, opened: Opened, environment: &Environment) -> Result<(), Error> {
        self.recorder.write_to(opened.journal, opened.state)?;
        self.note_opening(opened.repairs, environment);
        Ok(())
    }

    fn note_opening(&self, repairs: Vec<String>, environment: &Environment) {
        self.unsaved.lock().notices.extend(repairs);
        let has_moved = self.recorder.state().summary.worktree != environment.worktree;
        if has_moved {
            let entry = Event::Kept(Kept::in_worktree(environment.worktree.as_deref()));
            self.recorder.record(Record::default().entry(entry));
        }
    }

    pub fn id(&self) -> &str {
        &self.recorder.header.id
    }

    pub fn is_running(&self) -> bool {
        self.unsaved.lock().is_running
    }

    pub(crate) fn set_running(&self, is_running: bool) {
        self.unsaved.lock().is_running = is_running;
    }

    pub fn has_started(&self) -> bool {
        self.unsaved.lock().has_started
    }

    /// True only the first time.
    pub(crate) fn claim_start(&self) -> bool {
        !std::mem::replace(&mut self.unsaved.lock().has_started, true)
    }

    /// A value that a component has set, for this process or for good.
    pub fn value(&self, component: &str, key: &str) -> Option<String> {
        let held = self.unsaved.lock().values.get(component).and_then(|all| all.get(key).cloned());
        held.or_else(|| self.recorder.state().value(component, key).map(Into::into))
    }

    pub(crate) fn has_values(&self, component: &str) -> bool {
        let is_held = self.unsaved.lock().values.contains_key(component);
        is_held || self.recorder.state().has_values(component)
    }

    /// The values of a component that end with this process.
    pub fn unsaved_values(&self, component: &str) -> BTreeMap<String, String> {
        self.unsaved.lock().values.get(component).cloned().unwrap_or_default()
    }

    pub fn set_unsaved_values(&self, component: &str, values: BTreeMap<String, String>) {
        let all = &mut self.unsaved.lock().values;
        if values.is_empty() {
            all.remove(component);
        } else {
            all.insert(component.into(), values);
        }
    }

    /// The rules that last until the session closes.
    pub fn rules(&self) -> Vec<Rule> {
        self.unsaved.lock().rules.clone()
    }

    pub fn add_rules(&self, mut rules: Vec<Rule>) {
        let held = &mut self.unsaved.lock().rules;
        rules.retain(|rule| !held.contains(rule));
        held.extend(rules);
    }

    /// Takes all that the session keeps out of a call's effects.
    pub(crate) fn keep(&self, package: &str, effects: &mut CallEffects) -> Record {
        let record = self.keep_beside_result(package, effects);
        let values = std::mem::take(&mut effects.values);
        record.then(kept(package, values, std::mem::take(&mut effects.changes)))
    }

    /// The same, but for what a tool's result carries itself.
    pub(crate) fn keep_beside_result(&self, package: &str, effects: &mut CallEffects) -> Record {
        if !effects.held.is_empty() {
            self.unsaved.lock().values.entry(package.into()).or_default().append(&mut effects.held);
        }
        let mut record = Record::default();
        for (tag, data) in effects.events.drain(..) {
            match Event::shared(&tag, data, true) {
                Ok(event) => record = record.entry(event),
                Err(_) => tracing::warn!(package, tag, "a component's event was left out"),
            }
        }
        record
    }

    /// Gives each warning once. Between runs it waits, as a run's events open with its start.
    pub(crate) fn warn(&self, message: String) {
        let mut unsaved = self.unsaved.lock();
        if unsaved.warned_of.len() >= MAX_WARNINGS || !unsaved.warned_of.insert(message.clone()) {
            return;
        }
        if unsaved.is_running {
            drop(unsaved);
            self.recorder.notify(message);
        } else {
            unsaved.notices.push(message);
        }
    }

    pub fn notify_later(&self, message: String) {
        self.unsaved.lock().notices.push(message);
    }

    /// What the user has yet to be told, of the storage root and of this session.
    pub fn take_notices(&self, environment: &Environment) -> Vec<String> {
        let mut notices = environment.root.take_notices();
        notices.append(&mut self.unsaved.lock().notices);
        notices
    }

    pub fn tell_model_later(&self, record: Record) {
        let mut unsaved = self.unsaved.lock();
        unsaved.for_model = std::mem::take(&mut unsaved.for_model).then(record);
    }

    pub(crate) fn take_for_model(&self) -> Record {
        std::mem::take(&mut self.unsaved.lock().for_model)
    }

    /// Tells the user what was done to protected paths after jobs whose end the model has not read.
    pub(crate) fn report_sweeps(&self) {
        for words in self.processes.take_untold() {
            self.recorder.notify(words);
        }
    }

    /// Ends the jobs, then the journal, then the events.
    pub async fn close(&self) -> Result<(), Error> {
        self.processes.close().await;
        self.report_sweeps();
        self.changes.flush().await;
        if self.recorder.has_turns() {
            self.recorder.record(self.take_for_model());
        }
        let saved = self.recorder.close().await;
        if saved.is_ok() {
            self.changes.settle().await;
        }
        self.questions.close();
        self.feed.close();
        saved
    }
}

/// The entries for a component's values and its changes to files.
pub(crate) fn kept(
    package: &str,
    state: BTreeMap<String, String>,
    changes: Vec<FileChange>,
) -> Record {
    Record::of_entries(Kept::split(package, state, changes).into_iter().map(Event::Kept))
}

/// The entries for what `package` has changed. With no package, a job has.
pub(crate) fn kept_changes(package: &str, changes: Vec<FileChange>) -> Record {
    kept(package, BTreeMap::new(), changes)
}

/// The record of a new title. `message_seqs` are the prompts that it was made from.
pub fn titled(title: &str, source: TitleSource, message_seqs: Vec<u64>) -> Record {
    let title = one_line(title, MAX_TITLE_CHARS);
    let entry = Event::Title(Title { title: title.clone(), message_seqs, source });
    Record::default().entry(entry).event(RunEvent::SessionRenamed { title })
}
