//! Plugins and MCP servers at the terminal.

use clat_testkit::{Script, assert_contains};
use serde_json::json;

use super::{ctrl, open_with, snapshot};
use crate::mcp::with_server;
use crate::plugins::first_party;
use crate::scenario;

#[test]
fn a_server_is_listed_approved_and_answered() {
    let scenario = with_server(&[]);
    let properties = json!({
        "count": { "type": "integer", "title": "Count", "minimum": 1 },
        "size": { "type": "string", "enum": ["s", "l"], "enumNames": ["Small", "Large"], "default": "l" },
    });
    let question = json!({ "message": "Your order?", "requestedSchema": { "type": "object", "properties": properties, "required": ["count"] } });
    let script = Script::new()
        .calls("mcp_s_ask", json!({ "method": "elicitation/create", "params": question }));
    let tui = open_with(&scenario, script.says("Ordered."), (80, 60), |clat| clat);
    tui.enters("Order");
    tui.dialog("which may do what cannot be undone");
    tui.types("y");
    for (shown, keys) in
        [("s asks", "many\r"), ("Large", "\r"), ("Count needs a whole number.", "2\r")]
    {
        tui.dialog(shown);
        tui.types(keys);
    }
    tui.settles_on("Ordered.");
    assert_contains(
        scenario.journaled("tool/result")[0].to_string(),
        r#"\"content\": {\"size\": \"l\", \"count\": 2}"#,
    );
    tui.enters("/mcp");
    tui.settles_on("2025-11-25");
    snapshot!("mcp", tui.screen());
}

#[test]
fn commit_drafts_a_message_that_the_user_can_change() {
    let scenario = first_party::with(scenario().committed().file("f", "new"), "commit", "");
    scenario.sh("git add f");
    let tui = open_with(
        &scenario,
        Script::new().says("Add a file\n\nIt's $(needed)."),
        (80, 60),
        |clat| clat,
    );
    tui.enters("/commit");
    tui.dialog("let commit ask your model this");
    tui.types("y");
    tui.dialog("Commit with this message?");
    tui.types(&format!("{}f\r", ctrl('w')));
    tui.wait_for("1 file changed");
    assert_eq!(scenario.sh("git log -1 --format=%B"), "Add a f\n\nIt's $(needed).\n\n");
}
