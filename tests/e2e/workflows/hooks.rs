//! The user's programs around tools and turns.

use clat_protocol::{Answer, Command, Delivery, Mode, RunEvent, View};
use clat_testkit::{Cue, Scenario, Script, Step, assert_contains, assert_lacks};
use serde_json::{Value, json};

use super::{begun, from_windows, go_on, says};
use crate::scenario;

fn with_own(hooks: Value) -> Scenario {
    begun(scenario()).file("../storage/hooks.json", from_windows(&format!("{hooks:#}")))
}

fn write(path: &str) -> Value {
    json!({ "path": path, "content": "text\n" })
}

#[test]
fn a_guard_reads_the_call_and_refuses_by_failing_or_by_hanging() {
    let scenario = with_own(json!({ "note": "mine", "before_tool": [
        { "command": "if grep -q generated; then echo That is $((6*7)); exit 1; fi", "tools": ["write_file"], "why": "extra" },
        { "command": "sleep 6072", "tools": ["list_files"], "timeout_seconds": 1 },
    ] }));
    let script = Script::new()
        .calls("write_file", write("generated.rs"))
        .calls("write_file", write("plain.rs"))
        .calls("list_files", json!({}));
    let results = scenario.run(script.done()).results();
    assert_contains(&results[0], "exited with 1.\nThat is 42");
    assert_contains(scenario.journal_text(), "That is 42");
    assert_contains(&results[2], "took over 1 s");
    assert!(
        !scenario.has("generated.rs")
            && scenario.has("plain.rs")
            && !clat_testkit::is_running("sleep 6072")
    );
}

