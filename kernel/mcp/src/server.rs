//! One server, and what it has last been seen to offer.

use std::sync::Arc;
use std::time::Duration;

use clat_protocol::{ServerInfo, ServerRun, ServerState};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::definition::{Definition, Place, Transport};
use crate::link::Link;
use crate::listing::Listing;
use crate::{Proposal, ServerContext};

/// A server that keeps announcing changes is not asked more often.
const RELIST_PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct Server {
    pub(crate) name: String,
    pub(crate) source: Source,
    /// None unless it is to run.
    link: Mutex<Option<Arc<Link>>>,
    pub(crate) state: watch::Sender<State>,
}

/// What can take it away again.
pub(crate) enum Source {
    UsersFile,
    Package,
    /// With the plugin's name.
    ClaudePlugin(String),
    /// With how the user has last been seen to want it run.
    Project(Box<Proposal>, Mutex<Option<ServerRun>>),
    Nothing,
}

pub(crate) enum State {
    Starting,
    Ready(Listing),
    Failed(String),
    Off,
    /// With whether the user has put the question off.
    Unapproved(bool),
}

impl Server {
    pub(crate) fn new(
        name: String,
        source: Source,
        definition: Result<Definition, State>,
        shared: &Arc<ServerContext>,
    ) -> Arc<Self> {
        let server =
            Self { name, source, link: Mutex::default(), state: watch::Sender::new(State::Off) };
        server.redefine(definition, shared);
        server.into()
    }

    pub(crate) fn link(&self) -> Option<Arc<Link>> {
        self.link.lock().clone()
    }

    /// Returns the link that it had, which the caller disconnects.
    pub(crate) fn redefine(
        &self,
        definition: Result<Definition, State>,
        shared: &Arc<ServerContext>,
    ) -> Option<Arc<Link>> {
        let mut held = self.link.lock();
        let (link, state) = match definition {
            Ok(definition) => (Some(Link::new(definition, shared)), State::Starting),
            Err(state) => (None, state),
        };
        self.state.send_replace(state);
        let former = std::mem::replace(&mut *held, link);
        former.inspect(|link| link.tools_changed.notify_one())
    }

    /// It lasts for as long as its link does. `names` are those of all the project's servers.
    pub(crate) async fn keep_listed(self: Arc<Self>, names: Vec<String>) {
        let Some(link) = self.link() else { return };
        let is_own =
            |held: &Option<Arc<Link>>| held.as_ref().is_some_and(|it| Arc::ptr_eq(it, &link));
        while is_own(&self.link()) {
            let listed = link.list(&names).await.map_or_else(State::Failed, State::Ready);
            if is_own(&self.link()) {
                self.state.send_replace(listed);
            }
            let next = Instant::now() + RELIST_PAUSE;
            link.tools_changed.notified().await;
            tokio::time::sleep_until(next).await;
        }
    }

    pub(crate) async fn settled(&self) {
        let _ = self.state.subscribe().wait_for(|state| !matches!(state, State::Starting)).await;
    }

    pub(crate) fn info(&self) -> ServerInfo {
        let link = self.link();
        let transport = link.as_ref().map(|link| match link.definition.transport {
            Transport::Http(_) => "http",
            Transport::Stdio { place: Place::Folder(_), .. } => "stdio",
            Transport::Stdio { place: Place::Sandbox { .. }, .. } => "sandbox",
            Transport::Stdio { place: Place::Package(_), .. } => "package",
        });
        let (name, transport) = (self.name.clone(), transport.map(Into::into));
        let info = ServerInfo { name, transport, ..ServerInfo::default() };
        match &*self.state.borrow() {
            State::Starting => info,
            State::Off => ServerInfo { state: ServerState::Off, ..info },
            State::Unapproved(_) => ServerInfo { state: ServerState::Unapproved, ..info },
            State::Failed(problem) => {
                ServerInfo { state: ServerState::Failed, problem: Some(problem.clone()), ..info }
            }
            State::Ready(Listing { protocol, tools, left_out, .. }) => {
                let ending = link.and_then(|link| link.ending());
                ServerInfo {
                    state: if ending.is_some() { ServerState::Failed } else { ServerState::Ready },
                    problem: ending,
                    protocol: Some(protocol.clone()),
                    tools: tools.iter().map(|tool| tool.spec.name.clone()).collect(),
                    left_out: left_out.clone(),
                    ..info
                }
            }
        }
    }
}
