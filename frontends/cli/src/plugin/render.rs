//! Plugins and markets as text. A stranger's words are kept to their own line.

use clat_market::{Candidate, Inspection, Listed, MarketInfo, Review};
use clat_protocol::{PluginInfo, one_line};

use crate::table::table;

const SUMMARY_CHARS: usize = 90;
const LINE_CHARS: usize = 500;
const LEAK: &str = "  ! It can both read your data and send it out.\n";

pub(super) fn plugins(plugins: &[PluginInfo]) -> String {
    let row = |plugin: &PluginInfo| {
        let state = match plugin {
            PluginInfo { replaced_by: Some(_), .. } => "replaced",
            PluginInfo { enabled: false, .. } => "off",
            PluginInfo { problem: Some(_), .. } => "broken",
            _ => "on",
        };
        [&plugin.id, state, &plugin.version, &plugin.origin, &plugin.description]
            .map(|cell| one_line(cell, SUMMARY_CHARS))
    };
    let problem = |plugin: &PluginInfo| {
        Some(format!("! {}: {}\n", plugin.id, plugin.problem.as_ref().filter(|_| plugin.enabled)?))
    };
    table(["ID", "STATE", "VERSION", "FROM", "WHAT IT DOES"], plugins.iter().map(row))
        + &plugins.iter().filter_map(problem).collect::<String>()
}

pub(super) fn review(review: &Review) -> String {
    let Review { id, version, publisher, market, earlier, .. } = review;
    let source = match (publisher, market) {
        (Some(publisher), Some(market)) => format!("by {publisher}, from the market {market}"),
        (Some(publisher), None) => {
            format!("signed as {publisher}, for whom no market vouches here")
        }
        (None, _) => "which is not signed".into(),
    };
    let verb = if earlier.is_some() { "may now also" } else { "may" };
    format!(
        "{id} {version}, {source}, {verb}:\n{}",
        powers(&review.new_capabilities, review.can_leak)
    )
}

pub(super) fn inspection(inspection: &Inspection) -> String {
    let Inspection { plugin, runtime, publisher, public_key, digest, files, .. } = inspection;
    let signer = publisher
        .as_ref()
        .zip(public_key.as_ref())
        .map(|(name, key)| format!("{name}, with the key {key}"));
    let settings = inspection
        .config_schema
        .iter()
        .flat_map(|schema| schema["properties"].as_object())
        .flat_map(|all| all.keys().cloned());
    let facts = [
        ("Runtime", runtime.to_string()),
        ("Signed by", signer.unwrap_or_default()),
        ("Digest", digest.clone()),
        ("Files", files.join(", ")),
        ("Tools", plugin.tools.join(", ")),
        ("Commands", plugin.commands.iter().map(|name| format!("/{name} ")).collect()),
        ("Settings", settings.collect::<Vec<_>>().join(", ")),
    ];
    let PluginInfo { id, version, origin, description, capabilities, .. } = plugin;
    let heading = format!("{id} {version} ({origin})\n{}\n\n", one_line(description, LINE_CHARS));
    format!("{heading}{}It may:\n{}", labelled(&facts), powers(capabilities, inspection.can_leak))
}

pub(super) fn markets(markets: &[MarketInfo]) -> String {
    markets
        .iter()
        .map(|MarketInfo { id, url, key, .. }| format!("Market {id}: {url} (key {key})\n"))
        .collect()
}

pub(super) fn catalogue(packages: &[Listed]) -> String {
    let row = |listed: &Listed| {
        let version = listed.version.as_ref().map_or("-".into(), ToString::to_string);
        [&listed.id, &version, &listed.market, &listed.summary]
            .map(|cell| one_line(cell, SUMMARY_CHARS))
    };
    if packages.is_empty() {
        "No plugin was found.\n".into()
    } else {
        table(["ID", "VERSION", "MARKET", "WHAT IT DOES"], packages.iter().map(row))
    }
}

pub(super) fn listed(listed: &Listed) -> String {
    let facts = [
        ("Name", listed.name.clone()),
        ("Summary", listed.summary.clone()),
        ("About", listed.description.clone().unwrap_or_default()),
        ("Homepage", listed.homepage.clone().unwrap_or_default()),
        ("Market", listed.market.clone()),
        ("Publisher", listed.publisher.clone().unwrap_or_default()),
        ("Needs", listed.dependencies.join("; ")),
    ];
    let versions = listed.versions.iter().map(|each| {
        let remarks =
            each.problem.iter().cloned().chain(each.advisories.iter().map(ToString::to_string));
        let line =
            remarks.fold(each.version.to_string(), |line, remark| format!("{line}; {remark}"));
        format!("  {}\n", one_line(&line, LINE_CHARS))
    });
    let may = listed.version.iter().map(|version| {
        format!("{version} may:\n{}", powers(&listed.capabilities, listed.can_leak))
    });
    format!(
        "{}\n\n{}Versions:\n{}",
        listed.id,
        labelled(&facts),
        versions.chain(may).collect::<String>()
    )
}

/// A Cargo project may have several builds.
pub(super) fn say_which_build(candidate: &Candidate) {
    let build = candidate
        .entry_source()
        .filter(|path| path.iter().any(|part| part.to_string_lossy().starts_with("wasm32-")));
    build.inspect(|path| eprintln!("Using {}", clat_protocol::printable(&path.to_string_lossy())));
    warn_if_stale(candidate);
}

pub(super) fn warn_if_stale(candidate: &Candidate) {
    if candidate.is_stale() {
        clat_exec::warn(vec![
            "Its sources have changed since it was built; build it again.".into(),
        ]);
    }
}

fn powers(lines: &[String], can_leak: bool) -> String {
    let lines = lines.iter().map(|line| format!("  - {}\n", one_line(line, usize::MAX)));
    lines.chain(can_leak.then(|| LEAK.into())).collect()
}

fn labelled(facts: &[(&str, String)]) -> String {
    let known = facts.iter().filter(|(_, value)| !value.is_empty());
    known.map(|(label, value)| format!("{label:<11}{}\n", one_line(value, LINE_CHARS))).collect()
}