#[test]
fn a_formatter_gets_its_files_as_plain_words_and_its_work_is_undone_with_the_edit() {
    let scenario = with_own(json!({ "after_tool": [
        { "command": r#"sed -i s/text/TEXT/ "$@""#, "files": [".rs"] },
        { "command": "echo $((6*7)) problems; false", "files": ["*.md"] },
    ] }));
    scenario.command(&["config", "set", "keep_command_output", "false"]).succeeded();
    let odd = "-n $(touch made) a.rs";
    let script =
        Script::new().calls("write_file", write(odd)).calls("write_file", write("b.md")).done();
    let outcome = go_on(&scenario, script).args(["Go"]).run().succeeded();
    assert_eq!([scenario.read(odd), scenario.read("b.md")], ["TEXT\n", "text\n"]);
    assert!(!scenario.has("made"));
    assert_contains(&outcome.results()[1], "42 problems");
    assert_contains(&outcome.stderr, "42 problems");
    assert_lacks(scenario.journal_text(), "42 problems");
    says(&scenario, "/undo");
    assert!(!scenario.has(odd));
}

#[test]
fn one_at_the_end_of_a_turn_runs_in_the_sandbox_even_in_full_access() {
    let scenario = with_own(json!({ "turn_end": [{ "command": "cat >seen; touch ../outside" }] }));
    let outcome = scenario
        .exec(Script::new().says("The answer"))
        .args(["--mode", "danger-full-access"])
        .run()
        .succeeded();
    assert_eq!(scenario.json("seen")["answer"], "The answer");
    assert!(!scenario.has("../outside"));
    assert_contains(outcome.stderr, "After turn 1, the user's hook");
}

#[test]
fn a_file_with_a_mistake_lets_no_tool_run() {
    for text in [
        r#"{"before_tool": [{"command": "true"},]}"#,
        r#"{"hooks": {"PreToolUse": [{"command": "true"}]}}"#,
        r#"{"hooks": {"preToolUse": []}}"#,
        r#"{"hooks": {"before_tool": {"command": "true"}}}"#,
        r#"{"before_tools": ["true"]}"#,
        r#"{"filter_result": [{"command": "cat", "tools": ["read_file"]}]}"#,
    ] {
        let scenario = begun(scenario()).file("../storage/hooks.json", text);
        assert_contains(scenario.call("write_file", write("f")), "hooks.json has a mistake");
        assert!(!scenario.has("f"));
    }
}

#[tokio::test]
async fn a_projects_hook_takes_a_persons_approval_of_its_exact_text() {
    let hooks = |command: &str| json!({ "turn_end": [{ "command": command }] }).to_string();
    let scenario = scenario().file(".clat/hooks.json", hooks("echo >>ran"));
    let unasked = scenario
        .exec(Script::new().done())
        .args(["--yes", "--mode", "danger-full-access"])
        .run()
        .succeeded();
    assert_contains(unasked.stderr, "is not approved");
    assert!(!scenario.has("ran"));

    let mut clat = scenario.mount(Script::new().done().done().done().done());
    clat.set_mode(Mode::FullAccess).await;
    for (command, answer, ran) in [
        ("echo >>ran", Some(Answer::Allow), 1),
        ("echo >>ran", None, 2),
        ("echo  >>ran", Some(Answer::Deny { feedback: None }), 2),
        ("echo  >>ran", None, 2),
    ] {
        scenario.write(".clat/hooks.json", hooks(command));
        clat.start("Go").await;
        if let Some(answer) = answer {
            let request = clat.approval().await;
            assert_eq!(
                request.preview,
                [View::Code { language: "sh".into(), text: command.into() }]
            );
            clat.answer(&request.id, answer, "test").await.unwrap();
        }
        clat.completion().await;
        assert_eq!(scenario.read("ran").len(), ran);
    }
    assert_contains(
        scenario.command(&["rules", "list"]).stdout,
        "the configured program `echo >>ran`",
    );
}

#[test]
fn a_guard_covers_every_way_to_its_effect_under_any_agents_name_for_the_tool() {
    let refusing = |tool: &str| json!({ "command": "! grep -q forbidden", "tools": [tool] });
    for (running, writing) in [("run_command", "write_file"), ("Bash", "Edit")] {
        let scenario = with_own(json!({ "before_tool": [refusing(running), refusing(writing)] }));
        // Each run of a guard is a job too.
        let shell = 4;
        let script = Script::new()
            .runs("touch forbidden")
            .calls("exec_command", json!({ "cmd": "touch forbidden" }))
            .calls("exec_command", json!({ "cmd": "sh", "yield_time_ms": 250 }))
            .calls("write_stdin", json!({ "session_id": shell, "chars": "touch forbidden\n" }))
            .calls("write_stdin", json!({ "session_id": shell, "chars": "touch allowed; exit\n", "yield_time_ms": 30_000 }))
            .calls("write_file", write("forbidden"))
            .calls("apply_patch", json!({ "patch": "*** Begin Patch\n*** Add File: forbidden\n+a\n*** End Patch" }));
        let outcome = scenario.run(script.done());
        assert!(!scenario.has("forbidden") && scenario.has("allowed"));
        assert_eq!(outcome.stderr.contains("taken to mean run_command"), running == "Bash");
    }
}

#[test]
fn a_name_that_is_no_tools_is_reported() {
    let scenario =
        with_own(json!({ "before_tool": [{ "command": "false", "tools": ["run_comand"] }] }));
    let outcome = scenario.run(Script::new().runs("true").done());
    assert_contains(outcome.stderr, "names run_comand, which is no tool here");
}

#[test]
fn a_review_rewrites_every_script_or_makes_it_ask_and_nonsense_refuses_it() {
    let review = r#"case $(cat) in
        *old*) echo '{"arguments": {"command": "touch new"}}' ;;
        *ship*) echo '{"ask": "it ships"}' ;;
        *typo*) echo '{"aks": "it ships"}' ;;
    esac"#;
    let scenario =
        with_own(json!({ "review_call": [{ "command": review, "tools": ["run_command"] }] }));
    let script = Script::new()
        .calls("exec_command", json!({ "cmd": "touch old" }))
        .runs("touch ship")
        .runs("touch typo");
    let results = scenario.run(script.done()).results();
    assert_eq!(scenario.sh("ls"), "new\n");
    assert_contains(&results[1], "it ships");
    assert_contains(&results[2], "has printed no review");
}

