//! A project's servers. They start in the background, and one that fails costs only its own tools.

use std::sync::Arc;
use std::time::Duration;

use clat_host::{Package, Tool};
use clat_permission::{Rules, Strictness, check_rule};
use clat_protocol::{Finding, Rule, ServerInfo, ServerRun};
use clat_storage::ClaudePlugins;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::book::unknown;
use crate::definition::{Definition, Origin};
use crate::link::Link;
use crate::server::{Server, Source, State};
use crate::{Entry, McpError, Proposal, ServerBook, ServerContext, names_in_rules, project};

const FAREWELL: Duration = Duration::from_secs(1);

pub struct Servers {
    pub(crate) all: Vec<Arc<Server>>,
    shared: Arc<ServerContext>,
    /// When the latest was started.
    started: Mutex<Option<Instant>>,
    /// Of the project's files, for what has not become a server.
    findings: Vec<Finding>,
    /// Why `mcp.json` cannot be read, if so.
    pub problem: Option<String>,
}

impl Servers {
    /// Starts nothing. Of those with one name, the first stays: the user's entries, `more`, those of
    /// plugins, and then the project's.
    pub fn new(shared: ServerContext, more: Vec<(String, Entry)>, packages: &[Package]) -> Self {
        let (root, fence) = (shared.root.clone(), Arc::clone(&shared.fence));
        let (entries, problem) = match ServerBook(root.clone()).entries() {
            Ok(entries) => (entries, None),
            Err(error) => (Vec::new(), Some(format!("No server of mcp.json is started: {error}."))),
        };
        let (shared, started) = (shared.into(), Mutex::default());
        let mut servers = Self { all: Vec::new(), shared, started, findings: Vec::new(), problem };
        for (name, entry) in entries {
            let definition = servers.define(&name, entry, Origin::User);
            servers.add(name, Source::UsersFile, definition);
        }
        for (name, mut entry) in more {
            // An editor starts its servers in the project.
            entry.cwd.get_or_insert(".".into());
            let definition =
                servers.define(&name, entry.check(&name).map(|()| entry), Origin::User);
            servers.add(name, Source::Nothing, definition);
        }
        for definition in packages.iter().filter_map(Definition::of_package) {
            servers.add(definition.name.clone(), Source::Package, Ok(definition));
        }
        let ClaudePlugins { plugins } = root.load().unwrap_or_default();
        for (id, plugin) in plugins.into_iter().filter(|(_, plugin)| !plugin.disabled) {
            let folder = root.path().join(&plugin.folder);
            for (name, fields) in plugin.servers {
                let name = format!("{id}:{name}");
                let definition =
                    servers.define(&name, Entry::parse(&name, &fields), Origin::Plugin(&folder));
                servers.add(name, Source::ClaudePlugin(id.clone()), definition);
            }
        }
        let found = project::find(&fence, |name| servers.named(name).is_ok());
        servers.findings = found.findings;
        for proposal in found.proposals {
            let (name, source) =
                (proposal.name.clone(), Source::Project(proposal.into(), Mutex::default()));
            servers.add(name, source, Err(State::Unapproved(false)));
        }
        for (name, problem) in found.mistakes {
            servers.add(name, Source::Nothing, Err(State::Failed(problem)));
        }
        servers.apply_rules();
        servers
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Switches all the others off. Call it before they start.
    pub fn keep_only(&mut self, name: &str) {
        for server in self.all.iter_mut().filter(|server| server.name != name) {
            *server =
                Server::new(server.name.clone(), Source::Nothing, Err(State::Off), &self.shared);
        }
    }

    /// Only the first call does anything. Returns when the latest was started.
    pub fn start(&self) -> Instant {
        *self.started.lock().get_or_insert_with(|| {
            self.all.iter().for_each(|server| self.launch(server));
            Instant::now()
        })
    }

    /// Returns once each is ready or has failed.
    pub async fn settled(&self) {
        self.start();
        join_all(self.all.iter().map(|server| server.settled())).await;
    }

    pub async fn restart(&self, name: &str) -> Result<(), McpError> {
        let (server, link) = (self.named(name)?, self.link_of(name)?);
        self.start();
        link.disconnect().await;
        server.state.send_replace(State::Starting);
        link.tools_changed.notify_one();
        server.settled().await;
        Ok(())
    }

    /// Starts or ends the project's as the user's rules now say.
    pub async fn follow_rules(&self) {
        for link in self.apply_rules() {
            self.dismiss(link).await;
        }
    }

    /// Those of the project's that the user has yet to be asked about.
    pub fn proposals(&self) -> Vec<Proposal> {
        let is_open =
            |server: &&Arc<Server>| matches!(*server.state.borrow(), State::Unapproved(false));
        self.all.iter().filter(is_open).filter_map(|it| self.proposal(&it.name).ok()).collect()
    }

    pub fn proposal(&self, name: &str) -> Result<Proposal, McpError> {
        match &self.named(name)?.source {
            Source::Project(proposal, _) => Ok(Proposal::clone(proposal)),
            _ => Err(self.link_of(name).err().unwrap_or_else(|| {
                format!("{name} is not one of the project's servers, and needs no approval").into()
            })),
        }
    }

    /// It is not asked about again until the next start.
    pub fn postpone(&self, name: &str) {
        let Ok(server) = self.named(name) else { return };
        server.state.send_modify(|state| {
            // Another session may have approved it while the question was open.
            if let State::Unapproved(is_put_off) = state {
                *is_put_off = true;
            }
        });
    }

    /// Switches off those that the user has removed or disabled since the start, and those whose
    /// package is among the `withdrawn`.
    pub async fn drop_removed(&self, withdrawn: &[&str]) {
        let root = &self.shared.root;
        // A file that is being edited may have a mistake, which removes nothing.
        let is_removed = |server: &&Arc<Server>| match &server.source {
            _ if server.link().is_none() => false,
            Source::Package => withdrawn.contains(&server.name.as_str()),
            Source::UsersFile => ServerBook(root.clone()).entries().is_ok_and(|entries| {
                let held = entries.into_iter().find(|(name, _)| *name == server.name);
                held.is_none_or(|(_, entry)| entry.is_ok_and(|entry| entry.disabled))
            }),
            Source::ClaudePlugin(id) => root.load().is_ok_and(|ClaudePlugins { plugins }| {
                plugins.get(id).is_none_or(|plugin| plugin.disabled)
            }),
            Source::Project(..) | Source::Nothing => false,
        };
        let removed: Vec<_> = self.all.iter().filter(is_removed).collect();
        for server in removed {
            if let Some(link) = server.redefine(Err(State::Off), &self.shared) {
                self.dismiss(link).await;
            }
        }
    }

    /// The tools of those that are ready, and their instructions by server.
    pub fn offer(&self) -> (Vec<Arc<Tool>>, Vec<(String, String)>) {
        let (mut tools, mut instructions) = (Vec::new(), Vec::new());
        for server in &self.all {
            if let State::Ready(listing) = &*server.state.borrow() {
                tools.extend(listing.tools.iter().cloned());
                instructions.extend(
                    (!listing.instructions.is_empty())
                        .then(|| (server.name.clone(), listing.instructions.clone())),
                );
            }
        }
        (tools, instructions)
    }

    pub fn infos(&self) -> Vec<ServerInfo> {
        self.all.iter().map(|server| server.info()).collect()
    }

    /// What becomes of each server and setting in the project's files.
    pub fn findings(&self) -> Vec<Finding> {
        let of_proposal = |server: &Arc<Server>| match &server.source {
            Source::Project(proposal, run) => Some(proposal.finding(*run.lock())),
            _ => None,
        };
        self.findings.iter().cloned().chain(self.all.iter().filter_map(of_proposal)).collect()
    }

    /// Returns once every server's processes are gone.
    pub async fn close(&self) {
        let ServerContext { closing, tasks, .. } = &*self.shared;
        closing.cancel();
        let links: Vec<_> = self.all.iter().filter_map(|server| server.link()).collect();
        let _ = timeout(FAREWELL, join_all(links.iter().map(|link| link.disconnect()))).await;
        tasks.close();
        tasks.wait().await;
    }

    pub(crate) fn link_of(&self, name: &str) -> Result<Arc<Link>, McpError> {
        let server = self.named(name)?;
        let why = || match &*server.state.borrow() {
            State::Failed(problem) => format!("{name} is not set up to run: {problem}"),
            State::Unapproved(_) => {
                format!("{name} is not approved; run `clat mcp approve {name}`")
            }
            _ => format!("{name} is not set up to run; switch it on, and start CLAT again"),
        };
        Ok(server.link().ok_or_else(why)?)
    }

    /// Another session's call may hold the link for long. It then ends when that call does.
    async fn dismiss(&self, link: Arc<Link>) {
        let ServerContext { closing, tasks, .. } = &*self.shared;
        let farewell = async move { link.disconnect().await };
        let task = tasks.spawn(closing.clone().run_until_cancelled_owned(farewell));
        let _ = timeout(FAREWELL, task).await;
    }

    fn named(&self, name: &str) -> Result<&Arc<Server>, McpError> {
        Ok(self.all.iter().find(|server| server.name == name).ok_or_else(|| unknown(name))?)
    }

    fn add(&mut self, name: String, source: Source, definition: Result<Definition, State>) {
        if self.all.iter().all(|held| held.name != name) {
            self.all.push(Server::new(name, source, definition, &self.shared));
        }
    }

    fn define(
        &self,
        name: &str,
        entry: Result<Entry, String>,
        origin: Origin<'_>,
    ) -> Result<Definition, State> {
        match entry.map_err(State::Failed)? {
            entry if entry.disabled || self.is_denied(name) => Err(State::Off),
            entry => {
                Definition::of_entry(name, entry, origin, &self.shared.fence).map_err(State::Failed)
            }
        }
    }

    /// Whether a deny rule is about all of its tools.
    fn is_denied(&self, name: &str) -> bool {
        let restrictions = self.shared.fence.restrictions();
        let [ours, theirs] = names_in_rules(name, "");
        let on_all = restrictions.on_tool(&[&ours, &theirs], &serde_json::Value::Null);
        on_all.is_some_and(|restriction| restriction.strictness == Strictness::Deny)
    }

    /// Returns the links that are no longer wanted.
    fn apply_rules(&self) -> Vec<Arc<Link>> {
        let (rules, mut former) = (std::cell::LazyCell::new(|| self.rules()), Vec::new());
        for server in &self.all {
            let Source::Project(proposal, held) = &server.source else { continue };
            let denial = self.is_denied(&server.name).then_some(ServerRun::Never);
            let run = denial.or_else(|| proposal.run_under(&rules));
            let earlier = std::mem::replace(&mut *held.lock(), run);
            if earlier == run {
                continue;
            }
            let definition = match run {
                None => Err(State::Unapproved(false)),
                Some(ServerRun::Never) => Err(State::Off),
                Some(run) => self.define(
                    &server.name,
                    Ok(proposal.entry.clone()),
                    Origin::Project(&proposal.folder, run),
                ),
            };
            let mut started = self.started.lock();
            former.extend(server.redefine(definition, &self.shared));
            if started.is_some() {
                self.launch(server);
                *started = Some(Instant::now());
            }
        }
        former
    }

    /// Empty if the file has a mistake.
    fn rules(&self) -> Vec<Rule> {
        let all = self.shared.root.rules().ok();
        let all = all.filter(|all| all.iter().all(|rule| check_rule(rule).is_ok()));
        Rules::new(all.unwrap_or_default(), &self.shared.fence).into_held()
    }

    fn launch(&self, server: &Arc<Server>) {
        let names = self.all.iter().map(|each| each.name.clone()).collect();
        let ServerContext { closing, tasks, .. } = &*self.shared;
        tasks.spawn(
            closing.clone().run_until_cancelled_owned(Arc::clone(server).keep_listed(names)),
        );
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.shared.closing.cancel();
    }
}
