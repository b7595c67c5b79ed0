//! `mcp.json` and `clat mcp`.

use clat_protocol::{Mode, ServerState};
use clat_runtime::{Storage, servers_of};
use clat_testkit::{MCP_SERVER, Script, Step, assert_contains, assert_lacks};
use serde_json::json;

use super::{parsed, server, with_server, with_servers};
use crate::scenario;
use crate::workflows::from_windows;

#[test]
fn a_server_is_added_listed_called_and_removed() {
    let scenario = scenario().link("server.py", MCP_SERVER);
    scenario
        .command(&["mcp", "add", "s", "-e", "GREETING=${HELLO:-hi}", "--", "./server.py", "old"])
        .succeeded();
    assert_contains(
        scenario.command(&["mcp", "add", "s", "true"]).exited(1).stderr,
        "named s already",
    );
    assert_contains(
        scenario.command(&["mcp", "list"]).succeeded().stdout,
        "s     ready  stdio      2024-11-05  11",
    );

    let call = [
        "mcp",
        "call",
        "s",
        "about",
        r#"{"variables": ["GREETING", "CLAT_API_KEY", "OTHER"]}"#,
        "-y",
    ];
    let about = scenario
        .clat(Script::new())
        .env("CLAT_API_KEY", "key")
        .env("OTHER", "kept")
        .args(call)
        .run()
        .json();
    assert_eq!(
        [&about["GREETING"], &about["CLAT_API_KEY"], &about["OTHER"]],
        [&json!("hi"), &json!(null), &json!("kept")]
    );
    assert_eq!(about["folder"], json!(scenario.path("../home")));
    assert!(!scenario.is_trusted() && scenario.journal_files().is_empty());

    scenario.command(&["mcp", "remove", "s"]).succeeded();
    assert_eq!(scenario.json("../storage/mcp.json"), json!({}));
}

#[test]
fn another_agents_file_works_and_keeps_its_shape() {
    let mut entry = server(&[]);
    (entry["type"], entry["autoApprove"], entry["env"]) =
        (json!("stdio"), json!(["x"]), json!({ "PORT": 80 }));
    let file = json!({ "theme": "dark", "mcpServers": { "s": entry, "off": { "command": "false", "disabled": true } } });
    let scenario = scenario()
        .file("../dotfiles/mcp.json", from_windows(&format!("{file:#}")))
        .link("../storage/mcp.json", "../dotfiles/mcp.json");
    assert_eq!(
        parsed(&scenario.call("mcp_s_about", json!({ "variables": ["PORT"] })))["PORT"],
        "80"
    );

    scenario
        .command(&["mcp", "add", "web", "http://127.0.0.1:1/mcp", "-H", "X-Key: ${KEY}"])
        .succeeded();
    let mut saved = scenario.json("../dotfiles/mcp.json");
    let added = saved["mcpServers"].as_object_mut().unwrap().remove("web").unwrap();
    assert_eq!(
        (added, saved),
        (json!({ "url": "http://127.0.0.1:1/mcp", "headers": { "X-Key": "${KEY}" } }), file)
    );
}

#[test]
fn each_mistake_is_named_and_costs_only_its_own_server() {
    let scenario = with_servers(json!({
        "both": { "command": "x", "url": "http://127.0.0.1:1" },
        "absent": { "command": "no-such-program" },
        "unset": { "command": "${NO_SUCH_VARIABLE}" },
        "closed": { "url": "http://127.0.0.1:1/mcp" },
        "typed": { "command": "x", "args": "y" },
        "sse": { "type": "sse", "url": "http://127.0.0.1:1/sse" },
        "s": server(&[]),
    }));
    let outcome = scenario.run(Script::new().calls("mcp_s_grow", json!({})).done());
    assert_eq!(outcome.results(), ["grow was called"]);
    for part in [
        "not both",
        "no-such-program: not found",
        "NO_SUCH_VARIABLE, which is not set",
        "closed failed: Connection refused",
        "expected a sequence",
        "old SSE transport",
    ] {
        assert_contains(&outcome.stderr, part);
    }
}

#[test]
fn a_file_that_is_not_json_stops_nothing_and_is_not_overwritten() {
    let scenario = scenario().file("../storage/mcp.json", "{ mine }");
    assert_contains(scenario.run(Script::new().done()).stderr, "mcp.json has a mistake");
    scenario.command(&["mcp", "add", "s", "true"]).exited(1);
    assert_eq!(scenario.read("../storage/mcp.json"), "{ mine }");
}

