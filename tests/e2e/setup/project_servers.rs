//! The MCP servers that a project proposes.

use clat_protocol::{Response, RunEvent};
use clat_testkit::{MCP_SERVER, Scenario, Script, assert_contains, assert_lacks};
use serde_json::{Value, json};

use crate::mcp::parsed;
use crate::scenario;

fn proposing(arguments: Value) -> Scenario {
    let file = json!({ "mcpServers": { "s": { "command": "python3", "args": arguments } } });
    scenario()
        .file("server.py", std::fs::read(MCP_SERVER).unwrap())
        .file(".mcp.json", file.to_string())
}

#[test]
fn an_approved_one_starts_in_the_project_and_in_the_sandbox_until_its_entry_changes() {
    let scenario =
        proposing(json!(["./server.py"])).file(".env", "KEY=1").file("../home/diary", "x");
    let shown = scenario.command(&["mcp", "approve", "s", "-y"]).succeeded().stdout;
    assert_contains(shown, r#"args: ["./server.py"]"#);
    let model = clat_testkit::Server::start(Script::new());
    let read = [json!("server.py"), json!(scenario.path("../home/diary"))];
    let probe = json!({ "read": read, "write": ["new"], "port": model.port() });
    let reach = parsed(&scenario.call("mcp_s_probe", probe));
    assert_eq!(reach, json!([[true, false], [false], false]));
    assert_lacks(scenario.call("mcp_s_probe", json!({ "show": ".env" })), "KEY=1");

    let changed = scenario.read(".mcp.json").replace("./server.py", "server.py");
    scenario.write(".mcp.json", changed);
    assert_contains(scenario.run(Script::new().done()).stderr, "server s is not approved");
}

#[tokio::test]
async fn a_person_is_asked_once_before_the_first_run() {
    let scenario = proposing(json!(["${workspaceFolder}/server.py"]));
    let mut clat = scenario.mount_with(Script::new().done(), |it| it.client.can_fill_forms = true);
    let session = clat.session();
    let (_, mut events) = session.attach(0).await.unwrap();
    let answering = async {
        while let Some(event) = events.next().await {
            if let RunEvent::FormRequested { form } = event {
                let answer = Response::Form(Some(vec!["sandbox".into()]));
                return session.answer(&form.id, answer, "user").await.unwrap();
            }
        }
    };
    tokio::join!(clat.start("Go"), answering);
    clat.completion().await;
    assert_contains(clat.server.requests()[0].body["tools"].to_string(), "mcp_s_about");
    assert_eq!(scenario.call("mcp_s_grow", json!({})), "grow was called");
}

#[test]
fn those_of_other_agents_files_are_offered_too() {
    let scenario = scenario()
        .file(".vscode/mcp.json", "{ // Ours\n\"servers\": {\"a\": {\"command\": \"a\"},}}")
        .file(".codex/config.toml", "[mcp_servers.b]\ncommand = \"b\"\n")
        .file("opencode.json", r#"{"mcp": {"c": {"type": "local", "command": ["c", "-x"]}}}"#);
    let listed = scenario.command(&["mcp", "list", "--json"]).json();
    let states =
        listed.as_array().unwrap().iter().map(|it| format!("{} {}", it["name"], it["state"]));
    assert_eq!(
        Vec::from_iter(states),
        ["a", "b", "c"].map(|it| format!("\"{it}\" \"unapproved\""))
    );
}
