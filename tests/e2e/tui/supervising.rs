//! Looking after sessions and their changes: cards, the overview and the review.

use clat_testkit::{Script, Step, assert_contains, assert_lacks};
use serde_json::json;

use super::{DOWN, ESC, ctrl, open, open_with, snapshot};
use crate::scenario;

fn numbered(changed: &[usize]) -> String {
    let line = |number| {
        format!(
            "let line_{number} = {};\n",
            if changed.contains(&number) { "\"new\"" } else { "0" }
        )
    };
    (1..=20).map(line).collect()
}

fn changing() -> Script {
    let write = json!({ "path": "a.rs", "content": numbered(&[2, 18]), "overwrite": true });
    Script::new().calls("write_file", write).runs("echo hello > b.txt").says("Changed.")
}

#[test]
fn a_card_says_what_was_done_and_to_what_and_reads_fold_into_one() {
    let scenario = scenario().file("a.rs", "one\n").file("b.rs", "two\n").file("docs/old", "x");
    let patch = "*** Begin Patch\n*** Update File: a.rs\n@@\n-none\n+uno\n*** End Patch";
    let script = Script::new()
        .calls("read_file", json!({ "path": "a.rs" }))
        .calls("read_file", json!({ "file_path": "b.rs" }))
        .calls("search", json!({ "pattern": "two" }))
        .calls("write_file", json!({ "content": "c", "path": "c.rs" }))
        .calls("apply_patch", json!({ "patch": patch }))
        .calls("run_command", json!({ "sandbox": "auto", "command": "cd docs\nls" }))
        .calls("run_command", json!({ "command": "sleep 9", "timeout_seconds": 1 }))
        .calls("write_stdin", json!({ "session_id": 2, "terminate": true }))
        .runs("sh -c 'kill -SEGV $$' 2>/dev/null");
    let tui = open_with(&scenario, script.says("Finished."), (80, 60), |clat| clat);
    tui.enters("Go");
    tui.settles_on("Finished.");
    snapshot!("captions", tui.screen());
}

#[test]
fn a_key_switches_the_mode_and_never_to_full_access() {
    let scenario = scenario();
    let tui = open(&scenario, Script::new());
    for mode in ["Read Only", "Project Write", "Read Only"] {
        tui.types("\x1b[Z");
        tui.wait_for(mode);
    }
}

#[test]
fn a_job_is_in_the_status_line_with_its_address_until_it_ends() {
    let scenario = scenario();
    let serve =
        "python3 -m http.server 0 -b 127.0.0.1 & until [ -e stop ]; do sleep 0.1; done; kill $!";
    let script =
        Script::new().calls("run_command", json!({ "command": serve, "keep_alive": true }));
    let tui = open_with(&scenario, script.says("Serving."), (120, 40), |clat| clat);
    tui.enters("Serve");
    tui.dialog("http.server");
    tui.types("y");
    tui.wait_for("job 1: python3 -m http.server 0… http://localhost:");
    scenario.write("stop", "");
    tui.wait_for_no("job 1:");
}

#[test]
fn a_hunk_and_a_file_are_taken_back_and_a_comment_is_the_next_prompt() {
    let scenario = scenario().file("a.rs", numbered(&[]));
    let tui = open_with(&scenario, changing().says("Mended."), (80, 30), |clat| clat);
    tui.enters("Go");
    tui.settles_on("Changed.");
    tui.enters("/changes");
    tui.wait_for("File 1 of 2");
    tui.types("]jjjcWhy \x1b[200~<b>\x1b[201~new?\r");
    tui.wait_for("s sends 1 comment");
    snapshot!("review", tui.screen());
    tui.resize(150, 24);
    tui.wait_for(" │ ");
    snapshot!("review_wide", tui.screen());

    tui.types("]ry");
    tui.wait_for("Changed back one part of a.rs.");
    assert_eq!(scenario.read("a.rs"), numbered(&[2]));
    tui.types("GRy");
    tui.wait_for("Changed back b.txt.");
    assert!(!scenario.has("b.txt"));
    tui.types("s");
    tui.settles_on("Mended.");
    let told = tui.requests().pop().unwrap().texts("user").join("\n");
    assert_contains(&told, "a.rs:2\n> `let line_2 = \"new\";`\nWhy <b>new?");
    assert_contains(&told, "the user took back");

    for file in ["b.txt", "a.rs"] {
        tui.enters("/redo");
        tui.settles_on(&format!("Changed again {file}."));
    }
    assert_eq!((scenario.read("a.rs"), scenario.has("b.txt")), (numbered(&[2, 18]), true));
    tui.enters("/undo");
    clat_testkit::eventually("the turn is undone", || {
        scenario.read("a.rs") == numbered(&[]) && !scenario.has("b.txt")
    });
}

