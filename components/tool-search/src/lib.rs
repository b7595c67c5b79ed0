//! Once MCP servers have many tools, the model gets a line for each server and loads what it needs.
//!
//! A tool is loaded as text and called through `tool_call`, so the list of tools never changes
//! and the provider's cache holds.

mod ranking;

use std::collections::{BTreeMap, BTreeSet};

use clat_plugin::hooks::{Contribution, Layer};
use clat_plugin::{Error, Reply, Result, Value, excerpt, session, state, tool};
use serde::Deserialize;

clat_plugin::export!(tools: [tool_search, tool_call], hooks: [BeforeRun(offer)]);

/// Up to so many tools, of so many bytes, are simply listed.
const MAX_LISTED: usize = 20;
const MAX_LISTED_BYTES: usize = 8 << 10;
const MAX_NAMES_CHARS: usize = 400;
const MAX_FOUND: usize = 5;
/// The tools of so many searches outlast pruning and compaction.
const MAX_KEPT: usize = 4;
/// Once set it stays so for the session, whichever servers come and go.
const IS_ON: &str = "on";
/// The number of the latest search.
const SEARCHES: &str = "searches";
/// A stored session may have searches with no number, each as the names that it has found.
const LOADED: &str = "loaded";

#[derive(Deserialize)]
struct Tool {
    name: String,
    description: String,
    parameters: Value,
    server: String,
}

/// Load MCP tools by keywords or names.
#[tool(effect = Read)]
fn tool_search(query: String, #[arg(hidden)] _max_results: Option<u32>) -> Result<Reply> {
    let tools = tools();
    let of_server = tools.iter().filter(|tool| tool.server.eq_ignore_ascii_case(query.trim()));
    let lines: Vec<_> =
        of_server.map(|it| format!("{}: {}", it.name, excerpt(&it.description, 80))).collect();
    if lines.len() > MAX_FOUND {
        let text = format!("Search for one of these by its name.\n{}", lines.join("\n"));
        return Ok(Reply::text(text).summary(format!("{} tools", lines.len())));
    }
    let names = ranking::best(&tools, &query, MAX_FOUND);
    if names.is_empty() {
        return Ok(Reply::text(format!("No tool fits that.\n{}", index(&tools))).summary("none"));
    }
    let text = definitions(&tools, &names);
    if session::add_layer(&layer_name(&names), &text).is_ok() {
        keep(&names)?;
    }
    Ok(Reply::text(text).summary(names.join(", ")))
}

/// Call a tool that tool_search has loaded.
#[tool(effect = Read)]
fn tool_call(
    name: String,
    /// A JSON object.
    #[arg(journal_limit = 65536)]
    arguments: Option<String>,
) -> Result<Reply> {
    // CLAT has run any call that could be understood, so this one has a mistake.
    Err(match serde_json::from_str::<serde_json::Map<_, _>>(arguments.as_deref().unwrap_or("{}")) {
        Ok(_) => {
            Error::NotFound(format!("There is no tool named {name:?}. Find it with tool_search."))
        }
        Err(error) => Error::Invalid(format!("The arguments are no JSON object: {error}.")),
    })
}

fn offer() -> Result<Contribution> {
    let tools = tools();
    let bytes: usize =
        tools.iter().map(|it| it.description.len() + it.parameters.to_string().len()).sum();
    if !state::load::<bool>(IS_ON) {
        if tools.len() <= MAX_LISTED && bytes <= MAX_LISTED_BYTES {
            return Ok(Contribution::default().asleep_if(true));
        }
        state::save(IS_ON, &true)?;
    }
    let loaded = latest_searches(&tools);
    let loaded =
        loaded.iter().map(|names| Layer::current(layer_name(names), definitions(&tools, names)));
    let mut contribution =
        Contribution::of([Layer::steady("MCP tools", index(&tools))].into_iter().chain(loaded));
    contribution.defers = tools.into_iter().map(|tool| tool.name).collect();
    contribution.forwarder = Some("tool_call".into());
    Ok(contribution)
}

/// The searches of one reply run together and cannot see each other, so one list would keep only
/// the last. Each is saved with its number under every tool that it has found.
fn keep(names: &[String]) -> Result<()> {
    let number = state::load::<u64>(SEARCHES) + 1;
    for name in names {
        state::save(&search_key(name), &(number, names))?;
    }
    state::save(SEARCHES, &number)
}

/// The names that each has found, the latest last.
fn latest_searches(tools: &[Tool]) -> Vec<Vec<String>> {
    let search_of =
        |tool: &Tool| state::load::<Option<(u64, Vec<String>)>>(&search_key(&tool.name));
    let mut searches: Vec<Vec<String>> = state::load(LOADED);
    for (_, names) in BTreeSet::from_iter(tools.iter().filter_map(search_of)) {
        searches.retain(|earlier| *earlier != names);
        searches.push(names);
    }
    searches.split_off(searches.len().saturating_sub(MAX_KEPT))
}

fn search_key(tool: &str) -> String {
    format!("found {tool}")
}

fn tools() -> Vec<Tool> {
    session::server_tools().iter().filter_map(|json| serde_json::from_str(json).ok()).collect()
}

/// A line for each server.
fn index(tools: &[Tool]) -> String {
    let mut by_server = BTreeMap::<&str, Vec<&str>>::new();
    for Tool { name, server, .. } in tools {
        let start = format!("mcp_{}_", server.replace(|it: char| !it.is_ascii_alphanumeric(), "_"));
        by_server.entry(server).or_default().push(name.strip_prefix(&start).unwrap_or(name));
    }
    let line = |(server, names): (&str, Vec<&str>)| {
        format!("\n- {server} ({}): {}", names.len(), excerpt(&names.join(", "), MAX_NAMES_CHARS))
    };
    format!(
        "tool_search loads these servers' tools:{}",
        by_server.into_iter().map(line).collect::<String>()
    )
}

fn definitions(tools: &[Tool], names: &[String]) -> String {
    let found = names.iter().filter_map(|name| tools.iter().find(|tool| tool.name == *name));
    let texts = found
        .map(|it| format!("{}: {}\nArguments: {}", it.name, it.description.trim(), it.parameters));
    format!("Call these with tool_call.\n\n{}", Vec::from_iter(texts).join("\n\n"))
}

fn layer_name(names: &[String]) -> String {
    format!("tools {}", names.join(" "))
}
