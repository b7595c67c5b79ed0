//! What the user is told of a project's files for agents.

use clat_testkit::{Scenario, Script, assert_contains, assert_lacks};
use serde_json::json;

use crate::scenario;

pub(crate) fn set_up() -> Scenario {
    let settings = json!({ "permissions": { "deny": ["Read(private)"] }, "outputStyle": "Terse" });
    scenario()
        .file("CLAUDE.md", "Be brief.")
        .file(".claude/settings.json", settings.to_string())
        .file(".claude/skills/a/SKILL.md", "A skill.")
        .file(".mcp.json", r#"{"mcpServers": {"db": {"command": "db"}}}"#)
        .file(".windsurfrules", "Be long.")
}

#[test]
fn the_doctor_lists_what_is_used_what_is_offered_and_what_is_not() {
    let report = set_up().command(&["doctor"]).stdout;
    let order = [
        "Used:",
        ".claude/settings.json (permissions)",
        ".claude/skills: 1 skill",
        "CLAUDE.md",
        "Used only if you approve it:",
        ".mcp.json (db)",
        "Not used:",
        ".claude/settings.json (outputStyle)",
        ".windsurfrules",
    ];
    assert!(order.map(|part| report.find(part).expect(&report)).is_sorted(), "{report}");
}

#[test]
fn a_broken_file_of_hooks_is_not_offered_beside_another_broken_one() {
    let scenario = scenario().file("../storage/hooks.json", "{").file(".clat/hooks.json", "{");
    let report = scenario.command(&["doctor"]).stdout;
    assert_contains(&report, ".clat/hooks.json");
    assert_lacks(report, "Used only if you approve it:");
}

#[test]
fn what_is_not_used_is_named_once() {
    let scenario = set_up();
    assert_contains(scenario.run(Script::new().done()).stderr, ".windsurfrules");
    assert_lacks(scenario.run(Script::new().done()).stderr, ".windsurfrules");
}
