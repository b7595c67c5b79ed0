//! Deny and ask rules.

use clat_protocol::{Answer, Mode};
use clat_testkit::{Scenario, Script, assert_contains, assert_lacks};
use serde_json::json;

use crate::scenario;
use crate::workflows::{from_windows, tools};

fn restricted() -> Scenario {
    let deny = ["Read(./private/**)", "Edit(uv.lock)", "Bash(touch:*)", "WebFetch(domain:a.test)"];
    let settings = json!({ "permissions": { "deny": deny } });
    scenario()
        .file(".claude/settings.json", from_windows(&format!("{settings:#}")))
        .file("private/plan.txt", "the merger")
        .file("uv.lock", "locked")
        .link("shortcut", "private/plan.txt")
}

#[test]
fn a_denied_file_stays_closed_to_every_tool_in_every_mode() {
    for mode in ["workspace-write", "danger-full-access"] {
        let scenario = restricted();
        let script = Script::new()
            .calls("read_file", json!({ "path": "private/plan.txt" }))
            .calls("read_file", json!({ "path": "shortcut" }))
            .calls("write_file", json!({ "path": "uv.lock", "content": "x", "overwrite": true }))
            .runs("cat private/plan.txt")
            .runs("echo x > uv.lock")
            .runs("true && env A=1 touch made")
            .calls("fetch", json!({ "url": "https://a.test/" }))
            .calls("search", json!({ "query": "merg" }));
        let clat = scenario.exec(script.done()).args(["--yes", "--mode", mode]);
        let results = clat.run().succeeded().results();
        for refusal in &results[..7] {
            assert_contains(refusal, ".claude/settings.json");
        }
        assert_lacks(results.concat(), "the merger");
        assert_eq!((scenario.read("uv.lock").as_str(), scenario.has("made")), ("locked", false));
    }
}

#[test]
fn the_sandbox_holds_a_program_to_them() {
    let scenario =
        restricted().file("do.sh", "cat priv*/*; echo x > uv.lock; rm uv.lock; cat uv.l*");
    let result = scenario.call("run_command", json!({ "command": "sh do.sh" }));
    assert_lacks(&result, "the merger");
    assert_contains(&result, "locked");
    assert_eq!(scenario.read("uv.lock"), "locked");
}

#[test]
fn the_users_own_rules_and_a_projects_restrict_too() {
    let scenario = scenario()
        .file("../storage/rules.toml", "[[deny]]\ncommand = \"git push\"\n")
        .file(".clat/rules.toml", "[[deny]]\nedit = \"migrations/**\"\n");
    let script = Script::new()
        .runs("git -C . push")
        .calls("write_file", json!({ "path": "migrations/1.sql", "content": "x" }))
        .calls("write_file", json!({ "path": "other.sql", "content": "x" }));
    let results = scenario.run(script.done()).results();
    assert_contains(&results[0], "rules.toml");
    assert_eq!((scenario.has("migrations"), scenario.has("other.sql")), (false, true));
}

#[test]
fn a_rule_on_glob_is_one_on_listing_files() {
    let scenario =
        scenario().file(".claude/settings.json", r#"{"permissions": {"deny": ["Glob"]}}"#);
    let outcome = scenario.run(Script::new().done());
    let offered = tools(outcome.last_request());
    assert!(offered.contains(&"search") && !offered.contains(&"list_files"), "{offered:?}");
}

#[test]
fn a_broken_file_of_restrictions_stops_the_run() {
    let scenario =
        scenario().file(".claude/settings.json", r#"{"permissions": {"deny": ["Read(a)""#);
    let outcome = scenario.exec(Script::new().done()).run().exited(1);
    assert_contains(&outcome.stderr, "settings.json");
    assert!(outcome.requests.is_empty());
}

#[tokio::test]
async fn an_ask_rule_asks_a_person_even_in_full_access() {
    let scenario =
        scenario().file(".claude/settings.json", r#"{"permissions": {"ask": ["Bash(touch *)"]}}"#);
    scenario.run(Script::new().runs("touch made").done());
    assert!(!scenario.has("made"));

    let mut clat = scenario.mount(Script::new().runs("touch made").done());
    clat.set_mode(Mode::FullAccess).await;
    clat.start("Go").await;
    let request = clat.approval().await;
    assert_contains(&request.reason, "Bash(touch *)");
    clat.answer(&request.id, Answer::Allow, "user").await.unwrap();
    clat.completion().await;
    assert!(scenario.has("made"));
}

#[test]
fn git_works_as_ever_on_tracked_files_that_are_restricted() {
    let scenario = restricted().committed();
    scenario.sh("git checkout -qb other && echo new > uv.lock && echo more >> private/plan.txt \
        && git -c user.name=a -c user.email=a@a commit -qam other && git checkout -q -");
    let script = Script::new()
        .runs("echo a > a; git status --short; git diff --stat; git add -A")
        .runs("git status --short; grep -r merger .")
        .runs("git checkout -q other && git status --short");
    let results = scenario.run(script.done()).results();
    assert!(results[0].starts_with("?? a\n[Exit code 0]"), "{}", results[0]);
    assert_contains(&results[1], "Run git in a call of its own");
    assert!(results[2].starts_with("A  a\n[Exit code 0]"), "{}", results[2]);
    assert_eq!(scenario.read("uv.lock"), "new\n");
}

#[test]
fn a_file_that_is_singled_out_in_a_build_folder_is_hidden() {
    let scenario = scenario()
        .file(".claude/settings.json", r#"{"permissions": {"deny": ["Read(./vendor/plan.txt)"]}}"#)
        .file("vendor/plan.txt", "the merger");
    assert_lacks(
        scenario.call("run_command", json!({ "command": "grep -r merg ." })),
        "the merger",
    );
}

#[test]
fn a_rule_on_all_hidden_files_stops_no_tool_and_one_on_no_tool_is_named() {
    let rules = r#"{"permissions": {"deny": ["Read(**/.*)", "Bahs(rm:*)"]}}"#;
    let scenario = scenario().file(".claude/settings.json", rules).file("a", "Some text");
    let outcome = scenario.run(Script::new().calls("read_file", json!({ "path": "a" })).done());
    assert_contains(&outcome.results()[0], "Some text");
    assert_contains(outcome.stderr, "Not used: .claude/settings.json (Bahs(rm:*))");
}
