//! A trusted project: one open session, and at most one run in it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clat_host::Host;
use clat_journal::event::SandboxMode;
use clat_journal::{Event, Sessions};
use clat_permission::Fence;
use clat_process::ProcessService;
use clat_protocol::{Answer, ApprovalRequest, CommandOutcome, CommandSpec, Mode, ToolSpec};
use clat_provider::Model;
use clat_storage::StorageRoot;

use crate::approvals::Answered;
use crate::recorder::{Record, Recorder};
use crate::run::Run;
use crate::subscribers::Subscribers;
use crate::{Error, Events, RunOptions};

pub struct Project {
    kernel: Arc<Kernel>,
    subscribers: Arc<Subscribers>,
    current: Mutex<Current>,
    /// Held across whatever replaces the session or the run. False once closed.
    is_open: tokio::sync::Mutex<bool>,
}

/// What is fixed for as long as the project is open.
pub(crate) struct Kernel {
    pub(crate) project: String,
    pub(crate) root: StorageRoot,
    pub(crate) host: Host,
    pub(crate) tools: Arc<[ToolSpec]>,
    pub(crate) fence: Arc<Fence>,
    pub(crate) processes: Arc<ProcessService>,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) instructions: Arc<str>,
    pub(crate) sessions: Sessions,
}

struct Current {
    session: Arc<Recorder>,
    /// The latest run, which may have ended.
    run: Option<Arc<Run>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SessionChoice {
    /// Leaves nothing on disk before its first prompt.
    New,
    Latest,
    Id(String),
}

impl Project {
    pub(crate) fn new(kernel: Kernel, session: SessionChoice) -> Result<Self, Error> {
        let subscribers = Arc::default();
        let session = open(&kernel.sessions, session, &subscribers)?;
        let current = Mutex::new(Current { session, run: None });
        Ok(Self { kernel: Arc::new(kernel), subscribers, current, is_open: true.into() })
    }

    /// Every event from now on.
    pub fn subscribe(&self) -> Events {
        self.subscribers.add()
    }

    pub fn session_id(&self) -> String {
        self.session().session_id.clone()
    }

    pub fn mode(&self) -> Mode {
        self.session().state().mode.unwrap_or_default()
    }

    /// Applies from the next permission check, in a run that is under way too.
    pub fn set_mode(&self, mode: Mode) {
        self.session().record(Record::default().entry(Event::SandboxMode(SandboxMode { mode })));
    }

    /// Returns once the prompt is on the disk. From then on the run is followed
    /// through its events, and it ends with exactly one terminal event.
    pub async fn start_run(&self, prompt: &str, options: RunOptions) -> Result<(), Error> {
        if prompt.trim().is_empty() {
            return Err(Error::EmptyMessage);
        }
        let _transition = self.idle().await?;
        let mut session = self.session();
        if session.health().is_err() {
            session = self.reopen(&session).await?;
        }
        let run = Run::new(Arc::clone(&self.kernel), session, options);
        self.current().run = Some(Arc::clone(&run));
        run.start(prompt.into()).await
    }

    /// Queues a message for the run's next model request. [`Error::Idle`] means
    /// that it came too late, and should start a run of its own.
    pub fn steer(&self, text: &str) -> Result<(), Error> {
        if text.trim().is_empty() {
            return Err(Error::EmptyMessage);
        }
        self.run().ok_or(Error::Idle)?.steering.push(text)
    }

    /// The slash commands on offer.
    pub fn commands(&self) -> Vec<CommandSpec> {
        self.kernel.host.commands().iter().map(|command| command.spec.clone()).collect()
    }

    /// Runs a line such as `/jobs stop 1`, during a run too.
    pub async fn run_command(&self, line: &str) -> Result<CommandOutcome, Error> {
        crate::commands::run(&self.kernel, self.session(), line).await
    }

    /// Does nothing if no run is in progress.
    pub fn cancel(&self) {
        self.run().inspect(|run| run.cancel.cancel());
    }

    /// The questions that a frontend which has just joined should show.
    pub fn pending_approvals(&self) -> Vec<ApprovalRequest> {
        self.run().map(|run| run.approvals.pending()).unwrap_or_default()
    }

    /// `actor` says who answered, and is journaled.
    pub fn answer(&self, id: &str, answer: Answer, actor: &str) -> Result<(), Error> {
        let run = self.run().ok_or(Error::NotPending)?;
        run.approvals.answer(id, Answered { answer, actor: actor.into() })
    }

    /// Ends the run with its processes, then the other jobs, the session and the
    /// event streams. Closing twice is harmless.
    pub async fn close(&self) -> Result<(), Error> {
        let mut is_open = self.is_open.lock().await;
        *is_open = false;
        if let Some(run) = self.run() {
            run.cancel.cancel();
            run.ended().await;
        }
        self.kernel.processes.close().await;
        let saved = self.session().close().await;
        self.subscribers.close();
        saved
    }

    /// Excludes other transitions. A run that is already winding down is waited
    /// for, so that steering which came too late can always become a prompt.
    async fn idle(&self) -> Result<tokio::sync::MutexGuard<'_, bool>, Error> {
        let is_open = self.is_open.lock().await;
        match self.run() {
            _ if !*is_open => return Err(Error::Closed),
            Some(run) if run.steering.is_sealed() => run.ended().await,
            Some(_) => return Err(Error::Busy),
            None => {}
        }
        Ok(is_open)
    }

    /// After a failed write, goes on from what the disk really holds.
    async fn reopen(&self, failed: &Recorder) -> Result<Arc<Recorder>, Error> {
        let _ = failed.close().await;
        let sessions = &self.kernel.sessions;
        let session =
            match open(sessions, SessionChoice::Id(failed.session_id.clone()), &self.subscribers) {
                Err(Error::Journal(clat_journal::JournalError::NotFound(_))) => {
                    open(sessions, SessionChoice::New, &self.subscribers)
                }
                reopened => reopened,
            }?;
        self.current().session = Arc::clone(&session);
        let mode = failed.state().mode;
        mode.filter(|&mode| mode != self.mode()).inspect(|&mode| self.set_mode(mode));
        Ok(session)
    }

    fn session(&self) -> Arc<Recorder> {
        Arc::clone(&self.current().session)
    }

    fn run(&self) -> Option<Arc<Run>> {
        self.current().run.clone()
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Project {
    /// A run must not go on acting for a project that nobody holds.
    fn drop(&mut self) {
        self.cancel();
    }
}

fn open(
    sessions: &Sessions,
    choice: SessionChoice,
    subscribers: &Arc<Subscribers>,
) -> Result<Arc<Recorder>, Error> {
    let opened = match choice {
        SessionChoice::New => sessions.create()?,
        SessionChoice::Latest => sessions.open(&sessions.latest()?.ok_or(Error::NoSession)?)?,
        SessionChoice::Id(id) => sessions.open(&id)?,
    };
    Recorder::start(opened, Arc::clone(subscribers))
}
