//! Writing a message.

use clat_testkit::{Script, Step, assert_contains, assert_lacks};

use super::{ESC, LEFT, UP, ctrl, open, open_with, snapshot};
use crate::images::png;
use crate::scenario;

fn obliging() -> Script {
    Script::new().always(|request| Step::text(&format!("Answer {}.", request.texts("user").len())))
}

#[test]
fn a_paste_of_500_lines_is_one_insertion_and_is_not_sent_until_enter() {
    let text: String = (1..=500).map(|number| format!("line\t{number}\n")).collect();
    for (is_bracketed, line_break) in [(true, "\r"), (true, "\r\n"), (false, "\r"), (false, "\n")] {
        let scenario = scenario();
        let tui = open(&scenario, obliging());
        let sent = text.replace('\n', line_break);
        if is_bracketed {
            tui.pastes(&sent)
        } else {
            tui.types(&sent)
        }
        tui.wait_for("┃ [Pasted #1: 500 lines]");
        assert!(tui.requests().is_empty());
        tui.types("\r");
        tui.settles_on("Answer 1.");
        assert_eq!(tui.last_prompt(), text);
    }
}

#[test]
fn a_pastes_marker_is_deleted_whole() {
    let scenario = scenario();
    let tui = open(&scenario, obliging());
    tui.types("Keep");
    tui.pastes(&"gone\n".repeat(20));
    tui.wait_for("20 lines]");
    tui.types("\x7f\r");
    tui.settles_on("Answer 1.");
    assert_eq!(tui.last_prompt(), "Keep");
}

#[test]
fn the_real_cursor_sits_at_the_caret_by_display_cells() {
    let scenario = scenario();
    let tui = open(&scenario, obliging());
    let (row, _) = tui.cursor();
    for (keys, shown, cell) in [
        ("你好ab", "┃ 你好ab", 8),
        (LEFT, "┃ 你好ab", 7),
        ("，", "┃ 你好a，b", 9),
        (&LEFT.repeat(3), "┃ 你好a，b", 4),
        ("e\u{301}", "好a，b", 5),
        ("\x7f", "┃ 你好a，b", 4),
    ] {
        tui.types(keys);
        tui.wait_until(&format!("the cursor is in cell {cell}"), |window| {
            window.screen().contains(shown) && window.cursor() == (row, cell)
        });
    }
    tui.types(&format!("{}{}", ctrl('e'), "汉".repeat(36)));
    tui.wait_until("the cursor is on the second row", |window| window.cursor() == (row + 1, 6));
}

#[test]
fn it_edits_as_readline_does() {
    let scenario = scenario();
    let tui = open(&scenario, obliging());
    let cases = [
        ("one two three\x17\x01\x19 ", "three one two "),
        ("one two\x1bb\x0bend", "one end"),
        ("one two\x01\x1bd\x04\x05!", "two!"),
        ("wrong\x15right", "right"),
        ("kept lost\x17\x1f", "kept lost"),
        ("ab\x1b\rcd\x1b[13;2uef\x1b[A\x1b[AX", "abX\ncd\nef"),
    ];
    for (number, (keys, expected)) in (1..).zip(cases) {
        tui.types(&format!("{keys}\r"));
        tui.settles_on(&format!("Answer {number}."));
        assert_eq!(tui.last_prompt(), expected);
    }
}

#[test]
fn history_lasts_and_can_be_searched() {
    let scenario = scenario();
    let tui = open(&scenario, obliging());
    for (number, message) in (1..).zip(["fix the parser", "run the tests", " unlisted"]) {
        tui.asks(message, &format!("Answer {number}."));
    }
    tui.quit();

    let tui = open(&scenario, obliging());
    tui.types(&format!("draft{UP}"));
    tui.wait_for("┃ run the tests");
    tui.types("\x0e");
    tui.wait_for("┃ draft");
    tui.types(&ctrl('r'));
    tui.dialog("History");
    snapshot!("history_search", tui.screen());
    tui.types("pars\r");
    tui.wait_for("┃ fix the parser\n");

    scenario.write("../other/f", "");
    let elsewhere =
        open_with(&scenario, obliging(), (80, 24), |clat| clat.args(["-C", "../other"]));
    elsewhere.types(&ctrl('r'));
    elsewhere.dialog("Nothing matches");
}

#[test]
fn commands_complete_from_the_kernel_the_components_and_the_terminal() {
    let scenario = scenario();
    let tui = open_with(&scenario, obliging(), (80, 50), |clat| clat);
    tui.types("/");
    tui.wait_for("/model");
    snapshot!("command_completion", tui.screen());
    tui.types("jo\r");
    tui.settles_on("No job is running.");
    tui.types("/hel\r");
    tui.settles_on("Ctrl+V");
    snapshot!("help", tui.screen());

    tui.asks("/nonsense here", "no command /nonsense");
    assert_contains(tui.screen(), "┃ /nonsense here");
    tui.types(ESC);
    tui.wait_for_no("┃ /nonsense");
    tui.asks("/usr/bin is a path", "Answer 1.");
}

#[test]
fn paths_complete_fuzzily_without_ignored_or_secret_files() {
    let scenario = ["src/parser/lexer.rs", "src/main.rs", "target/lexer.o", ".env"]
        .into_iter()
        .fold(scenario().file(".gitignore", "target\n"), |scenario, path| scenario.file(path, ""));
    let tui = open(&scenario, obliging());
    tui.types("Read @");
    tui.wait_for("src/main.rs");
    snapshot!("path_completion", tui.screen());
    assert_lacks(tui.screen(), ".env");
    tui.types("plx");
    tui.wait_for("› src/parser/lexer.rs");
    tui.types("\tnow\r");
    tui.settles_on("Answer");
    assert_contains(tui.last_prompt(), "Read @src/parser/lexer.rs now");
}

