//! The components beyond files and commands, through the real host.

mod claude_hooks;
mod context;
pub(crate) mod fetch;
mod goal;
mod hooks;
mod instructions;
mod lsp;
mod memory;
mod mentions;
mod plan;
mod review;
mod skills;
mod subagents;
mod switches;
mod todo;
mod undo;

use clat_testkit::{Exec, Outcome, Request, Scenario, Script};

/// `clat exec` in the latest session, with everything approved.
fn go_on(scenario: &Scenario, script: Script) -> Exec {
    scenario.clat(script).args(["exec", "--trust", "--continue", "--yes"])
}

pub(crate) fn slash(scenario: &Scenario, line: &str) -> Outcome {
    go_on(scenario, Script::new()).args(["--command", line]).run()
}

/// What a command prints when it succeeds.
#[track_caller]
pub(crate) fn says(scenario: &Scenario, line: &str) -> String {
    slash(scenario, line).succeeded().stdout
}

/// With a storage root, and a session to continue.
fn begun(scenario: Scenario) -> Scenario {
    scenario.chat("Hello", "Hi.");
    scenario
}

/// The request of one more turn.
#[track_caller]
pub(crate) fn next_request(scenario: &Scenario) -> Request {
    go_on(scenario, Script::new().done()).args(["Next"]).run().succeeded().requests.remove(0)
}

pub(crate) fn system(request: &Request) -> &str {
    request.texts("system")[0]
}

pub(crate) fn told(request: &Request) -> String {
    request.texts("user").join("\n")
}

pub(crate) fn tools(request: &Request) -> Vec<&str> {
    let all = request.body["tools"].as_array().into_iter().flatten();
    all.map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
}

/// As an editor on Windows saves it.
pub(crate) fn from_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}
