//! `clat serve`: a workspace's sessions over HTTP on loopback, and the workbench that uses them.
//!
//! `guard` stands before every route. `methods` are calls on a session's handle, and `stream`
//! turns its events into frames for one connection. No policy is here.

mod assets;
mod drafts;
mod fault;
mod frames;
mod guard;
mod markup;
mod methods;
mod receipts;
mod routes;
mod sessions;
mod stream;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use clat_chat::Remote;
use clat_commands::Client;
use clat_profiles::ModelBook;
use clat_protocol::{Error, Rule, RunEvent};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, broadcast};
use tokio_util::sync::CancellationToken;

use self::drafts::Drafts;
use self::frames::Frame;
pub use self::guard::{Credentials, new_token};
use self::receipts::MessageIds;
use self::sessions::Sessions;

/// For responses that are under way as the server stops.
const FAREWELL: Duration = Duration::from_secs(1);
/// Each holds a whole image in memory.
const MAX_DOWNLOADS: usize = 4;
const MAX_ANNOUNCEMENTS: usize = 256;

/// What is installed or saved, which only the composition root can reach. An error is for the user.
pub trait Catalogue: Send + Sync {
    fn plugins(&self) -> BoxFuture<'_, Result<Value, String>>;

    fn markets(&self) -> BoxFuture<'_, Result<Value, String>>;

    fn rules(&self) -> Result<Vec<Rule>, Error>;

    fn remove_rule(&self, rule: &Rule) -> Result<(), Error>;
}

/// What the composition root gives the server.
pub struct Setup {
    pub client: Client,
    pub profiles: ModelBook,
    pub remote: Remote,
    pub credentials: Credentials,
    pub catalogue: Box<dyn Catalogue>,
}

struct Server {
    client: Arc<Client>,
    sessions: Sessions,
    profiles: ModelBook,
    remote: Remote,
    credentials: Credentials,
    catalogue: Box<dyn Catalogue>,
    drafts: Drafts,
    message_ids: MessageIds,
    /// Frames for every connection, whichever session it follows.
    announcements: broadcast::Sender<Frame>,
    downloads: Arc<Semaphore>,
}

/// Serves until `stop`, then cancels what is running and closes the workspace.
pub async fn serve(setup: Setup, listener: TcpListener, stop: impl Future) -> io::Result<()> {
    let (server, closed) = (Arc::new(Server::new(setup)), CancellationToken::new());
    let chats = tokio::spawn(Arc::clone(&server).serve_chats(closed.clone()));
    let router = routes::router(Arc::clone(&server));
    let listener = listener.tap_io(|stream| {
        if let Err(error) = stream.set_nodelay(true) {
            tracing::debug!(%error, "a connection keeps its delay");
        }
    });
    let serving = axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>());
    let serving = serving.with_graceful_shutdown(closed.clone().cancelled_owned());
    let mut serving = tokio::spawn(serving.into_future());

    let served = tokio::select! {
        _ = stop => Ok(()),
        ended = &mut serving => ended.map_err(io::Error::other).flatten(),
        never = server.sessions.release_unused() => never,
    };
    let saved = server.client.workspace().close().await.map_err(io::Error::other);
    closed.cancel();
    if !serving.is_finished() && tokio::time::timeout(FAREWELL, serving).await.is_err() {
        tracing::debug!("some responses were cut off");
    }
    served.and(saved).and(chats.await.map_err(io::Error::other))
}

impl Server {
    fn new(Setup { client, profiles, remote, credentials, catalogue }: Setup) -> Self {
        let client = Arc::new(client);
        Self {
            sessions: Sessions::new(Arc::clone(&client)),
            client,
            profiles,
            remote,
            credentials,
            catalogue,
            drafts: Drafts::default(),
            message_ids: MessageIds::new(),
            announcements: broadcast::Sender::new(MAX_ANNOUNCEMENTS),
            downloads: Semaphore::new(MAX_DOWNLOADS).into(),
        }
    }

    /// Tells every connection to ask for something again.
    fn announce(&self, kind: &str) {
        self.broadcast(Frame::notice(kind, json!({})));
    }

    fn broadcast(&self, frame: Frame) {
        // It fails only while nobody is connected.
        self.announcements.send(frame).ok();
    }

    async fn serve_chats(self: Arc<Self>, closed: CancellationToken) {
        let warn = |message| self.broadcast(Frame::event(&RunEvent::Notice { message }));
        clat_chat::serve(&self.remote, &**self.client.workspace(), warn, closed.cancelled()).await;
    }
}