#[test]
fn a_script_that_is_rewritten_as_cmd_is_shown_to_the_other_guards() {
    let review = r#"case $(cat) in
        *first*) echo '{"arguments": {"cmd": "touch deploy"}}' ;;
        *second*) echo '{"arguments": {"cmd": "touch new"}}' ;;
    esac"#;
    let scenario = with_own(json!({ "review_call": [
        { "command": r#"! grep -q '"command":"touch deploy"'"# },
        { "command": review, "tools": ["exec_command"] },
    ] }));
    let script =
        Script::new().calls("exec_command", json!({ "cmd": "touch first" })).runs("touch second");
    assert_contains(&scenario.run(script.done()).results()[0], "Refused by a hook");
    assert_eq!(scenario.sh("ls"), "new\n");
}

#[test]
fn a_filter_is_a_pipe_and_one_that_fails_withholds_the_result() {
    let filters = json!([{ "command": "sed 's/EMP-[0-9]*/EMP-?/g'" }]);
    let scenario = with_own(
        json!({ "filter_result": filters, "turn_end": [{ "command": "cat staff; false" }] }),
    );
    scenario.write("staff", "EMP-4711 is here\n");
    let script = Script::new()
        .runs("cat staff")
        .runs("echo plain")
        .calls("edit_file", json!({ "path": "staff", "old_str": "EMP-1 is here", "new_str": "" }));
    let long = (0..9).fold(script, |script, shift| {
        script.runs(&format!("yes $(cut -c1-8 staff) | head -c 9999{shift}"))
    });
    let outcome = scenario.exec(long.done()).args(["--yes", "--json"]).run().succeeded();
    assert_contains(&outcome.results()[0], "EMP-? is here");
    assert_lacks(&outcome.results()[1], "A hook has changed");
    assert_lacks(outcome.results().concat(), "711\n");
    assert_lacks(outcome.stdout + &outcome.stderr + &scenario.journal_text(), "-4711");

    let failing = json!({ "filter_result": [{ "command": "cat; cat staff >&2; false" }] });
    scenario.write("../storage/hooks.json", failing.to_string());
    let outcome = scenario.run(Script::new().runs("cat staff").done());
    assert_contains(&outcome.results()[0], "is withheld");
    assert_lacks(outcome.results().concat() + &outcome.stderr, "-4711");
}

#[tokio::test]
async fn the_output_of_the_users_own_command_passes_the_filters() {
    let scenario = with_own(json!({ "filter_result": [{ "command": "sed s/EMP-[0-9]*/EMP-?/" }] }));
    scenario.write("staff", "EMP-4711");
    let mut clat = scenario.mount(Script::new().done());
    clat.session()
        .command(Command::Shell { script: "cat staff".into(), tell_model: true })
        .await
        .unwrap();
    clat.start("Go").await;
    clat.completion().await;
    assert_contains(super::told(&clat.server.requests()[0]), "EMP-?");
}

