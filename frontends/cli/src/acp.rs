//! The flags of `clat acp`, and its wiring.

use anyhow::Result;
use clat_acp::Launch;
use clat_app::{ModelBook, Setup};
use clat_exec::Exit;

use crate::flags;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Trust each folder that the editor opens, without being asked
    #[arg(long)]
    trust: bool,
    #[command(flatten)]
    model: flags::ModelChoice,
}

pub(crate) fn run(Arguments { trust, model }: Arguments) -> Result<Exit> {
    let (storage_root, stop) = (crate::storage_root()?, crate::signals::interrupt()?);
    let root = storage_root.clone();
    let setup = move || {
        let route = ModelBook::open(&root)?.route_or_unset(model.name.as_deref())?;
        let mut setup = Setup::new("clat acp", crate::plugin::lineup(), route);
        setup.model_choice.clone_from(&model.name);
        Ok(setup)
    };
    let launch = Launch { storage_root, setup: Box::new(setup), trusts_all: trust };
    crate::block_on(async { Ok(clat_acp::serve(launch, stop).await.map(|()| Exit::Success)?) })
}
