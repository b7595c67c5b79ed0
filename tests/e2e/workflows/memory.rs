//! `/memory` and `memory_search`.

use clat_testkit::{Script, assert_contains, assert_lacks};
use serde_json::json;

use super::{begun, from_windows, says, slash, system, tools};
use crate::scenario;

#[test]
fn notes_reach_new_sessions_of_their_project_or_of_all() {
    let scenario = begun(scenario()).file("other/f", "");
    assert!(!tools(scenario.run(Script::new().done()).last_request()).contains(&"memory_search"));
    says(&scenario, "/memory add project Deploy on Fridays");
    says(&scenario, "/mem add user Prefers tea");
    let here = scenario.run(Script::new().done());
    assert_contains(
        system(here.last_request()),
        "Deploy on Fridays\n- [2, user, revision 1] Prefers tea",
    );
    let there = scenario.exec(Script::new().done()).args(["-C", "other"]).run().succeeded();
    assert_contains(system(there.last_request()), "Prefers tea");
    assert_lacks(system(there.last_request()), "Fridays");
    scenario.command(&["exec", "-C", "other", "--command", "/memory delete 1 1"]).exited(1);
}

#[test]
fn a_change_takes_the_present_revision_and_a_changed_source_marks_a_note() {
    let scenario = begun(scenario()).file("Makefile", "all:");
    says(&scenario, "/memory add project Build with make --source file:Makefile");
    assert_contains(says(&scenario, "/memory edit 1 1 Build with make all"), "revision 2");
    for line in ["/memory edit 1 1 Lost", "/memory delete 1 1"] {
        assert_contains(slash(&scenario, line).exited(1).stderr, "is at revision 2");
    }
    scenario.write("Makefile", "other:");
    assert_eq!(
        says(&scenario, "/memory show 1"),
        "Memory 1, project, revision 2, may be stale: Makefile has changed\nBuild with make all\n"
    );
    says(&scenario, "/memory delete 1 2");
    assert_contains(says(&scenario, "/memory add user New"), "memory 2");
}

#[test]
fn injection_is_bounded_and_search_ranks_the_rest_in_chinese_too() {
    let scenario = begun(scenario());
    let notes = [
        "部署之前必须先运行数据库迁移",
        "数据格式是逗号分隔",
        "Run the tests with nextest",
        "Testing the database needs Docker, and the database is slow",
    ];
    for note in notes.map(String::from).into_iter().chain((0..4).map(|_| "filler ".repeat(290))) {
        says(&scenario, &format!("/memory add project {note}"));
    }
    let script = ["怎么迁移数据库", "database tests", "zebra"]
        .iter()
        .fold(Script::new(), |script, query| {
            script.calls("memory_search", json!({ "query": query }))
        });
    let outcome = scenario.run(script.done());
    let layer = system(&outcome.requests[0])
        .split("<context name=\"memory\">\n")
        .nth(1)
        .unwrap()
        .split("\n</context>")
        .next()
        .unwrap();
    assert!(layer.len() <= 8 << 10);
    assert_contains(layer, "There are more");
    let found = |result: &String| {
        Vec::from_iter(
            result
                .lines()
                .map(|line| line.split_once("] ").map_or(line, |(_, text)| text).to_owned()),
        )
    };
    let results: Vec<_> = outcome.results().iter().map(found).collect();
    assert_eq!(
        results,
        [&[notes[0], notes[1]][..], &[notes[3], notes[2]], &["No note has any of those words."]]
    );
}

#[test]
fn the_model_cannot_write_it_and_a_damaged_file_is_never_replaced() {
    let scenario = begun(scenario());
    says(&scenario, "/memory add user Kept");
    let (path, saved) =
        (scenario.path("../storage/memory.json"), scenario.read("../storage/memory.json"));
    scenario.run(
        Script::new()
            .calls("edit_file", json!({ "path": path, "old_str": "Kept", "new_str": "Forged" }))
            .runs(&format!("echo >{}", path.display()))
            .done(),
    );
    assert_eq!(scenario.read("../storage/memory.json"), saved);

    scenario.write("../storage/memory.json", from_windows(&saved));
    assert_contains(says(&scenario, "/memory"), "Kept");
    scenario.write("../storage/memory.json", &saved[..40]);
    assert_contains(
        slash(&scenario, "/memory add user More").exited(1).stderr,
        "memory.json is damaged",
    );
    assert_contains(scenario.run(Script::new().done()).stderr, "memory.json is damaged");
    assert_eq!(scenario.read("../storage/memory.json"), saved[..40]);
}

#[test]
fn notes_added_at_once_by_several_processes_are_all_kept() {
    let scenario = begun(scenario());
    let add = |number| {
        scenario
            .clat(Script::new())
            .args(["exec", "--command", &format!("/memory add user Note {number}")])
            .spawn()
    };
    Vec::from_iter((0..4).map(add)).into_iter().for_each(|clat| drop(clat.wait().succeeded()));
    assert_eq!(says(&scenario, "/memory list").lines().count(), 4);
}
