//! `clat plugin`.

mod author;
mod claude;
mod install;
mod market;
mod render;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clat_exec::Exit;
use clat_market::{Candidate, ClaudeSource, Store};
use clat_runtime::PackageSet;
use serde_json::Value;

use crate::print;

const MAX_CONFIG_BYTES: usize = 64 << 10;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show each plugin, built in or not, and whether it works
    List {
        /// Print them as JSON, with their tools, commands and capabilities
        #[arg(long)]
        json: bool,
    },
    /// Install a plugin from a market, a folder, a .clatpkg or a git URL
    Install {
        /// A market's id for it, a path, or the git URL of one in Claude Code's format
        source: String,
        #[command(flatten)]
        terms: install::Terms,
    },
    /// Update a plugin. With none named, all that came from a market
    Update {
        /// A market's id for it, or a path
        source: Option<String>,
        #[command(flatten)]
        terms: install::Terms,
    },
    /// Go back to the version before, with the settings that it had
    Rollback {
        /// The plugin's id
        id: String,
    },
    /// Replace an installed plugin's settings
    #[command(mut_group("Settings", |group| group.required(true)))]
    Configure {
        /// The plugin's id
        id: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Switch plugins off. Their sessions still open
    Disable {
        /// The plugins' ids
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Switch plugins on again
    Enable {
        /// The plugins' ids
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Remove installed plugins
    #[command(alias = "remove")]
    Uninstall {
        /// The plugins' ids
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Check a folder or a .clatpkg, and show what it offers and may do
    Inspect {
        #[arg(default_value = ".")]
        path: PathBuf,
        /// Print that as JSON
        #[arg(long)]
        json: bool,
    },
    /// Add, search and audit markets, or run one
    #[command(subcommand)]
    Market(market::Command),
    #[command(flatten)]
    Author(author::Command),
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub(crate) struct Settings {
    /// The plugin's settings, as a JSON object
    #[arg(long, value_name = "JSON")]
    config_json: Option<String>,
    /// The same from a file, which keeps a key out of your shell's history
    #[arg(long, value_name = "FILE")]
    config_file: Option<PathBuf>,
}

pub(crate) fn run(command: Command) -> Result<Exit> {
    let store = store()?;
    let exit = act(&store, command);
    clat_exec::warn(store.take_notices());
    exit
}

/// What a start of CLAT gets.
pub(crate) fn package_set() -> PackageSet {
    // Whatever is wrong with the root is reported as the project opens.
    store().map_or_else(|_| clat_bundle::packages().into(), |store| store.package_set())
}

pub(crate) fn store() -> Result<Store> {
    Store::open(&crate::storage_root()?, clat_bundle::packages(), crate::local::owners())
}

fn act(store: &Store, command: Command) -> Result<Exit> {
    match command {
        Command::List { json } => {
            let others = claude::store()?
                .list()
                .inspect_err(|error| clat_exec::warn(vec![format!("{error}.")]));
            let plugins = [store.list(), others.unwrap_or_default()].concat();
            clat_exec::warn(store.problems());
            if json { crate::print_json(&plugins)? } else { print(&render::plugins(&plugins))? }
        }
        Command::Install { source, terms } => install::install(store, &source, &terms)?,
        Command::Update { source, terms } => install::update(store, source.as_deref(), &terms)?,
        Command::Rollback { id } | Command::Configure { id, .. }
            if claude::store()?.get(&id)?.is_some() =>
        {
            anyhow::bail!(
                "{id} is in Claude Code's format, so CLAT keeps neither settings nor an earlier version of it"
            );
        }
        Command::Rollback { id } => {
            let [now, before] = store.rollback(&id)?;
            print(&format!(
                "{id} is at {now} from the next start. Another rollback returns to {before}.\n"
            ))?;
            market::warn_about(store, &id)?;
        }
        Command::Configure { id, settings } => {
            store.configure(&id, settings.read()?.unwrap_or_default())?;
            print(&format!("{id} has those settings from the next start.\n"))?;
        }
        Command::Disable { ids } => {
            switch(store, ids.clone(), false)?;
            print(&format!("Off from the next start: {}\n", ids.join(", ")))?;
        }
        Command::Enable { ids } => {
            switch(store, ids.clone(), true)?;
            print(&format!("On from the next start: {}\n", ids.join(", ")))?;
        }
        Command::Uninstall { ids } => {
            let mut packages = ids.clone();
            let others = claude::take_own(&mut packages)?;
            store.uninstall(&packages)?;
            others.iter().try_for_each(|id| claude::store()?.uninstall(id))?;
            print(&format!("Uninstalled {}.\n", ids.join(", ")))?;
        }
        Command::Inspect { path, json: false } if ClaudeSource::is_one(&path.to_string_lossy()) => {
            claude::inspect(&path.to_string_lossy())?
        }
        Command::Inspect { path, json } => {
            let inspection = Candidate::open(&path)?.inspect()?;
            if json {
                crate::print_json(&inspection)?
            } else {
                print(&render::inspection(&inspection))?
            }
        }
        Command::Market(command) => return market::run(store, command),
        Command::Author(command) => return author::run(store, command),
    }
    Ok(Exit::Success)
}

fn switch(store: &Store, mut ids: Vec<String>, on: bool) -> Result<()> {
    let others = claude::take_own(&mut ids)?;
    store.switch(&ids, on)?;
    others.iter().try_for_each(|id| claude::store()?.switch(id, on))
}

impl Settings {
    fn read(&self) -> Result<Option<Value>> {
        let text = match (&self.config_file, &self.config_json) {
            (Some(file), _) => {
                clat_exec::read_file(file, MAX_CONFIG_BYTES).map_err(anyhow::Error::msg)?
            }
            (None, Some(json)) => json.clone(),
            (None, None) => return Ok(None),
        };
        ensure!(text.len() <= MAX_CONFIG_BYTES, "the settings are over the limit of 64 KiB");
        serde_json::from_str(&text).context("the settings are not JSON")
    }
}
