//! A day's use, from end to end.

use std::time::Duration;

use clat_testkit::{Cue, Said, Script, Step, assert_contains, assert_lacks, is_running};
use serde_json::json;

use super::{DOWN, ESC, Tui, ctrl, open, open_with, snapshot};
use crate::scenario;

#[test]
fn first_run_task_approval_steering_cancel_quit_and_resume() {
    let (scenario, cue) = (scenario().file("greeting.txt", "Hello, wrold\n"), Cue::default());
    let edit = json!({ "path": "greeting.txt", "old_str": "wrold", "new_str": "world" });
    let script = Script::new()
        .titles("Greeting")
        .then(Step::status(200, json!({ "data": [{ "id": "coder" }] })))
        .calls("echo", json!({ "word": "ready" }))
        .calls("edit_file", edit)
        .calls("run_command", json!({ "command": "cat greeting.txt", "network": true }))
        .then(Step::stream().content("It is mended.").until(&cue).end("stop"))
        .then(Step::stream().content("Now for the rest").hang());
    let tui = Tui::launch(scenario.clat(script).with_no_route(), (80, 30));

    tui.dialog("Do you trust this folder?");
    tui.types("\r");
    tui.dialog("Where is your model?");
    tui.types("llama.cpp\r");
    tui.dialog("Address");
    tui.types(&format!("{}{}\r", ctrl('u'), tui.clat.server.url()));
    tui.dialog("API key");
    tui.types("\r");
    tui.dialog("Which model?");
    tui.types("\r");
    tui.wait_for("coder · Project Write");

    tui.enters("Fix the typo");
    tui.dialog("Allow run_command");
    assert_eq!(scenario.read("greeting.txt"), "Hello, world\n");
    tui.types("y");
    tui.wait_for("It is mended.");
    tui.enters("Then tidy up");
    tui.wait_for("↳ Then tidy up");
    snapshot!("steering", tui.screen());
    cue.give();
    tui.wait_for("Now for the rest");
    assert_eq!(tui.last_prompt(), "Then tidy up");
    tui.types(ESC);
    tui.settles_on("Cancelled.");
    let (window, _) = tui.quit();
    window.wait_for("clat --resume");
    snapshot!("a_day", window.everything());

    let again = scenario.clat(Script::new().titles("Greeting").says("Welcome back."));
    let tui = Tui::launch(again.args(["--continue"]), (80, 30));
    tui.settles_on("Cancelled.");
    snapshot!("resumed", tui.everything());
    tui.asks("Go on", "Welcome back.");
    assert_eq!(tui.requests()[0].texts("user")[0], "Fix the typo");
}

#[test]
fn steering_can_be_taken_back_and_comes_back_from_a_cancelled_run() {
    let scenario = scenario();
    let tui = open(&scenario, Script::new().then(Step::stream().content("Busy").hang()).done());
    tui.enters("Start");
    tui.wait_for("Busy");
    for message in ["first thought", "second thought"] {
        tui.enters(message);
        tui.wait_for(&format!("↳ {message}"));
    }
    tui.types(ESC);
    tui.wait_for("┃ second thought");
    assert_lacks(tui.screen(), "↳ second thought");

    tui.types(&ctrl('c'));
    tui.settles_on("┃ first thought\n┃ second thought");
    assert_eq!(tui.requests().len(), 1);
    tui.types("\r");
    tui.settles_on("Done.");
    assert_eq!(tui.last_prompt(), "first thought\nsecond thought");
}

#[test]
fn a_message_can_wait_for_the_end_of_the_run() {
    let (scenario, cue) = (scenario(), Cue::default());
    let tui = open(
        &scenario,
        Script::new().then(Step::stream().content("One").until(&cue).end("stop")).says("Two"),
    );
    tui.enters("Start");
    tui.wait_for("One");
    tui.types(&format!("Afterwards{}", ctrl('q')));
    tui.wait_for("↳ Next: Afterwards");
    cue.give();
    tui.settles_on("Two");
    assert_eq!(scenario.journaled("turn/start").len(), 2);
}

#[test]
fn ctrl_c_cancels_then_clears_then_quits() {
    let scenario = scenario();
    let tui = open(&scenario, Script::new().runs("sleep 6061"));
    tui.enters("Wait");
    tui.wait_until("the command runs", |_| is_running("sleep 6061"));
    tui.types("a draft");
    tui.wait_for("┃ a draft");
    tui.types(&ctrl('c'));
    tui.settles_on("Cancelled.");
    assert!(!is_running("sleep 6061"));
    assert_contains(tui.screen(), "┃ a draft");
    tui.types(&ctrl('c'));
    tui.wait_for_no("a draft");
    tui.types(&ctrl('c'));
    tui.clat.wait().exited(0);
}

#[test]
fn a_shell_command_is_shown_to_the_model_unless_it_is_private() {
    let scenario = scenario();
    let tui = open_with(&scenario, Script::new().done(), (80, 24), |clat| {
        clat.env("CLAT_API_KEY", "sk-not-for-children")
    });
    tui.asks("!echo $((6*7)) $CLAT_API_KEY", "goes with your next message");
    tui.asks("!!echo $((9*11)); false", "private");
    snapshot!("shell_commands", tui.screen());
    tui.asks("What came out?", "Done.");

    let told = tui.requests()[0].texts("user").join("\n");
    assert_contains(&told, "$CLAT_API_KEY\n42\n[Exit code 0]");
    assert_lacks(told, "9*11");
    assert_contains(scenario.journal_text(), "\\n42\\n");
    assert_lacks(scenario.journal_text(), "9*11");
}

