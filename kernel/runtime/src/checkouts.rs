//! The checkouts that a project's sessions work in: the main one, and its worktrees. Each has a
//! fence, snapshots and MCP servers of its own.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use clat_agent::{Drafts, Environment, RunLimits};
use clat_host::{Host, Package};
use clat_journal::Opened;
use clat_mcp::{ServerContext, Servers};
use clat_protocol::{Checkout, ClientOptions, Error, new_id};
use clat_snapshot::Snapshots;
use clat_storage::FolderLock;
use clat_worktree::{Start, Worktree, WorktreeError, Worktrees};
use parking_lot::Mutex;

use crate::confinement::confine;
use crate::storage::ProjectStorage;

/// What every checkout of every project in a process is made with.
#[derive(Clone)]
pub(crate) struct Equipment {
    pub(crate) host: Arc<Host>,
    /// The packages that are MCP servers, which each checkout starts for itself.
    pub(crate) server_packages: Vec<Package>,
    pub(crate) client: ClientOptions,
    pub(crate) job_idle_limit: Duration,
    pub(crate) home: Option<PathBuf>,
}

/// What the checkouts of one project are made with.
#[derive(Default)]
pub(crate) struct Additions {
    pub(crate) servers: Vec<(String, clat_mcp::Entry)>,
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) only_server: Option<String>,
    pub(crate) limits: RunLimits,
    pub(crate) scrubbed: Arc<Mutex<Vec<String>>>,
}

pub(crate) struct Checkouts {
    pub(crate) main: Arc<OpenCheckout>,
    storage: ProjectStorage,
    equipment: Equipment,
    additions: Additions,
    /// By name, for as long as a session is in one.
    worktrees: Mutex<HashMap<String, Weak<OpenCheckout>>>,
}

pub(crate) struct OpenCheckout {
    pub(crate) environment: Arc<Environment>,
    /// Keeps a worktree from being removed.
    _lock: Option<FolderLock>,
}

impl Checkouts {
    /// It writes nothing. Like the rest, it blocks.
    pub(crate) fn new(
        storage: ProjectStorage,
        equipment: Equipment,
        additions: Additions,
    ) -> Result<Self, Error> {
        let environment = environment(&storage, &equipment, &additions, None)?.into();
        let main = Arc::new(OpenCheckout { environment, _lock: None });
        Ok(Self { main, storage, equipment, additions, worktrees: Mutex::default() })
    }

    /// For a new session. It makes the worktree if there is none of that name.
    pub(crate) fn open(&self, checkout: &Checkout) -> Result<Arc<OpenCheckout>, Error> {
        let Checkout::Worktree(name) = checkout else { return Ok(Arc::clone(&self.main)) };
        let name = name.clone().unwrap_or_else(|| format!("task-{}", &new_id()[..4]));
        match self.registry().find(&name) {
            Err(WorktreeError::NotFound(_)) => {
                self.create(&name, &self.main.environment, Start::LastCommit, &|| false)
            }
            found => self.enter(&found?),
        }
    }

    /// Where a stored session goes on.
    pub(crate) fn of(&self, opened: &mut Opened) -> Result<Arc<OpenCheckout>, Error> {
        let Some(name) = &opened.state.summary.worktree else { return Ok(Arc::clone(&self.main)) };
        match self.registry().find(name) {
            Err(WorktreeError::NotFound(_)) => {
                let news = format!(
                    "The worktree {name} is gone, so this session goes on in the main checkout."
                );
                opened.repairs.push(news);
                Ok(Arc::clone(&self.main))
            }
            found => self.enter(&found?),
        }
    }

    pub(crate) fn create(
        &self,
        name: &str,
        source: &Environment,
        start: Start,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Arc<OpenCheckout>, Error> {
        let (worktree, _held) = self.registry().create(name, &source.fence, start, is_cancelled)?;
        self.enter(&worktree)
    }

    fn enter(&self, worktree: &Worktree) -> Result<Arc<OpenCheckout>, Error> {
        let mut open = self.worktrees.lock();
        open.retain(|_, checkout| checkout.strong_count() > 0);
        if let Some(checkout) = open.get(&worktree.name).and_then(Weak::upgrade) {
            return Ok(checkout);
        }
        let _lock = Some(worktree.hold()?);
        let environment =
            environment(&self.storage, &self.equipment, &self.additions, Some(worktree))?;
        let checkout = Arc::new(OpenCheckout { environment: environment.into(), _lock });
        open.insert(worktree.name.clone(), Arc::downgrade(&checkout));
        Ok(checkout)
    }

    fn registry(&self) -> &Worktrees {
        &self.main.environment.worktrees
    }
}

impl OpenCheckout {
    /// The last session to leave a worktree ends its MCP servers.
    pub(crate) async fn leave(self: Arc<Self>) {
        if let Some(checkout) = Arc::into_inner(self) {
            checkout.environment.servers.close().await;
        }
    }
}

fn environment(
    storage: &ProjectStorage,
    Equipment { host, server_packages, client, job_idle_limit, home }: &Equipment,
    additions: &Additions,
    worktree: Option<&Worktree>,
) -> Result<Environment, Error> {
    let (root, scrubbed) = (&storage.root, Arc::clone(&additions.scrubbed));
    let processes = confine(storage, worktree, home.as_deref(), *job_idle_limit)?;
    let processes = clat_process::Settings { scrubbed, ..processes };
    let fence = Arc::clone(&processes.fence);
    let further = additions.folders.iter().filter(|folder| fence.counterpart(folder).is_none());
    let added_folders = further.map(|folder| fence.adding(folder)).collect::<Result<_, _>>()?;
    let context = ServerContext::new(root.clone(), Arc::clone(&fence), processes.clone());
    let mut servers = Servers::new(context, additions.servers.clone(), server_packages);
    if let Some(name) = &additions.only_server {
        servers.keep_only(name);
    }
    Ok(Environment {
        project: fence.project().to_string_lossy().into(),
        main_project: storage.project.clone(),
        worktree: worktree.map(|worktree| worktree.name.clone()),
        worktrees: Worktrees::of(storage.project.as_ref(), home.as_deref()),
        client: *client,
        limits: additions.limits.clone(),
        root: root.clone(),
        sessions: storage.sessions.clone(),
        host: Arc::clone(host),
        snapshots: Snapshots::new(Arc::clone(&fence), root).into(),
        drafts: Drafts::default(),
        servers,
        fence,
        added_folders,
        processes,
    })
}
