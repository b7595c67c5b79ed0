//! The relay: the only way into and out of a session's network namespace.
//!
//! The namespace has nothing but a loopback. When a command connects to a host that it may reach,
//! CLAT makes that connection outside, joins the command's socket to one of its own inside, and
//! carries the bytes. So a fault here can fail a connection, but cannot open the network.

mod dial;
mod entrance;
mod names;
mod network;
mod ports;
mod proxy;
mod pump;
mod request;
mod servers;

use std::fs;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketType};
use tokio::net::UdpSocket;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::dial::{Remote, is_loopback};
use self::entrance::Entrance;
use self::names::Names;
pub(super) use self::network::Network;
use self::servers::Servers;
use super::steps::Steps;
use super::{mounts, supervisor};
use crate::connections::Connections;
use crate::shell::Shell;

/// Where a resolver also asks that has no configuration.
const NAME_SERVER: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 53);
/// In the commands' `/dev`, the files that they get in place of those in `/etc`.
const FILES: &str = ".network";
/// How long a `connect` that is not meant to block waits for the host all the same. Within it, the
/// program gets the host's own error and no delay.
const MAX_BLOCKING: Duration = Duration::from_millis(400);

pub(super) struct Relay {
    network: Arc<Network>,
    names: Arc<Mutex<Names>>,
    servers: Mutex<Servers>,
    replaced: Vec<&'static str>,
    /// Ends the name server and the connections with the session.
    closing: DropGuard,
}

impl Relay {
    pub(super) fn start(network: Network, devices: &OwnedFd) -> io::Result<Arc<Self>> {
        let folder = Path::new("/proc/self/fd").join(devices.as_raw_fd().to_string()).join(FILES);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("resolv.conf"), format!("nameserver {}\n", NAME_SERVER.0))?;
        let mut replaced = vec!["resolv.conf"];
        if let Some(hosts) = local_hosts(&fs::read("/etc/hosts").unwrap_or_default()) {
            fs::write(folder.join("hosts"), hosts)?;
            replaced.push("hosts");
        }

        let socket = network.socket(AddressFamily::INET, SocketType::DGRAM)?;
        rustix::net::bind(&socket, &SocketAddr::from(NAME_SERVER))?;
        let own = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let (names, closing) =
            (Arc::new(Mutex::new(Names::new(own.trim()))), CancellationToken::new());
        let serving = serve_names(socket.into(), Arc::clone(&names));
        supervisor::runtime()?.spawn(closing.clone().run_until_cancelled_owned(serving));
        let (network, closing) = (network.into(), closing.drop_guard());
        Ok(Arc::new(Self { network, names, servers: Mutex::default(), replaced, closing }))
    }

    /// Readies a command whose connections are relayed.
    pub(super) fn prepare(&self, shell: &mut Shell, steps: &mut Steps) -> io::Result<()> {
        shell
            .environment
            .retain(|name, _| !proxy::VARIABLES.iter().any(|it| name.eq_ignore_ascii_case(it)));
        for name in &self.replaced {
            mounts::replace(
                &Path::new("/etc").join(name),
                &Path::new("/dev").join(FILES).join(name),
                steps,
            )?;
        }
        Ok(())
    }

    /// Whether a connection is the sandbox's own affair. One to a port that nobody listens on is,
    /// so that a command which waits for its server raises no question.
    pub(super) fn is_inside(
        &self,
        destination: SocketAddr,
        process: &Path,
        job: &Connections,
    ) -> bool {
        if !is_loopback(destination.ip()) {
            return false;
        }
        let (port, mut servers) = (destination.port(), self.servers.lock());
        if servers.is_inside(port, process) || servers.is_published_at(port) {
            return true;
        }
        !(servers.is_outside(port)
            || job.is_allowed(&dial::connection_to(destination))
            || ports::is_users(port))
    }

    /// Connects a command's `socket` to a host outside, and returns what its `connect` is to return.
    /// `is_waiting` fails once that call has been given up.
    pub(super) async fn connect(
        self: &Arc<Self>,
        socket: OwnedFd,
        destination: SocketAddr,
        job: &Arc<Connections>,
        is_waiting: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let mut dialing = tokio::spawn(Arc::clone(self).dial(destination, Arc::clone(job)));
        // Holding a program through a question keeps its own timeouts from running out. A lasting
        // job is not held, as its visitors would wait too.
        let has_blocked_enough = async {
            tokio::time::sleep(MAX_BLOCKING).await;
            while !job.publishes && *job.is_deciding.borrow() {
                tokio::time::sleep(MAX_BLOCKING).await;
            }
        };
        let may_block = !fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK);
        let remote = tokio::select! {
            remote = &mut dialing => Some(remote.unwrap_or(Err(Errno::IO))?),
            () = has_blocked_enough, if !may_block => None,
        };
        is_waiting()?;
        let entrance = Entrance::open(&self.network, socket, remote.is_none()).await;
        let entrance =
            entrance.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
        let outcome = entrance.outcome;
        let carrying = async move {
            let remote = match remote {
                Some(remote) => remote,
                None => dialing.await??,
            };
            remote.carry(entrance.accept().await?).await
        };
        let carrying = self.closing.token().clone().run_until_cancelled_owned(carrying);
        tokio::spawn(async {
            if let Some(Err(error)) = carrying.await {
                tracing::debug!(%error, "a connection was not relayed");
            }
        });
        outcome
    }

    pub(super) fn note_server(&self, address: SocketAddr, process: &Path, job: &Connections) {
        let mut servers = self.servers.lock();
        servers.note_inside(address.port());
        if job.publishes
            && let Err(error) = servers.publish(address, process, job, &self.network)
        {
            tracing::warn!(%error, "a job's port was not published");
        }
    }

    /// For a job that has the user's own network.
    pub(super) fn note_server_outside(&self, port: u16, job: &Connections) {
        self.servers.lock().note_outside(port, job);
    }

    /// It waits for as long as the job's question about that host does.
    async fn dial(
        self: Arc<Self>,
        destination: SocketAddr,
        job: Arc<Connections>,
    ) -> Result<Remote> {
        let name = self.names.lock().name_of(destination.ip()).map(String::from);
        let is_own =
            is_loopback(destination.ip()) && self.servers.lock().is_outside(destination.port());
        match name {
            Some(name) => dial::by_name(name, destination.port(), &job).await,
            None if is_own => dial::on_loopback(destination).await,
            None => dial::by_address(destination, &job).await,
        }
    }
}

async fn serve_names(socket: std::net::UdpSocket, names: Arc<Mutex<Names>>) -> io::Result<()> {
    let (socket, mut query) = (UdpSocket::from_std(socket)?, [0; 512]);
    loop {
        let (length, asker) = socket.recv_from(&mut query).await?;
        let reply = names.lock().reply_to(&query[..length]);
        if let Some(reply) = reply
            && let Err(error) = socket.send_to(&reply, asker).await
        {
            tracing::debug!(%error, "a name's address was not sent");
        }
    }
}

/// The lines for the loopback, so that every other host is known by its name. None if they are all.
fn local_hosts(file: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(file);
    let is_local = |line: &&str| {
        let address = line.split_whitespace().next().and_then(|word| word.parse::<IpAddr>().ok());
        address.is_none_or(is_loopback) || line.contains("ip6-")
    };
    let local: String = text.split_inclusive('\n').filter(is_local).collect();
    (local != text).then_some(local)
}
