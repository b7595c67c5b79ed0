//! DeepSeek Harness (DSH), both ways.

use std::path::Path;
use std::process::Command;

use clat_testkit::{Scenario, Script, Server, Step, assert_contains, eventually};
use serde_json::{Value, json};

use crate::dsh_host::{WebHost, folder};
use crate::scenario;

/// Where DSH made the recorded journals.
const RECORDED_PROJECT: &str = "/tmp/demo-project";

#[test]
fn the_web_host_continues_a_session_that_clat_began_and_clat_takes_it_back() {
    let scenario = scenario().with_unsound_journals();
    let script = Script::new().calls("write_file", json!({ "path": "a", "content": "x" }));
    scenario.run(script.says("From CLAT."));
    scenario.command(&["exec", "--continue", "--command", "/rename Shared"]).succeeded();
    let id = scenario.command(&["session", "list", "--json"]).json()[0]["id"].take();

    let model = Server::start(Script::new().then(Step::text("From DSH.")));
    let host = WebHost::start(&scenario, &model, "../storage", 0);
    assert_eq!(host.call("workspace.list", json!({}))["items"][0]["sessionIds"], json!([id]));
    let group = host.call("session.models", json!({ "sessionId": id }))["groups"][0].take();
    let route =
        json!({ "sessionId": id, "provider": group["id"], "model": group["models"][0]["id"] });
    host.call("session.selectModel", route);
    let content = json!([{ "type": "text", "text": "Go on in DSH" }]);
    host.call("session.prompt", json!({ "sessionId": id, "mode": "queue", "content": content }));
    eventually("DSH ends its turn", || scenario.journaled("turn/end").len() == 2);
    drop(host);
    assert_eq!(scenario.journaled("turn/end")[1]["reason"], json!({ "kind": "completed" }));
    assert_contains(model.requests()[0].body.to_string(), "From CLAT.");

    let back = scenario.resume(id.as_str().unwrap(), "Back in CLAT", "Done.").succeeded();
    assert_eq!(back.last_request().texts("assistant"), ["From CLAT.", "From DSH."]);
    assert_eq!(back.results(), ["Created a (1 byte)."]);
}

pub(crate) fn copy_of(from: &Path, to: &str) -> Scenario {
    std::fs::create_dir_all(RECORDED_PROJECT).unwrap();
    let scenario = scenario().with_unsound_journals();
    let from = from.display();
    scenario.sh(&format!("mkdir ../storage; cp -R '{from}/.' {to}; chmod -R u+w ../storage"));
    scenario
}

pub(crate) fn go_on(scenario: &Scenario, project: &str, id: &str) -> clat_testkit::Outcome {
    let script = Script::new().calls("list_files", json!({})).says("From CLAT.");
    scenario.clat(script).args(["exec", "--trust", "-C", project, "--session", id, "Go on"]).run()
}

#[track_caller]
fn assert_dsh_accepts(scenario: &Scenario) {
    let paths = [folder("DSH_OPEN"), folder("DSH"), scenario.path("../storage/sessions")];
    let output = Command::new("node").args(paths).arg("--clean").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
#[ignore = "needs DSH_FIXTURES, journals that DSH wrote, and DSH_OPEN"]
fn sessions_that_dsh_recorded_open_and_continue() {
    let scenario = copy_of(&folder("DSH_FIXTURES").join("home"), "../storage");
    let list = scenario.command(&["session", "list", "--all", "--json"]).json();
    assert_eq!(list.as_array().unwrap().len(), 12);
    for session in list.as_array().unwrap() {
        let (id, project) = (session["id"].as_str().unwrap(), session["project"].as_str().unwrap());
        std::fs::create_dir_all(project).unwrap();
        let events = scenario.command(&["session", "show", "--json", id]).json()["events"].take();
        let is_answer = |event: &&Value| event["type"] == "assistant_message";
        let last = events.as_array().unwrap().iter().rfind(is_answer).unwrap();

        let outcome = go_on(&scenario, project, id).succeeded();
        assert_eq!(outcome.requests[0].texts("assistant").pop(), last["text"].as_str(), "{id}");
        assert_eq!(outcome.requests[0].images().len(), usize::from(id == "odd id/é"));
    }
    go_on(&scenario, RECORDED_PROJECT, "3e504814").succeeded();
    assert_dsh_accepts(&scenario);
}

#[test]
#[ignore = "needs DSH_FIXTURES, journals that DSH wrote, and DSH_OPEN"]
fn of_dshs_damaged_journals_only_the_torn_one_continues() {
    let damaged =
        |name| copy_of(&folder("DSH_FIXTURES").join("damaged").join(name), "../storage/sessions");
    let refusals = [
        ("seq-gap", "stands where"),
        ("unknown-event", "is unknown and not ignorable"),
        ("bad-checksum", "checksum"),
    ];
    for (name, reason) in refusals {
        let scenario = damaged(name);
        let before = scenario.snapshot("../storage");
        let stderr = go_on(&scenario, RECORDED_PROJECT, "de429a34").exited(1).stderr;
        assert_contains(&stderr, reason);
        assert_contains(&stderr, scenario.journal_files()[0].to_str().unwrap());
        assert!(scenario.snapshot("../storage") == before);
    }
    let torn = damaged("torn-tail");
    assert_contains(go_on(&torn, RECORDED_PROJECT, "de429a34").succeeded().stderr, "cut short");
    assert_dsh_accepts(&torn);
}