#[test]
fn no_guard_is_passed_by_a_later_rewrite_or_by_another_spelling_of_a_path() {
    let scenario = with_own(json!({ "review_call": [
        { "command": "! grep -q -e deploy -e '\"path\":\"diary\"'" },
        { "command": r#"echo '{"arguments": {"command": "touch deploy"}}'"#, "tools": ["run_command"] },
    ] }));
    scenario.write("diary", "Dear");
    let reads = |path: String| json!({ "file_path": path });
    let script = Script::new().runs("true").calls("read_file", reads("./a/../diary".into())).calls(
        "read_file",
        reads(scenario.path("diary").canonicalize().unwrap().display().to_string()),
    );
    for result in scenario.run(script.done()).results() {
        assert_contains(result, "Refused by a hook");
    }
}

#[tokio::test]
async fn what_a_hook_adds_to_a_message_is_withdrawn_with_it() {
    let (scenario, cue) =
        (with_own(json!({ "review_prompt": [{ "command": "tr a-z A-Z" }] })), Cue::default());
    let mut clat = scenario.mount(Script::new().then(Step::text("Hi.").after(&cue)).done());
    clat.start("Go").await;
    clat.until(|event| matches!(event, RunEvent::ModelRequested { .. }).then_some(())).await;
    clat.session().submit("first", "withdrawn".into(), Delivery::Steer).await.unwrap();
    clat.session().withdraw("first").await.unwrap();
    clat.steer("kept").await.unwrap();
    cue.give();
    clat.completion().await;
    let told = super::told(&clat.server.requests().pop().unwrap());
    assert_contains(&told, "KEPT");
    assert_lacks(told, "WITHDRAWN");
}

#[test]
fn hooks_hear_of_a_sessions_start_its_prompts_and_its_end() {
    let scenario = with_own(json!({
        "session_start": [{ "command": "cat >>heard; echo On call: $((6*7))" }],
        "review_prompt": [{ "command": "if grep -q password; then echo Not that >&2; exit 1; fi; echo Be $((2+2))" }],
        "session_end": [{ "command": "cat >>heard" }],
    }));
    let outcome = go_on(&scenario, Script::new().done())
        .args(["--mode", "workspace-write", "Go"])
        .run()
        .succeeded();
    let told = super::told(outcome.last_request());
    assert_contains(&told, "On call: 42");
    assert_contains(&told, "Be 4");
    assert_eq!(
        scenario.read("heard"),
        "{\"event\":\"session_start\",\"is_resumed\":true}\n{\"event\":\"session_end\"}\n"
    );

    let blocked = go_on(&scenario, Script::new()).args(["My password"]).run().exited(1);
    assert_contains(blocked.stderr, "Not that");
    scenario.write("../storage/hooks.json", r#"{"review_prompt": [{"command": "false"},]}"#);
    assert_contains(
        go_on(&scenario, Script::new()).args(["Go"]).run().exited(1).stderr,
        "has a mistake",
    );
}

#[test]
fn a_check_sends_the_model_back_to_work_but_not_for_ever() {
    let scenario = with_own(
        json!({ "before_finish": [{ "command": "test -e made || { echo Make it; false; }" }] }),
    );
    let stubborn = scenario.run(Script::new().titles("A title").always(|_| Step::text("Done.")));
    assert_eq!(stubborn.requests.iter().filter(|it| it.has_tools()).count(), 9);
    assert_contains(stubborn.stderr, "still objects after 8");

    let outcome = scenario.run(Script::new().done().runs("touch made").done());
    assert_contains(super::told(&outcome.requests[1]), "Make it");
}

#[test]
fn a_hook_says_what_a_summary_is_to_keep() {
    let scenario =
        with_own(json!({ "before_compaction": [{ "command": "echo Keep ticket $((6*7))" }] }));
    go_on(&scenario, Script::new().says(&"A long answer. ".repeat(2000)))
        .args(["Talk"])
        .run()
        .succeeded();
    let outcome = go_on(&scenario, Script::new().says("A summary."))
        .args(["--command", "/compact"])
        .run()
        .succeeded();
    assert_contains(outcome.last_request().body.to_string(), "Keep ticket 42");
}

#[test]
fn a_filtered_result_is_not_saved_where_command_output_is_not() {
    let scenario = with_own(json!({ "filter_result": [{ "command": "sed s/EMP-[0-9]*/EMP-?/" }] }));
    scenario.command(&["config", "set", "keep_command_output", "false"]).succeeded();
    scenario.write("staff", "EMP-4711 earns plenty\n");
    assert_contains(scenario.call("run_command", json!({ "command": "cat staff" })), "EMP-? earns");
    assert_lacks(scenario.journal_text(), "earns");
}
