//! `clat exec` as a script sees it, and `clat demo`.

use std::io::Write;
use std::process::Stdio;

use clat_testkit::{Script, Step, assert_contains, assert_lacks, eventually};
use rustix::process::Signal;
use serde_json::json;

use crate::scenario;

#[test]
fn text_goes_to_stdout_and_activity_to_stderr() {
    let scenario = scenario().file("a", "alpha");
    let script =
        || Script::new().calls("read_file", json!({ "path": "a" })).says("It says alpha.\n\n");

    let outcome = scenario.run(script());
    assert_eq!(outcome.stdout, "It says alpha.\n");
    assert!(outcome.stderr.starts_with("● Reading a\n  └ 1 line\nsession-"), "{}", outcome.stderr);
    let quiet = scenario.exec(script()).args(["--quiet"]).run().succeeded();
    assert_eq!((quiet.stdout.as_str(), quiet.stderr.as_str()), ("It says alpha.\n", ""));
}

#[test]
fn json_output_is_the_run_then_the_real_outcome() {
    let script = Script::new()
        .calls("write_file", json!({ "path": "a", "content": "x" }))
        .says("\x1b\x7f\u{9b}\u{2028}");
    let outcome = scenario().exec(script).args(["--json", "--yes"]).run().succeeded();

    let events = outcome.events();
    let types: Vec<_> = events
        .iter()
        .filter_map(|event| event["type"].as_str())
        .filter(|tag| *tag != "model_stream")
        .collect();
    let expected = "run_started model_requested model_responded tool_requested permission_checked tool_started \
        tool_finished model_requested model_responded run_completed exec_completed";
    assert_eq!(types.join(" "), expected);
    assert_eq!(outcome.events_of("run_completed")[0]["output"], "\x1b\x7f\u{9b}\u{2028}");
    assert!(outcome.stdout.is_ascii() && !outcome.stdout.contains(['\x1b', '\x7f']));
}

#[test]
fn json_output_ends_with_the_failure_even_before_a_run() {
    let scenario = scenario();
    let outcome =
        scenario.exec(Script::new()).args(["--json", "--session", "nope"]).run().exited(1);
    let [event] = &outcome.events()[..] else { panic!("{}", outcome.stdout) };
    assert_eq!((&event["type"], &event["exit_code"]), (&json!("exec_failed"), &json!(1)));

    let running = scenario.exec(Script::new().then(Step::stream().hang())).args(["--json"]).spawn();
    eventually("the request is made", || !running.server.requests().is_empty());
    let events = running.stop(Signal::INT).exited(130).events();
    let [.., cancelled, last] = &events[..] else { panic!("{events:?}") };
    assert_eq!((&cancelled["type"], &last["exit_code"]), (&json!("run_cancelled"), &json!(130)));
}

#[test]
fn standard_input_is_the_prompt_or_its_context() {
    let scenario = scenario();
    let alone = scenario
        .clat(Script::new().done())
        .args(["exec", "--trust"])
        .run_with_input("From stdin\n")
        .succeeded();
    assert_eq!(alone.last_request().texts("user"), ["From stdin"]);

    let both = scenario.exec(Script::new().done()).run_with_input("a log\n").succeeded();
    assert_eq!(both.last_request().texts("user"), ["Do the task.\n\n<stdin>\na log\n</stdin>"]);
}

#[test]
fn unusable_input_is_refused_before_anything_is_written() {
    let scenario = scenario();
    assert_contains(
        scenario.exec(Script::new()).run_with_input(vec![b'x'; (8 << 20) + 1]).exited(2).stderr,
        "8 MiB",
    );
    assert_contains(
        scenario.exec(Script::new()).run_with_input(b"\x7fELF\0").exited(2).stderr,
        "not UTF-8 text",
    );
    assert_contains(
        scenario.clat(Script::new()).args(["exec", " "]).run().exited(2).stderr,
        "no prompt",
    );
    scenario.exec(Script::new()).args(["--continue", "--session", "x"]).run().exited(2);
    scenario.exec(Script::new()).args(["--mode", "anything"]).run().exited(2);
    assert!(!scenario.has("../storage"));
}

#[test]
fn a_pipe_that_stays_open_is_given_up_on() {
    for sent in ["", "some"] {
        let scenario = scenario();
        let mut running = scenario
            .exec(Script::new().done())
            .with(|command| command.stdin(Stdio::piped()))
            .spawn();
        let mut pipe = running.child.stdin.take().unwrap();
        pipe.write_all(sent.as_bytes()).unwrap();

        let outcome = running.wait().succeeded();
        assert_contains(&outcome.stderr, "Standard input was silent");
        assert_contains(outcome.last_request().texts("user")[0], sent);
    }
}

#[test]
fn a_slow_pipe_is_waited_for_when_asked() {
    let scenario = scenario();
    let mut running = scenario
        .exec(Script::new().done())
        .args(["--stdin"])
        .with(|command| command.stdin(Stdio::piped()))
        .spawn();
    std::thread::sleep(std::time::Duration::from_millis(3500));
    running.child.stdin.take().unwrap().write_all(b"late").unwrap();
    assert_contains(running.wait().succeeded().last_request().texts("user")[0], "late");
}

