//! `run_command`.

use std::process::Command;

use clat_testkit::{Script, assert_contains, assert_lacks, eventually};
use serde_json::json;

use crate::scenario;

#[track_caller]
fn run(command: &str) -> String {
    scenario().call("run_command", json!({ "command": command }))
}

fn is_running(pattern: &str) -> bool {
    let listing = Command::new("ps").args(["-A", "-o", "args"]).output().unwrap();
    String::from_utf8_lossy(&listing.stdout).lines().any(|line| line == pattern)
}

#[test]
fn output_keeps_its_order_and_the_status_follows() {
    assert_eq!(run("echo a; echo b >&2; echo c; exit 3"), "a\nb\nc\n[Exit code 3]");
    assert_eq!(run("cat; kill -9 $$"), "[Killed by signal 9; no output]");
    assert_eq!(run(r"printf 'a\377b'"), "a\u{fffd}b\n[Exit code 0]");
}

#[test]
fn a_command_runs_in_the_project_without_clats_key() {
    let scenario = scenario();
    let script = Script::new().runs("pwd; echo \"key=$CLAT_API_KEY other=$OTHER\"").done();
    let exec = scenario
        .exec(script)
        .args(["--mode", "danger-full-access"])
        .env("CLAT_API_KEY", "sk-secret")
        .env("OTHER", "kept");
    let expected = format!("{}\nkey= other=kept\n[Exit code 0]", scenario.path(".").display());
    assert_eq!(exec.run().succeeded().results(), [expected]);
}

#[test]
fn long_output_keeps_its_head_and_tail() {
    let result = run("echo first; yes 好好好 | head -c 5000000; echo last");
    assert!(result.starts_with("first\n") && result.ends_with("last\n[Exit code 0]"));
    assert_contains(&result, "bytes left out");
    assert_lacks(&result, "\u{fffd}");
    assert!(result.len() < 33_000);
}

#[test]
fn a_timeout_kills_the_whole_group_and_keeps_the_output() {
    let arguments = json!({ "command": "echo begun; trap '' TERM; sleep 301 & sleep 301", "timeout_seconds": 2 });
    assert_eq!(
        scenario().call("run_command", arguments),
        "begun\n[Timed out after 2 s and was killed]"
    );
    eventually("no process is left", || !is_running("sleep 301"));
}

#[test]
fn a_background_child_delays_nothing_and_ends_with_the_run() {
    assert_eq!(run("sleep 302 & echo ok"), "ok\n[Exit code 0]");
    eventually("no process is left", || !is_running("sleep 302"));
}

#[test]
fn output_reaches_the_model_but_never_the_journal() {
    let scenario = scenario();
    assert_contains(
        scenario.call("run_command", json!({ "command": "printf %s%s pri vate" })),
        "private",
    );
    assert_lacks(scenario.journal_text(), "private");

    let resumed = scenario.exec(Script::new().done()).args(["--continue"]).run().succeeded();
    assert_eq!(resumed.results(), ["[Exit code 0; 7 bytes of output, which are not saved]"]);
}

#[test]
fn an_oversized_command_is_refused_and_journaled_by_its_length() {
    let scenario = scenario();
    assert_contains(
        scenario.call("run_command", json!({ "command": "x".repeat(70_000) })),
        "64 KiB",
    );
    assert_eq!(
        scenario.journaled("tool/call")[0]["arguments"],
        r#"{"command_bytes":70000,"redacted":true}"#
    );
    assert_lacks(scenario.journal_text(), "xxxx");
}
