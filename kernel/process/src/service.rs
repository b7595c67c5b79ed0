//! Who owns which processes.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use clat_permission::{Execution, Fence, Stdio};
use clat_protocol::Tier;
use parking_lot::{Mutex, MutexGuard};
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::approved::Approvals;
use crate::connections::{Connections, Gatekeeper};
use crate::job::Started;
use crate::sandbox::Sandbox;
use crate::shell::{Shell, Streams};
use crate::tree::Tree;
use crate::{Job, Server, memory};

const MAX_SERVERS: usize = 8;
const MAX_JOBS: usize = 64;
/// Fewer may take input, so that an ordinary command still has room.
const MAX_JOBS_WITH_INPUT: usize = 16;
/// Of the jobs that have ended unread, the latest are kept.
const MAX_KEPT: usize = 32;

#[derive(Clone)]
pub struct Settings {
    pub fence: Arc<Fence>,
    /// Where commands keep what they add to toolchain caches.
    pub caches: PathBuf,
    /// How much those may take.
    pub cache_bytes: u64,
    /// The variables that hold CLAT's keys. More join when the model changes.
    pub scrubbed: Arc<Mutex<Vec<String>>>,
    /// A run's job is ended once nobody has waited on it for this long.
    pub idle_limit: Duration,
}

impl Settings {
    pub fn scrubbed_now(&self) -> Vec<String> {
        self.scrubbed.lock().clone()
    }
}

/// A session's sandbox and jobs.
pub struct ProcessService {
    settings: Settings,
    /// Set up for the first command, so that a session with none pays nothing.
    sandbox: OnceLock<Sandbox>,
    jobs: Mutex<Jobs>,
    owner: Owner,
}

/// The processes of one run.
pub struct ProcessScope {
    pub service: Arc<ProcessService>,
    owner: Owner,
}

#[derive(Default)]
struct Jobs {
    held: Vec<Arc<Job>>,
    servers: Vec<Arc<Server>>,
    last_id: u32,
    last_server: u32,
}

#[derive(Default)]
struct Owner {
    closing: CancellationToken,
    supervisors: TaskTracker,
}

#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    #[error("The run has ended, so the command was not started.")]
    Closed,
    #[error("{} such jobs are running, which is the limit. Stop one first: {}.", .0.len(), .0.join(", "))]
    TooMany(Vec<String>),
    #[error("{MAX_SERVERS} servers are running, which is the limit.")]
    TooManyServers,
    #[error("The command could not be started: {0}.")]
    Spawn(#[from] io::Error),
}

