//! The flags of `clat acp`, and its wiring.

use anyhow::Result;
use clat_acp::Launch;
use clat_app::Setup;
use clat_app::model::ModelBook;
use clat_exec::Exit;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Trust each folder that the editor opens, without being asked
    #[arg(long)]
    trust: bool,
    /// Use this profile, or this model id on the usual server
    #[arg(long, short, value_name = "NAME")]
    model: Option<String>,
}

pub(crate) fn run(Arguments { trust, model }: Arguments) -> Result<Exit> {
    let (storage_root, stop) = (crate::storage_root()?, crate::signals::interrupt()?);
    let root = storage_root.clone();
    let setup = move || {
        let route = ModelBook::open(&root)?.route_or_unset(model.as_deref())?;
        Ok(Setup { model_choice: model.clone(), ..Setup::new(crate::plugin::lineup(), route) })
    };
    let launch = Launch { storage_root, setup: Box::new(setup), trusts_all: trust };
    crate::block_on(async { Ok(clat_acp::serve(launch, stop).await.map(|()| Exit::Success)?) })
}
