//! The flags of `clat exec` that scripts use to bound a run and to read its answer.

use clat_testkit::{Outcome, Said, Scenario, Script, assert_contains, assert_lacks};
use serde_json::json;

use crate::scenario;
use crate::workflows::{from_windows, system, told, tools};

const SCHEMA: &str = r#"{"type": "object", "required": ["count"],
  "properties": {"count": {"type": "integer"}}}"#;

fn with_schema(schema: impl AsRef<[u8]>, script: Script) -> Outcome {
    let scenario = scenario().file("schema.json", schema);
    scenario.exec(script).args(["--output-schema", "schema.json"]).run()
}

fn looking() -> Script {
    Script::new().replies(Said::text("I will look.").call("list_files", "{}"))
}

fn with_flags(scenario: &Scenario, script: Script, flags: &[&str]) -> Outcome {
    scenario.exec(script).args(flags).run()
}

#[test]
fn only_the_last_reply_is_printed_and_none_of_a_run_that_fails() {
    let outcome = with_flags(&scenario(), looking().says("Two."), &["--final"]).succeeded();
    assert_eq!(outcome.stdout, "Two.\n");
    assert_contains(outcome.stderr, "● Listing the project");
    let cut = looking().replies(Said::text("Half").cut());
    assert_eq!(with_flags(&scenario(), cut, &["--final"]).exited(1).stdout, "");
}

#[test]
fn a_reply_that_fits_the_schema_is_printed_as_json() {
    let script = looking().says("Here:\n```json\n{ \"count\": 2 }\n```");
    let outcome = with_schema(from_windows(SCHEMA), script).succeeded();
    assert_eq!(outcome.stdout, "{ \"count\": 2 }\n");
    assert_contains(system(outcome.last_request()), r#""required":["count"]"#);
}

#[test]
fn a_reply_that_does_not_fit_is_corrected() {
    let script = Script::new().says(r#"{"count": "two"}"#).says(r#"{"count": 2}"#);
    let outcome = with_schema(SCHEMA, script).succeeded();
    assert_eq!(outcome.stdout, "{\"count\": 2}\n");
    assert_contains(told(outcome.last_request()), r#"at "/count": want integer"#);
}

#[test]
fn a_reply_that_never_fits_fails_with_nothing_printed() {
    let outcome = with_schema(SCHEMA, Script::new().says("Two.").says("{}").says("[]")).exited(1);
    assert_eq!((outcome.stdout.as_str(), outcome.requests.len()), ("", 3));
    assert_contains(outcome.stderr, "does not fit the schema");
}

#[test]
fn a_bad_schema_is_refused_before_any_request() {
    for (schema, words) in [
        (&b"{"[..], "is not JSON"),
        (br#"{"type": "numeral"}"#, "is no JSON Schema"),
        (br#"{"$ref": "file:///etc/passwd"}"#, "stands alone"),
        (b"[]", "is no JSON Schema"),
        (br#"{"name": "a", "schema": {"type": "object"}}"#, "no sample or wrapper"),
        (b"\xff\xfe{\0", "is not UTF-8"),
    ] {
        let outcome = with_schema(schema, Script::new()).exited(2);
        assert_contains(&outcome.stderr, words);
        assert!(outcome.requests.is_empty());
    }
}

#[test]
fn the_model_has_only_the_tools_that_it_is_given() {
    let scenario = scenario();
    let script = Script::new().runs("touch made").done();
    let flags = ["--yes", "--tools", "read_*,search", "--without-tools", "read_output"];
    let outcome = with_flags(&scenario, script, &flags).succeeded();
    assert_eq!(tools(outcome.last_request()), ["read_file", "search"]);
    assert!(!scenario.has("made"));

    let half = with_flags(&scenario, Script::new().done(), &["--without-tools", "run_command"]);
    assert_contains(half.stderr, "can still run commands, with exec_command");
    let misspelt = with_flags(&scenario, Script::new(), &["--without-tools", "run_comand"]);
    assert_contains(&misspelt.exited(1).stderr, "there is no tool run_comand; the tools are");
}

#[test]
fn a_child_has_no_tool_that_its_parent_has_lost() {
    let script = Script::new().calls("delegate", json!({ "task": "Work" })).done().done();
    let outcome = with_flags(&scenario(), script, &["--yes", "--without-tools", "write_file"]);
    assert_eq!(outcome.requests.len(), 3);
    assert_lacks(tools(&outcome.requests[1]).join(" "), "write_file");
}

#[test]
fn a_run_ends_at_its_last_step_and_is_warned_before() {
    let script = looking().calls("search", json!({ "pattern": "a" }));
    let outcome = with_flags(&scenario(), script, &["--max-steps", "2"]).exited(1);
    assert_eq!(outcome.requests.len(), 2);
    assert_contains(told(outcome.last_request()), "This is your last step");

    let flags = ["--max-steps", "1", "--output-schema", "schema.json"];
    let corrected =
        with_flags(&scenario().file("schema.json", SCHEMA), Script::new().done(), &flags);
    assert_eq!(corrected.exited(1).requests.len(), 1);
}

#[test]
fn instructions_join_the_usual_ones() {
    let scenario = scenario().file("AGENTS.md", "Use tabs.").file("more.md", "Be brief.");
    let flags = ["--instructions", "Speak French.", "--instructions-file", "more.md"];
    let outcome = with_flags(&scenario, Script::new().done(), &flags).succeeded();
    for part in ["Use tabs.", "Speak French.\n\nBe brief."] {
        assert_contains(system(outcome.last_request()), part);
    }
}