impl ProcessService {
    pub fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            settings,
            sandbox: OnceLock::new(),
            jobs: Mutex::default(),
            owner: Owner::default(),
        })
    }

    pub fn scope(self: &Arc<Self>) -> ProcessScope {
        ProcessScope { service: Arc::clone(self), owner: Owner::default() }
    }

    /// The first call finds out by trying, and blocks for some milliseconds.
    pub fn tier(&self) -> Tier {
        self.sandbox().probe.tier
    }

    /// The same for words about the sandbox, which nothing rests on. It spares the trial if one
    /// has been made in these surroundings before.
    pub fn likely_tier(&self) -> Tier {
        match self.sandbox.get() {
            Some(sandbox) => sandbox.probe.tier,
            None => crate::sandbox::remembered_tier(&self.settings.caches),
        }
    }

    /// Those of a component's jobs whose exit it has yet to hear of. Each is returned once.
    pub fn take_ended(&self, owner: &str) -> Vec<u32> {
        let jobs = self.lock();
        let own = jobs.held.iter().filter(|job| job.owner == owner);
        own.filter(|job| job.take_news_of_end()).map(|job| job.id).collect()
    }

    /// Whether a variable holds a key of CLAT's own, which no command gets.
    pub fn never_passes(&self, variable: &str) -> bool {
        self.settings.scrubbed_now().iter().any(|name| name == variable)
    }

    pub fn has_running_jobs(&self) -> bool {
        self.lock().held.iter().any(|job| job.is_alive())
    }

    pub fn background_jobs(&self) -> Vec<Arc<Job>> {
        self.lock().held.iter().filter(|job| job.is_in_background()).cloned().collect()
    }

    /// Whether a running job may go on after its run.
    pub fn has_lasting_jobs(&self) -> bool {
        self.lock().held.iter().any(|job| job.is_alive() && job.command.outlives_run)
    }

    /// The jobs that a component started and can still learn something from.
    pub fn jobs(&self, owner: &str) -> Vec<Arc<Job>> {
        self.lock().held.iter().filter(|job| job.owner == owner).cloned().collect()
    }

    /// Starts a server for the component `owner`, on a thread that may block.
    pub fn serve(&self, owner: &str, execution: Execution) -> Result<Arc<Server>, ProcessError> {
        self.lock().servers.retain(|server| !server.is_stopped());
        if self.owner.closing.is_cancelled() {
            return Err(ProcessError::Closed);
        } else if self.lock().servers.len() >= MAX_SERVERS {
            return Err(ProcessError::TooManyServers);
        }
        let (mut shell, streams) = self.shell(&execution)?;
        let errors = shell.split_errors()?;
        let confinement =
            execution.confinement.ok_or_else(|| io::Error::other("there is no sandbox"))?;
        let tree = self.sandbox().spawn_server(shell, confinement)?;
        let trigger = tree.trigger()?;
        let mut jobs = self.lock();
        jobs.last_server += 1;
        let server =
            Server::new(jobs.last_server, owner, streams.input, self.owner.closing.child_token());
        jobs.servers.push(Arc::clone(&server));
        self.owner.supervisors.spawn(Arc::clone(&server).supervise(
            (tree, trigger),
            streams.output,
            errors,
        ));
        Ok(server)
    }

    pub fn server(&self, owner: &str, id: u32) -> Option<Arc<Server>> {
        self.lock().servers.iter().find(|server| server.owner == owner && server.id == id).cloned()
    }

    /// Tells every running job, of any session, that a change to a protected path is not theirs.
    pub fn approve_change(&self, path: &Path) -> io::Result<()> {
        Approvals::from_now(&self.settings.caches).add(path).map_err(io::Error::other)
    }

    /// What has been done to protected paths after jobs whose reports nobody has read.
    pub fn take_untold(&self) -> Vec<String> {
        let jobs = self.lock();
        let watches = jobs.held.iter().filter_map(|job| job.watch.as_ref());
        let untold = watches.flat_map(|watch| watch.take_untold());
        untold.filter_map(|refusal| refusal.describe(&self.settings.fence)).collect()
    }

    /// Ends the jobs that outlived their runs, and waits until each is gone.
    pub async fn close(self: &Arc<Self>) {
        self.owner.close().await;
        let service = Arc::clone(self);
        let cleaning = move || {
            service.sandbox.get().inspect(|sandbox| sandbox.measure_caches());
            crate::sandbox::clean_caches(&service.settings);
        };
        if let Err(error) = tokio::task::spawn_blocking(cleaning).await {
            tracing::error!(%error, "the caches were not cleaned");
        }
    }

    fn shell(
        &self,
        Execution { command, withheld, variables, .. }: &Execution,
    ) -> io::Result<(Shell, Streams)> {
        let scrubbed = [self.settings.scrubbed_now(), withheld.clone()].concat();
        let (mut shell, streams) =
            Shell::new(&command.script, &command.folder.path, command.stdio, &scrubbed)?;
        // In a worktree, an activated environment of the main checkout's would run that one's code.
        let fence = &self.settings.fence;
        if fence.main_project() != fence.project() {
            for value in shell.environment.values_mut() {
                let moved =
                    std::env::split_paths(value).map(|it| fence.counterpart(&it).unwrap_or(it));
                *value = std::env::join_paths(moved).map_err(io::Error::other)?;
            }
        }
        shell.environment.extend(variables.iter().map(|(name, value)| (name.into(), value.into())));
        Ok((shell, streams))
    }

    fn sandbox(&self) -> &Sandbox {
        self.sandbox.get_or_init(|| Sandbox::for_session(&self.settings))
    }

    fn lock(&self) -> MutexGuard<'_, Jobs> {
        let mut jobs = self.jobs.lock();
        let mut excess = jobs.held.len().saturating_sub(MAX_KEPT);
        jobs.held.retain(|job| {
            let is_dropped = job.is_spent() || (excess > 0 && !job.is_alive());
            excess = excess.saturating_sub(is_dropped.into());
            !is_dropped
        });
        jobs
    }
}

