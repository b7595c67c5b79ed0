//! What the interface does to the terminal, and what it must not.

use clat_testkit::{Cue, Script, Step, Window, assert_contains, assert_lacks};
use rustix::process::Signal;
use serde_json::json;

use super::{Tui, ctrl, open, open_with};
use crate::scenario;

#[test]
fn after_six_resizes_during_a_reply_each_word_is_in_the_scrollback_once() {
    let scenario = scenario();
    let sizes = [(50, 24), (100, 30), (41, 16), (90, 24), (60, 40), (80, 20)];
    let cues = sizes.map(|_| Cue::default());
    let words = |part: usize| (0..60).map(move |word| format!("w{part}x{word:02}"));
    let reply = cues.iter().enumerate().fold(Step::stream(), |step, (part, cue)| {
        step.content(&words(part).map(|word| word + " ").collect::<String>()).until(cue)
    });
    let tui = open(
        &scenario,
        Script::new().says("Earlier answer.").then(reply.content("The end.").end("stop")),
    );
    tui.asks("Earlier question", "Earlier answer.");
    tui.enters("Write a lot");
    for (part, (columns, rows)) in sizes.into_iter().enumerate() {
        tui.wait_for(&format!("w{part}x59"));
        // A frame that is on its way as the window changes is beyond any program's control.
        tui.clat.signal(Signal::STOP);
        std::thread::sleep(std::time::Duration::from_millis(100));
        tui.resize(columns, rows);
        tui.clat.signal(Signal::CONT);
        cues[part].give();
    }
    tui.settles_on("The end.");

    let all = tui.everything();
    let once =
        ["Earlier question", "Earlier answer.", "Write a lot", "┃", "% context"].map(String::from);
    for text in (0..6).flat_map(words).chain(once) {
        assert_eq!(all.matches(&text).count(), 1, "{text} in:\n{all}");
    }
    assert_lacks(all, "Working");
}

#[test]
fn a_change_of_height_replays_nothing() {
    let scenario = scenario();
    let tui = open(&scenario, Script::new().says(&"A line.\n\n".repeat(40)));
    tui.asks("Write", "A line.");
    let (before, written) = (tui.everything(), tui.terminal.output().len());
    for (rows, key) in [(12, "a"), (40, "b")] {
        tui.resize(80, rows);
        tui.types(key);
        tui.wait_for(&format!("┃ {key}"));
        tui.types("\x7f");
        tui.wait_for("┃ Ask anything");
    }
    assert_lacks(&tui.terminal.output()[written..], "A line.");
    assert_eq!(tui.everything(), before);
}

#[test]
fn only_what_changed_is_drawn_and_the_scrollback_is_never_touched() {
    let scenario = scenario();
    let reply = (0..200)
        .fold(Step::stream(), |step, line| step.content(&format!("Line {line:03}.\n")).pause(3));
    let tui = open_with(&scenario, Script::new().then(reply.end("stop")), (40, 10), |clat| clat);
    tui.asks("Write", "Line 199.");
    let output = tui.terminal.output();
    for erasing in
        ["\x1b[2J", "\x1b[3J", "\x1b[H", "\x1b[1;1H", "\x1bc", "\x1b[?1049h", "\x1b[?100"]
            .map(String::from)
    {
        assert_lacks(output.replace("\x1b[?1004h", ""), &erasing);
    }
    for line in 0..200 {
        assert_eq!(output.matches(&format!("Line {line:03}.")).count(), 1);
    }

    tui.types("k");
    tui.wait_for("┃ k");
    let frames = tui.terminal.output();
    let last = frames.rsplit("\x1b[?2026h").next().unwrap();
    assert!(last.len() < 100 && last.ends_with("\x1b[?2026l"), "{last:?}");
}

