//! Language servers with awkward habits. `tests/interop` has real ones.

use clat_testkit::{Scenario, Script, assert_contains, assert_lacks, is_running};
use serde_json::{Value, json};

use super::{begun, from_windows, next_request, tools};
use crate::scenario;

const FILE: &str = "my dir/é.x";

fn with_server(habit: &str) -> Scenario {
    let scenario = begun(scenario())
        .file(FILE, "start")
        .file("../home/my server.py", include_str!("language_server.py"));
    let server = json!({ "command": "/usr/bin/python3", "args": [scenario.path("../home/my server.py"), habit], "extensions": { ".x": "x" }, "note": "" });
    let config = json!({ "version": 1, "servers": { "checker": server } });
    scenario.file("../storage/lsp.json", from_windows(&format!("{config:#}")))
}

fn edits(scenario: &Scenario, texts: &[&str]) -> Vec<String> {
    let edit = |script: Script, pair: &[&str]| {
        script.calls("edit_file", json!({ "path": FILE, "old_str": pair[0], "new_str": pair[1] }))
    };
    scenario.run([&["start"], texts].concat().windows(2).fold(Script::new(), edit).done()).results()
}

fn ask(operation: &str) -> Value {
    json!({ "operation": operation, "file_path": FILE, "line": 1, "character": 1 })
}

#[test]
fn diagnostics_follow_an_edit_whether_they_are_pushed_or_pulled() {
    for habit in ["pushes", "pulls"] {
        let results = edits(&with_server(habit), &["BAD", "good"]);
        assert_contains(&results[0], &format!("{FILE}:1:1 error: Found in BAD"));
        assert_contains(&results[1], "checker finds no problem");
    }
}

#[test]
fn a_late_result_is_not_shown_as_new_and_silence_is_not_a_clean_bill() {
    for habit in ["late", "late-with-versions"] {
        for result in edits(&with_server(habit), &["BAD", "good", "BAD again"]) {
            assert_contains(&result, "no answer yet");
            assert_lacks(&result, "Found in");
        }
    }
}

#[test]
fn edits_go_on_beside_a_server_that_never_initialises_and_it_ends_with_the_session() {
    let scenario = with_server("deaf");
    edits(&scenario, &["one", "two"])
        .iter()
        .for_each(|result| assert_contains(result, "no answer yet"));
    assert_eq!(scenario.read(FILE), "two");
    assert!(!is_running(&format!(
        "/usr/bin/python3 {} deaf",
        scenario.path("../home/my server.py").display()
    )));
}

#[test]
fn only_what_it_offers_is_asked_it_sees_what_commands_did_and_it_cannot_write() {
    let scenario = with_server("pushes");
    let script = Script::new()
        .calls("lsp", ask("references"))
        .calls("lsp", ask("hover"))
        .runs(&format!("printf new >'{FILE}'"))
        .calls("lsp", ask("hover"));
    let results = scenario.run(script.done()).results();
    assert_contains(&results[0], "does not offer references");
    assert_eq!([&results[1], &results[3]], ["start can_write=False", "new can_write=False"]);
}

#[test]
fn a_server_that_crashes_is_quoted_and_given_up_on() {
    let script = (1..=4).fold(Script::new(), |script, character| {
        let mut call = ask("hover");
        call["character"] = character.into();
        script.calls("lsp", call)
    });
    let results = with_server("crashes").run(script.done()).results();
    assert_contains(&results[0], "No compiler was found");
    assert_contains(&results[3], "has failed 3 times");
}

#[test]
fn a_server_that_dies_over_an_edit_is_not_taken_for_a_slow_one() {
    let edit = json!({ "path": FILE, "old_str": "start", "new_str": "BAD" });
    let outcome = with_server("pulls-and-dies").run(Script::new().calls("edit_file", edit).done());
    assert_lacks(&outcome.results()[0], "no answer yet");
    assert_contains(outcome.stderr, "The language server checker failed");
}

#[test]
fn the_tool_is_offered_only_with_a_server_of_the_users_own() {
    let scenario = with_server("pushes");
    assert!(tools(&next_request(&scenario)).contains(&"lsp"));
    scenario.write(".clat/lsp.json", scenario.read("../storage/lsp.json"));
    scenario.write("../storage/lsp.json", "{");
    let outcome = scenario.run(Script::new().done());
    assert!(!tools(outcome.last_request()).contains(&"lsp"));
    assert_contains(outcome.stderr, "lsp.json has a mistake");
}

#[test]
fn a_usual_server_on_the_path_is_offered_once_and_a_no_holds_for_the_session() {
    for (key, is_used) in [("y", true), ("n", false)] {
        let script = include_str!("language_server.py").replace("sys.argv[1]", "'pushes'");
        let scenario = scenario()
            .file("../home/bin/pyright-langserver", format!("#!/usr/bin/python3\n{script}"))
            .file("requirements.txt", "")
            .file("a.py", "start");
        scenario.sh("chmod +x ../home/bin/pyright-langserver");
        let path = format!("{}:/usr/bin:/bin", scenario.path("../home/bin").display());
        let edit = |from, to| json!({ "path": "a.py", "old_str": from, "new_str": to });
        let edits = || {
            Script::new()
                .calls("edit_file", edit("start", "BAD"))
                .calls("edit_file", edit("BAD", "start"))
        };

        let unattended = scenario.exec(edits().done()).args(["--yes"]).env("PATH", &path);
        assert_eq!(unattended.run().succeeded().results()[0], "Edited a.py at line 1.");

        let terminal = clat_testkit::Terminal::open();
        let running =
            scenario.exec(edits().done()).args(["--yes"]).env("PATH", &path).spawn_on(&terminal);
        terminal.wait_for("pyright-langserver --stdio");
        terminal.types(&format!("{key}\n"));
        let results = running.wait().succeeded().results();
        assert_eq!(results[0].contains("a.py:1:1 error: Found in BAD"), is_used, "{results:?}");
        assert_eq!(results[1].contains("finds no problem"), is_used, "{results:?}");
    }
}
