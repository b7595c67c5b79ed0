//! `clat import`.

use clat_testkit::{assert_contains, assert_lacks};
use serde_json::json;

use crate::scenario;

#[test]
fn servers_and_settings_come_over_and_no_key_does() {
    let servers = json!({
        "a": { "command": "a", "args": ["--api-key", "hunter2-a"], "env": { "A_TOKEN": "hunter2-b", "PORT": "80" } },
        "d": { "command": "d", "args": ["--config", r#"{"apiKey":"hunter2-h"}"#], "env": { "A_TOKEN": "hunter2-j", "HEADERS": r#"{"Authorization":"Bearer hunter2-i"}"# } },
        "b": { "type": "http", "url": "http://127.0.0.1:1/mcp", "headers": { "Authorization": "Bearer hunter2-c" } },
    });
    let codex = "model = \"gpt-5\"\n[mcp_servers.c]\ncommand = \"c\"\nenv = { DB = \"postgres://u:hunter2-d@h/db\" }";
    let scenario = scenario()
        .file(
            "../home/.claude.json",
            json!({ "primaryApiKey": "hunter2-e", "mcpServers": servers }).to_string(),
        )
        .file(
            "../home/.claude/settings.json",
            r#"{"permissions": {"allow": ["Bash(npm test:*)", "Bash(mysql -phunter2 db)"]}, "env": {"MY_KEY": "hunter2-f"}}"#,
        )
        .file("../home/.codex/config.toml", codex)
        .file("../home/.codex/auth.json", r#"{"OPENAI_API_KEY": "hunter2-g"}"#);
    assert_contains(scenario.command(&["import"]).succeeded().stdout, "Nothing was imported");
    assert!(!scenario.has("../storage/mcp.json"));

    let said = scenario.command(&["import", "--yes"]).succeeded().stdout;
    let stored = scenario.snapshot("../storage").into_values().flatten().collect::<Vec<_>>();
    assert_lacks(said + &String::from_utf8_lossy(&stored), "hunter2");
    let saved = scenario.json("../storage/mcp.json");
    assert_eq!(saved["a"]["env"], json!({ "A_TOKEN": "${A_TOKEN}", "PORT": "80" }));
    assert_eq!(saved["d"]["env"]["A_TOKEN"], "${A_TOKEN_2}");
    assert_eq!(saved["c"]["env"]["DB"], "${DB}");
    assert_contains(scenario.command(&["rules", "list"]).stdout, "npm test");
    assert_contains(scenario.command(&["model", "list"]).stdout, "gpt-5");
    assert_contains(scenario.command(&["import", "--yes"]).stdout, "nothing new");
}

#[test]
fn a_projects_variables_hold_once_they_are_imported() {
    let scenario = scenario().file(".claude/settings.json", r#"{"env": {"STAGE": "test"}}"#);
    let stage = || scenario.call("run_command", json!({ "command": "echo \"[$STAGE]\"" }));
    assert_contains(stage(), "[]");
    scenario.command(&["import", "--project", "--yes"]).succeeded();
    assert_contains(stage(), "[test]");
}
