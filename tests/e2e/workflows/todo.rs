//! The checklist, and questions where nobody can answer.

use clat_testkit::{Script, assert_contains};
use serde_json::{Value, json};

use crate::scenario;

fn list(items: &[(&str, &str)]) -> Value {
    json!({ "todos": Vec::from_iter(items.iter().map(|(content, status)| json!({ "content": content, "status": status }))) })
}

#[test]
fn the_list_is_journaled_as_dsh_has_it_and_never_asks() {
    let scenario = scenario();
    let script = Script::new()
        .calls("todo_write", list(&[(" Read ", "completed"), ("Fix", "in_progress")]))
        .done();
    assert_eq!(scenario.exec(script).run().succeeded().results(), ["1 of 2 done"]);
    assert_eq!(
        scenario.journaled("todo/write"),
        [list(&[("Read", "completed"), ("Fix", "in_progress")])]
    );
}

#[test]
fn an_unsound_list_changes_nothing() {
    let (scenario, long, many) =
        (scenario(), "x".repeat(501), Vec::from_iter((0..51).map(|number| number.to_string())));
    for (items, problem) in [
        (vec![("A", "in_progress"), ("B", "in_progress")], "only one item"),
        (vec![("A", "pending"), ("A ", "pending")], "repeats"),
        (vec![(&long, "pending")], "1 to 500 characters"),
        (many.iter().map(|text| (text.as_str(), "pending")).collect(), "at most 50"),
    ] {
        assert_contains(scenario.call("todo_write", list(&items)), problem);
        assert_eq!(scenario.journaled("todo/write"), [] as [Value; 0]);
    }
}

#[test]
fn a_question_fails_at_once_in_a_headless_run() {
    assert_contains(
        scenario().call("ask_user", json!({ "question": "Which?" })),
        "Nobody can be asked",
    );
}
