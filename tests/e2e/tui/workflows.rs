//! The workflows that need a person.

use clat_testkit::{Script, assert_contains, assert_lacks};
use serde_json::json;

use super::{DOWN, ESC, open, open_with, snapshot};
use crate::scenario;
use crate::workflows::fetch::Site;

#[test]
fn a_plan_is_shown_revised_approved_and_carried_out_at_once() {
    let scenario = scenario();
    let plan = |step: &str| json!({ "plan": format!("## Plan\n\n1. {step}\n2. Run the tests") });
    let script = Script::new()
        .calls("exit_plan_mode", plan("Rewrite it all"))
        .calls("exit_plan_mode", plan("Mend `f`"))
        .done();
    let tui = open(&scenario, script);
    tui.enters("/plan Fix the bug");
    tui.dialog("Go ahead with this plan?");
    snapshot!("plan", tui.screen());
    tui.types("a pit");
    tui.dialog("› Use “a pit”");
    tui.types("\r");
    tui.dialog("Mend f");
    tui.types("\r");
    tui.settles_on("Done.");
    tui.wait_for_no("Plan Mode ·");
    assert_contains(tui.requests()[1].texts("tool")[0], "The user says: a pit");
    let request = &tui.requests()[2];
    assert_contains(
        request.texts("user").join("\n"),
        "Carry out this plan, unless that is done or the user says otherwise.\n\n## Plan\n\n1. Mend",
    );
    assert_contains(request.body["tools"].to_string(), "write_file");
}

#[test]
fn a_question_is_answered_by_a_pick_or_in_words_or_declined() {
    let scenario = scenario();
    let question = |text: &str| json!({ "question": text, "options": [{ "label": "SQLite", "description": "One file" }, { "label": "Postgres" }] });
    let script = ["Which store?", "And for tests?", "Sure?"]
        .iter()
        .fold(Script::new(), |script, text| script.calls("ask_user", question(text)));
    let tui = open(&scenario, script.done());
    tui.enters("Go");
    tui.dialog("┃ Which store?");
    snapshot!("question", tui.screen());
    tui.types(&format!("{DOWN}\r"));
    tui.dialog("┃ And for tests?");
    tui.types("In memory\r");
    tui.dialog("┃ Sure?");
    tui.types(ESC);
    tui.settles_on("Done.");
    let request = tui.requests().pop().unwrap();
    assert_eq!(
        request.texts("tool")[..2],
        ["The user answered: Postgres", "The user answered: In memory"]
    );
    assert_contains(request.texts("tool")[2], "declined");
}

#[test]
fn the_checklist_stands_until_it_is_done_after_a_resume_too() {
    let scenario = scenario();
    let list = |second: &str| json!({ "todos": [{ "content": "Read", "status": "completed" }, { "content": "Fix", "status": second }] });
    let tui = open(&scenario, Script::new().calls("todo_write", list("in_progress")).done());
    tui.asks("Go", "Done.\n\n  ✓ Read");
    snapshot!("checklist", tui.screen());
    tui.quit();

    let script = Script::new().calls("todo_write", list("completed")).says("All done.");
    let tui = open_with(&scenario, script, (80, 24), |clat| clat.args(["--continue"]));
    tui.wait_for("Done.\n\n  ✓ Read");
    tui.asks("Finish", "All done.\n\n┃");
}

#[test]
fn a_host_is_asked_about_once_in_a_session() {
    let (site, scenario) = (Site::start(), scenario());
    let script = ["http://a.test/1", "http://a.test/2", "http://b.test/"]
        .iter()
        .fold(Script::new(), |script, url| script.calls("fetch", json!({ "url": url })));
    let tui = open_with(&scenario, script.done(), (80, 24), |clat| site.as_proxy(clat));
    tui.enters("Go");
    tui.dialog("reach a.test");
    snapshot!("approval_of_a_host", tui.screen());
    tui.types("\r");
    tui.dialog("reach b.test");
    tui.types(ESC);
    tui.settles_on("Done.");
    assert_contains(tui.requests().pop().unwrap().texts("tool")[1], "# Title");
    assert!(!scenario.has("../storage/rules.toml"));
}

#[test]
fn rewind_is_a_picker_that_hands_the_prompt_back() {
    let scenario = scenario();
    let script = Script::new()
        .says("Hi.")
        .calls("write_file", json!({ "path": "f", "content": "text\n" }))
        .done()
        .says("Again.");
    let tui = open(&scenario, script);
    tui.asks("Hello", "Hi.");
    tui.asks("Write f", "Done.");
    tui.enters("/rewind");
    tui.dialog("Go back to before");
    snapshot!("rewind", tui.screen());
    tui.types("\r");
    tui.settles_on("┃ Write f");
    assert!(!scenario.has("f"));
    tui.wait_for("is kept, in /resume.\n\n┃ Write f");
    tui.types("\r");
    tui.settles_on("Again.");
    assert_lacks(tui.requests().pop().unwrap().body["messages"].to_string(), "Done.");
}

#[test]
fn a_command_file_made_meanwhile_is_offered_at_once() {
    let scenario = scenario();
    let tui = open(&scenario, Script::new().done());
    scenario.write(".clat/commands/ship.md", "# Ship it\n\nRelease $1.");
    tui.types("/");
    tui.wait_for("/model");
    tui.types("shi");
    tui.wait_for("Ship it");
    tui.types("p 2.0\r");
    tui.settles_on("Release 2.0.");
}
