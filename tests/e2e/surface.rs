//! What programs are written against. It may grow, and nothing in it may go or change its meaning.
//! `web/tests/surface.test.js` pins the events and the HTTP API.

use std::fs;
use std::path::Path;

use clat_testkit::{Scenario, assert_contains};

use crate::scenario;

/// A command's help, then that of each one below it.
fn help(scenario: &Scenario, words: &[&str]) -> String {
    let page = scenario.command(&[words, &["--help"]].concat()).succeeded().stdout;
    let listed = page
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !matches!(*name, "" | "help"));
    let below: String = names.map(|name| help(scenario, &[words, &[name]].concat())).collect();
    format!("$ {} --help\n{page}\n{below}", [&["clat"], words].concat().join(" "))
}

#[test]
fn the_commands_and_flags_are_as_they_were() {
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("help", help(&scenario(), &[]));
    });
}

#[test]
fn completions_and_manual_pages_come_from_those_flags() {
    let scenario = scenario();
    let script = scenario.command(&["completions", "bash"]).succeeded().stdout;
    scenario.write("clat.bash", script + "COMP_WORDS=(clat exec --mod); COMP_CWORD=2; _clat clat --mod exec; echo ${COMPREPLY[@]}");
    assert_eq!(scenario.sh("bash clat.bash").trim(), "--mode --model");
    scenario.command(&["completions", "--man", "man"]).succeeded();
    assert_contains(scenario.read("man/clat-session-export.1"), r"\-\-format");
}

/// Its statements without their comments. A type is one, since a new field or case breaks it.
fn statements(file: &Path) -> Vec<String> {
    let source = fs::read_to_string(file).unwrap();
    let words = source.lines().flat_map(|line| line.split("//").next().unwrap().split_whitespace());
    let text = words.collect::<Vec<_>>().join(" ");
    let released = text.split("world frozen").next().unwrap();
    let parts = released.split([';', '}']).map(|part| part.trim().to_owned());
    parts.filter(|part| !part.is_empty()).collect()
}

#[test]
fn the_abi_still_has_all_that_the_frozen_guest_was_built_against() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let frozen: Vec<_> =
        root.join("tests/components/frozen/wit").read_dir().unwrap().flatten().collect();
    assert!(!frozen.is_empty());
    for file in frozen {
        let now = statements(&root.join("wit").join(file.file_name()));
        let gone: Vec<_> =
            statements(&file.path()).into_iter().filter(|old| !now.contains(old)).collect();
        assert!(gone.is_empty(), "{:?} has lost {gone:?}", file.file_name());
    }
}

#[test]
fn a_misplaced_or_mistyped_command_is_not_sent_as_a_prompt() {
    let slips = [
        ("--trust serve", "write `clat serve`"),
        ("--model local exec hi", "write `clat exec`"),
        ("doctr", "write `clat doctor`"),
        ("fix the bug", "in quotes"),
        ("-- doctor", "needs a terminal"),
    ];
    for (line, remedy) in slips {
        let words: Vec<_> = line.split(' ').collect();
        assert_contains(scenario().command(&words).exited(2).stderr, remedy);
    }
}