#[test]
fn comments_and_trailing_commas_are_read_and_kept() {
    let file = format!("{{\n  // Ours\n  \"servers\": {{ \"s\": {}, }},\n}}", server(&[]));
    let scenario = scenario().file("../storage/mcp.json", from_windows(&file));
    assert_eq!(scenario.call("mcp_s_grow", json!({})), "grow was called");
    scenario.command(&["mcp", "add", "t", "true"]).succeeded();
    assert_contains(scenario.read("../storage/mcp.json"), "// Ours");
}

#[test]
fn a_server_that_names_the_projects_files_starts_there() {
    let entries = json!({
        "a": { "command": "python3", "args": ["./server.py"] },
        "b": { "command": "python3", "args": ["${workspaceFolder}/server.py"] },
    });
    let scenario =
        with_servers(entries).file("server.py", std::fs::read(clat_testkit::MCP_SERVER).unwrap());
    for tool in ["mcp_a_about", "mcp_b_about"] {
        let folder = &parsed(&scenario.call(tool, json!({})))["folder"];
        assert_eq!(std::path::Path::new(folder.as_str().unwrap()), scenario.path(""));
    }
}

#[test]
fn the_list_fails_if_a_server_does_unless_a_program_reads_it() {
    let scenario = with_server(&["broken"]);
    let listed = scenario.command(&["mcp", "list"]).exited(1);
    assert_contains(listed.stdout + &listed.stderr, "no database");
    let listed = scenario.command(&["mcp", "list", "--json"]).succeeded();
    assert_eq!(listed.json()[0]["state"], "failed");
}

#[tokio::test]
async fn a_server_that_has_died_is_not_shown_as_ready() {
    let scenario = with_server(&[]);
    let mut clat = scenario.mount(Script::new().calls("mcp_s_die", json!({})).done());
    clat.set_mode(Mode::FullAccess).await;
    clat.start("Go").await;
    clat.completion().await;
    assert_eq!(clat.status().await.servers[0].state, ServerState::Failed);
}

#[test]
fn resources_are_tools_and_prompts_are_commands() {
    let scenario = with_server(&["resources"]);
    let script = Script::new()
        .calls("mcp_s_list_resources", json!({}))
        .calls("mcp_s_read_resource", json!({ "uri": "x://notes" }));
    let results = scenario.run(script.done()).results();
    assert_eq!(results[0], "x://notes  Notes");
    assert_contains(&results[1], "The notes.");

    let command = ["exec", "--trust", "--command", "/s:ordinary"];
    let outcome = scenario.clat(Script::new().done()).args(command).run().succeeded();
    assert_eq!(outcome.last_request().texts("user").pop(), Some("The ordinary prompt."));
}

#[test]
fn nothing_starts_before_trust_and_the_file_is_secret() {
    let scenario = with_servers(
        json!({ "s": { "command": "touch", "args": ["started"], "env": { "KEY": "hunter2" } } }),
    );
    scenario.command(&["exec", "Go"]).exited(1);
    assert!(!scenario.has("../home/started"));
    assert_lacks(
        scenario.call("read_file", json!({ "path": scenario.path("../storage/mcp.json") })),
        "hunter2",
    );
}

#[test]
fn a_remote_server_gets_its_headers_and_no_host_tool_and_a_refusal_names_the_login() {
    let refusal = |_: &_| Step::status(401, "").header("www-authenticate", "Bearer");
    let remote = clat_testkit::Server::start(Script::new().always(refusal));
    let scenario = with_servers(
        json!({ "r": { "url": remote.url(), "headers": { "Authorization": "Bearer ${KEY}" } } }),
    );
    let listing = scenario.clat(Script::new()).env("KEY", "k").args(["mcp", "list"]).run();
    assert_contains(listing.stdout, "run `clat mcp login r`");
    assert_contains(scenario.command(&["mcp", "logout", "r"]).exited(1).stderr, "not logged in");
    let request = &remote.requests()[0];
    assert_eq!(request.headers["authorization"], "Bearer k");
    assert_eq!(
        request.body["params"]["capabilities"],
        json!({ "sampling": {}, "elicitation": { "form": {} } })
    );
}

#[test]
fn a_late_not_now_does_not_take_an_approval_back() {
    let scenario = scenario().file(".mcp.json", json!({ "s": server(&[]) }).to_string());
    scenario.command(&["mcp", "approve", "s", "-y"]).succeeded();
    let storage = Storage::inspect(&scenario.path("../storage")).unwrap();
    let project = storage.project(&scenario.path(".")).unwrap();
    let servers = servers_of(&project, &scenario.store().package_set()).unwrap();
    servers.postpone("s");
    assert_eq!(servers.infos()[0].state, ServerState::Starting);
}
