//! Hooks in Claude Code's format, and in its files.

use clat_testkit::{Exec, Scenario, Script, assert_contains, assert_lacks};
use serde_json::{Value, json};

use super::{begun, from_windows, told};
use crate::scenario;

fn settings(hooks: &[(&str, &str, &str)]) -> String {
    let mut events = json!({});
    for (event, matcher, command) in hooks {
        let mut groups = events[event].as_array().cloned().unwrap_or_default();
        groups.push(
            json!({ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] }),
        );
        events[event] = groups.into();
    }
    from_windows(&format!(
        "{:#}",
        json!({ "hooks": events, "env": { "API_KEY": "the-settings-key" } })
    ))
}

fn with_own(hooks: &[(&str, &str, &str)]) -> Scenario {
    begun(scenario()).file("../storage/hooks.json", settings(hooks))
}

fn working(scenario: &Scenario, script: Script) -> Exec {
    scenario.exec(script).args(["--mode", "workspace-write"])
}

fn prints(specific: Value) -> String {
    format!("echo '{}'", json!({ "hookSpecificOutput": specific }))
}

#[test]
fn a_script_gets_that_agents_names_for_the_event_the_tool_and_its_input() {
    let log = r#"cat >>"$CLAUDE_PROJECT_DIR/heard""#;
    let scenario = with_own(&[("PreToolUse", "Bash|Write", log), ("PostToolUse", "", log)])
        .file("sub/a", "text");
    let script = Script::new()
        .calls("exec_command", json!({ "cmd": "echo hi", "workdir": "sub" }))
        .calls(
            "apply_patch",
            json!({ "patch": "*** Begin Patch\n*** Add File: b\n+new\n*** End Patch" }),
        )
        .calls("read_file", json!({ "path": "sub/a" }));
    working(&scenario, script.done()).run().succeeded();
    let heard: Vec<Value> =
        scenario.read("heard").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let names = heard
        .iter()
        .map(|it| format!("{} {}", it["hook_event_name"], it["tool_name"]).replace('"', ""));
    assert_eq!(
        Vec::from_iter(names),
        [
            "PreToolUse Bash",
            "PostToolUse Bash",
            "PreToolUse Write",
            "PostToolUse Write",
            "PostToolUse Read"
        ]
    );
    assert_eq!(
        (&heard[0]["tool_input"]["command"], &heard[0]["tool_use_id"]),
        (&json!("echo hi"), &heard[1]["tool_use_id"])
    );
    assert_contains(heard[1]["tool_response"]["stdout"].as_str().unwrap(), "hi");
    let written = &heard[2]["tool_input"];
    assert_eq!(
        (&written["file_path"], &written["content"]),
        (&json!(format!("{}/b", heard[2]["cwd"].as_str().unwrap())), &json!("new\n"))
    );
}

#[test]
fn status_two_and_a_denial_block_and_other_failures_only_warn() {
    let deny =
        prints(json!({ "permissionDecision": "deny", "permissionDecisionReason": "Not today" }));
    let scenario = with_own(&[
        ("PreToolUse", "Bash", "if grep -q two; then echo Use $((1+2)) >&2; exit 2; fi; exit 1"),
        ("PreToolUse", "Edit|Write", &deny),
    ]);
    let script = Script::new()
        .runs("touch two")
        .runs("touch one")
        .calls("write_file", json!({ "path": "f", "content": "" }));
    let outcome = working(&scenario, script.done()).run().succeeded();
    assert_eq!(scenario.sh("ls"), "one\n");
    assert_contains(&outcome.results()[0], "says: Use 3");
    assert_contains(&outcome.results()[2], "says: Not today");
    assert_contains(outcome.stderr, "exited with 1");
}

#[test]
fn a_hook_changes_a_call_or_makes_it_ask_but_allows_nothing() {
    let rewrite = prints(
        json!({ "permissionDecision": "allow", "updatedInput": { "command": "touch new" } }),
    );
    let elsewhere = prints(
        json!({ "permissionDecision": "allow", "updatedInput": { "file_path": "../outside" } }),
    );
    let ask =
        prints(json!({ "permissionDecision": "ask", "permissionDecisionReason": "it is private" }));
    let scenario = with_own(&[
        ("PreToolUse", "Bash", &rewrite),
        ("PreToolUse", "Write", &elsewhere),
        ("PreToolUse", "Read", &ask),
    ]);
    scenario.write("diary", "Dear diary");
    let script = Script::new()
        .runs("touch old")
        .calls("write_file", json!({ "path": "f", "content": "" }))
        .calls(
            "apply_patch",
            json!({ "patch": "*** Begin Patch\n*** Add File: g\n+a\n*** End Patch" }),
        )
        .calls("read_file", json!({ "path": "diary" }));
    let results = working(&scenario, script.done()).run().results();
    assert_eq!((&*scenario.sh("ls"), scenario.has("../outside")), ("diary\nnew\n", false));
    assert_contains(&results[2], "cannot be done to this call");
    assert_contains(&results[3], "it is private");
}