impl ProcessScope {
    /// Starts a command for the component `owner`. It must be called on a thread
    /// that may block. Without a `gatekeeper`, none of its connections leaves the sandbox.
    pub fn start(
        &self,
        owner: &str,
        execution: Execution,
        gatekeeper: Option<Arc<dyn Gatekeeper>>,
    ) -> Result<Arc<Job>, ProcessError> {
        let takes_input = execution.command.stdio != Stdio::NoInput;
        let mut running = self.service.lock().held.clone();
        running.retain(|job| job.is_alive());
        let is_full = running.len() >= MAX_JOBS;
        running.retain(|job| is_full || job.command.stdio != Stdio::NoInput);
        if is_full || (takes_input && running.len() >= MAX_JOBS_WITH_INPUT) {
            let ids = running.iter().map(|job| job.id.to_string());
            return Err(ProcessError::TooMany(ids.collect()));
        }
        self.start_uncounted(owner, execution, gatekeeper)
    }

    /// The same as [`Self::start_uncounted`], with CLAT's end of a standard error of its own.
    pub fn start_with_errors(
        &self,
        owner: &str,
        execution: Execution,
    ) -> Result<(Arc<Job>, pipe::Receiver), ProcessError> {
        let (mut shell, streams) = self.service.shell(&execution)?;
        let errors = shell.split_errors()?;
        Ok((self.launch(owner, execution, None, (shell, streams))?, errors))
    }

    /// The same past the limit of jobs, for a command that its caller waits for.
    pub fn start_uncounted(
        &self,
        owner: &str,
        execution: Execution,
        gatekeeper: Option<Arc<dyn Gatekeeper>>,
    ) -> Result<Arc<Job>, ProcessError> {
        let shell = self.service.shell(&execution)?;
        self.launch(owner, execution, gatekeeper, shell)
    }

    fn launch(
        &self,
        owner: &str,
        execution: Execution,
        gatekeeper: Option<Arc<dyn Gatekeeper>>,
        (mut shell, streams): (Shell, Streams),
    ) -> Result<Arc<Job>, ProcessError> {
        let service = &*self.service;
        if self.owner.closing.is_cancelled() || service.owner.closing.is_cancelled() {
            return Err(ProcessError::Closed);
        }
        // What a running job has done to a protected file must not pass for this one's start.
        let running: Vec<_> =
            service.lock().held.iter().filter(|it| it.is_alive()).cloned().collect();
        running.iter().filter_map(|job| job.watch.as_ref()).for_each(|watch| watch.restore());
        let memory_filled = memory::filled();
        let Execution { command, confinement, mut withheld, .. } = execution;
        let connections = Arc::new(Connections::new(gatekeeper, command.outlives_run));
        shell.connections = Arc::clone(&connections);
        withheld.retain(|name| !service.never_passes(name));
        let (tree, watch) = match confinement {
            Some(confinement) => {
                for path in &confinement.guards.lifted {
                    service.approve_change(path)?;
                }
                let approvals = Approvals::from_now(&service.settings.caches);
                let (tree, watch) = service.sandbox().spawn(shell, confinement)?;
                (tree, Some(watch.heeding(approvals)))
            }
            None => (Tree::group(shell.command()?.spawn()?)?, None),
        };
        let trigger = tree.trigger()?;
        let (scope, idle_limit) = match command.outlives_run {
            true => (&service.owner, None),
            false => (&self.owner, Some(service.settings.idle_limit)),
        };
        let mut jobs = service.lock();
        jobs.last_id += 1;
        let stop = scope.closing.child_token();
        // The storage root is on a disk, where the temporary folder may be in memory.
        let spool_folder = service.settings.caches.with_file_name("");
        let input = streams.input;
        let started = Started {
            command,
            watch,
            connections,
            withheld,
            input,
            root: tree.root(),
            spool_folder,
        };
        let job = Job::new(jobs.last_id, owner, started, Arc::clone(&service.settings.fence), stop);
        jobs.held.push(Arc::clone(&job));
        scope.supervisors.spawn(Arc::clone(&job).supervise(
            (tree, trigger),
            streams.output,
            idle_limit,
            memory_filled,
        ));
        Ok(job)
    }

    /// Ends the run's jobs, and waits until each is gone.
    pub async fn close(&self) {
        self.owner.close().await;
    }
}

impl Owner {
    async fn close(&self) {
        self.closing.cancel();
        self.supervisors.close();
        self.supervisors.wait().await;
    }
}
