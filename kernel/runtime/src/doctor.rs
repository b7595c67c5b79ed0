//! Checks of the installation, with no session open.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clat_agent::load_rules;
use clat_host::{Limits, Owners, PackageSet};
use clat_mcp::{ServerContext, Servers};
use clat_process::Probe;
use clat_profiles::ModelBook;
use clat_protocol::{Check, Error, Health, Profile, ServerInfo, Tier, grouped};
use clat_storage::private::read_edited_json;
use clat_storage::{Credentials, Settings, StorageRoot};
use serde::de::IgnoredAny;

use crate::confinement::confine;
use crate::runtime::host;
use crate::storage::{ProjectStorage, Storage, users_home};

/// It writes nothing and contacts nobody.
pub async fn diagnose(
    project: &Path,
    storage_root: &Path,
    plugins: PackageSet,
    owners: Owners,
) -> Vec<Check> {
    let route = ModelBook::open(storage_root).and_then(|book| book.route(None, Profile::default()));
    let probe = tokio::task::spawn_blocking(Probe::run).await;
    vec![
        probe.map_or_else(|error| check("sandbox", Err(error)), sandbox),
        storage(project, storage_root).unwrap_or_else(|error| check("storage", Err(error))),
        snapshots(storage_root).unwrap_or_else(|error| check("snapshots", Err(error))),
        check("caches", caches(storage_root)),
        check("model", route.map(|route| route.to_string())),
        components(plugins, owners, storage_root)
            .unwrap_or_else(|error| check("components", Err(error))),
    ]
}

/// A project's MCP servers, of which none is started yet.
pub fn servers_of(storage: &ProjectStorage, plugins: &PackageSet) -> Result<Servers, Error> {
    let processes = confine(storage, None, users_home().as_deref(), Duration::ZERO)?;
    let context = ServerContext::new(storage.root.clone(), Arc::clone(&processes.fence), processes);
    let servers = Servers::new(context, Vec::new(), &plugins.packages);
    match &servers.problem {
        Some(problem) => Err(Error::invalid(problem)),
        None => Ok(servers),
    }
}

/// Starts each, and ends it once it has listed its tools. None if `stop` comes first.
pub async fn survey_servers(servers: &Servers, stop: impl Future) -> Option<Vec<ServerInfo>> {
    let infos = tokio::select! {
        () = servers.settled() => Some(servers.infos()),
        _ = stop => None,
    };
    servers.close().await;
    infos
}

fn check(name: &str, outcome: Result<String, impl ToString>) -> Check {
    let (health, detail) = outcome
        .map_or_else(|error| (Health::Error, error.to_string()), |detail| (Health::Ok, detail));
    Check { name: name.into(), health, detail, remedy: None }
}

fn sandbox(Probe { tier, problems, remedy }: Probe) -> Check {
    let meaning = match tier {
        Tier::None => "commands run with your rights, so each one asks",
        Tier::Landlock => {
            "commands write only to the project, have no network and cannot read your home folder, \
             but can read the project's secret files; a protected file that one changes is put back"
        }
        Tier::Namespaces => {
            "commands write only to the project, reach only the hosts that you allow, and can read \
             neither its secret files nor your home folder"
        }
        _ => {
            "commands write only to the project, have no network, and can read neither its secret files nor your home folder"
        }
    };
    let lines = [format!("{tier}: {meaning}")].into_iter().chain(problems.iter().cloned());
    Check {
        name: "sandbox".into(),
        health: if problems.is_empty() { Health::Ok } else { Health::Warning },
        detail: lines.collect::<Vec<_>>().join("\n"),
        remedy,
    }
}

fn storage(project: &Path, storage_root: &Path) -> Result<Check, Error> {
    let storage = Storage::inspect(storage_root)?.project(project)?;
    let is_trusted = storage.is_trusted()?;
    confine(&storage, None, users_home().as_deref(), Duration::ZERO)?;
    let root = &storage.root;
    root.check_writable()?;
    let state = if root.path().exists() { "" } else { " (not made yet)" };
    let rules = load_rules(root)?.len();
    let trust = if is_trusted { "trusted" } else { "not trusted yet" };
    root.load::<Settings>().and(root.load::<Credentials>())?;
    let mut lines = vec![format!(
        "{}{state}; standing rules: {rules}; this project is {trust}",
        root.path().display()
    )];
    storage.sessions.inspect_all()?;
    lines.extend(root.take_notices());
    lines.extend(clat_mcp::ServerBook::open(storage_root)?.mistakes());
    let health = if lines.len() == 1 { Health::Ok } else { Health::Warning };
    Ok(Check { name: "storage".into(), health, detail: lines.join("\n"), remedy: None })
}

fn snapshots(storage_root: &Path) -> Result<Check, Error> {
    let root = StorageRoot::inspect(storage_root)?;
    let (preferences, usage) = (crate::preferences::load(&root)?, clat_snapshot::measure(&root));
    let detail = format!(
        "{} versions of files take {:.1} MiB of at most {} MiB",
        grouped(usage.versions as u64),
        usage.bytes as f64 / f64::from(1 << 20),
        grouped(preferences.snapshot_mib.into()),
    );
    let remedy = "What commands change cannot be undone until `clat config set snapshots true`.";
    let remedy = (!preferences.snapshots).then(|| remedy.into());
    let health = if preferences.snapshots { Health::Ok } else { Health::Warning };
    Ok(Check { name: "snapshots".into(), health, detail, remedy })
}

fn caches(storage_root: &Path) -> Result<String, Error> {
    let root = StorageRoot::inspect(storage_root)?;
    Ok(format!(
        "what commands have added to toolchain caches takes {:.1} MiB of at most {} MiB",
        clat_process::cached_bytes(&root.sandbox_caches()) as f64 / f64::from(1 << 20),
        grouped(crate::preferences::load(&root).unwrap_or_default().cache_mib.into()),
    ))
}

fn components(plugins: PackageSet, owners: Owners, storage_root: &Path) -> Result<Check, Error> {
    let host = host(plugins, Limits::default(), owners)?;
    host.load_all();
    let ids: Vec<_> = host.manifests().map(|manifest| &*manifest.id).collect();
    let failure =
        |id: &&str| Some(format!("The plugin {id} cannot be loaded: {}.", host.failure(id)?));
    let mut lines = vec![format!("{}, with {} tools", ids.join(", "), host.tools().len())];
    lines.extend(ids.iter().filter_map(failure).chain(host.left_out.iter().cloned()));
    let files = host.manifests().filter_map(|manifest| manifest.capabilities.programs.as_ref());
    let mistake = |file| read_edited_json::<IgnoredAny>(&storage_root.join(file)).err();
    lines.extend(files.filter_map(mistake).map(|error| format!("{error}.")));
    let health = if lines.len() == 1 { Health::Ok } else { Health::Warning };
    Ok(Check { name: "components".into(), health, detail: lines.join("\n"), remedy: None })
}
