//! How a conversation reads.

use clat_testkit::{Cue, Said, Script, Step, assert_contains, assert_lacks};
use serde_json::json;

use super::{ctrl, open, open_with, snapshot};
use crate::scenario;

const MARKDOWN: &str = "# The plan\n\nFirst a paragraph with **bold words that run on** and `some_code()`, \
long enough to need several rows, and with [a link](https://example.invalid/page) and snake_case in it.\n\
A second line, 中文也在这里换行而不需要空格中文也在这里换行而不需要空格中文也在这里换行。\n\n\
1. One\n   - nested *item* that goes on for long enough to be wrapped under its own bullet, not the margin\n   - [x] done\n2. Two\n\n   ```sh\n   cargo test\n   ```\n\n\
> A quote\n> over two lines\n\n\
| Name | Count | Notes |\n|---|--:|---|\n| alpha | 1 | short |\n| 你好 | 1000 | a note that is far too long to fit in what is left of the row, so it wraps |\n\n\
```rust\nfn main() {\n\tprintln!(\"hi\");\n\n    // ``` is no fence here\n}\n```\nAfter the code | with a bar\n\n---\n\n\
See [the notes][n].\n\n[n]: https://example.invalid/notes\n\nThe end.";

fn answer(screen: &str) -> String {
    let rows = screen
        .lines()
        .skip_while(|row| !row.starts_with('●'))
        .take_while(|row| !row.starts_with('┃'));
    rows.collect::<Vec<_>>().join("\n")
}

fn shown(step: Step, columns: u16) -> String {
    let scenario = scenario();
    let tui = open_with(&scenario, Script::new().then(step), (columns, 24), |clat| clat);
    tui.asks("Write", "The end.");
    answer(&tui.everything())
}

#[test]
fn markdown_fits_a_wide_and_a_narrow_window() {
    snapshot!("markdown", shown(Step::text(MARKDOWN), 80));
    snapshot!("markdown_in_40_columns", shown(Step::text(MARKDOWN), 40));
}

/// A link whose address comes later is left out: it cannot be known while its line is printed.
#[test]
fn a_reply_reads_the_same_however_it_was_cut_into_pieces() {
    let source: Vec<char> = MARKDOWN.replace("[the notes][n]", "the notes").chars().collect();
    let whole = shown(Step::text(&String::from_iter(&source)), 60);
    for seed in 0..4 {
        let (mut random, mut rest, mut step) =
            (fastrand::Rng::with_seed(seed), &source[..], Step::stream());
        while !rest.is_empty() {
            let piece = rest.split_off(..random.usize(1..12).min(rest.len())).unwrap();
            step = step.content(&String::from_iter(piece)).pause(20);
        }
        assert_eq!(shown(step.end("stop"), 60), whole, "seed {seed}");
    }
}

#[test]
fn a_mark_that_closes_on_a_later_line_loses_no_text() {
    let step =
        Step::stream().content("An odd ` here\n").pause(200).content("and one ` there\nThe end.");
    assert_contains(shown(step.end("stop"), 80), "and one ` there");
}

#[test]
fn code_is_coloured_unless_no_color_is_set_and_a_long_line_copies_whole() {
    let line = format!("let long = \"{}\";", "x".repeat(150));
    for no_color in ["", "1"] {
        let scenario = scenario();
        let script = Script::new().says(&format!("```rust\n{line}\n```\nThe end."));
        let tui = open_with(&scenario, script, (80, 24), |clat| clat.env("NO_COLOR", no_color));
        tui.asks("Write", "The end.");
        assert_contains(tui.everything(), &line);
        let output = tui.terminal.output();
        assert_eq!(output.contains("\x1b[38;5;5mlet"), no_color.is_empty());
        assert_eq!(output.contains("\x1b[38;"), no_color.is_empty());
        assert_lacks(output, "\x1b[48;");
    }
}

#[test]
fn cards_are_compact_and_the_pager_has_the_rest() {
    let source: String =
        (1..=30).map(|number| format!("let value_{number} = {number};\n")).collect();
    let scenario = scenario().file("a.rs", &source);
    let patch = "*** Begin Patch\n*** Update File: a.rs\n@@\n-let value_2 = 2;\n+let value_2 = 22;\n@@\n-let value_20 = 20;\n*** End Patch";
    let script = Script::new()
        .replies(
            Said::text("I will look.")
                .thinking("The needle is in the file.\nSo read it.")
                .call("read_file", json!({ "path": "a.rs" })),
        )
        .calls("search", json!({ "query": "value_2" }))
        .calls("read_file", json!({ "path": "missing.rs" }))
        .calls("apply_patch", json!({ "patch": patch }))
        .runs("seq 101 140")
        .done();
    let tui = open(&scenario, script);
    tui.asks("Work", "Done.");
    snapshot!("cards", tui.everything());
    let before = tui.everything();

    tui.types(&ctrl('o'));
    tui.wait_for("Transcript 100%");
    snapshot!("pager", tui.screen());
    tui.types("/VALUE_15 \r");
    tui.wait_for("let value_15 = 15;");
    assert_contains(tui.reversed(), "value_15");
    tui.types("g");
    tui.wait_for("So read it.");
    tui.types("q");
    tui.wait_until("the conversation is back as it was", |window| window.everything() == before);

    tui.types(&ctrl('t'));
    tui.wait_for("∴ The needle is in the file.\n  So read it.");
}

#[test]
fn a_running_command_shows_its_latest_lines() {
    let scenario = scenario();
    let tui =
        open(&scenario, Script::new().runs("seq 11 20; printf '\\033[1m5%%\\r9 of 9'; sleep 600"));
    tui.enters("Build");
    tui.wait_for("│ 9 of 9");
    snapshot!("live_output", tui.screen());
}

#[test]
fn unfolded_reasoning_streams() {
    let (scenario, cue) = (scenario(), Cue::default());
    let thought = clat_testkit::chunk(json!({ "reasoning_content": "Weighing it up" }));
    let tui = open(
        &scenario,
        Script::new().then(Step::stream().event(thought).until(&cue).content("So.").end("stop")),
    );
    tui.enters("Think");
    tui.wait_for("Thinking");
    assert_lacks(tui.screen(), "Weighing");
    tui.types(&ctrl('t'));
    tui.wait_for("∴ Weighing it up");
    cue.give();
    tui.settles_on("● So.");
    assert_eq!(tui.everything().matches("Weighing it up").count(), 1);
}

#[test]
fn a_long_session_resumes_with_its_end_and_the_pager_reaches_its_start() {
    let scenario = scenario();
    let tui = open(
        &scenario,
        Script::new()
            .always(|request| Step::text(&format!("Answer {}.", request.texts("user").len()))),
    );
    (1..=30)
        .for_each(|number| tui.asks(&format!("Question {number}?"), &format!("Answer {number}.")));
    tui.quit();

    let tui = open_with(&scenario, Script::new(), (80, 24), |clat| clat.args(["-c"]));
    tui.settles_on("Answer 30.");
    assert_contains(tui.everything(), "Earlier messages are in the pager");
    assert_lacks(tui.everything(), "Question 1?");
    tui.types(&ctrl('o'));
    tui.wait_for("Transcript");
    tui.types("g");
    tui.wait_for("› Question 1?");
    let screen = tui.screen();
    assert_contains(screen.split("› Question 1?").next().unwrap(), env!("CARGO_PKG_VERSION"));
}
