//! Hundreds of skills and MCP tools.

use clat_testkit::{Request, Scenario, Script, Step, assert_contains};
use serde_json::{Value, json};

use crate::mcp::server;
use crate::scenario;
use crate::workflows::{next_request, says, system, told};

const FIRST_REQUEST_BYTES: usize = 12_000;

fn crowded() -> Scenario {
    let servers: Value =
        ["a", "b", "c", "d"].map(|it| (it, server(&["many"]))).into_iter().collect();
    let scenario = scenario().file("../storage/mcp.json", servers.to_string());
    for number in 0..200 {
        let about =
            format!("For case {number}. {} The end of {number}.", "Use it well. ".repeat(57));
        let text = format!("---\nname: s{number}\ndescription: {about}\n---\nDo {number}.");
        scenario.write(&format!(".claude/skills/s{number}/SKILL.md"), text);
    }
    scenario
}

/// The lines that name a skill or a server.
fn index(request: &Request) -> Vec<&str> {
    let is_entry = |line: &&str| line.starts_with("- s") || line.contains("(50): ");
    system(request).lines().filter(is_entry).collect()
}

#[test]
fn the_first_request_stays_small_and_names_them_all() {
    let outcome = crowded().run(Script::new().done());
    let request = outcome.last_request();
    let index = index(request);
    assert_eq!(index.len(), 204);
    let index_bytes = json!(index.join("\n")).to_string().len();
    assert!(index_bytes < 20_000, "{index_bytes}");
    let rest = request.body.to_string().len() - index_bytes;
    assert!(rest <= FIRST_REQUEST_BYTES, "{rest}");
}

#[test]
fn a_loaded_tool_keeps_the_cache_and_outlasts_a_resume() {
    let scenario = crowded();
    let call = json!({ "name": "mcp_c_team_37", "arguments": r#"{"id": "7"}"# });
    let script = Script::new()
        .calls("tool_search", json!({ "query": "c team_37" }))
        .calls("tool_call", call.clone());
    let outcome = scenario.run(script.done());
    assert_contains(&outcome.results()[0], "mcp_c_team_37: Find the tickets of team 37.");
    assert_eq!(outcome.results()[1], "team_37 was called");

    let resumed = next_request(&scenario);
    let requests = Vec::from_iter(outcome.requests.iter().chain([&resumed]));
    for pair in requests.windows(2) {
        assert_eq!(pair[0].body["tools"], pair[1].body["tools"]);
        assert!(pair[1].messages().starts_with(pair[0].messages()), "{}", told(pair[1]));
    }
    let again = scenario.exec(Script::new().calls("tool_call", call).done());
    let again = again.args(["--continue", "--yes"]).run().succeeded();
    assert_eq!(again.results().pop().unwrap(), "team_37 was called");
}

#[test]
fn all_that_one_reply_loads_is_kept() {
    let scenario = crowded();
    let loads = Step::calls(&[
        ("skill", json!({ "name": "s1" })),
        ("skill", json!({ "name": "s2" })),
        ("tool_search", json!({ "query": "mcp_a_team_11" })),
        ("tool_search", json!({ "query": "mcp_b_team_22" })),
    ]);
    scenario.run(Script::new().then(loads).done());
    let context = says(&scenario, "/context");
    for layer in ["skill s1", "skill s2", "tools mcp_a_team_11", "tools mcp_b_team_22"] {
        assert_contains(&context, layer);
    }
}

#[test]
fn a_deferred_tool_asks_and_is_denied_as_itself() {
    let scenario =
        crowded().file(".claude/settings.json", r#"{"permissions": {"deny": ["mcp__a__team_1"]}}"#);
    let call = |name| Script::new().calls("tool_call", json!({ "name": name })).done();
    assert_contains(&scenario.run(call("mcp_a_team_1")).results()[0], "settings.json");
    let unasked = scenario.exec(call("mcp_a_team_2")).run();
    assert_ne!(unasked.results()[0], "team_2 was called");
}

#[test]
fn a_long_description_and_a_long_skill_are_there_whole() {
    let body = "A step.\n".repeat(9000);
    let scenario = crowded().file(".claude/skills/long/SKILL.md", format!("Long.\n\n{body}"));
    let script = Script::new()
        .calls("skill", json!({ "name": "the case 181" }))
        .calls("skill", json!({ "name": "long" }));
    let results = scenario.run(script.done()).results();
    assert_contains(&results[0], "The end of 181.");
    assert_contains(&results[1], body.trim());
}
