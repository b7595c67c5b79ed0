//! The connection to one server. It is made again when it is next needed, if it has been lost.
//!
//! `initialize` is tried before `server/discover`, as probing first would start nearly every server
//! twice.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use clat_permission::Fence;
use clat_protocol::one_line;
use clat_storage::StorageRoot;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{RoleClient, ServiceError};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, Notify};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use url::Url;

use crate::client::Client;
use crate::definition::{Definition, Transport};
use crate::tail::Tail;

pub(crate) const MAX_MESSAGE_BYTES: usize = 4 << 20;
const MAX_REFUSAL_CHARS: usize = 4000;
const LAST_WORDS: Duration = Duration::from_millis(700);

/// What all of a project's servers share.
pub struct ServerContext {
    pub(crate) root: StorageRoot,
    pub(crate) fence: Arc<Fence>,
    pub(crate) processes: clat_process::Settings,
    pub(crate) tasks: TaskTracker,
    pub(crate) closing: CancellationToken,
}

impl ServerContext {
    pub fn new(root: StorageRoot, fence: Arc<Fence>, processes: clat_process::Settings) -> Self {
        Self {
            root,
            fence,
            processes,
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
        }
    }
}

pub(crate) struct Link {
    pub(crate) definition: Definition,
    pub(crate) shared: Arc<ServerContext>,
    pub(crate) tail: Arc<Tail>,
    pub(crate) tools_changed: Arc<Notify>,
    /// Held for a whole call, so that each of the server's requests has one call that it is for.
    connection: Mutex<Option<Connection>>,
}

pub(crate) struct Connection {
    pub(crate) service: RunningService<RoleClient, Client>,
    ended: CancellationToken,
    _stop: DropGuard,
}

type HttpError = StreamableHttpError<reqwest::Error>;

enum Failure {
    /// It may be of the generation that has no `initialize`.
    Refused(String),
    Other(String),
}

impl Link {
    pub(crate) fn new(definition: Definition, shared: &Arc<ServerContext>) -> Arc<Self> {
        let (tail, shared) = (Tail::new(&definition.secrets).into(), Arc::clone(shared));
        Arc::new(Self {
            definition,
            shared,
            tail,
            tools_changed: Arc::default(),
            connection: Mutex::default(),
        })
    }

