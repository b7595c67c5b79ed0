//! MCP servers, as real processes. The official ones are in the interop tests.

mod config;
mod faults;
mod packages;
mod services;

use clat_testkit::{MCP_SERVER, Scenario};
use serde_json::{Value, json};

use crate::scenario;

pub(crate) fn server(modes: &[&str]) -> Value {
    json!({ "command": MCP_SERVER, "args": modes })
}

fn with_servers(servers: Value) -> Scenario {
    scenario().file("../storage/mcp.json", servers.to_string())
}

/// One server, named `s`.
pub(crate) fn with_server(modes: &[&str]) -> Scenario {
    with_servers(json!({ "s": server(modes) }))
}

#[track_caller]
pub(crate) fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| panic!("{text}"))
}
