//! `clat --bg` and `clat session stop`. The workbench's tests join such sessions from a browser.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;

use clat_testkit::{Cue, Running, Scenario, Script, Step, assert_contains, eventually, is_running};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{call, cast, delegates, repository, runs, sessions, worktrees};
use crate::scenario;

/// The `Running` holds the model, which outlasts the command.
fn start(scenario: &Scenario, script: Script, arguments: &[&str]) -> (String, Running) {
    let mut clat = scenario.clat(script).args(["--trust", "--bg"]).args(arguments).spawn();
    assert!(clat.child.wait().unwrap().success(), "{}", clat.stderr());
    eventually("it has printed the id", || clat.stdout().ends_with('\n'));
    (clat.stdout().trim().into(), clat)
}

fn wait_for_state(scenario: &Scenario, id: &str, state: &str) {
    eventually(&format!("it is {state}"), || {
        sessions(scenario).iter().any(|it| it["id"] == id && it["state"] == state)
    });
}

fn holder(scenario: &Scenario, id: &str) -> Pid {
    let owner = std::fs::read(scenario.journal_file(id).with_file_name("clat-owner.json"));
    let owner: serde_json::Value = serde_json::from_slice(&owner.unwrap()).unwrap();
    Pid::from_raw(owner["pid"].as_i64().unwrap() as i32).unwrap()
}

fn has_no_socket(scenario: &Scenario) -> bool {
    scenario.path("../storage/sockets").read_dir().unwrap().next().is_none()
}

#[test]
fn it_returns_at_once_and_its_process_ends_with_the_work() {
    let (scenario, cue) = (scenario(), Cue::default());
    let script = cast([("Go", vec![runs("echo made >f").after(&cue)])]);
    let (id, _model) = start(&scenario, script, &["Go"]);
    wait_for_state(&scenario, &id, "running");
    assert_contains(scenario.command(&["session", "list"]).succeeded().stdout, "running");
    cue.give();
    wait_for_state(&scenario, &id, "closed");
    eventually("its process has ended", || has_no_socket(&scenario));
    assert_eq!(scenario.read("f"), "made\n");
    assert_eq!(scenario.journaled("turn/end")[0]["reason"]["kind"], "completed");
}

#[test]
fn continuing_passes_it_over_and_a_merge_says_that_it_is_still_at_work() {
    let (scenario, cue) = (repository(), Cue::default());
    crate::tui::open(&scenario, Script::new().says("Heard.")).asks("Mine", "Heard.");
    eventually("it is noted", || scenario.has("../storage/storages/interactive.json"));
    let script = cast([("Go", vec![runs("echo made >f").after(&cue)])]);
    let (id, _model) = start(&scenario, script, &["--worktree", "w", "Go"]);
    let merge = || scenario.command(&["worktree", "merge", "w"]).succeeded().stdout;
    assert_contains(merge(), "Merge again if it changes more");
    cue.give();
    wait_for_state(&scenario, &id, "closed");
    eventually("it is free", || worktrees(&scenario)[0]["is_in_use"] == false);
    clat_testkit::assert_lacks(merge(), "Merge again");
    crate::tui::open_with(&scenario, Script::new(), (80, 24), |clat| clat.args(["--continue"]))
        .wait_for("Heard.");
}

#[test]
fn an_image_goes_with_a_command() {
    let scenario = scenario().file("a.png", crate::images::png(1));
    let (id, model) = start(&scenario, cast([]), &["--image", "a.png", "/plan Build this"]);
    wait_for_state(&scenario, &id, "closed");
    eventually("its process has ended", || has_no_socket(&scenario));
    assert!(model.server.requests().iter().any(|request| request.images().len() == 1));
}

#[test]
fn what_keeps_it_from_starting_is_reported() {
    let scenario = scenario();
    assert_contains(scenario.command(&["--bg"]).exited(2).stderr, "--bg needs a prompt");
    assert_contains(scenario.command(&["--bg", "Go"]).exited(1).stderr, "--trust");
    for (arguments, words) in [
        (&["--worktree", "w", "Go"][..], "needs a git repository"),
        (&["/usage"], "nothing to do in the background"),
        (&["/no-such"], "no-such"),
    ] {
        let outcome = scenario.clat(Script::new()).args(["--trust", "--bg"]).args(arguments).run();
        assert_contains(outcome.exited(1).stderr, words);
    }
}