#[test]
fn a_session_is_continued_by_recency_or_by_id() {
    let scenario = scenario();
    let first = scenario.exec(Script::new().says("One")).args(["--json"]).run().succeeded();
    let id = first.events()[0]["session_id"].as_str().unwrap().to_owned();
    scenario.run(Script::new().says("Two"));
    let history = |flags: &[&str]| {
        let outcome = scenario.exec(Script::new().done()).args(flags).run().succeeded();
        outcome.last_request().texts("assistant").join(" ")
    };

    assert_eq!(history(&["--continue"]), "Two");
    assert_eq!(history(&["--session", &id]), "One");
    assert_eq!(history(&["--continue"]), "One Done.");
    for missing in ["nope", "..", "../../x", ""] {
        assert_contains(
            scenario.exec(Script::new()).args(["--session", missing]).run().exited(1).stderr,
            "there is no session",
        );
    }
}

#[test]
fn an_untrusted_project_is_refused_until_it_is_trusted_once() {
    let scenario = scenario();
    let without_flag = || scenario.clat(Script::new().done()).args(["exec", "Hi"]).run();
    assert_contains(without_flag().exited(1).stderr, "--trust");
    assert!(!scenario.has("../storage"));
    scenario.run(Script::new().done());
    without_flag().succeeded();
}

#[test]
fn a_missing_or_wrong_route_says_how_to_set_it() {
    let scenario = scenario();
    let cases = [
        ("CLAT_BASE_URL", "", "export CLAT_BASE_URL="),
        ("CLAT_MODEL", "", "CLAT_MODEL is not set"),
        ("CLAT_BASE_URL", "localhost:8080", "give a whole URL"),
        ("CLAT_PROTOCOL", "smoke", "CLAT_PROTOCOL"),
        ("CLAT_API_KEY", "two\nlines", "copy it again"),
    ];
    for (name, value, expected) in cases {
        assert_contains(
            scenario.exec(Script::new()).env(name, value).run().exited(1).stderr,
            expected,
        );
    }
    assert!(!scenario.has("../storage"));
}

#[test]
fn the_request_names_the_model_and_fits_the_budget() {
    let outcome =
        scenario().exec(Script::new().done()).args(["--model", "other"]).run().succeeded();
    let request = outcome.last_request();
    assert_eq!(
        (request.path.as_str(), &request.body["model"]),
        ("/v1/chat/completions", &json!("other"))
    );
    assert!(!request.headers.contains_key("authorization"));
    assert!(request.body.to_string().len() < 14_000);
}

#[test]
fn a_storage_root_of_another_version_is_refused_untouched() {
    let scenario =
        scenario().file("../storage/config.json", r#"{"unit":{"name":"clat","version":9}}"#);
    assert_contains(scenario.exec(Script::new()).run().exited(1).stderr, "clat version 9");
    assert_eq!(scenario.path("../storage").read_dir().unwrap().count(), 1);
}

#[test]
fn a_closed_stdout_cancels_the_run() {
    let scenario = scenario();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let exec = scenario.exec(Script::new().then(Step::stream().content("Hello").hang()));
    let outcome = exec.with(|command| command.stdout(writer)).run().exited(1);

    assert_lacks(outcome.stderr, "panic");
    assert_eq!(scenario.journaled("turn/end")[0]["reason"]["kind"], "aborted");
}

#[test]
fn a_second_interrupt_exits_even_when_output_is_stuck() {
    let scenario = scenario().with_unsound_journals();
    let (_unread, writer) = std::io::pipe().unwrap();
    let exec = scenario
        .exec(Script::new().then(Step::stream().content(&"x".repeat(1 << 20)).hang()))
        .args(["--json"]);
    let mut running = exec.with(|command| command.stdout(writer)).spawn();
    eventually("the request is made", || !running.server.requests().is_empty());
    std::thread::sleep(std::time::Duration::from_millis(500));
    eventually("it exits", || {
        running.signal(Signal::INT);
        running.child.try_wait().unwrap().is_some()
    });
    running.wait().exited(130);
}

#[test]
fn the_demo_fixes_a_test_offline_and_leaves_nothing() {
    let scenario = scenario();
    let outcome = scenario
        .clat(Script::new())
        .args(["demo"])
        .env("TMPDIR", scenario.path("."))
        .run()
        .succeeded();

    for part in ["is scripted", "FAIL  February 2000", "0 failed"] {
        assert_contains(&outcome.stderr, part);
    }
    assert_contains(&outcome.stdout, "all four pass");
    assert!(outcome.requests.is_empty() && !scenario.has("../storage"));
    assert_eq!(scenario.path(".").read_dir().unwrap().count(), 0);
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let scenario = scenario();
    let exec = scenario
        .exec(Script::new().runs("touch began; until [ -e go ]; do sleep 0.01; done").done());
    let running = exec.args(["--yes"]).under(&["nohup"]).spawn();
    eventually("the command runs", || scenario.has("began"));
    running.signal(Signal::HUP);
    scenario.write("go", "");
    running.wait().succeeded();
}