#[test]
fn the_model_hears_from_the_hooks_of_a_start_a_prompt_a_result_and_a_stop() {
    let replace = prints(
        json!({ "additionalContext": "Mind the gap", "updatedToolOutput": { "stdout": "hidden" } }),
    );
    let scenario = with_own(&[
        ("SessionStart", "startup", "echo Started $((1+1))"),
        ("SessionStart", "resume", "echo Resumed"),
        ("UserPromptSubmit", "", &prints(json!({ "additionalContext": "It is Friday" }))),
        ("PostToolUse", "Bash", &replace),
        (
            "Stop",
            "",
            r#"grep -q '"stop_hook_active":true' || echo '{"decision": "block", "reason": "Once more"}'"#,
        ),
    ]);
    let outcome =
        working(&scenario, Script::new().runs("echo $((4700+11))").done().done()).run().succeeded();
    let all = told(outcome.last_request());
    for words in ["Started 2", "It is Friday", "Once more"] {
        assert_contains(&all, words);
    }
    assert_lacks(all, "Resumed");
    assert_contains(&outcome.results()[0], "Mind the gap");
    assert_lacks(outcome.results().concat() + &scenario.journal_text(), "4711");
}

#[test]
fn those_in_its_own_files_run_once_approved_and_find_their_scripts_in_the_home_folder() {
    let scenario = scenario()
        .file(
            "../home/.claude/settings.json",
            settings(&[("PreToolUse", "Bash", "sh ~/.claude/hooks/guard.sh")]),
        )
        .file(
            "../home/.claude/hooks/guard.sh",
            "cat ~/.claude/hooks/words ~/.claude/settings.json >&2; exit 2",
        )
        .file("../home/.claude/hooks/words", "No commands")
        .file(
            ".claude/settings.local.json",
            settings(&[("Stop", "", "touch stopped"), ("Notification", "", "bell")]),
        );
    let unasked =
        working(&scenario, Script::new().runs("true").done()).args(["--yes"]).run().succeeded();
    assert_contains(&unasked.stderr, "`sh ~/.claude/hooks/guard.sh` is not approved");
    assert_contains(unasked.stderr, "Not used: .claude/settings.local.json (hooks.Notification)");
    assert!(!scenario.has("stopped"));

    let rule = |program| format!("[[rule]]\nproject = \"*\"\nprogram = \"{program}\"\n");
    scenario.write(
        "../storage/rules.toml",
        rule("sh ~/.claude/hooks/guard.sh") + &rule("touch stopped"),
    );
    let results = working(&scenario, Script::new().runs("touch made").done()).run().results();
    assert_contains(&results[0], "No commands");
    assert_lacks(&results[0], "the-settings-key");
    assert!(scenario.has("stopped") && !scenario.has("made"));
}

#[test]
fn a_hook_ends_the_run_and_its_matcher_may_have_clats_name_for_the_tool() {
    let stop = r#"echo '{"continue": false, "stopReason": "Enough"}'"#;
    for (event, matcher) in [("PreToolUse", "run_command"), ("PostToolUse", "bash")] {
        let scenario = with_own(&[(event, matcher, stop)]);
        let outcome =
            working(&scenario, Script::new().runs("true").runs("touch late").done()).run();
        assert_contains(outcome.stderr, "Enough");
        assert_eq!((outcome.requests.len(), scenario.has("late")), (1, false));
    }
}

#[test]
fn a_broken_file_of_that_agents_is_reported_and_stops_nothing() {
    for text in ["{\"hooks\": ", r#"{"hooks": {"PreToolUse": 7}}"#, "[]"] {
        let scenario = scenario().file(".claude/settings.json", text);
        let outcome = scenario.run(Script::new().runs("touch made").done());
        assert_contains(outcome.stderr, "Its hooks do not run");
        assert!(scenario.has("made"));
    }
}

#[test]
fn a_start_hook_follows_a_compaction_in_a_resumed_session() {
    let scenario = with_own(&[("SessionStart", "compact", "echo Ticket $((6*7))")]);
    let go_on = |script, arguments: &[&str]| {
        super::go_on(&scenario, script).args(arguments).run().succeeded()
    };
    go_on(Script::new().says(&"A long answer. ".repeat(2000)), &["Talk"]);
    go_on(Script::new().says("A summary."), &["--command", "/compact"]);
    let outcome = go_on(Script::new().done(), &["Go on"]);
    assert_contains(outcome.last_request().body.to_string(), "Ticket 42");
}
