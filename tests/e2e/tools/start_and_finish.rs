//! What the model is told as it starts, and before it finishes.

use clat_testkit::{Machine, Scenario, Script, assert_contains, assert_lacks};
use serde_json::{Value, json};

use super::last_told;
use crate::scenario;
use crate::workflows::system;

fn first_system(scenario: &Scenario, flags: &[&str]) -> String {
    system(&scenario.exec(Script::new().done()).args(flags).run().succeeded().requests[0]).into()
}

fn write(path: &str) -> Value {
    json!({ "path": path, "content": "new" })
}

#[test]
fn the_status_is_gits_own_and_is_told_once_a_session() {
    let files = ["changed", "deleted", "staged", "touched", "gone", "src/kept", ".gitignore"];
    let scenario = files.iter().fold(scenario(), |it, path| it.file(path, "out\n")).committed();
    scenario.sh("git switch -qc topic; git gc -q");
    assert_contains(first_system(&scenario, &[]), "Git is on \"topic\", with nothing uncommitted.");

    scenario.sh("echo new >changed; echo 2 >staged; rm deleted; touch touched added out src/new; \
        mkdir -p fresh/a; touch fresh/a/b; git add staged added; git rm -q gone; echo 3 >>staged");
    let mut expected: Vec<_> =
        scenario.sh("git status --short --no-renames").lines().map(String::from).collect();
    expected.sort_by(|a, b| a[3..].cmp(&b[3..]));
    let told = first_system(&scenario, &[]);
    assert_contains(&told, &format!("with uncommitted changes: {}.", json!(expected)));
    assert_contains(
        &told,
        r#"At its top: ["fresh/","src/","added","changed","staged","touched",".gitignore"]."#,
    );
    assert_contains(&told, &format!("Today is {}.", scenario.sh("date +%F").trim()));

    scenario.sh("git switch -qc other; touch more");
    let next = scenario.exec(Script::new().done()).args(["--continue"]).run().succeeded();
    assert_eq!(system(next.last_request()), told);
    assert_eq!(next.last_request().texts("user").len(), 2);
}

#[test]
fn today_is_the_day_in_the_users_time_zone() {
    let scenario = scenario();
    // They are 26 hours apart, so at least one is not on the day of UTC.
    for zone in ["EAST-14", "WEST+12"] {
        let today = || format!("Today is {}.", scenario.sh(&format!("TZ={zone} date +%F")).trim());
        let before = today();
        let run = scenario.exec(Script::new().done()).env("TZ", zone).run().succeeded();
        let told = system(run.last_request());
        assert!(told.contains(&before) || told.contains(&today()), "{told}");
    }
}

#[test]
fn the_sandbox_is_described_as_it_is_in_this_tier_and_mode() {
    for (machine, mode, expected) in [
        (
            Machine::Unrestricted,
            "workspace-write",
            "write only to the project and temporary folders",
        ),
        (Machine::Unrestricted, "read-only", "write only to temporary folders, not to the project"),
        (Machine::Unrestricted, "danger-full-access", "Commands run unconfined"),
        (Machine::WithoutNamespaces, "workspace-write", "they cannot use localhost"),
        (Machine::WithoutSandbox, "workspace-write", "This machine has no sandbox"),
    ] {
        // The tier that an earlier start has found elsewhere must not be taken for this one.
        let scenario = scenario();
        scenario.chat("Hello", "Hi.");
        let scenario = scenario.on(machine);
        for _ in 0..2 {
            assert_contains(first_system(&scenario, &["--mode", mode]), expected);
        }
    }
}

#[test]
fn the_first_request_is_small_in_a_large_and_busy_project() {
    let scenario = scenario().file("Cargo.toml", "").committed().file("../storage/lsp.json", "");
    scenario.sh("rm -r ../storage; for n in $(seq 300); do touch a-file-with-a-long-name-$n; done");
    scenario.chat("Hello", "Hi.");
    let server = json!({ "command": "true", "extensions": { ".rs": "rust" } });
    scenario.write("../storage/lsp.json", json!({ "servers": { "any": server } }).to_string());
    let bytes = scenario.run(Script::new().done()).requests[0].bytes;
    assert!(bytes <= 12_000, "{bytes}");
}

#[test]
fn a_model_that_stops_with_unchecked_changes_is_reminded_once() {
    let scenario = scenario().file("web/package.json", r#"{ "scripts": { "test": "node t.js" } }"#);
    let script = Script::new()
        .runs("perl -e 1")
        .calls("write_file", write("web/src/a.js"))
        .runs("ls")
        .done();
    let outcome = scenario.run(script.calls("write_file", write("web/b.js")).done());
    assert_contains(
        last_told(&outcome.requests[4]),
        "Nothing has checked your last changes, to web/src/a.js.",
    );
    assert_eq!(outcome.requests.len(), 6);
}

#[test]
fn it_stays_quiet_after_a_check_for_prose_and_with_nothing_to_run() {
    let made = || Script::new().calls("write_file", write("a.c"));
    for (marker, script) in [
        ("Makefile", made().runs("perl -e 1")),
        ("Makefile", Script::new().calls("write_file", write("README.md"))),
        ("notes", made()),
    ] {
        let outcome = scenario().file(marker, "").run(script.done());
        assert_lacks(outcome.last_request().body.to_string(), "Nothing has checked");
    }
}
