//! Behaviour tests, all in one binary, since linking wasmtime is slow. They drive
//! the real `clat` or the real runtime, with real components and a scripted model.

mod agents;
mod architecture;
mod changes;
mod commands;
mod commits;
mod context;
mod control_plane;
mod crashes;
mod doctor;
mod edits;
mod endings;
#[cfg(target_os = "linux")]
mod endurance;
mod exec;
mod handle;
mod history;
mod images;
mod isolation;
mod jobs;
mod journal;
mod journal_formats;
mod keys;
mod limits;
mod local_windows;
mod log;
mod masks;
mod mcp;
mod models;
mod network;
mod patches;
mod patience;
mod permissions;
mod plugins;
mod protocols;
mod reading;
mod reference;
mod remote_handle;
mod replay;
mod retries;
mod roles;
mod rules;
mod runs;
#[cfg(target_os = "linux")]
mod sandbox;
mod scripts;
mod search;
mod seatbelt;
mod sessions;
mod sessions_at_once;
mod setup;
mod spending;
mod startup;
mod stored;
mod streams;
mod surface;
mod switching;
mod terminal;
mod titles;
mod tool_calls;
mod tools;
mod tui;
mod vendors;
mod workflows;

use clat_testkit::Scenario;

fn scenario() -> Scenario {
    Scenario::new(env!("CARGO_BIN_EXE_clat"))
}

/// Adds a rule for every project.
fn with_rule(scenario: Scenario, fields: &str) -> Scenario {
    let file = "../storage/rules.toml";
    let held = if scenario.has(file) { scenario.read(file) } else { String::new() };
    scenario.file(file, format!("{held}[[rule]]\nproject = \"*\"\n{fields}\n"))
}
