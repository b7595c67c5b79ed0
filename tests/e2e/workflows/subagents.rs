//! Children that only read.

use clat_protocol::RunEvent;
use clat_testkit::{Cue, Mounted, Request, Scenario, Script, Step, assert_contains, assert_lacks};
use serde_json::{Value, json};

use super::{system, told, tools};
use crate::scenario;

fn task(text: &str) -> Value {
    json!({ "role": "explorer", "task": text })
}

/// The parent delegates each of `calls` in turn, and `child` answers for its children.
async fn delegating(
    scenario: &Scenario,
    calls: Vec<Value>,
    child: impl Fn(&Request) -> Step + Send + Sync + 'static,
) -> Mounted {
    let clat = scenario.mount(Script::new().always(move |request| {
        match calls.get(request.texts("tool").len()) {
            _ if !system(request).contains("You are CLAT") => child(request),
            Some(tasks) => Step::calls(&[("delegate_readonly", json!({ "tasks": tasks }))]),
            None => Step::text("Done."),
        }
    }));
    clat.set_mode(clat_protocol::Mode::FullAccess).await;
    clat.run_command("/sub on").await.unwrap();
    clat.start("Parent's words").await;
    clat
}

#[tokio::test]
async fn two_run_at_once_with_progress_in_sight_and_provenance_in_the_journal() {
    let (scenario, cue) = (scenario().file("f", "treasure"), Cue::default());
    let child = move |request: &Request| match (told(request).as_str(), request.texts("tool").pop())
    {
        // The first cannot finish before the second has.
        ("First", _) => Step::stream()
            .until(&cue)
            .content("Nothing.")
            .event(
                json!({ "choices": [], "usage": { "prompt_tokens": 700, "completion_tokens": 7 } }),
            )
            .end("stop"),
        (_, None) => Step::calls(&[("read_file", json!({ "path": "f" }))]),
        (_, Some(result)) => {
            cue.give();
            Step::text(&format!("Found {result}"))
        }
    };
    let mut clat = delegating(&scenario, vec![json!([task("First"), task("Second")])], child).await;
    assert_eq!(
        clat.completion().await[0].output,
        "[explorer 1]\nNothing.\n\n[explorer 2]\nFound 1|treasure"
    );
    assert!(clat.seen.iter().any(|event| matches!(event, RunEvent::ToolOutput { text, .. } if text == "explorer 2: Reading f\n")));
    let request = &clat.server.requests()[1];
    assert_eq!(tools(request), ["list_files", "read_file", "run_command", "search"]);
    assert_lacks(request.body.to_string(), "Parent's words");

    let children = &scenario.journaled("tool/result")[0]["meta"]["clat"]["children"];
    assert_eq!(
        (&children[1]["label"], &children[1]["calls"], &children[1]["trouble"]),
        (&json!("explorer 2"), &json!(1), &Value::Null)
    );
    assert_eq!(scenario.journaled("clat/usage")[0]["package"], "subagents");
    assert!(
        matches!(clat.seen.last(), Some(RunEvent::RunCompleted { usage, .. }) if usage.total() >= 707)
    );
    assert_eq!(scenario.journal_files().len(), 3);
}

#[tokio::test]
async fn a_child_sees_nothing_outside_the_project_and_no_secret() {
    let scenario = scenario().file(".env", "KEY=hunter2").file("../home/notes", "private");
    let outside = scenario.path("../home/notes");
    let child = move |request: &Request| match &request.texts("tool")[..] {
        [] => Step::calls(&[
            ("read_file", json!({ "path": ".env" })),
            ("read_file", json!({ "path": outside })),
        ]),
        results => Step::text(&results.join("\n")),
    };
    let output = delegating(&scenario, vec![json!([task("Look")])], child)
        .await
        .completion()
        .await
        .remove(0)
        .output;
    assert_contains(&output, "cannot be asked here");
    assert_contains(&output, "is outside the project");
}

#[tokio::test]
async fn each_budget_stops_a_child_or_keeps_it_from_starting() {
    let scenario = scenario().file("big", "many words here\n".repeat(3000));
    for [name, value] in [["child_tokens", "50000"], ["child_runs", "4"]] {
        scenario.command(&["config", "set", name, value]).succeeded();
    }
    let child = |request: &Request| {
        match request.texts("user")[0] {
        "Hang" => Step::stream().hang(),
        "Quick" => Step::text("Quick."),
        _ => Step::stream()
            .event(clat_testkit::call_delta(json!({ "index": 0, "id": "c", "function": { "name": "read_file", "arguments": r#"{"path":"big"}"# } })))
            .end("tool_calls"),
    }
    };
    let with =
        |text: &str, key: &str, value: u64| json!({ "role": "reviewer", "task": text, key: value });
    let calls = vec![
        json!([with("Hang", "timeout_seconds", 1), with("Read on", "max_tokens", 8000)]),
        json!([with("Quick", "max_tokens", 50_001)]),
        json!([with("Quick", "max_tokens", 50_000), with("Quick", "max_tokens", 50_000)]),
        json!([task("Quick"), task("Quick")]),
        json!([task("Quick")]),
    ];
    let results = delegating(&scenario, calls, child).await.completion().await;
    for (result, words) in [
        (0, "ran out of its 1 seconds"),
        (0, "used up its 8,000 tokens"),
        (1, "at most 50,000 tokens"),
        (2, "None was started"),
        (3, "Quick."),
        (4, "room for 0 more"),
    ] {
        assert_contains(&results[result].output, words);
    }
    let children = &scenario.journaled("tool/result")[0]["meta"]["clat"]["children"];
    assert!(children[1]["tokens"].as_u64().unwrap() <= 8000);
}

#[tokio::test]
async fn a_child_must_fit_the_runs_spend_limit() {
    let scenario = scenario();
    scenario.command(&["config", "set", "spend_limit", "24000"]).succeeded();
    let results = delegating(&scenario, vec![json!([task("Look")])], |_| Step::text("No."))
        .await
        .completion()
        .await;
    assert_contains(&results[0].output, "None was started");
}

#[tokio::test]
async fn a_cancel_ends_the_children_and_a_resume_no_longer_offers_them() {
    let scenario = scenario();
    let mut clat =
        delegating(&scenario, vec![json!([task("Hang")])], |_| Step::stream().hang()).await;
    clat.until(|event| matches!(event, RunEvent::ToolOutput { .. }).then_some(())).await;
    clat.cancel().await;
    assert!(matches!(clat.end().await, RunEvent::RunCancelled { .. }));

    let id = clat.session_id();
    clat.close().await.unwrap();
    let script = Script::new().done();
    let mut clat =
        scenario.mount_with(script, |setup| setup.session = clat_protocol::SessionChoice::Id(id));
    clat.start("Again").await;
    clat.completion().await;
    assert!(!tools(&clat.server.requests().pop().unwrap()).contains(&"delegate_readonly"));
}

#[test]
fn in_exec_they_are_switched_on_with_the_task() {
    let scenario = super::begun(scenario());
    assert_contains(
        super::slash(&scenario, "/subagents on").exited(2).stderr,
        "only as long as this process",
    );
    let clat =
        super::go_on(&scenario, Script::new().done()).args(["--command", "/subagents on Look"]);
    assert!(tools(clat.run().succeeded().last_request()).contains(&"delegate_readonly"));
}
