//! The terminal interface's [`Port`] onto a DeepSeek Harness (DSH) web host. Sessions, tools
//! and permissions are all the host's, and nothing of CLAT's own state is opened.
//!
//! `host` makes calls. `follower` reads what the host pushes into the `mirror` of the open
//! session, which `translate` turns into the protocol's events.

mod commands;
mod follower;
mod host;
mod last_session;
mod mirror;
mod port;
mod questions;
mod translate;
mod views;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clat_protocol::{PortError, RunEvent};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use self::host::Host;
use self::mirror::Mirror;

pub struct Launch {
    /// Of the host, on loopback.
    pub url: String,
    /// Canonical. New sessions work there.
    pub project: String,
    /// CLAT's storage root, for the id of the last session.
    pub root: PathBuf,
    pub session: Opening,
}

pub enum Opening {
    New,
    Last,
    /// An id, or the start of one.
    Id(String),
}

pub struct DshPort {
    launch: Launch,
    link: Arc<Link>,
    events: tokio::sync::Mutex<mpsc::UnboundedReceiver<RunEvent>>,
    /// It starts once the session's history has been read, so that what is live comes after that.
    follower: Mutex<Option<AbortOnDropHandle<()>>>,
    /// Images as parts of a prompt, by their drafts' ids.
    drafts: Mutex<HashMap<String, Value>>,
}

struct Link {
    host: Host,
    mirror: Mutex<Mirror>,
    events: mpsc::UnboundedSender<RunEvent>,
}

impl DshPort {
    pub fn new(launch: Launch) -> Result<Self, PortError> {
        let (sender, events) = mpsc::unbounded_channel();
        let host = Host::new(&launch.url, &launch.project)?;
        let link = Arc::new(Link { host, mirror: Mutex::default(), events: sender });
        let (follower, drafts) = Default::default();
        Ok(Self { launch, link, events: events.into(), follower, drafts })
    }

    async fn open_session(&self, opening: &Opening) -> Result<String, PortError> {
        let (host, Launch { project, root, .. }) = (&self.link.host, &self.launch);
        let id = match opening {
            Opening::New => {
                let made = host.call("workspace.create", json!({ "path": project })).await?;
                let place = json!({ "workspaceId": made["workspace"]["workspaceId"] });
                string(&host.call("session.create", place).await?["sessionId"])
            }
            Opening::Last => {
                let none =
                    || PortError("`clat dsh` has had no session yet; start one first".into());
                self.find(&last_session::read(root).ok_or_else(none)?).await?
            }
            Opening::Id(start) => self.find(start).await?,
        };
        let has_boundary =
            |entries: &[Value]| entries.iter().any(|entry| mirror::is_boundary(&entry["event"]));
        let (entries, projections) = host.history(&id, has_boundary).await?;
        let mut mirror = Mirror::new(&id, &entries, &projections);
        mirror.model =
            host.call("session.models", json!({ "sessionId": id })).await?["current"].take();
        let listed = host.call("commands/list", json!({ "args": { "agentId": id } })).await;
        mirror.commands = commands::catalogue(&listed.unwrap_or_default());
        if !matches!(opening, Opening::New) {
            last_session::write(root, &id);
        }
        *lock(&self.follower) = None;
        self.link.withdraw_questions();
        *self.link.mirror() = mirror;
        Ok(id)
    }

    async fn find(&self, start: &str) -> Result<String, PortError> {
        let sessions = self.link.host.sessions().await?;
        let ids = sessions.iter().map(|session| string(&session["sessionId"]));
        let fits = |id: &String| {
            id.starts_with(start) || id.trim_start_matches("session-").starts_with(start)
        };
        match &ids.filter(fits).collect::<Vec<_>>()[..] {
            ids if ids.iter().any(|id| id == start) => Ok(start.into()),
            [id] => Ok(id.clone()),
            [] => Err(PortError(format!(
                "DSH has no session {start:?}; pick one with --resume or /resume"
            ))),
            _ => Err(PortError(format!(
                "several sessions begin with {start:?}; give more of the id"
            ))),
        }
    }
}

impl Link {
    /// A call about the open session.
    async fn call(&self, method: &str, mut payload: Value) -> Result<Value, PortError> {
        payload["sessionId"] = self.session_id().into();
        self.host.call(method, payload).await
    }

    fn session_id(&self) -> String {
        self.mirror().id.clone()
    }

    fn emit(&self, events: impl IntoIterator<Item = RunEvent>) {
        events.into_iter().for_each(|event| drop(self.events.send(event)));
    }

    /// The host asks again, on the next connection, whatever still waits.
    fn withdraw_questions(&self) {
        let asked = std::mem::take(&mut self.mirror().asked);
        self.emit(asked.into_keys().map(|id| RunEvent::FormResolved { id, actor: None }));
    }

    fn mirror(&self) -> MutexGuard<'_, Mirror> {
        lock(&self.mirror)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn number(value: &Value) -> u64 {
    // A delay may have a fraction.
    value.as_f64().unwrap_or_default() as u64
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
