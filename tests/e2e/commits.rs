//! A change that was acknowledged is in the file, and a change of several files is whole or absent.

use std::sync::Arc;

use clat_testkit::{Said, Scenario, Script, Step, assert_contains, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::scenario;
use crate::workflows::says;

fn users() -> [Scenario; 2] {
    [scenario(), scenario().as_ordinary_user()]
}

/// Writes the files, each in a folder of its own, and returns a patch that changes them all.
fn many_files(scenario: &Scenario, count: usize) -> Value {
    let mut patch = String::from("*** Begin Patch\n");
    for number in 0..count {
        scenario.write(&format!("src/{number}/f"), "old\n");
        patch += &format!("*** Update File: src/{number}/f\n@@\n-old\n+new\n");
    }
    json!({ "patch": patch + "*** End Patch" })
}

/// What the files in `src` hold, each text once, and how many files there are.
fn contents(scenario: &Scenario) -> (Vec<String>, usize) {
    let files = scenario.snapshot("src");
    let mut texts: Vec<_> =
        files.values().map(|it| String::from_utf8_lossy(it).into_owned()).collect();
    texts.dedup();
    (texts, files.len())
}

#[test]
fn instances_that_edit_one_file_at_once_lose_none_of_each_others_edits() {
    for scenario in users() {
        let line =
            |instance: usize, number: usize, state: &str| format!("{instance} {number} {state}\n");
        let all = |state| (0..75).map(|it| line(it / 25, it % 25, state)).collect::<String>();
        let scenario = scenario.file("f", all("old"));
        scenario.chat("Hello", "Hi.");
        let prepare = |instance: usize| {
            let edit = |script: Script, number| {
                let (old, new) = (line(instance, number, "old"), line(instance, number, "new"));
                script.calls("edit_file", json!({ "path": "f", "old_str": old, "new_str": new }))
            };
            let clat = scenario.exec((0..25).fold(Script::new(), edit).done()).args(["--yes"]);
            // One has a storage root of its own.
            if instance == 0 { clat.env("CLAT_HOME", scenario.path("../second")) } else { clat }
        };
        let mut expected = String::new();
        let instances = [0, 1, 2].map(prepare).map(|clat| clat.spawn());
        for (instance, running) in instances.into_iter().enumerate() {
            for (number, result) in running.wait().succeeded().results().iter().enumerate() {
                let has_landed = result.starts_with("Edited");
                assert!(has_landed || result.contains("nothing was written"), "{result}");
                expected += &line(instance, number, if has_landed { "new" } else { "old" });
            }
        }
        assert_contains(&expected, "new");
        assert_eq!(scenario.read("f"), expected);
    }
}

#[test]
fn a_patch_that_is_killed_halfway_is_taken_back_at_the_next_start() {
    for scenario in users() {
        let scenario = scenario.with_unsound_journals();
        for renames in [10, 100] {
            let script = Script::new().calls("apply_patch", many_files(&scenario, 200)).done();
            let kill = format!("inject=renameat,renameat2:signal=KILL:when={renames}");
            let killing =
                ["strace", "-f", "-o", "/dev/null", "-e", "trace=renameat,renameat2", "-e", &kill];
            assert_eq!(scenario.exec(script).args(["--yes"]).under(&killing).run().code, None);
            assert_eq!([scenario.read("src/0/f"), scenario.read("src/199/f")], ["new\n", "old\n"]);

            let next = scenario.exec(Script::new().done()).args(["--continue"]).run().succeeded();
            assert_contains(next.stderr, "199 more files was interrupted, and has been taken back");
            assert_eq!(contents(&scenario), (vec!["old\n".into()], 200));
        }
    }
}

#[test]
fn a_patch_that_had_landed_when_clat_was_killed_stays_and_can_be_undone() {
    for scenario in users() {
        let scenario = scenario.with_unsound_journals();
        let script = Script::new().calls("apply_patch", many_files(&scenario, 200)).done();
        // The only files that it removes are those that held the old contents.
        let kill = "inject=unlinkat:signal=KILL:when=100";
        let killing = ["strace", "-f", "-o", "/dev/null", "-e", "trace=unlinkat", "-e", kill];
        assert_eq!(scenario.exec(script).args(["--yes"]).under(&killing).run().code, None);
        assert!(contents(&scenario).1 > 200);

        scenario.exec(Script::new().done()).args(["--continue"]).run().succeeded();
        assert_eq!(contents(&scenario), (vec!["new\n".into()], 200));
        says(&scenario, "/undo");
        assert_eq!(contents(&scenario), (vec!["old\n".into()], 200));
    }
}

#[test]
fn a_file_that_the_user_changed_after_the_kill_stays_as_they_left_it() {
    let scenario = scenario().with_unsound_journals();
    let script =
        Script::new().calls("apply_patch", many_files(&scenario, 250)).then(Step::stream().hang());
    let running = scenario.exec(script).args(["--yes"]).spawn();
    eventually("the patch begins", || {
        scenario.snapshot("src").len() > 250 || scenario.read("src/0/f") == "new\n"
    });
    running.stop(Signal::KILL);
    scenario.write("src/0/f", "theirs\n");
    scenario.chat("Hello", "Hi.");
    let (texts, files) = contents(&scenario);
    assert_eq!((&*texts[0], texts.len(), files), ("theirs\n", 2, 250));
}

#[test]
fn a_patch_of_more_files_than_the_process_can_hold_open_lands_and_is_undone() {
    for scenario in users() {
        let script = Script::new().calls("apply_patch", many_files(&scenario, 256)).done();
        let limited = ["sh", "-c", "ulimit -n 256; exec \"$@\"", "sh"];
        scenario.exec(script).args(["--yes"]).under(&limited).run().succeeded();
        assert_eq!(contents(&scenario), (vec!["new\n".into()], 256));
        let undo = ["exec", "--continue", "--yes", "--command", "/undo"];
        scenario.clat(Script::new()).args(undo).under(&limited).run().succeeded();
        assert_eq!(contents(&scenario), (vec!["old\n".into()], 256));
    }
}

#[test]
fn a_file_whose_read_was_shortened_to_fit_is_not_replaced_unseen() {
    let text = "a line of some forty characters of text\n".repeat(1325);
    let scenario = ["a", "b", "c"].iter().fold(scenario(), |it, name| it.file(name, &text));
    let read = |name: &str| json!({ "path": name });
    let write = json!({ "path": "b", "content": "short\n" });
    let all =
        ["a", "b", "c"].iter().fold(Said::default(), |it, name| it.call("read_file", read(name)));
    let results = scenario
        .run(Script::new().replies(all).calls("write_file", write.clone()).done())
        .results();
    assert_contains(&results[1], "left out");
    assert_contains(&results[3], "overwrite");
    assert_eq!(scenario.read("b"), text);

    scenario.run(Script::new().calls("read_file", read("b")).calls("write_file", write).done());
    assert_eq!(scenario.read("b"), "short\n");
}

#[test]
fn a_project_that_is_renamed_or_replaced_stops_the_run() {
    let calls = [
        ("write_file", json!({ "path": "src/new", "content": "text" })),
        ("run_command", json!({ "command": "touch new" })),
    ];
    for change in ["mv ../project ../moved", "mv ../project ../moved; mkdir ../project"] {
        for (scenario, call) in users().into_iter().zip(calls.clone()) {
            let scenario = Arc::new(scenario);
            let seen = Arc::clone(&scenario);
            let script = Script::new().responds(move |_| {
                seen.sh(&format!("cd ../home; {change}"));
                Step::calls(&[call])
            });
            let outcome = scenario.exec(script.done()).args(["--yes"]).run().exited(1);
            assert_contains(outcome.stderr, "has been moved, deleted or replaced");
            assert_eq!(scenario.has("."), change.contains("mkdir"));
            assert!(!scenario.has("src") && !scenario.has("new") && !scenario.has("../moved/new"));
        }
    }
}

#[test]
fn an_edit_can_be_undone_although_the_disk_was_too_full_for_its_result() {
    // Which write has the result depends on how many were written behind before it.
    for first_failure in (2..8).cycle().take(60) {
        let scenario = scenario().with_unsound_journals().file("f", "old\n");
        let journal = scenario.journal_file(&scenario.chat("Hello", "Hi."));
        let inject = format!("inject=write,pwrite64,writev:error=ENOSPC:when={first_failure}+");
        let full =
            ["strace", "-f", "-o", "/dev/null", "-P", journal.to_str().unwrap(), "-e", &inject];
        let edit = json!({ "path": "f", "old_str": "old", "new_str": "new" });
        let clat = scenario.exec(Script::new().calls("edit_file", edit).done());
        clat.args(["--continue", "--yes"]).under(&full).run();
        if scenario.read("f") == "new\n" {
            let is_unsaved = scenario.journaled("tool/result").is_empty();
            assert_contains(says(&scenario, "/undo"), "Changed back f.");
            if is_unsaved {
                return;
            }
        }
    }
    panic!("no failure fell between the edit and its result");
}
