//! What is fixed for as long as a project is open.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clat_host::Host;
use clat_journal::Sessions;
use clat_mcp::Servers;
use clat_permission::Fence;
use clat_protocol::ServerInfo;
use clat_storage::StorageRoot;

use crate::Error;
use crate::drafts::Drafts;
use crate::forms::Forms;
use crate::subscribers::Subscribers;

pub(crate) struct Kernel {
    pub(crate) project: String,
    pub(crate) is_trusted: AtomicBool,
    pub(crate) frontend: String,
    pub(crate) root: StorageRoot,
    pub(crate) host: Host,
    pub(crate) servers: Servers,
    pub(crate) fence: Arc<Fence>,
    /// Each session gets a process service of its own from these.
    pub(crate) processes: clat_process::Settings,
    pub(crate) drafts: Drafts,
    pub(crate) instructions: Arc<str>,
    pub(crate) sessions: Sessions,
    pub(crate) subscribers: Arc<Subscribers>,
    pub(crate) forms: Arc<Forms>,
}

impl Kernel {
    /// What is wrong with the plugins and the MCP servers.
    pub(crate) fn troubles(&self) -> Vec<String> {
        let known = self.host.left_out.iter().chain(&self.servers.problem).cloned();
        known.chain(self.servers.infos().iter().flat_map(ServerInfo::troubles)).collect()
    }

    /// Does work that waits for the disk, off the thread that frontends draw on.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let kernel = Arc::clone(self);
        tokio::task::spawn_blocking(move || work(&kernel)).await.map_err(|_| Error::Closed)?
    }
}
