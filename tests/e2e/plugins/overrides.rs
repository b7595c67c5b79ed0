//! `plugins.json`, and a new plugin's project.

use clat_testkit::{Script, assert_contains};
use serde_json::json;

use super::assert_refused;
use crate::scenario;
use crate::workflows::from_windows;

#[test]
fn a_component_runs_from_where_it_is_and_overrides_the_installed_one() {
    let scenario = scenario();
    scenario.install(&(scenario.component("tests/components/wasi") + r#" --config-json {"n":1}"#));
    for (entry, origin, seen) in [
        (
            json!({ "config": { "n": 2 } }),
            "local/unverified",
            r#"["project"], socket false, config {"n":2}"#,
        ),
        (
            json!({ "manifest": "../wasi/clat-plugin.json" }),
            "plugins.json",
            r#"["project"], socket false, config {}"#,
        ),
        (
            json!({ "path": scenario.path("../wasi/clat_test_wasi.wasm") }),
            "plugins.json",
            "folders []",
        ),
    ] {
        scenario.write(
            "../storage/plugins.json",
            from_windows(&format!("{:#}", json!({ "test-wasi": entry }))),
        );
        assert_contains(scenario.call("surroundings", json!({})), seen);
        assert_eq!(scenario.listed("test-wasi")["origin"], origin);
    }
    let granted = scenario.listed("test-wasi")["capabilities"].to_string();
    assert_contains(granted, "keep the tools of MCP servers out");
}

#[test]
fn a_wrong_entry_is_named_and_stops_nothing() {
    let scenario = scenario();
    scenario.program("p", "1.0.0", json!({}));
    let entries = json!({ "gone": { "path": "gone.wasm" }, "other": { "manifest": "../p" }, "typo": { "pth": "x" }, "p": { "manifest": "../p" } });
    scenario.write("../storage/plugins.json", entries.to_string());
    let outcome = scenario.run(Script::new().calls("mcp_p_grow", json!({})).done());
    assert_eq!(outcome.results(), ["grow was called"]);
    for part in [
        "gone is left out: in plugins.json, cannot read",
        "its manifest has the id p",
        "unknown field `pth`",
    ] {
        assert_contains(&outcome.stderr, part);
    }
    scenario.write("../storage/plugins.json", "[");
    assert_contains(scenario.run(Script::new().done()).stderr, "plugins.json has a mistake");
}

#[test]
fn a_guard_that_cannot_be_loaded_stops_the_run_until_it_is_switched_off() {
    let scenario = scenario();
    let folder = scenario.component("market/packages/redact");
    scenario.sh(&format!("rm {folder}/clat_redact.wasm"));
    scenario
        .write("../storage/plugins.json", json!({ "redact": { "manifest": folder } }).to_string());
    assert_contains(scenario.exec(Script::new()).run().stderr, "No run starts without its word");
    scenario.plugin("disable redact").succeeded();
    scenario.run(Script::new().done());
}

#[test]
fn a_new_project_names_nothing_outside_itself() {
    let scenario = scenario();
    scenario.plugin("new 2.fine").succeeded();
    scenario.sh("cd 2.fine && test -f clat/wit/package.wit && ! grep -r workspace.=.true --include=Cargo.toml .");
    assert_refused(scenario.plugin("install ./2.fine"), "p2_fine.wasm has not been built");
    assert_refused(scenario.plugin("new 2.fine"), "is not empty");
    assert_refused(scenario.plugin("new Bad"), "is not an id");
}
