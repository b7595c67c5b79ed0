//! Knows where a session's servers listen, and publishes those of lasting jobs to the user.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::sync::CancellationToken;

use super::entrance::tcp_socket;
use super::network::Network;
use super::ports;
use super::pump::pump;
use crate::Refusal;
use crate::connections::Connections;

const MAX_PUBLISHED: usize = 32;
/// No call tells that a server has closed, so after this long the kernel is asked again.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Servers {
    /// The ports of the sandbox's loopback, each with when it was last known to be listened on.
    inside: HashMap<u16, Instant>,
    /// The user's ports on which a job with the whole network listens, until it has ended.
    outside: HashMap<u16, CancellationToken>,
    /// By the port inside.
    published: HashMap<u16, Published>,
}

struct Published {
    at: u16,
    /// Where the server has last listened.
    target: Arc<Mutex<SocketAddr>>,
    ended: CancellationToken,
}

impl Servers {
    /// `process` is the folder in `/proc` of one in the sandbox.
    pub(super) fn is_inside(&mut self, port: u16, process: &Path) -> bool {
        if self.inside.get(&port).is_some_and(|seen| seen.elapsed() > TRUSTED_FOR) {
            let listening = ports::listening(process);
            self.inside
                .retain(|port, seen| listening.contains(port) || seen.elapsed() < TRUSTED_FOR);
            self.inside.entry(port).and_modify(|seen| *seen = Instant::now());
        }
        self.inside.contains_key(&port)
    }

    pub(super) fn is_outside(&self, port: u16) -> bool {
        self.outside.get(&port).is_some_and(|ended| !ended.is_cancelled())
    }

    pub(super) fn is_published_at(&self, port: u16) -> bool {
        self.published.values().any(|it| it.at == port && !it.ended.is_cancelled())
    }

    pub(super) fn note_inside(&mut self, port: u16) {
        self.inside.insert(port, Instant::now());
    }

    pub(super) fn note_outside(&mut self, port: u16, job: &Connections) {
        self.outside.retain(|_, ended| !ended.is_cancelled());
        self.outside.insert(port, job.ended.clone());
        job.published.lock().insert(port);
    }

    pub(super) fn publish(
        &mut self,
        target: SocketAddr,
        process: &Path,
        job: &Connections,
        network: &Arc<Network>,
    ) -> io::Result<()> {
        let port = target.port();
        if self.published.len() >= MAX_PUBLISHED {
            let listening = ports::listening(process);
            self.published
                .iter()
                .filter(|(it, _)| !listening.contains(it))
                .for_each(|(_, it)| it.ended.cancel());
        }
        self.published.retain(|_, it| !it.ended.is_cancelled());
        if let Some(published) = self.published.get(&port) {
            *published.target.lock() = target;
            return Ok(());
        } else if self.published.len() >= MAX_PUBLISHED {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        // The user's own server may have only one of localhost's two addresses.
        let wanted = if ports::is_users(port) { 0 } else { port };
        let first = listen(Ipv4Addr::LOCALHOST.into(), wanted)
            .or_else(|_| listen(Ipv4Addr::LOCALHOST.into(), 0))?;
        let at = first.local_addr()?.port();
        let published =
            Published { at, target: Arc::new(target.into()), ended: job.ended.child_token() };
        for listener in [first].into_iter().chain(listen(Ipv6Addr::LOCALHOST.into(), at)) {
            let serving = serve(listener, Arc::clone(&published.target), Arc::clone(network));
            tokio::spawn(published.ended.clone().run_until_cancelled_owned(serving));
        }
        self.published.insert(port, published);
        job.published.lock().insert(at);
        job.tell(Refusal::Published { port, at });
        Ok(())
    }
}

fn listen(address: IpAddr, port: u16) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind((address, port).into())?;
    socket.listen(1024)
}

async fn serve(listener: TcpListener, target: Arc<Mutex<SocketAddr>>, network: Arc<Network>) {
    loop {
        let Ok((visitor, _)) = listener.accept().await else {
            tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
            continue;
        };
        let (target, network) = (*target.lock(), Arc::clone(&network));
        tokio::spawn(async move {
            match connect_inside(&network, target).await {
                Ok(server) => pump(visitor, server).await,
                Err(error) => tracing::debug!(%error, "a published port did not answer"),
            }
        });
    }
}

/// The kernel takes an unspecified address for the loopback.
async fn connect_inside(network: &Network, target: SocketAddr) -> io::Result<TcpStream> {
    tcp_socket(network, target.ip())?.connect(target).await
}