#[test]
fn a_question_waits_and_a_stop_leaves_a_session_that_resumes() {
    let scenario = scenario();
    let script = cast([("Go", vec![call("write_file", json!({ "path": "f", "content": "" }))])]);
    let (id, _model) = start(&scenario, script, &["--mode", "read-only", "Go"]);
    wait_for_state(&scenario, &id, "waiting");
    assert_contains(scenario.command(&["session", "list"]).succeeded().stdout, "needs you");

    assert_contains(scenario.command(&["session", "stop", &id]).succeeded().stdout, "Stopped");
    assert_contains(scenario.command(&["session", "stop", &id]).succeeded().stdout, "not running");
    scenario.resume(&id, "Again", "Fine.").succeeded();
    assert!(!scenario.has("f"));
}

#[test]
fn an_exec_that_is_stopped_from_elsewhere_fails() {
    let scenario = scenario();
    let clat = scenario.exec(Script::new().then(Step::stream().hang())).spawn();
    eventually("it works", || !clat.server.requests().is_empty());
    let listed = sessions(&scenario);
    scenario.command(&["session", "stop", listed[0]["id"].as_str().unwrap()]);
    assert_contains(clat.wait().exited(1).stderr, "cancelled from another process");
}

#[test]
fn stopping_or_killing_a_parent_leaves_no_child_process_or_lock() {
    for (is_killed, sleep) in [(false, "sleep 2101"), (true, "sleep 2102")] {
        let scenario = repository().with_unsound_journals();
        let tasks = [json!({ "task": "Apart", "worktree": true }), json!({ "task": "Beside" })];
        let script = cast([
            ("Go", vec![delegates(&tasks)]),
            ("Apart", vec![runs(&format!("echo half >half; {sleep}1"))]),
            ("Beside", vec![runs(&format!("{sleep}2"))]),
        ]);
        let (id, _model) = start(&scenario, script, &["Go"]);
        let sleepers = || [1, 2].map(|number| is_running(&format!("{sleep}{number}")));
        eventually("both children work", || sleepers() == [true; 2]);
        if is_killed {
            kill_process(holder(&scenario, &id), Signal::KILL).unwrap();
        } else {
            scenario.command(&["session", "stop", &id]).succeeded();
        }
        eventually("their commands have ended", || sleepers() == [false; 2]);
        eventually("all are closed", || {
            sessions(&scenario).iter().all(|it| it["state"] == "closed")
        });

        let [kept] = &worktrees(&scenario)[..] else { panic!("not one worktree") };
        assert_eq!((&kept["is_in_use"], &kept["unmerged"]), (&json!(false), &json!("half")));
        assert_eq!(scenario.sh("find .git -name '*.lock' -o -name locked"), "");
        for session in sessions(&scenario) {
            scenario.resume(session["id"].as_str().unwrap(), "Again", "Fine.").succeeded();
        }
        scenario.command(&["worktree", "merge", kept["name"].as_str().unwrap()]).succeeded();
        assert_eq!(scenario.read("half"), "half\n");
    }
}

#[test]
fn a_process_of_another_version_is_refused_by_name() {
    let scenario = scenario().with_unsound_journals();
    let (id, _model) = start(&scenario, cast([("Go", vec![Step::stream().hang()])]), &["Go"]);
    let (pid, sockets) = (holder(&scenario, &id), scenario.path("../storage/sockets"));
    let socket = sockets.read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::remove_file(&socket).unwrap();
    let listener = UnixListener::bind(socket).unwrap();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        writeln!(stream, "{}", json!({ "version": "9.9.9", "pid": pid.as_raw_pid() })).unwrap();
        BufReader::new(stream).lines().count()
    });
    assert_contains(scenario.command(&["session", "stop", &id]).exited(1).stderr, "CLAT 9.9.9");
    kill_process(pid, Signal::TERM).unwrap();
    wait_for_state(&scenario, &id, "closed");
}
