//! `clat plugin install` and `update`: find it, show what it may do, and commit.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clat_market::{Candidate, ClaudeSource, Market, Range, Request, Review, Store, Wanted};

use super::{Settings, claude, market, render};
use crate::print;
use crate::progress::Progress;

#[derive(clap::Args)]
pub(crate) struct Terms {
    /// Accept what it may do without being asked
    #[arg(long, short = 'y', alias = "yes")]
    accept_capabilities: bool,
    /// Let it stand in for this built-in
    #[arg(long, value_name = "ID")]
    replace: Vec<String>,
    #[command(flatten)]
    settings: Settings,
    /// The versions to choose from, such as 1.2.3 or ^1.2
    #[arg(long, value_name = "RANGE")]
    version: Option<Range>,
    /// The market to take it from, by its id or address
    #[arg(long, value_name = "MARKET")]
    market: Option<String>,
    /// The plugin to take from a marketplace in Claude Code's format; give it once for each
    #[arg(long = "plugin", value_name = "NAME")]
    plugins: Vec<String>,
    /// Install it though the market has an advisory against it
    #[arg(long)]
    accept_vulnerabilities: bool,
}

impl Terms {
    pub(super) fn market(&self) -> Option<&str> {
        self.market.as_deref()
    }

    fn is_for_one_package(&self) -> Result<bool> {
        Ok(self.version.is_some()
            || self.market.is_some()
            || !self.replace.is_empty()
            || self.settings.read()?.is_some())
    }
}

/// A plain name is a market's id first, and only then a folder.
pub(super) fn install(store: &Store, source: &str, terms: &Terms) -> Result<()> {
    let is_meant_for_a_market = terms.market.is_some() || terms.version.is_some();
    // That agent's own way to name one of a marketplace is NAME@SOURCE.
    let named =
        source.split_once('@').filter(|(name, _)| !is_path(name) && !Path::new(source).exists());
    if ClaudeSource::is_one(source) && is_path(source) {
        return in_claudes_format(store, source, &terms.plugins, terms);
    } else if let Some((name, source)) = named.filter(|(_, source)| ClaudeSource::is_one(source)) {
        return in_claudes_format(store, source, &[name.into()], terms);
    }
    ensure!(terms.plugins.is_empty(), "--plugin goes with a marketplace in Claude Code's format");
    if is_path(source) {
        ensure!(!is_meant_for_a_market, "--version and --market go with an id, not a path");
        return from_path(store, Candidate::open(source.as_ref())?, terms);
    }
    ensure!(
        !source.contains('@'),
        "name the version apart, as in `clat plugin install ID --version 1.2.3`"
    );
    match market::that_has(source, terms.market.as_deref()) {
        Ok(market) => from_market(store, &market, source, terms),
        Err(error)
            if error.is::<market::Unlisted>()
                && !is_meant_for_a_market
                && Path::new(source).exists() =>
        {
            install(store, &format!("./{source}"), terms)
        }
        Err(error) => Err(error),
    }
}

/// A plugin is updated from the market that it came from.
pub(super) fn update(store: &Store, source: Option<&str>, terms: &Terms) -> Result<()> {
    if let Some((id, plugin)) = source.zip(claude::store()?.get(source.unwrap_or_default())?) {
        return in_claudes_format(store, &plugin.source, &[id.into()], terms);
    }
    let installed = store.markets()?;
    let origin = |id: &str| {
        installed
            .get(id)
            .with_context(|| format!("{id} is not installed; use `clat plugin install`"))
    };
    let by_id = |id: &str| {
        let name = terms.market.as_ref().or(origin(id)?.as_ref());
        let name = name.with_context(|| {
            format!(
                "{id} was installed from a path, so name one, such as ./{id}; or name a --market"
            )
        })?;
        from_market(store, &market::that_has(id, Some(name))?, id, terms)
    };
    match source {
        Some(path) if is_path(path) => {
            let candidate = Candidate::open(path.as_ref())?;
            origin(candidate.id())?;
            from_path(store, candidate, terms)
        }
        Some(id) => by_id(id),
        None => {
            ensure!(!terms.is_for_one_package()?, "those flags are about one plugin; name it");
            let ids: Vec<_> =
                installed.iter().filter(|(_, market)| market.is_some()).map(|(id, _)| id).collect();
            let failures: Vec<_> = ids
                .iter()
                .filter_map(|id| Some(format!("{id} stays as it is: {:#}", by_id(id).err()?)))
                .collect();
            ensure!(failures.is_empty(), failures.join("\n"));
            Ok(print(if ids.is_empty() { "Nothing was installed from a market.\n" } else { "" })?)
        }
    }
}

pub(super) fn is_path(source: &str) -> bool {
    source.contains('/')
        || source.starts_with('.')
        || source.ends_with(".clatpkg")
        || source == "clat-plugin.json"
}

pub(super) fn from_market(store: &Store, market: &Market, id: &str, terms: &Terms) -> Result<()> {
    let wanted = Wanted {
        id,
        range: terms.version.clone(),
        accepts_vulnerabilities: terms.accept_vulnerabilities,
    };
    let progress = Progress::default();
    let requests = crate::block_on(
        market.fetch(&wanted, store, &|what, done, total| progress.download(what, done, total)),
    )?;
    settle(store, requests, terms, progress)
}

fn from_path(store: &Store, candidate: Candidate, terms: &Terms) -> Result<()> {
    render::say_which_build(&candidate);
    settle(store, vec![candidate.into()], terms, Progress::default())
}

fn in_claudes_format(store: &Store, source: &str, names: &[String], terms: &Terms) -> Result<()> {
    ensure!(
        !terms.is_for_one_package()?,
        "--version, --market, --replace and settings do not go with a plugin in Claude Code's format"
    );
    claude::install(store, source, names, terms.accept_capabilities)
}

/// The first request is the one that the user has named.
fn settle(
    store: &Store,
    mut requests: Vec<Request>,
    terms: &Terms,
    progress: Progress,
) -> Result<()> {
    if let Some(named) = requests.first_mut() {
        (named.config, named.replace) = (terms.settings.read()?, terms.replace.clone());
    }
    let batch =
        store.stage(requests, |id| progress.work(&format!("Checking and compiling {id}")))?;
    drop(progress);
    let reviews = batch.reviews();
    let grown: Vec<_> =
        reviews.iter().filter(|review| !review.new_capabilities.is_empty()).collect();
    grown.iter().try_for_each(|review| print(&render::review(review)))?;
    if !grown.is_empty() && !terms.accept_capabilities {
        confirm()?;
    }
    batch.commit()?;
    let outcome = |Review { id, version, earlier, is_unchanged, .. }: &Review| match earlier {
        _ if *is_unchanged => format!("{id} {version} is up to date.\n"),
        Some(earlier) if earlier == version => {
            format!("Replaced {id} {version}. It counts from the next start.\n")
        }
        Some(earlier) => {
            format!("Updated {id} from {earlier} to {version}. It counts from the next start.\n")
        }
        None => format!("Installed {id} {version}. It counts from the next start.\n"),
    };
    Ok(print(&reviews.iter().map(outcome).collect::<String>())?)
}

pub(super) fn confirm() -> Result<()> {
    if !clat_exec::can_confirm() {
        bail!("nothing was installed. To accept that, add --accept-capabilities");
    }
    ensure!(clat_exec::confirm("Accept that? [y/N]"), "nothing was installed");
    Ok(())
}