#[test]
fn a_shell_command_shows_its_output_live_and_ends_with_esc_or_with_clat() {
    let scenario = scenario();
    let tui = open(&scenario, Script::new());
    tui.enters("!echo $((1+1))nd; sleep 6062; true");
    tui.wait_for("│ 2nd");
    tui.types(ESC);
    tui.settles_on("Stopped");
    assert!(!is_running("sleep 6062"));

    tui.enters("!sleep 6063; true");
    tui.wait_until("the command runs", |_| is_running("sleep 6063"));
    tui.quit();
    assert!(!is_running("sleep 6063"));
}

#[test]
fn a_session_is_picked_renamed_and_left_for_a_new_one() {
    let scenario = scenario();
    scenario.chat("About apples", "Apples are red.");
    scenario.chat("About pears", "Pears are green.");
    let tui =
        Tui::launch(scenario.clat(Script::new().titles("New").done()).args(["--resume"]), (80, 24));
    tui.dialog("About apples");
    snapshot!("session_picker", tui.screen());
    tui.types(&format!("{DOWN}\r"));
    tui.settles_on("Apples are red.");

    tui.enters("/rename");
    tui.dialog("› About apples");
    tui.types(" and cider\r");
    tui.settles_on("Named the session “About apples and cider”.");
    tui.asks("/new", "Started a new session.");
    tui.asks("Fresh", "Done.");
    assert_eq!(tui.requests()[0].texts("user"), ["Fresh"]);
}

#[test]
fn a_prompt_on_the_command_line_is_sent_and_a_failure_is_shown() {
    let scenario = scenario();
    let script =
        Script::new().then(Step::status(401, json!({ "error": { "message": "bad key" } })));
    let tui = open_with(&scenario, script, (80, 24), |clat| clat.args(["Do it"]));
    tui.settles_on("bad key");
    assert_contains(tui.screen(), "› Do it");
}

#[test]
fn without_a_terminal_it_points_to_exec() {
    assert_contains(scenario().command(&[]).exited(2).stderr, "clat exec");
}

#[test]
fn retries_and_compaction_show_their_progress() {
    let (scenario, cue) = (scenario(), Cue::default());
    let script = Script::new()
        .then(Step::stream().content("Half a line\nof").pause(300).break_off())
        .says(&"All of it. ".repeat(400))
        .then(Step::stream().until(&cue).content("A summary.").end("stop"))
        .then(Step::status(429, "{}").header("retry-after", "25"));
    let tui = open(&scenario, script);
    tui.asks("Talk", "All of it.");
    assert_contains(tui.everything().replace("\n  ", " "), "The reply above is void.");
    tui.enters("/compact");
    tui.wait_for("Compacting");
    cue.give();
    tui.settles_on("Compacted from about");
    tui.enters("More");
    tui.wait_for("Retry 1");
    tui.types(ESC);
    tui.settles_on("Cancelled.");
}

#[test]
fn the_status_line_follows_the_model_the_reasoning_level_and_the_cost() {
    let scenario = scenario();
    let clat =
        scenario.clat(Script::new().titles("T").replies(Said::text("Hi.").usage(1_000_000, 0, 0)));
    let server = clat.url();
    for (name, model) in [("cheap", "small"), ("dear", "large")] {
        let flags = [
            "--base-url",
            &server,
            "--model",
            model,
            "--context-tokens",
            "9000000",
            "--price",
            "2.5,10",
        ];
        scenario.command(&[&["model", "add", name], &flags[..]].concat()).succeeded();
    }
    let tui = Tui::launch(clat.with_no_route().args(["--trust"]), (80, 24));
    tui.wait_for("small · Project Write · sandbox");
    tui.enters("/model");
    tui.dialog("Add a model…");
    snapshot!("model_picker", tui.screen());
    tui.types("dear\r");
    tui.settles_on("large · Project Write");
    tui.types("\x1bt");
    tui.settles_on("large low ·");
    tui.asks("Hello", "$2.50");
    assert_eq!(tui.requests()[0].body["reasoning_effort"], "low");

    tui.enters("/model");
    tui.dialog("Add a model…");
    tui.types("cheap\t\t\r");
    tui.dialog("Remove the profile cheap");
    tui.types("y\r");
    tui.settles_on("Removed cheap.");
}

#[test]
fn it_rings_only_when_the_user_is_elsewhere() {
    let scenario = scenario();
    let tui = open(&scenario, Script::new().says("One").says("Two"));
    tui.types("\x1b[I");
    tui.asks("Here", "One");
    assert_lacks(tui.terminal.output(), "\x07");
    tui.types("\x1b[O");
    tui.asks("Away", "Two");
    assert_contains(tui.terminal.output(), "\x07");

    let tui = open_with(&scenario, Script::new().done(), (80, 24), |clat| {
        clat.env("CLAT_BELL_COMMAND", "touch rang")
    });
    tui.types("\x1b[O");
    tui.asks("Away", "Done.");
    tui.wait_until("the command has run", |_| scenario.has("rang"));
    assert_lacks(tui.terminal.output(), "\x07");
}

#[test]
fn no_thread_wakes_while_it_is_idle() {
    let scenario = scenario();
    let tui = open(&scenario, Script::new().runs("true").done());
    tui.asks("Go", "Done.");
    tui.wait_until("it sleeps through two seconds", |_| {
        let before = tui.clat.cpu_use();
        std::thread::sleep(Duration::from_secs(2));
        tui.clat.cpu_use() == before
    });
}
