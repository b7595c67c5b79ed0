//! Who owns which processes.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{Job, spawn};

pub struct ProcessService {
    project: PathBuf,
    /// The variables that hold CLAT's keys.
    scrubbed: Vec<String>,
}

/// The processes of one run.
pub struct ProcessScope {
    service: Arc<ProcessService>,
    closing: CancellationToken,
    jobs: TaskTracker,
}

#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    #[error("The run has ended, so the command was not started.")]
    Closed,
    #[error("The command could not be started: {0}.")]
    Spawn(#[from] io::Error),
}

impl ProcessService {
    pub fn new(project: PathBuf, scrubbed: Vec<String>) -> Arc<Self> {
        Arc::new(Self { project, scrubbed })
    }

    pub fn scope(self: &Arc<Self>) -> ProcessScope {
        let service = Arc::clone(self);
        ProcessScope { service, closing: CancellationToken::new(), jobs: TaskTracker::new() }
    }
}

impl ProcessScope {
    /// Starts a script in the project's root.
    pub fn start(&self, script: &str) -> Result<Arc<Job>, ProcessError> {
        if self.closing.is_cancelled() {
            return Err(ProcessError::Closed);
        }
        let (shell, pipe) = spawn::shell(script, &self.service.project, &self.service.scrubbed)?;
        let job = Job::new(self.closing.child_token());
        self.jobs.spawn(Arc::clone(&job).supervise(shell, pipe));
        Ok(job)
    }

    /// Ends every job, and waits until each is gone.
    pub async fn close(&self) {
        self.closing.cancel();
        self.jobs.close();
        self.jobs.wait().await;
    }
}
