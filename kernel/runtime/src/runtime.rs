//! One process's engine and storage root, which all its workspaces share.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clat_host::{Host, Limits, Owners, Package, PackageSet, RuntimeKind};
use clat_profiles::{Model, ModelBook};
use clat_protocol::{Account, Checkout, ClientOptions, Error, Profile, SessionChoice};
use clat_storage::StorageRoot;

use crate::checkouts::{Additions, Checkouts, Equipment};
use crate::model_selection::ModelSelection;
use crate::session::{self, LocalSession};
use crate::storage::{Storage, users_home};
use crate::workspace::{Parts, Workspace};

#[derive(Clone)]
pub struct Runtime {
    storage: Storage,
    equipment: Equipment,
    client_commands: &'static [&'static str],
}

/// What the composition root gives a runtime.
pub struct RuntimeSetup {
    pub plugins: PackageSet,
    pub client: ClientOptions,
    /// The slash commands that clients handle themselves, which no component may take.
    pub client_commands: &'static [&'static str],
    pub limits: Limits,
    /// A run's job is ended once nobody has waited on it for this long.
    pub job_idle_limit: Duration,
    /// Where `~` leads, and where the default secret files are.
    pub home: Option<PathBuf>,
}

/// What the composition root gives a workspace.
#[derive(Clone)]
pub struct WorkspaceSetup {
    pub trust: Trust,
    pub model: Arc<dyn Model>,
    /// The profile or model id that the user asked for, if any.
    pub model_choice: Option<String>,
    /// What the user has changed of that profile, as `model` has it already.
    pub model_changes: Profile,
    /// MCP servers beside the user's own, by name.
    pub servers: Vec<(String, clat_mcp::Entry)>,
    /// Further folders for every session to work in.
    pub folders: Vec<PathBuf>,
    /// The one MCP server to start, if not all.
    pub only_server: Option<String>,
    pub limits: clat_agent::RunLimits,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trust {
    /// Go on only if the user has trusted the project before.
    Remembered,
    /// The user has just said that they trust it. That is remembered.
    Granted,
    /// Open it as it is. If it is not trusted, no run starts until the user says that it is.
    Later,
}

impl RuntimeSetup {
    pub fn new(
        plugins: impl Into<PackageSet>,
        client: ClientOptions,
        client_commands: &'static [&'static str],
    ) -> Self {
        Self {
            plugins: plugins.into(),
            client,
            client_commands,
            limits: Limits::default(),
            job_idle_limit: Duration::from_secs(3600),
            home: users_home(),
        }
    }
}

impl WorkspaceSetup {
    pub fn new(trust: Trust, model: Arc<dyn Model>) -> Self {
        Self {
            trust,
            model,
            model_choice: None,
            model_changes: Profile::default(),
            servers: Vec::new(),
            folders: Vec::new(),
            only_server: None,
            limits: Default::default(),
        }
    }
}

impl Runtime {
    pub fn new(storage: Storage, setup: RuntimeSetup) -> Result<Self, Error> {
        let RuntimeSetup { plugins, client, client_commands, limits, job_idle_limit, home } = setup;
        let is_server = |it: &&Package| it.manifest.runtime.kind != RuntimeKind::WasmComponent;
        let server_packages = plugins.packages.iter().filter(is_server).cloned().collect();
        let host = Arc::new(host(plugins, limits, owners(client_commands))?);
        host.warm_up();
        let equipment = Equipment { host, server_packages, client, job_idle_limit, home };
        Ok(Self { storage, equipment, client_commands })
    }

