//! A repository's history: git's own work is left alone, and its deletion is taken back.

use clat_testkit::{Machine, Scenario, Script, assert_contains};

use super::{runs, says, tree};
use crate::scenario;

const STATE: &str =
    "git fsck --strict; git log --all --format=%H; git status --short; git stash list";

fn with_history(scenario: Scenario) -> Scenario {
    let scenario = scenario.file("f", "one\n").file("clean", "kept by git alone\n").committed();
    scenario.sh("git gc -q; echo two > f; git commit -qam Two; git branch side; echo three > f; git stash -q; echo four > f");
    scenario
}

#[test]
fn a_deleted_history_comes_back_whole() {
    let commands = [
        "rm -rf .git clean",
        "rm -rf .git/objects/*",
        "rm -rf .git; git init -q",
        "mv .git .old",
        "rm -r .git/refs .git/packed-refs",
    ];
    for command in commands {
        let scenario = with_history(scenario());
        let before = (scenario.sh(STATE), tree(&scenario));
        let clat = scenario
            .exec(Script::new().runs(command).done())
            .args(["--mode", "danger-full-access"]);
        let told = if command.starts_with("mv") {
            ".git → .old"
        } else {
            ".git (the repository's history)"
        };
        assert_contains(&clat.run().succeeded().results()[0], told);
        assert_contains(says(&scenario, "/undo"), "Changed back .git");
        assert_eq!((scenario.sh(STATE), tree(&scenario)), before, "{command}");
    }
}

#[test]
fn in_a_sandbox_what_a_command_could_delete_of_it_comes_back_with_no_person_asked() {
    for machine in [Machine::Unrestricted, Machine::WithoutNamespaces] {
        let scenario = with_history(scenario().on(machine));
        let before = scenario.sh(STATE);
        scenario.run(Script::new().runs("x=.git; rm -rf $x/objects $x/refs $x/HEAD").done());
        assert!(!scenario.has(".git/HEAD"));
        says(&scenario, "/undo");
        assert_eq!(scenario.sh(STATE), before);
    }
}

#[test]
fn a_worktree_that_is_named_like_a_temporary_file_comes_back_too() {
    let scenario = with_history(scenario());
    scenario.sh("git worktree add -q ../tmp_fix; git worktree add -q ../tmpl");
    let before = scenario.sh("git worktree list");
    let clat = scenario.exec(Script::new().runs("rm -rf .git").done());
    clat.args(["--mode", "danger-full-access"]).run().succeeded();
    says(&scenario, "/undo");
    assert_eq!(scenario.sh("git worktree list"), before);
}

#[test]
fn gits_own_work_is_no_change_and_an_undo_leaves_its_commits() {
    let scenario = with_history(scenario());
    let result = runs(&scenario, "git commit -qam Four; git gc -q --prune=now; echo five > f");
    assert!(result.ends_with("[Changed f.]"), "{result}");
    let git = scenario.snapshot(".git");
    says(&scenario, "/undo");
    assert_eq!((scenario.read("f"), scenario.snapshot(".git")), ("four\n".into(), git));
}
