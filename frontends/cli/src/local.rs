//! Opens a project in this process, for any frontend.

use std::path::Path;
use std::sync::Arc;

use clat_commands::{COMMAND_NAMES, Client};
use clat_profiles::ModelBook;
use clat_protocol::{Account, ClientOptions, Command, Error, Mode, SessionChoice};
use clat_runtime::{
    Owners, PackageSet, Reach, Router, Runtime, RuntimeSetup, Storage, WorkspaceSetup,
};

pub(crate) struct Local {
    pub(crate) client: Client,
    pub(crate) router: Arc<Router>,
}

pub(crate) fn runtime(
    storage: Storage,
    plugins: PackageSet,
    client: ClientOptions,
) -> Result<Runtime, Error> {
    Runtime::new(storage, RuntimeSetup::new(plugins, client, COMMAND_NAMES))
}

/// What a folder has for agents, whether or not it is trusted.
pub(crate) async fn account(storage: Storage, folder: &Path) -> Result<Account, Error> {
    let client = ClientOptions::interactive("clat");
    runtime(storage, crate::plugin::package_set(), client)?.account(folder).await
}

/// The names that no package may take.
pub(crate) fn owners() -> Owners {
    clat_runtime::owners(COMMAND_NAMES)
}

pub(crate) async fn open(
    runtime: &Runtime,
    folder: &Path,
    setup: WorkspaceSetup,
    choice: SessionChoice,
    reach: Reach,
) -> Result<Local, Error> {
    let (router, session) = Router::start(runtime, folder, setup, choice, reach).await?;
    // The session works without it, so only what needs it fails.
    if let Err(error) = router.listen() {
        tracing::info!(%error, "no other process can attach");
    }
    let client = Client::new(router.clone(), session, Some(ModelBook::new(runtime.root().clone())));
    Ok(Local { client, router })
}

pub(crate) async fn set_mode(client: &Client, mode: Option<Mode>) -> Result<(), Error> {
    if let Some(mode) = mode {
        client.session().command(Command::SetMode(mode)).await?;
    }
    Ok(())
}

pub(crate) fn session_choice(id: Option<String>, continue_latest: bool) -> SessionChoice {
    match id {
        Some(id) => SessionChoice::Id(id),
        None if continue_latest => SessionChoice::Latest,
        None => SessionChoice::New,
    }
}