#[test]
fn a_completed_path_is_attached_though_it_has_a_space() {
    let scenario = scenario().file("my notes.md", "Some words");
    let tui = open(&scenario, obliging());
    tui.types("Read @not");
    tui.wait_for("› my notes.md");
    tui.types("\tnow\r");
    tui.settles_on("Answer");
    assert_contains(tui.requests()[0].texts("user").concat(), "Some words");
}

#[test]
fn the_users_editor_gets_the_text_and_the_keyboard() {
    let scenario = scenario().file(
        "editor",
        r#"echo Editing; read more; printf ' %s\r\n' "$more" >>"$1"; test "$more" != fail"#,
    );
    let tui = open_with(&scenario, obliging(), (80, 24), |clat| clat.env("EDITOR", "sh editor"));
    tui.types(&format!("Begun{}", ctrl('g')));
    tui.wait_for("Editing");
    assert!(tui.is_pristine());
    tui.types("and ended\r");
    tui.wait_for("┃ Begun and ended");

    tui.types(&ctrl('g'));
    tui.wait_until("the editor has the terminal", |window| window.is_pristine());
    tui.types("fail\r");
    tui.wait_for("check $EDITOR");
    tui.types("\r");
    tui.settles_on("Answer 1.");
    assert_eq!(tui.last_prompt(), "Begun and ended");
}

#[test]
fn images_are_attached_by_command_or_by_a_dropped_path() {
    let scenario = scenario()
        .file("a.png", png(1))
        .file("my shot.png", png(2))
        .file("c.png", png(3))
        .file("fake.png", "text");
    let tui = open(&scenario, obliging());
    tui.asks("/attach a.png c.png fake.png", "[Image #2] c.png");
    assert_contains(tui.screen(), "✗ ");
    tui.pastes(&format!("'{}' ", scenario.path("my shot.png").display()));
    tui.wait_for("[Image #3] my shot.png");
    tui.asks("/image move 3 1", "[Image #1] my shot.png");
    tui.enters("/image remove 2");
    tui.wait_for_no("a.png");
    snapshot!(
        "images",
        tui.screen().lines().skip_while(|row| !row.starts_with('┃')).collect::<Vec<_>>().join("\n")
    );
    tui.asks("Compare", "Answer");
    assert_eq!(tui.requests()[0].images().len(), 2);

    tui.types(&ctrl('v'));
    tui.wait_for("/attach PATH");
}

#[test]
fn a_paste_behind_its_marker_is_never_a_command() {
    let scenario = scenario();
    let tui = open(&scenario, obliging());
    tui.pastes(&"!touch made\n".repeat(20));
    tui.wait_for("┃ [Pasted #1: 20 lines]");
    tui.types("\r");
    tui.settles_on("Answer 1.");
    assert_contains(tui.last_prompt(), "!touch made");
    assert!(!scenario.has("made"));
}

#[test]
fn a_queued_command_is_not_joined_to_a_message_when_both_come_back() {
    let scenario = scenario();
    let tui = open(&scenario, Script::new().then(Step::stream().content("Half").hang()));
    tui.enters("Go");
    tui.wait_for("Half");
    tui.types("!touch made");
    tui.wait_for("┃ !touch made");
    tui.types(&format!("{}my words", ctrl('q')));
    tui.wait_for("┃ my words");
    tui.types(&ctrl('c'));
    tui.settles_on("Not run: !touch made");
    assert_contains(tui.screen(), "\n\n┃ my words");
    assert!(!scenario.has("made"));
}

#[test]
fn ctrl_c_in_the_editor_is_the_editors_and_a_signal_lets_it_clean_up() {
    let script = r#"trap 'echo Tidied; exit' TERM; echo " more" >>"$1"; echo Editing; while :; do sleep 0.1; done"#;
    let scenario = scenario().file("editor", script);
    let tui = open_with(&scenario, obliging(), (80, 24), |clat| clat.env("EDITOR", "sh editor"));
    tui.types(&format!("Begun{}", ctrl('g')));
    tui.wait_for("Editing");
    tui.types(&ctrl('c'));
    tui.wait_for("he text is as it was");

    tui.types(&ctrl('g'));
    tui.wait_until("it edits again", |window| window.screen().matches("Editing").count() == 2);
    let super::Tui { window, clat } = tui;
    clat.stop(rustix::process::Signal::TERM).exited(143);
    window.wait_for("Not sent: Begun more");
    window.wait_until("the terminal is given back", clat_testkit::Window::is_pristine);
    assert_contains(window.everything(), "Tidied");
}

#[test]
fn one_huge_line_is_folded_in_the_transcript_and_a_backslash_continues_a_line() {
    let scenario = scenario();
    let tui = open(&scenario, obliging());
    tui.types("Read\\");
    tui.wait_for("┃ Read\\");
    tui.types("\r");
    tui.wait_for_no("Read\\");
    tui.pastes(&"x".repeat(30_000));
    tui.wait_for("30000 characters");
    tui.types("\r");
    tui.settles_on("Answer 1.");
    assert_eq!(tui.last_prompt(), format!("Read\n{}", "x".repeat(30_000)));
    assert!(tui.everything().lines().count() < 30);
}