    pub(crate) fn client(&self) -> ClientOptions {
        self.equipment.client
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    pub fn root(&self) -> &StorageRoot {
        &self.storage.root
    }

    /// Opens a project with its first session, which the caller holds. It blocks, and for an
    /// interactive client it starts tasks, so it needs to be in a Tokio runtime.
    /// Whatever can be checked is checked before anything is written, trust included.
    pub fn open(
        &self,
        folder: &Path,
        setup: WorkspaceSetup,
        choice: &SessionChoice,
    ) -> Result<(Arc<Workspace>, Arc<LocalSession>), Error> {
        let WorkspaceSetup {
            trust,
            model,
            model_choice,
            model_changes,
            servers,
            folders,
            only_server,
            limits,
        } = setup;
        let book = ModelBook::new(self.storage.root.clone());
        let model = Arc::new(ModelSelection::new(book, model, model_choice, &model_changes)?);
        let additions = Additions { servers, folders, only_server, limits, ..Additions::default() };
        self.open_with(folder, trust, model, additions, choice)
    }

    /// What a folder has for agents, whether or not it is trusted. It writes and starts nothing.
    pub async fn account(&self, folder: &Path) -> Result<Account, Error> {
        let (storage, book) = (self.storage.project(folder)?, ModelBook::new(self.root().clone()));
        let model = Arc::new(ModelSelection::new(
            book,
            clat_profiles::no_model(),
            None,
            &Profile::default(),
        )?);
        let checkouts =
            Checkouts::new(storage.clone(), self.equipment.clone(), Additions::default())?;
        let (opened, main) = (storage.open(None, self.client())?, Arc::clone(&checkouts.main));
        let (is_trusted, is_newly_trusted, client_commands) = (false, false, self.client_commands);
        let parts =
            Parts { storage, checkouts, model, is_trusted, is_newly_trusted, client_commands };
        let (_workspace, session) = Workspace::new(parts, opened, main)?;
        Ok(session.account().await)
    }

    /// The same as [`Self::open`] with a model that other workspaces may share.
    pub(crate) fn open_with(
        &self,
        folder: &Path,
        trust: Trust,
        model: Arc<ModelSelection>,
        additions: Additions,
        choice: &SessionChoice,
    ) -> Result<(Arc<Workspace>, Arc<LocalSession>), Error> {
        let (storage, client) = (self.storage.project(folder)?, self.equipment.client);
        let (root, project) = (&storage.root, &storage.project);
        let was_trusted = storage.is_trusted()?;
        if !was_trusted && trust == Trust::Remembered {
            return Err(Error::untrusted(project));
        }
        let additions = Additions { scrubbed: Arc::clone(&model.scrubbed), ..additions };
        let checkouts = Checkouts::new(storage.clone(), self.equipment.clone(), additions)?;
        let id = match choice {
            SessionChoice::New | SessionChoice::NewIn { .. } => None,
            SessionChoice::Latest => Some(storage.latest(client)?),
            SessionChoice::Id(id) => Some(id.clone()),
        };
        let mut opened = storage.open(id.as_deref(), client)?;

        root.mount()?;
        opened.repairs.extend(clat_host::finish_commits(root)?);
        if !was_trusted && trust == Trust::Granted {
            root.trust(project)?;
        }
        if id.is_some() {
            storage.select(&opened.journal.header().id, client.is_interactive)?;
        }
        let named =
            storage.worktree.clone().map_or(Checkout::Main, |it| Checkout::Worktree(Some(it)));
        let checkout = match choice {
            SessionChoice::New => checkouts.open(&named)?,
            SessionChoice::NewIn { checkout, .. } => checkouts.open(checkout)?,
            _ => checkouts.of(&mut opened)?,
        };
        let is_trusted = was_trusted || trust == Trust::Granted;
        let client_commands = self.client_commands;
        let is_newly_trusted = is_trusted && !was_trusted;
        let parts =
            Parts { storage, checkouts, model, is_trusted, is_newly_trusted, client_commands };
        Workspace::new(parts, opened, checkout)
    }
}

/// What no package can claim.
pub fn owners(client_commands: &'static [&'static str]) -> Owners {
    Owners::of_kernel(session::command_names().chain(client_commands.iter().copied()))
}

pub(crate) fn host(plugins: PackageSet, limits: Limits, owners: Owners) -> Result<Host, Error> {
    let PackageSet { packages, problems, missed } = plugins;
    let mut host = Host::new(packages, limits, owners)?;
    host.left_out.extend(problems);
    host.missed.extend(missed);
    Ok(host)
}
