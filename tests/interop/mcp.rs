//! The protocol's own reference server and conformance suite, which must be on the `PATH`.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use clat_testkit::{Scenario, Script, assert_contains, eventually};
use serde_json::json;

use crate::scenario;

const EVERYTHING: &str = "mcp-server-everything";

/// These servers have no flag for it, and would listen on every interface.
const ON_LOOPBACK: &str = r#"
    const { prototype } = require("net").Server, { _listen2 } = prototype;
    prototype._listen2 = function (_, port, __, ...rest) { _listen2.call(this, "127.0.0.1", port, 4, ...rest); };"#;

/// Its server's metadata names another issuer than the one it was fetched from, which RFC 8414 says to refuse.
const REFUSED: &str = "auth/2025-03-26-oauth-metadata-backcompat";

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn use_everything(scenario: &Scenario) {
    let calls = [
        ("get_sum", json!({ "a": 2, "b": 40 }), "is 42"),
        ("get_tiny_image", json!({}), "[Image, 20×20]"),
        ("get_structured_content", json!({ "location": "Chicago" }), "\"temperature\""),
        ("get_resource_links", json!({ "count": 2 }), "[Link demo://"),
        (
            "get_resource_reference",
            json!({ "resourceType": "Blob", "resourceId": 2 }),
            "[Resource demo://",
        ),
        ("trigger_long_running_operation", json!({ "duration": 1, "steps": 2 }), "completed"),
        ("trigger_elicitation_request", json!({}), "cancel"),
        ("get_sum", json!({ "a": "two" }), "validation error"),
        ("trigger_sampling_request", json!({ "prompt": "Hello" }), "Sampled."),
    ];
    let script = calls.iter().fold(Script::new(), |script, (tool, arguments, _)| {
        script.calls(&format!("mcp_all_{tool}"), arguments.clone())
    });
    let outcome =
        scenario.exec(script.says("Sampled.").done()).args(["--yes", "--json"]).run().succeeded();
    assert_eq!(outcome.results().len(), calls.len());
    outcome
        .results()
        .iter()
        .zip(calls)
        .for_each(|(result, (.., expected))| assert_contains(result, expected));
    assert_eq!(outcome.last_request().images().len(), 1);
    assert!(outcome.events_of("notice").is_empty(), "{:?}", outcome.events_of("notice"));
    assert_contains(&outcome.stdout, "1 of 2");
}

#[test]
fn server_everything_works_over_stdio() {
    let scenario = scenario().file(
        "../storage/mcp.json",
        json!({ "all": { "command": EVERYTHING, "startupSeconds": 50 } }).to_string(),
    );
    scenario.command(&["config", "set", "mcp_wait_seconds", "50"]).succeeded();
    use_everything(&scenario);
}

#[test]
fn server_everything_works_over_streamable_http() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let scenario = scenario().file("loopback.cjs", ON_LOOPBACK);
    let mut server = Command::new(EVERYTHING);
    server.env("NODE_OPTIONS", format!("--require {}", scenario.path("loopback.cjs").display()));
    let _server = Killed(
        server
            .arg("streamableHttp")
            .env("PORT", port.to_string())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    eventually("it listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    scenario.command(&["mcp", "add", "all", &format!("http://127.0.0.1:{port}/mcp")]).succeeded();
    use_everything(&scenario);
}

#[test]
fn the_conformance_suites_client_scenarios_pass() {
    let suite = |arguments: &[&str]| {
        let scenario = scenario().file("loopback.cjs", ON_LOOPBACK);
        let mut command = Command::new("conformance");
        command.env("NODE_OPTIONS", "--require ./loopback.cjs");
        command
            .args(arguments)
            .current_dir(scenario.path("."))
            .env("CLAT", env!("CARGO_BIN_EXE_clat"));
        let output = command.env("CLAT_HOME", scenario.path("../storage")).output().unwrap();
        (
            output.status.success(),
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        )
    };
    let (_, listing) = suite(&["list", "--client"]);
    // The extensions are logins with no person, which CLAT does not have.
    let names = listing
        .lines()
        .filter(|line| !line.contains("[extension]"))
        .filter_map(|line| line.trim().strip_prefix("- ")?.split(' ').next());
    let driver = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/interop/conformance_client.py");
    let outcomes: Vec<_> = names
        .map(|name| {
            (
                name,
                suite(&["client", "--command", driver, "--scenario", name, "--timeout", "120000"]),
            )
        })
        .collect();
    let passed = outcomes.iter().filter(|(_, (has_passed, _))| *has_passed).count();
    println!("{passed} of {} scenarios passed", outcomes.len());
    assert_eq!(outcomes.len(), 23);
    for (name, (has_passed, output)) in outcomes {
        assert_eq!(has_passed, name != REFUSED, "{name}\n{output}");
    }
}
