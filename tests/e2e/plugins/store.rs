//! Install, update, roll back and uninstall.

use clat_testkit::{Scenario, Script, assert_contains, assert_lacks};
use serde_json::{Value, json};

use super::{assert_refused, sign};
use crate::scenario;
use crate::workflows::tools;

/// The version and the settings that the package `p` runs with.
#[track_caller]
fn running(scenario: &Scenario) -> [Value; 2] {
    let mut about = scenario
        .plugin(r#"call p about {"variables":["CLAT_PLUGIN_VERSION","CLAT_PLUGIN_CONFIG"]} -y"#)
        .json();
    [about["CLAT_PLUGIN_VERSION"].take(), about["CLAT_PLUGIN_CONFIG"].take()]
}

fn artifacts(scenario: &Scenario) -> usize {
    scenario.path("../storage/plugin-store/artifacts/p").read_dir().map_or(0, Iterator::count)
}

#[test]
fn capabilities_are_accepted_at_first_and_again_only_when_they_grow() {
    let scenario = scenario();
    let first = scenario.plugin(&format!("install {}", scenario.program("p", "1.0.0", json!({}))));
    assert_contains(
        &first.stdout,
        "p 1.0.0, which is not signed, may:\n  - run a program in the sandbox",
    );
    assert_refused(first, "add --accept-capabilities");
    assert_eq!((scenario.listed("p"), artifacts(&scenario)), (Value::Null, 0));

    scenario.install("../p");
    scenario.plugin(&format!("update {}", scenario.program("p", "1.1.0", json!({})))).succeeded();
    scenario.program("p", "2.0.0", json!({ "capabilities": { "tools": true, "network": true } }));
    let grown = scenario.plugin("update ../p").exited(1).stdout;
    assert_contains(
        &grown,
        "may now also:\n  - use the network freely\n  ! It can both read your data and send it out.",
    );
    assert_eq!(running(&scenario)[0], "1.1.0");
}

#[test]
fn the_review_shows_a_servers_address_and_variables_in_any_dialect() {
    let server = json!({ "httpUrl": "https://h.invalid/mcp", "bearer_token_env_var": "TOKEN" });
    let scenario = scenario()
        .file("../kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#)
        .file("../kit/.mcp.json", json!({ "s": server }).to_string());
    assert_contains(
        scenario.plugin("install ../kit").stdout,
        r#"connect to the MCP server s at https://h.invalid/mcp, with the bearer_token_env_var "TOKEN""#,
    );
}

#[test]
fn a_rollback_swaps_two_versions_with_their_settings() {
    let scenario = scenario();
    scenario.install(&scenario.program("p", "0.9.0", json!({})));
    assert_refused(scenario.plugin("rollback p"), "no earlier version");
    scenario.install(&(scenario.program("p", "1.0.0", json!({})) + r#" --config-json {"n":1}"#));
    scenario.install(&(scenario.program("p", "2.0.0", json!({})) + r#" --config-json {"n":2}"#));
    assert_contains(scenario.plugin("install ../p").succeeded().stdout, "up to date");
    assert_eq!(artifacts(&scenario), 2);

    for expected in [["1.0.0", r#"{"n":1}"#], ["2.0.0", r#"{"n":2}"#]] {
        scenario.plugin("rollback p").succeeded();
        assert_eq!(running(&scenario), expected);
    }
    scenario.plugin("disable p").succeeded();
    assert_lacks(tools(scenario.run(Script::new().done()).last_request()).concat(), "mcp_p");
    scenario.plugin("uninstall p").succeeded();
    assert_eq!((scenario.listed("p"), artifacts(&scenario)), (Value::Null, 0));
    assert_refused(scenario.plugin("uninstall files"), "built in");
}

#[test]
fn settings_are_checked_against_the_schema_of_each_version() {
    let scenario = scenario().file("../good.json", "\u{feff}{\"port\": 80}\r\n");
    let schema = |kind| json!({ "configSchema": { "properties": { "port": { "type": kind } }, "required": ["port"] } });
    scenario.program("p", "1.0.0", schema("integer"));
    assert_refused(scenario.plugin("install ../p -y"), "missing properties 'port'");
    scenario.install("../p --config-file ../good.json");
    assert_refused(
        scenario.plugin(r#"configure p --config-json {"port":"80"}"#),
        "port: want integer",
    );
    assert_refused(
        scenario.plugin(&format!("update {}", scenario.program("p", "2.0.0", schema("string")))),
        "port: want string",
    );
    assert_eq!(running(&scenario), ["1.0.0", r#"{"port":80}"#]);
}

#[test]
fn an_update_cannot_change_the_key_or_drop_the_signature() {
    let scenario = scenario();
    sign(&scenario, &scenario.program("p", "1.0.0", json!({})), "author");
    scenario.install("../p");
    scenario.program("p", "1.1.0", json!({}));
    assert_refused(scenario.plugin("update ../p -y"), "this one is not signed");
    sign(&scenario, "../p", "thief");
    assert_refused(scenario.plugin("update ../p -y"), "this one is by acme with the key");
    sign(&scenario, "../p", "author");
    scenario.plugin("update ../p").succeeded();
}

#[test]
fn what_one_package_needs_stays() {
    let scenario = scenario();
    let user =
        scenario.program("user", "1.0.0", json!({ "dependencies": { "p": "^1", "files": "*" } }));
    assert_refused(scenario.plugin("install ../user -y"), "user needs p ^1; install that first");
    scenario.install(&scenario.program("p", "1.0.0", json!({})));
    scenario.install(&user);
    assert_refused(
        scenario.plugin(&format!("update {}", scenario.program("p", "2.0.0", json!({})))),
        "user needs p ^1, not 2.0.0",
    );
    assert_refused(scenario.plugin("uninstall p"), "user needs p");
    scenario.plugin("uninstall p user").succeeded();
}

#[test]
fn a_damaged_package_is_named_never_runs_and_can_be_mended_or_removed() {
    let scenario = scenario();
    scenario.install(&scenario.program("p", "1.0.0", json!({})));
    scenario.install(&scenario.component("market/packages/notebook"));
    scenario.sh("cd ../storage/plugin-store/artifacts; for f in p/*/bin/server notebook/*/*.wasm; do echo >> $f; done");
    let outcome = scenario.run(
        Script::new()
            .calls("read_notebook", json!({ "path": "n" }))
            .calls("list_files", json!({}))
            .done(),
    );
    assert_contains(&outcome.stderr, "p failed: its files have changed");
    assert_contains(&outcome.results()[0], "its files have changed");
    assert_contains(scenario.plugin("list").stdout, "! notebook: its files have changed");

    scenario.plugin("install ../p").succeeded();
    assert_eq!(running(&scenario)[0], "1.0.0");
    scenario.edit_json("../storage/plugin-store/registry.json", |all| {
        all["packages"]["notebook"]["active"] = 7.into()
    });
    assert_contains(
        scenario.run(Script::new().done()).stderr,
        "notebook is left out: its record is damaged",
    );
    scenario.plugin("disable notebook").succeeded();
    scenario.plugin("uninstall notebook").succeeded();
}

#[test]
fn a_damaged_registry_is_never_reset_and_the_built_ins_go_on() {
    let scenario = scenario();
    scenario.install(&scenario.program("p", "1.0.0", json!({})));
    scenario.write("../storage/plugin-store/registry.json", "{\"unit");
    let outcome = scenario.run(Script::new().done());
    assert_contains(&outcome.stderr, "No installed plugin is used");
    assert!(tools(outcome.last_request()).contains(&"read_file"));
    assert_refused(scenario.plugin("install ../p -y"), "registry.json is damaged");
    assert_eq!(
        (scenario.read("../storage/plugin-store/registry.json"), artifacts(&scenario)),
        ("{\"unit".into(), 1)
    );
}

#[test]
fn installs_at_once_all_land() {
    let scenario = scenario();
    let ids = ["a", "b", "c", "d", "e", "f"];
    let start = |id| {
        scenario
            .clat(Script::new())
            .args(["plugin", "install", "-y", &scenario.program(id, "1.0.0", json!({}))])
            .spawn()
    };
    ids.map(start).into_iter().for_each(|install| drop(install.wait().succeeded()));
    assert!(
        ids.iter()
            .map(|id| scenario.listed(id))
            .all(|plugin| plugin["enabled"] == true && plugin["problem"].is_null())
    );
}

#[test]
fn a_package_stands_in_for_a_built_in_only_if_the_user_says_so() {
    let scenario = scenario();
    let folder = scenario.component("components/search");
    scenario.edit_json(&format!("{folder}/clat-plugin.json"), |manifest| {
        manifest["id"] = "finder".into()
    });
    assert_refused(
        scenario.plugin("install ../search -y"),
        "the tool search, which the built-in search has. To let it stand in for that, add --replace search",
    );
    scenario.install("../search --replace search");
    assert_eq!(scenario.listed("search")["replaced_by"], "finder");

    for (switch, owner) in [("enable", "finder"), ("disable", "search")] {
        scenario.plugin(&format!("{switch} finder")).succeeded();
        scenario.call("search", json!({ "query": "x" }));
        assert_eq!(scenario.journaled("tool/result")[0]["meta"]["clat"]["package"], owner);
    }
}
