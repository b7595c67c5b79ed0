//! `clat serve`: the facade over HTTP on loopback, and the workbench that uses it.
//!
//! `guard` stands before every route. `methods` are calls into the facade, and `hub` hands
//! its events to every subscriber in one order. No policy is here.

mod assets;
mod drafts;
mod fault;
mod frames;
mod guard;
mod hub;
mod markup;
mod methods;
mod receipts;
mod routes;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use clat_app::Project;
use clat_app::remote::Remote;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use self::drafts::Drafts;
pub use self::guard::{Credentials, new_token};
use self::hub::Hub;

/// For responses that are under way as the server stops.
const FAREWELL: Duration = Duration::from_secs(1);
/// Each holds a whole image in memory.
const MAX_DOWNLOADS: usize = 4;

/// Read-only listings that only the composition root can make. An error is for the user.
pub trait Catalogue: Send + Sync {
    fn plugins(&self) -> BoxFuture<'_, Result<Value, String>>;

    fn markets(&self) -> BoxFuture<'_, Result<Value, String>>;
}

struct Server {
    project: Arc<Project>,
    remote: Arc<Remote>,
    hub: Arc<Hub>,
    credentials: Credentials,
    catalogue: Box<dyn Catalogue>,
    drafts: Drafts,
    /// One message at a time, so that a repeat finds the receipt of the first.
    admission: tokio::sync::Mutex<()>,
    downloads: Arc<Semaphore>,
}

/// Serves until `stop`, then cancels what is running and closes the project.
pub async fn serve(
    project: Project,
    remote: Remote,
    listener: TcpListener,
    credentials: Credentials,
    catalogue: Box<dyn Catalogue>,
    stop: impl Future,
) -> io::Result<()> {
    project.attend_forms();
    project.start_servers();
    let (project, closed) = (Arc::new(project), CancellationToken::new());
    let remote = Arc::new(remote);
    let hub = Hub::start(&project, &remote);
    let chats = tokio::spawn({
        let (project, remote) = (Arc::clone(&project), Arc::clone(&remote));
        async move { remote.serve(&project).await }
    });
    let server = Server {
        project: Arc::clone(&project),
        remote,
        hub,
        credentials,
        catalogue,
        drafts: Drafts::default(),
        admission: Default::default(),
        downloads: Semaphore::new(MAX_DOWNLOADS).into(),
    };
    let service = routes::router(server.into()).into_make_service_with_connect_info::<SocketAddr>();
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    let mut serving = tokio::spawn(
        axum::serve(listener, service)
            .with_graceful_shutdown(closed.clone().cancelled_owned())
            .into_future(),
    );

    let served = tokio::select! {
        _ = stop => Ok(()),
        ended = &mut serving => ended.map_err(io::Error::other).flatten(),
    };
    let saved = project.close().await.map_err(io::Error::other);
    closed.cancel();
    if !serving.is_finished() {
        let _ = tokio::time::timeout(FAREWELL, serving).await;
    }
    let _ = chats.await;
    served.and(saved)
}
