//! The caps on children's depth, number, time and spending.

use clat_testkit::{Outcome, Scenario, Script, Step, assert_contains};
use serde_json::json;

use super::{
    call, cast, delegates, is_for, last_of, repository, runs, sessions, working, worktrees,
};
use crate::scenario;
use crate::workflows::tools;

fn run_with(scenario: &Scenario, setting: [&str; 2], script: Script) -> Outcome {
    scenario.command(&["config", "set", setting[0], setting[1]]).succeeded();
    working(scenario, script).args(["Go"]).run()
}

#[test]
fn a_model_that_always_delegates_is_stopped_at_the_second_generation() {
    let scenario = scenario();
    let again = || vec![delegates(&[json!({ "task": "Again" })])];
    let script = cast([("Go", again()), ("Again", again())]);
    let outcome = working(&scenario, script).args(["Go"]).run().succeeded();
    assert_eq!(sessions(&scenario).len(), 3);
    let offers = outcome.requests[..3].iter().map(|it| tools(it).contains(&"delegate"));
    assert_eq!(Vec::from_iter(offers), [true, true, false]);
}

#[test]
fn the_children_of_children_count_towards_the_runs_number() {
    let scenario = scenario();
    let three = |text| vec![delegates(&[(); 3].map(|()| json!({ "task": text })))];
    let script = cast([("Go", three("Middle")), ("Middle", three("Last"))]);
    run_with(&scenario, ["child_runs", "4"], script).succeeded();
    assert_eq!(sessions(&scenario).len(), 5);
}

#[test]
fn no_child_outlives_the_runs_spending_limit() {
    let scenario = scenario();
    let script = Script::new().always(|request| match request.texts("tool").len() {
        0 if is_for(request, "Go") => delegates(&[(); 3].map(|()| json!({ "task": "Spend", "background": true }))),
        _ if is_for(request, "Go") => Step::text("Waiting."),
        count => {
            let usage = json!({ "prompt_tokens": 3000, "completion_tokens": 2000 });
            let function = json!({ "name": "list_files", "arguments": json!({ "max_entries": count + 1 }).to_string() });
            let call = json!({ "index": 0, "id": format!("c{count}"), "function": function });
            let step = Step::stream().event(clat_testkit::call_delta(call));
            step.event(json!({ "choices": [], "usage": usage })).end("tool_calls")
        }
    });
    let outcome = run_with(&scenario, ["spend_limit", "100000"], script);
    let spent = 5000 * outcome.requests.iter().filter(|it| is_for(it, "Spend")).count();
    assert!((20_000..=100_000).contains(&spent), "{spent}\n{}", outcome.stderr);
    assert!(sessions(&scenario).iter().all(|it| it["state"] == "closed"));
}

#[test]
fn a_child_that_runs_out_of_time_reports_what_it_has_and_its_work_is_kept_unmerged() {
    let scenario = repository();
    let half = Step::stream().content("Half is done.").event(clat_testkit::call_delta(json!({
        "index": 0, "id": "c", "function": { "name": "write_file", "arguments": r#"{"path":"half","content":""}"# },
    })));
    let script = cast([
        ("Go", vec![delegates(&[json!({ "task": "Slow", "worktree": true })])]),
        ("Slow", vec![half.end("tool_calls"), runs("sleep 600")]),
    ]);
    let result =
        run_with(&scenario, ["child_seconds", "15"], script).succeeded().results().remove(0);
    assert_contains(
        &result,
        "It ran out of its 15 seconds.\nHalf is done.\n[Its changes are not merged.",
    );
    assert_eq!(worktrees(&scenario)[0]["unmerged"], "half");
}

#[test]
fn a_child_is_told_of_its_last_step() {
    let agent = "---\ndescription: Brief\nmaxTurns: 2\n---\nBe brief.";
    let scenario = scenario().file(".claude/agents/brief.md", agent);
    let list = |depth: u32| call("list_files", json!({ "max_depth": depth }));
    let script = cast([
        ("Go", vec![delegates(&[json!({ "agent": "brief", "task": "List" })])]),
        ("List", vec![list(1), list(2), list(3)]),
    ]);
    let outcome = working(&scenario, script).args(["Go"]).run().succeeded();
    assert_contains(last_of(&outcome.requests, "List").texts("user").pop().unwrap(), "last step");
    assert_contains(&outcome.results()[0], "The run used up its 2 steps.");
}
