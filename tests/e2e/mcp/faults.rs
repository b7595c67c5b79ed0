//! Servers as they are in the field.

use clat_protocol::{Mode, RunEvent};
use clat_testkit::{Script, Step, assert_contains, assert_lacks, eventually, is_running};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{parsed, server, with_server, with_servers};
use crate::workflows::tools;

fn offered(request: &clat_testkit::Request) -> Vec<&str> {
    tools(request).into_iter().filter(|name| name.starts_with("mcp_")).collect()
}

#[test]
fn m1_names_are_distinct_stable_and_short_and_the_server_hears_its_own() {
    let scenario = with_server(&["names"]);
    let first = scenario.run(Script::new().done());
    let names = offered(first.last_request());
    assert_eq!((names.len(), names[1]), (4, "mcp_s_docs_find"));
    assert!(names.iter().all(
        |name| name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    ));

    let calls: Vec<_> = names.iter().map(|&name| (name, json!({}))).collect();
    let results = scenario.run(Script::new().then(Step::calls(&calls)).done()).results();
    let long = "x".repeat(60);
    assert_eq!(
        results,
        ["docs.find", "docs_find", &format!("{long}1"), &format!("{long}2")]
            .map(|name| format!("{name} was called"))
    );
}

#[test]
fn two_servers_never_get_one_name() {
    let scenario = with_servers(json!({ "a-b": server(&["hints"]), "a_b": server(&["hints"]) }));
    let outcome = scenario.run(Script::new().done());
    assert_eq!(std::collections::BTreeSet::from_iter(offered(outcome.last_request())).len(), 8);
}

#[test]
fn m2_a_banner_and_a_flood_of_logs_are_skipped_and_shown_on_failure() {
    assert_eq!(with_server(&["noisy"]).call("mcp_s_grow", json!({})), "grow was called");

    let stderr = with_server(&["noisy", "broken"]).run(Script::new().done()).stderr;
    assert_contains(&stderr, "The MCP server s failed: it ended before it answered");
    assert_contains(&stderr, "no database\n");
    assert_contains(&stderr, "(exit code 1)");
    assert!(stderr.matches("a line of the log").count() < 20);
}

#[test]
fn m3_a_server_that_never_answers_costs_only_its_own_tools() {
    let mut mute = server(&["mute", "child=1301"]);
    mute["startupSeconds"] = 3.into();
    let scenario = with_servers(json!({ "mute": mute, "s": server(&["stubborn", "child=1302"]) }));
    let outcome = scenario.run(Script::new().calls("mcp_s_grow", json!({})).done());

    assert_eq!(outcome.results(), ["grow was called"]);
    assert_contains(outcome.stderr, "mute failed: it did not answer within 3 s; `startupSeconds`");
    assert!(!is_running("sleep 1301") && !is_running("sleep 1302"));
}

#[test]
fn m3_a_run_need_not_wait_for_a_server_and_a_signal_ends_the_wait() {
    let mut mute = server(&["mute", "child=1303"]);
    mute["startupSeconds"] = 500.into();
    let scenario = with_servers(json!({ "s": mute }));
    scenario.command(&["config", "set", "mcp_wait_seconds", "500"]).succeeded();
    let waiting = scenario.exec(Script::new()).spawn();
    eventually("the server has started", || is_running("sleep 1303"));
    waiting.stop(Signal::INT).exited(130);
    assert!(!is_running("sleep 1303"));

    scenario.command(&["config", "set", "mcp_wait_seconds", "0"]).succeeded();
    assert_contains(scenario.run(Script::new().done()).stderr, "s is still starting");
}

#[test]
fn m3_a_hang_is_cut_off_progress_is_waited_for_and_a_death_fails_the_call() {
    let mut entry = server(&["child=1304"]);
    (entry["callSeconds"], entry["env"]) = (3.into(), json!({ "TOKEN": "hunter2-hunter2" }));
    let script = ["hang", "slow", "about", "die", "about"]
        .into_iter()
        .fold(Script::new(), |script, tool| script.calls(&format!("mcp_s_{tool}"), json!({})));
    let outcome = with_servers(json!({ "s": entry }))
        .exec(script.done())
        .args(["--yes", "--json"])
        .run()
        .succeeded();
    let results = outcome.results();

    assert_contains(&results[0], "it said nothing in 3 s, so the call was cancelled");
    assert_eq!(results[1], "slow was called");
    assert_contains(&outcome.stdout, "7 of 20");
    assert_eq!(parsed(&results[2])["cancelled"], 1);
    assert_contains(
        &results[3],
        "the connection has ended\n  out of luck, with ***\n  (exit code 3)",
    );
    assert_ne!(parsed(&results[4])["pid"], parsed(&results[2])["pid"]);
    assert!(!is_running("sleep 1304"));
}

