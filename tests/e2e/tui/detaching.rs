//! Leaving a terminal while the work goes on, and joining it from another.

use clat_testkit::{Cue, Script, Step, Window, assert_contains, eventually};
use serde_json::json;

use super::{Tui, open, open_with, snapshot};
use crate::scenario;

#[test]
fn a_run_outlasts_its_terminal_and_two_others_join_it_at_once() {
    let (scenario, cue) = (scenario(), Cue::default());
    let write = Step::calls(&[("write_file", json!({ "path": "a.txt", "content": "hi\n" }))]);
    let script = Script::new().then(write.after(&cue)).says("Written.");
    let mut first =
        open_with(&scenario, script, (80, 24), |clat| clat.args(["--mode", "read-only"]));
    first.enters("Write it");
    eventually("the model is asked", || !first.requests().is_empty());
    first.enters("/detach");
    assert!(first.clat.child.wait().unwrap().success());
    first.wait_until("the terminal is given back", Window::is_pristine);
    let Tui { window, clat: _model } = first;
    let said = window.everything();
    let id = said.split("clat attach ").nth(1).unwrap()[..8].to_owned();
    drop(window);
    cue.give();

    let attach = || {
        Tui::launch(scenario.clat(Script::new()).with_no_route().args(["attach", &id]), (80, 24))
    };
    let (second, third) = (attach(), attach());
    second.dialog("Allow write_file");
    third.dialog("Allow write_file");
    third.types("y");
    second.settles_on("Written.");
    assert_eq!(scenario.read("a.txt"), "hi\n");
    third.settles_on("Written.");
    third.quit();

    scenario.command(&["session", "stop", &id]).succeeded();
    let Tui { window, clat } = second;
    clat.wait().exited(1);
    window.wait_for("the session was stopped");
}

#[test]
fn a_childs_question_names_it_and_its_session_can_be_opened() {
    let scenario = scenario();
    let script = Script::new()
        .calls("delegate", json!({ "task": "Write a greeting" }))
        .calls("write_file", json!({ "path": "a.txt", "content": "hi\n" }))
        .says("It says hi.")
        .says("All done.");
    let tui = open_with(&scenario, script, (80, 24), |clat| clat.args(["--mode", "read-only"]));
    tui.enters("Get it done");
    tui.dialog("Allow worker 1's write_file");
    snapshot!("a_childs_question", tui.screen());
    tui.types("y");
    tui.settles_on("All done.");
    let screen = tui.screen();
    tui.enters(&format!("/resume {}", &screen.split("/resume ").nth(1).unwrap()[..8]));
    tui.settles_on("It says hi.");
    tui.quit();
}

#[test]
fn a_session_in_a_worktree_merges_it_and_goes_on_in_the_main_checkout() {
    let scenario = scenario().committed();
    let script = Script::new().runs("echo hi >a.txt").done();
    let tui = open_with(&scenario, script, (100, 24), |clat| clat.args(["--worktree", "greeting"]));
    tui.wait_for("worktree greeting");
    tui.asks("Greet", "Done.");
    tui.asks("/worktree merge", "Merged a.txt.");
    assert_eq!(scenario.read("a.txt"), "hi\n");
    tui.enters("/undo");
    eventually("it is undone", || !scenario.has("a.txt"));
}

#[test]
fn an_attached_image_follows_a_switch_only_within_its_checkout() {
    let scenario = scenario().file("a.png", crate::images::png(1)).committed();
    let in_main = scenario.chat("Earlier", "Heard.");
    let script = Script::new().says("Nothing to see.");
    let tui = open_with(&scenario, script, (100, 24), |clat| clat.args(["--worktree", "w"]));
    tui.asks("/attach a.png", "[Image #1] a.png");
    tui.asks(&format!("/resume {in_main}"), "did not come along");
    tui.asks("Look", "Nothing to see.");
    assert!(tui.requests()[0].images().is_empty());

    let tui = open(&scenario, Script::new().says("Seen."));
    tui.asks("/attach a.png", "[Image #1] a.png");
    tui.asks("/new", "Started a new session.");
    tui.asks("Look", "Seen.");
    assert_eq!(tui.requests()[0].images().len(), 1);
}

#[test]
fn quitting_ends_the_run_and_leaves_no_process() {
    let scenario = scenario();
    let tui = open(&scenario, Script::new().runs("sleep 2105"));
    tui.enters("Wait");
    eventually("it runs", || clat_testkit::is_running("sleep 2105"));
    let (window, _) = tui.quit();
    assert_contains(window.everything(), "To go on: clat --resume");
    assert!(!clat_testkit::is_running("sleep 2105"));
}
