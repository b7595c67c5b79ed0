//! `clat exec` on a terminal.

use clat_testkit::{Script, Terminal, assert_contains, assert_lacks};
use rustix::process::Signal;
use serde_json::json;

use crate::scenario;

fn writes(content: &str) -> Script {
    Script::new().calls("write_file", json!({ "path": "f", "content": content })).done()
}

#[test]
fn only_a_yes_allows() {
    for (keys, allowed, told) in [
        ("y\n", true, "Created"),
        ("\n", false, "denied"),
        ("\x04", false, "denied"),
        ("yy no\n", false, "said: yy no"),
    ] {
        let (scenario, terminal) = (scenario(), Terminal::open());
        let running = scenario.exec(writes("hello\n")).spawn_on(&terminal);
        terminal.wait_for("Allow write_file to change f?");
        assert_contains(terminal.output(), "+hello");
        terminal.types(keys);

        assert_contains(&running.wait().succeeded().results()[0], told);
        assert_eq!(scenario.has("f"), allowed);
    }
}

#[test]
fn keys_typed_before_the_question_do_not_answer_it() {
    let (scenario, terminal) = (scenario(), Terminal::open());
    terminal.types("y\ny\n");
    let running = scenario.exec(writes("x")).spawn_on(&terminal);
    terminal.wait_for("[y/a/N]");
    terminal.types("n\n");

    running.wait().succeeded();
    assert!(!scenario.has("f"));
}

#[test]
fn a_yes_on_a_pipe_is_no_approval() {
    let scenario = scenario();
    let outcome = scenario.exec(writes("x")).run_with_input("y\n").succeeded();
    assert!(!scenario.has("f"));
    assert_contains(outcome.stderr, "Pass --yes");
    assert_eq!(scenario.journaled("approval/decided")[0]["outcome"], "unavailable");
}

#[test]
fn an_interrupt_at_the_question_cancels() {
    let (scenario, terminal) = (scenario(), Terminal::open());
    let running = scenario.exec(writes("x")).spawn_on(&terminal);
    terminal.wait_for("[y/a/N]");
    running.stop(Signal::INT).exited(130);
    assert!(!scenario.has("f"));
}

#[test]
fn nothing_from_a_model_or_a_tool_reaches_the_terminal_as_a_command() {
    let (scenario, terminal) = (scenario(), Terminal::open());
    let script = Script::new()
        .runs("printf '\x1b]0;title\x07' #\rharmless\u{202e}")
        .says("\x1b[2J\u{9b}End");
    let running = scenario.exec(script).env("NO_COLOR", "1").spawn_on(&terminal);
    terminal.wait_for("[y/N]");
    assert_contains(terminal.output(), r"#\rharmless\u{202e}");
    terminal.types("y\n");
    running.wait().succeeded();

    terminal.wait_for("End");
    for control in ["\x1b", "\x07", "\u{9b}", "\u{202e}"] {
        assert_lacks(terminal.output(), control);
    }
}
