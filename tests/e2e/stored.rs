//! What users have stored must open in every later release. Each folder in
//! `tests/fixtures/storage` is a root that a release wrote, and is frozen from then on.

use std::fs;
use std::path::{Path, PathBuf};

use clat_testkit::{Scenario, Script, Step, assert_contains};
use serde_json::json;

use crate::scenario;

/// Names the folder to write a root into, in place of a throwaway one.
const WRITE_TO: &str = "CLAT_WRITE_FIXTURE";
/// Journals name their project, so every root uses this one.
const PROJECT: &str = "/var/tmp/clat-fixture-project";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/storage")
}

fn exec(scenario: &Scenario, script: Script, arguments: &[&str]) -> clat_testkit::Outcome {
    scenario.clat(script).args(["exec", "-C", PROJECT]).args(arguments).run().succeeded()
}

/// A little of everything that this version stores.
fn write_root(scenario: &Scenario) {
    scenario.command(&["config", "set", "keep_command_output", "true"]).succeeded();
    scenario.write(
        "../storage/rules.toml",
        "# Mine\n[[rule]]\nproject = \"*\"\ncommand = \"make check\"\n",
    );
    let script = Script::new()
        .then(Step::status(500, "busy").header("retry-after", "0"))
        .calls("list_files", json!({}))
        .runs("echo $((6 * 7))000")
        .says("好, it printed.");
    let add = ["model", "add", "deepseek", "--reasoning", "max", "--key"];
    scenario.clat(Script::new()).args(add).run_with_input("not-a-real-key").succeeded();
    scenario.write("a.png", crate::images::png(0));
    let image = scenario.path("a.png");
    exec(
        scenario,
        script,
        &["--trust", "--yes", "--mode", "read-only", "-i", image.to_str().unwrap(), "Run it"],
    );
    exec(scenario, Script::new(), &["--continue", "--command", "/rename Stored"]);
    let list = scenario.command(&["session", "list", "--all", "--json"]).json();
    scenario.command(&["session", "fork", list[0]["id"].as_str().unwrap()]).succeeded();
    scenario.command(&["session", "list", "--all"]).succeeded();
}

fn assert_opens_whole(root: &Path) {
    let scenario = scenario().with_unsound_journals();
    scenario.sh(&format!("cp -R '{}' ../storage", root.display()));
    assert_contains(scenario.command(&["config", "list"]).stdout, "keep_command_output = true");
    assert_contains(scenario.command(&["rules", "list"]).stdout, "make check");
    let profile = scenario.command(&["model", "list", "--json"]).json()[0].take();
    assert_eq!([&profile["reasoning"], &profile["key"]], ["max", "saved"]);
    let list = scenario.command(&["session", "list", "--all", "--json"]).json();
    assert_eq!(list.as_array().unwrap().len(), 2);
    for session in list.as_array().unwrap() {
        assert_eq!((&session["title"], &session["turns"]), (&json!("Stored"), &json!(1)));
        let id = session["id"].as_str().unwrap();
        let next = exec(&scenario, Script::new().done(), &["--quiet", "--session", id, "Go on"]);
        assert_eq!((&*next.stderr, next.last_request().images().len()), ("", 1));
        assert_contains(&next.results()[1], "42000");
        assert_eq!(next.last_request().texts("assistant"), ["好, it printed."]);
    }
}

#[test]
fn the_root_of_this_and_of_every_released_version_opens_whole() {
    fs::create_dir_all(PROJECT).unwrap();
    let current = scenario().with_unsound_journals();
    write_root(&current);
    assert_opens_whole(&current.path("../storage"));
    if let Ok(name) = std::env::var(WRITE_TO) {
        let target = fixtures().join(name);
        current.sh(&format!(
            "rm -rf ../storage/sandbox '{0}'; cp -R ../storage '{0}'",
            target.display()
        ));
    }

    let roots: Vec<_> = fixtures().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!roots.is_empty());
    roots.iter().for_each(|root| assert_opens_whole(root));
    let _ = fs::remove_dir(PROJECT);
}