#[test]
fn a_task_is_started_from_the_overview_and_answered_from_there() {
    let scenario = scenario().file("a", "one\n").file(".env", "KEY=1").committed();
    let script = Script::new().always(|request| match request.texts("tool").len() {
        0 => Step::calls(&[("write_file", json!({ "path": "new", "content": "a\nb\n" }))]),
        1 => Step::calls(&[("run_command", json!({ "command": "true", "network": true }))]),
        _ => Step::text("All done."),
    });
    let tui = open_with(&scenario, script, (120, 30), |clat| clat);
    tui.types(&ctrl('s'));
    tui.dialog("New task, worktree");
    tui.types(&format!("{DOWN}\r"));
    tui.dialog("What is the task?");
    tui.types("Add a file\r");
    tui.dialog("needs you");
    for part in ["project:clat/task-", "+2 -0", "Waits for approval: true"] {
        assert_contains(tui.screen(), part);
    }
    tui.types(ESC);
    tui.wait_for_no("needs you");
    tui.types(&ctrl('s'));
    tui.dialog("Enter: answer");
    tui.types("\r");
    tui.dialog("network: true");
    tui.types("y");
    tui.settles_on("All done.");
    assert!(!scenario.has("new"));
}

#[test]
fn a_task_that_has_failed_unseen_stays_in_the_overview_until_it_is_opened() {
    let scenario = scenario();
    let tui = open(&scenario, Script::new().always(|_| Step::status(400, "no such thing")));
    tui.enters("/overview start Try it");
    tui.dialog("✗ failed");
    clat_testkit::eventually("it has closed", || scenario.has("../storage/storages/unseen.json"));
    let other = open(&scenario, Script::new());
    other.types(&ctrl('s'));
    other.dialog("✗ failed");
    other.types("\r");
    other.settles_on("no such thing");
    assert_eq!(scenario.json("../storage/storages/unseen.json")["sessions"], json!([]));
}

#[test]
fn a_rename_is_shown_and_taken_back_as_one_change() {
    let scenario = scenario().file("old.rs", numbered(&[]));
    let tui = open(&scenario, Script::new().runs("mv old.rs new.rs").says("Moved."));
    tui.asks("Go", "Moved.");
    tui.enters("/changes");
    tui.wait_for("new.rs (renamed from old.rs)");
    tui.types("Ry");
    tui.wait_for("This session has no changes.");
    assert_eq!((scenario.has("new.rs"), scenario.read("old.rs")), (false, numbered(&[])));
}

#[test]
fn an_image_goes_with_a_plan_and_comes_back_with_a_rewind() {
    let scenario = scenario().file("a.png", crate::images::png(1));
    let tui = open(&scenario, Script::new().says("A plan.").says("Again."));
    tui.asks("/attach a.png", "[Image #1] a.png");
    tui.asks("/plan Build this", "A plan.");
    assert_eq!(tui.requests()[0].images().len(), 1);
    tui.enters("/rewind 1");
    tui.settles_on("┃ Build this");
    tui.types("\r");
    tui.settles_on("Again.");
    assert_eq!(tui.requests()[1].images().len(), 1);
}

#[test]
fn a_resize_leaves_no_ghost_rows() {
    let scenario = scenario();
    let tui = open_with(&scenario, Script::new().says("An answer."), (120, 20), |clat| clat);
    tui.enters("A question");
    tui.settles_on("An answer.");
    tui.types(&"some words ".repeat(9));
    tui.wait_for(&"some words ".repeat(8));
    for (columns, rows) in [(60, 20), (30, 12), (100, 30), (45, 8), (120, 20)] {
        tui.resize(columns, rows);
        let rule = format!("\n┖{}\n", "─".repeat(usize::from(columns) - 1));
        tui.wait_until("it is drawn anew", |window| window.screen().contains(&rule));
    }
    let everything = tui.everything();
    assert_eq!(everything.matches("some words").count(), 9, "{everything}");
    assert_eq!(everything.matches('┖').count(), 1, "{everything}");
    assert_lacks(everything.replacen("% context", "", 1), "% context");
}