#[tokio::test]
async fn a_cancel_ends_a_call_and_the_server_stays() {
    let scenario = with_server(&[]);
    let mut clat = scenario
        .mount(Script::new().calls("mcp_s_hang", json!({})).calls("mcp_s_about", json!({})).done());
    clat.set_mode(Mode::FullAccess).await;
    clat.start("Go").await;
    clat.until(|event| matches!(event, RunEvent::ToolStarted { .. }).then_some(())).await;
    clat.cancel().await;
    assert!(matches!(clat.end().await, RunEvent::RunCancelled { .. }));

    clat.start("Again").await;
    assert_contains(&clat.completion().await.pop().unwrap().output, "pid");
    clat.close().await.unwrap();
}

#[tokio::test]
async fn a_run_does_not_wait_for_another_sessions_call_to_a_removed_server() {
    let scenario = with_server(&[]);
    let mut clat = scenario.mount(Script::new().calls("mcp_s_hang", json!({})).done());
    clat.set_mode(Mode::FullAccess).await;
    clat.start("Go").await;
    clat.until(|event| matches!(event, RunEvent::ToolStarted { .. }).then_some(())).await;
    let stuck = clat.session();

    scenario.write("../storage/mcp.json", "{}");
    clat.run_command("/new").await.unwrap();
    clat.start("Other").await;
    clat.completion().await;
    assert!(offered(&clat.server.requests()[1]).is_empty());
    let (snapshot, _) = stuck.attach(0).await.unwrap();
    assert!(!snapshot.activity.is_idle());
    clat.close().await.unwrap();
}

#[test]
fn m4_schemas_are_adapted_and_one_that_cannot_be_is_named() {
    let outcome = with_server(&["schemas"]).run(Script::new().done());
    let all = outcome.last_request().body["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| &tool["function"]);
    let schemas: Value = all
        .filter_map(|tool| {
            Some((tool["name"].as_str()?.strip_prefix("mcp_s_")?, tool["parameters"].clone()))
        })
        .collect();
    let object = json!({ "type": "object", "properties": {} });
    let plain = json!([{ "type": "string" }, { "type": "number" }, { "type": "boolean" }, object]);
    let mut any = json!({ "anyOf": plain });
    let nested = json!({ "type": "array", "items": any });
    any["anyOf"].as_array_mut().unwrap().push(nested);
    let array = json!({ "type": "array", "items": any });
    let of = |properties| json!({ "type": "object", "properties": properties });
    assert_eq!(
        schemas,
        json!({
            "bare_array": of(json!({ "a": array })),
            "bare_object": of(json!({ "o": object })),
            "either": of(json!({ "x": object, "y": any })),
            "nullable": of(json!({ "n": { "type": "string" } })),
            "referring": of(json!({ "next": object })),
            "several": of(json!({ "s": { "anyOf": [{ "type": "string" }, array] } })),
        })
    );
    assert_contains(
        &outcome.stderr,
        "the tool dangling, as its schema refers to https://x.invalid",
    );
    assert_contains(&outcome.stderr, "the tool scalar, as its arguments are not an object");
}

#[test]
fn every_generation_of_the_protocol_is_spoken() {
    for (mode, version) in
        [("old", "2024-11-05"), ("usual", "2025-11-25"), ("modern", "2026-07-28")]
    {
        let scenario = with_server(&[mode]);
        assert_eq!(scenario.command(&["mcp", "list", "--json"]).json()[0]["protocol"], version);
        assert_eq!(scenario.call("mcp_s_grow", json!({})), "grow was called");
    }
}

#[test]
fn a_result_past_a_limit_is_cut_or_refused_and_the_server_goes_on() {
    let scenario = with_server(&[]);
    let flood = |bytes: usize| {
        scenario.command(&[
            "mcp",
            "call",
            "s",
            "flood",
            &json!({ "bytes": bytes }).to_string(),
            "-y",
        ])
    };
    assert!(flood(2 << 20).succeeded().stdout.ends_with("limit of 1 MiB. Ask for less.]\n"));
    let results = scenario
        .run(
            Script::new()
                .calls("mcp_s_flood", json!({ "bytes": 5 << 20 }))
                .calls("mcp_s_grow", json!({}))
                .done(),
        )
        .results();
    assert_contains(&results[0], "over the limit of 4 MiB");
    assert_lacks(&results[1], "failed");
}

#[test]
fn a_tool_past_the_limit_can_be_chosen_by_name() {
    let program = r#"
import json, sys
info = {"name": "large", "version": "1"}
tools = [{"name": f"t{n}", "inputSchema": {"type": "object"}} for n in range(600)]
results = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info},
    "tools/list": {"tools": tools},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = results[message["method"]]
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"#;
    let entry = json!({ "command": "python3", "args": ["./large.py"], "includeTools": ["t550"] });
    let scenario = with_servers(json!({ "s": entry })).file("large.py", program);
    let listed = scenario.command(&["mcp", "list", "--json"]).json();
    assert_eq!(listed[0]["tools"], json!(["mcp_s_t550"]));
}
