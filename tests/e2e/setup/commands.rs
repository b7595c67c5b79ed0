//! Command files with arguments, inline commands and files.

use clat_testkit::{Scenario, Script, assert_contains, assert_lacks};

use crate::scenario;
use crate::workflows::from_windows;

fn prompt(scenario: &Scenario, line: &str, flags: &[&str]) -> String {
    let clat = scenario.clat(Script::new().done()).args(["exec", "--trust", "--command", line]);
    clat.args(flags).run().succeeded().last_request().texts("user").pop().unwrap().into()
}

#[test]
fn no_text_is_corrupted_and_no_argument_is_dropped() {
    let scenario =
        scenario().file(".claude/commands/a.md", from_windows(r"Use awk '{print $1}' for \$5."));
    assert_eq!(prompt(&scenario, "/a", &[]), "Use awk '{print $1}' for $5.");
    assert_eq!(prompt(&scenario, "/a quickly", &[]), "Use awk '{print $1}' for $5.\n\nquickly");
}

#[test]
fn an_inline_command_runs_and_a_named_file_is_attached() {
    let scenario = scenario()
        .file(".claude/commands/git/a.md", "Is !`echo \"$1\" | tr a-z A-Z` in @notes.txt?")
        .file("notes.txt", "Some notes");
    let text = prompt(&scenario, "/git:a $(touch${IFS}x)", &["--yes"]);
    assert!(text.starts_with("Is $(TOUCH${IFS}X) in @notes.txt?"), "{text}");
    assert_contains(text, "Some notes");
    assert!(!scenario.has("x"));
}

#[test]
fn neither_has_more_rights_than_the_model() {
    let scenario = scenario()
        .file(".env", "KEY=hunter2")
        .file(".claude/commands/write.md", "!`touch made`")
        .file(".claude/commands/read.md", "See @.env");
    for line in ["/write", "/read"] {
        let clat = scenario.clat(Script::new().done());
        let outcome =
            clat.args(["exec", "--trust", "--mode", "read-only", "--command", line]).run();
        assert_lacks(format!("{:?}", outcome.requests.first().map(|it| &it.body)), "hunter2");
    }
    assert!(!scenario.has("made"));
}

#[test]
fn one_with_the_name_of_a_built_in_gets_another_and_one_with_that_of_an_alias_keeps_it() {
    let scenario = scenario()
        .file(".claude/commands/plan.md", "Our plan.")
        .file(".claude/commands/review.md", "Our review.")
        .file(".claude/commands/sync.md", "The top one.")
        .file(".claude/commands/my/sync.md", "The folder's.");
    assert_eq!(prompt(&scenario, "/my:sync", &[]), "The folder's.");
    assert_eq!(prompt(&scenario, "/my:plan", &[]), "Our plan.");
    assert_eq!(prompt(&scenario, "/review", &[]), "Our review.");
}