#[test]
fn no_text_reaches_the_terminal_as_a_command() {
    let evil = "\x1b[2J\x1b]0;title\x07\x1b]52;c;ZXZpbA==\x07\u{9b}2J\u{202e}safe\rharm";
    let name = "name\x1b[2J\r.txt";
    let scenario = scenario().file(name, evil);
    let script = Script::new()
        .calls("read_file", json!({ "path": name }))
        .runs("cat name*; sleep 0.3")
        .calls("run_command", json!({ "command": format!("echo '{evil}'"), "network": true }))
        .calls(evil, json!({}))
        .says(&format!("{evil} &#27;[2J\n```\n{evil}\n```\n|a|\n|-|\n|{evil}|\n\nThe end."));
    let tui = open_with(&scenario, script, (120, 30), |clat| clat.env("CLAT_MODEL", "m\x1b[2J"));
    tui.types("@");
    tui.wait_for(r"name\u{1b}[2J\r.txt");
    tui.types("\x7f");
    tui.pastes(evil);
    tui.wait_for("┃ harm");
    tui.types("\r");
    tui.dialog("Allow run_command");
    assert_contains(
        tui.screen(),
        r"echo '\u{1b}[2J\u{1b}]0;title\u{7}\u{1b}]52;c;ZXZpbA==\u{7}\u{9b}2J\u{202e}safe\rharm'",
    );
    tui.types("\x1b[Iy");
    tui.settles_on("The end.");
    tui.types(&ctrl('o'));
    tui.wait_for("Transcript");
    tui.types("g");
    tui.wait_for("CLAT");

    let output = tui.terminal.output();
    for command in ["\x1b[2J", "\x1b]", "\x07", "\u{9b}", "\u{202e}", "\rharm"] {
        assert_lacks(&output, command);
    }
}

#[test]
fn every_way_out_restores_the_terminal() {
    for (signal, in_pager) in
        [(Signal::TERM, false), (Signal::HUP, false), (Signal::INT, false), (Signal::TERM, true)]
    {
        let scenario = scenario();
        let tui = open(&scenario, Script::new().then(Step::stream().content("Half").hang()));
        tui.enters("Go");
        tui.wait_for("Half");
        tui.types("unsent words");
        tui.wait_for("unsent words");
        if in_pager {
            tui.types(&ctrl('o'));
            tui.wait_for("Transcript");
        }
        assert!(!tui.is_pristine());
        let Tui { window, clat } = tui;
        clat.stop(signal).exited(128 + signal.as_raw());
        window.wait_until("the terminal is given back", Window::is_pristine);
        assert_contains(window.everything(), "Not sent: unsent words");
        assert_eq!(scenario.journaled("turn/end").len(), 1);
    }
}

#[test]
fn ctrl_c_at_any_moment_of_the_start_restores_the_terminal() {
    for milliseconds in [0, 2, 5, 10, 20, 40, 80, 160] {
        let scenario = scenario();
        let Tui { window, mut clat } =
            Tui::launch(scenario.clat(Script::new()).args(["--trust"]), (80, 24));
        std::thread::sleep(std::time::Duration::from_millis(milliseconds));
        // A signal can be lost in the instant in which its handler is being installed.
        clat_testkit::eventually("clat exits", || {
            window.types(&ctrl('c'));
            std::thread::sleep(std::time::Duration::from_millis(300));
            clat.child.try_wait().unwrap().is_some()
        });
        clat.wait();
        window.wait_until("the terminal is given back", Window::is_pristine);
    }
}

#[test]
fn ctrl_z_gives_the_terminal_to_the_shell_until_fg() {
    let scenario = scenario();
    let shell = ["bash", "-mc", r#""$@"; echo Suspended; read -r; fg"#, "bash"];
    let tui = Tui::launch(scenario.clat(Script::new()).args(["--trust"]).under(&shell), (80, 24));
    tui.wait_for("% context");
    tui.types(&format!("kept{}", ctrl('z')));
    tui.wait_for("Suspended");
    assert!(tui.is_pristine());
    tui.types("\r");
    tui.wait_for("┃ kept");
    assert!(!tui.is_pristine());
}
