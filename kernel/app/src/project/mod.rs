//! A trusted project: one open session, and at most one run in it.

mod commands;
mod sessions;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clat_journal::Event;
use clat_journal::event::SandboxMode;
use clat_protocol::{Answer, ApprovalRequest, Mode};
use tokio_util::task::TaskTracker;

pub(crate) use self::commands::KERNEL_COMMANDS;
use self::sessions::Session;
pub use self::sessions::SessionChoice;
use crate::approvals::Answered;
use crate::kernel::Kernel;
use crate::recorder::{Record, Recorder};
use crate::run::Run;
use crate::{Error, Events, RunOptions};

pub struct Project {
    kernel: Arc<Kernel>,
    current: Mutex<Current>,
    /// Held across whatever replaces the session or the run. False once closed.
    is_open: tokio::sync::Mutex<bool>,
    /// Writes that no run waits for.
    background: TaskTracker,
}

struct Current {
    session: Session,
    /// The latest run, which may have ended.
    run: Option<Arc<Run>>,
}

impl Project {
    pub(crate) fn new(kernel: Kernel, opened: clat_journal::Opened) -> Result<Self, Error> {
        let current = Mutex::new(Current { session: Session::start(&kernel, opened)?, run: None });
        Ok(Self {
            kernel: Arc::new(kernel),
            current,
            is_open: true.into(),
            background: TaskTracker::new(),
        })
    }

    /// Every event from now on.
    pub fn subscribe(&self) -> Events {
        self.kernel.subscribers.add()
    }

    /// What opening the project or the session had to mend. Whatever is not taken
    /// here is announced with the next run.
    pub fn take_notices(&self) -> Vec<String> {
        [self.kernel.root.take_notices(), self.recorder().take_repairs()].concat()
    }

    pub fn mode(&self) -> Mode {
        self.recorder().state().summary.mode.unwrap_or_default()
    }

    /// Applies from the next permission check, in a run that is under way too.
    pub fn set_mode(&self, mode: Mode) {
        self.recorder().record(Record::default().entry(Event::SandboxMode(SandboxMode { mode })));
    }

    /// Returns once the prompt is on the disk. From then on the run is followed
    /// through its events, and it ends with exactly one terminal event.
    pub async fn start_run(&self, prompt: &str, options: RunOptions) -> Result<(), Error> {
        if prompt.trim().is_empty() {
            return Err(Error::EmptyMessage);
        }
        let _transition = self.idle().await?;
        self.catch_up().await?;
        let Session { recorder, processes } = self.current().session.clone();
        let run = Run::new(Arc::clone(&self.kernel), recorder, &processes, options)?;
        self.current().run = Some(Arc::clone(&run));
        run.start(prompt.into()).await?;
        self.select_in_background();
        Ok(())
    }

    /// Queues a message for the run's next model request. [`Error::Idle`] means
    /// that it came too late, and should start a run of its own.
    pub fn steer(&self, text: &str) -> Result<(), Error> {
        if text.trim().is_empty() {
            return Err(Error::EmptyMessage);
        }
        self.run().ok_or(Error::Idle)?.steering.push(text)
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
        self.settle().await;
        let session = self.current().session.clone();
        let saved = session.close().await;
        self.kernel.subscribers.close();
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

    async fn settle(&self) {
        self.background.close();
        self.background.wait().await;
        self.background.reopen();
    }

    fn recorder(&self) -> Arc<Recorder> {
        Arc::clone(&self.current().session.recorder)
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