    /// An error completes "the server failed: …".
    pub(crate) async fn connection(
        self: &Arc<Self>,
    ) -> Result<MappedMutexGuard<'_, Connection>, String> {
        let mut held = self.connection.lock().await;
        let connection = match held.take().filter(|held| !held.service.is_transport_closed()) {
            Some(connection) => connection,
            None => self.connect().await.map_err(|problem| self.tail.explain(&problem))?,
        };
        Ok(MutexGuard::map(held, |held| held.insert(connection)))
    }

    /// Why it is gone, if it has ended by itself since it was last used.
    pub(crate) fn ending(&self) -> Option<String> {
        let held = self.connection.try_lock().ok()?;
        let has_ended = held.as_ref()?.service.is_transport_closed();
        has_ended.then(|| self.tail.explain("it has ended, and starts again with its next call"))
    }

    /// Says goodbye, so that a remote server can free its session.
    pub(crate) async fn disconnect(&self) {
        if let Some(mut connection) = self.connection.lock().await.take()
            && let Err(error) = connection.service.close_with_timeout(LAST_WORDS).await
        {
            tracing::debug!(%error, "an MCP connection did not close well");
        }
    }

    /// Why a request failed, with what the server last said if it has ended.
    pub(crate) async fn explain(&self, connection: &Connection, error: ServiceError) -> String {
        let problem = match error {
            ServiceError::McpError(refusal) => {
                return one_line(&self.tail.masked(&refusal.message), MAX_REFUSAL_CHARS);
            }
            ServiceError::TransportSend(error)
                if matches!(self.definition.transport, Transport::Http(_)) =>
            {
                self.cause(&error)
            }
            ServiceError::TransportSend(_) | ServiceError::TransportClosed => {
                let _ = timeout(LAST_WORDS, connection.ended.cancelled()).await;
                "the connection has ended".into()
            }
            other => other.to_string(),
        };
        self.tail.explain(&problem)
    }

    /// Nearly every server takes `initialize`, so that is tried first.
    async fn connect(self: &Arc<Self>) -> Result<Connection, String> {
        let modern =
            ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
        let attempts = async {
            match self.attempt(ClientLifecycleMode::Initialize).await {
                Err(Failure::Refused(first)) => self.attempt(modern).await.map_err(|_| first),
                outcome => {
                    outcome.map_err(|(Failure::Refused(problem) | Failure::Other(problem))| problem)
                }
            }
        };
        let limit = self.definition.startup;
        let late = format!(
            "it did not answer within {} s{}",
            limit.as_secs(),
            self.definition.advice("startupSeconds")
        );
        timeout(limit, attempts).await.unwrap_or(Err(late))
    }

    async fn attempt(
        self: &Arc<Self>,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Connection, Failure> {
        let client = Client {
            granted: self.definition.granted.clone(),
            project: Url::from_file_path(self.shared.fence.project()).ok(),
            tools_changed: Arc::clone(&self.tools_changed),
            listener: Default::default(),
        };
        let (stop, ended) = (self.shared.closing.child_token(), CancellationToken::new());
        let unless_connected = stop.clone().drop_guard();
        let served = match &self.definition.transport {
            Transport::Http(remote) => {
                ended.cancel();
                client
                    .serve_with_lifecycle(
                        self.reach(remote).await.map_err(Failure::Other)?,
                        lifecycle,
                    )
                    .await
            }
            Transport::Stdio { words, variables, place } => {
                let streams = self.spawn(
                    (words.clone(), variables.clone(), place.clone()),
                    [stop, ended.clone()],
                );
                client.serve_with_lifecycle(streams.await.map_err(Failure::Other)?, lifecycle).await
            }
        };
        let is_remote = matches!(self.definition.transport, Transport::Http(_));
        Err(match served {
            Ok(service) => return Ok(Connection { service, ended, _stop: unless_connected }),
            Err(ClientInitializeError::JsonRpcError(refusal)) => {
                Failure::Refused(format!("it refused CLAT: {}", refusal.message))
            }

            Err(ClientInitializeError::TransportError { error, .. }) if is_remote => {
                match challenge(&error) {
                    Some(_) => Failure::Other(self.cause(&error)),
                    None => Failure::Refused(self.cause(&error)),
                }
            }
            Err(
                ClientInitializeError::TransportError { .. }
                | ClientInitializeError::ConnectionClosed(_),
            ) => {
                let _ = timeout(LAST_WORDS, ended.cancelled()).await;
                Failure::Other("it ended before it answered".into())
            }
            Err(other) => Failure::Other(other.to_string()),
        })
    }

    fn cause(&self, error: &DynamicTransportError) -> String {
        if let (Transport::Http(remote), Some(challenge)) =
            (&self.definition.transport, challenge(error))
        {
            if let Err(error) =
                self.logins(remote).change(|saved| saved.challenge = Some(challenge.into()))
            {
                tracing::debug!(%error, "a login challenge was not saved");
            }
            let name = &self.definition.name;
            return format!(
                "it wants a login; run `clat mcp login {name}`, or check the key in its `headers`"
            );
        }
        let outermost: &dyn Error = match error.error.downcast_ref::<HttpError>() {
            Some(StreamableHttpError::Client(error)) => error,
            _ => &*error.error,
        };
        let innermost = std::iter::successors(Some(outermost), |&error| error.source()).last();
        one_line(&innermost.unwrap_or(outermost).to_string(), 300)
    }
}

/// The `WWW-Authenticate` of a server that wants a login.
fn challenge(error: &DynamicTransportError) -> Option<&str> {
    match error.error.downcast_ref::<HttpError>()? {
        StreamableHttpError::Auth(_) => Some("Bearer"),
        other => other.auth_challenge(),
    }
}
