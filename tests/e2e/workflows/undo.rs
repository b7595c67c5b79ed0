//! `/diff`, `/undo` and `/rewind`. Each command here is a process of its own.

use std::os::unix::fs::PermissionsExt;

use clat_testkit::{Scenario, Script, assert_contains, assert_lacks};
use serde_json::json;

use super::{go_on, next_request, says, slash, told};
use crate::scenario;

fn edit(scenario: &Scenario, path: &str, from: &str, to: &str) {
    let script = Script::new()
        .calls("edit_file", json!({ "path": path, "old_str": from, "new_str": to }))
        .done();
    let is_first = scenario.journal_files().is_empty();
    let clat = if is_first {
        scenario.clat(script).args(["exec", "--trust", "--yes"])
    } else {
        go_on(scenario, script)
    };
    clat.args([format!("Make it {to}")]).run().succeeded();
    assert_contains(scenario.read(path), to);
}

#[test]
fn undo_takes_back_one_turn_at_a_time_and_leaves_git_alone() {
    let scenario =
        scenario().file("f", "one\r\n").file("old", "moved\n").file("gone", b"\xff\n").committed();
    scenario.write("staged", "mine");
    scenario.sh("git add staged");
    let (git, files) = (scenario.snapshot(".git"), scenario.snapshot("."));
    edit(&scenario, "f", "one", "two");
    let patch = "*** Begin Patch\n*** Add File: new\n+made\n*** Delete File: gone\n*** Update File: old\n*** Move to: renamed\n@@\n-moved\n+changed\n*** End Patch";
    go_on(
        &scenario,
        Script::new()
            .calls("read_file", json!({ "path": "gone" }))
            .calls("apply_patch", json!({ "patch": patch }))
            .done(),
    )
    .args(["Patch"])
    .run()
    .succeeded();
    let diff = says(&scenario, "/diff");
    for part in ["+++ b/f\n@@ -1 +1 @@\n-one", "+made", "-moved", "+changed", "Ignored files"] {
        assert_contains(&diff, part);
    }
    assert_lacks(says(&scenario, "/diff last"), "b/f\n");
    assert_eq!(says(&scenario, "/diff ."), diff);
    let absolute = scenario.path("f").canonicalize().unwrap();
    assert_contains(says(&scenario, &format!("/diff '{}'", absolute.display())), "+++ b/f\n");

    assert_contains(says(&scenario, "/undo"), "Turn 2: Changed back gone, new, old, renamed.\n");
    assert_eq!(scenario.read("f"), "two\r\n");
    assert_contains(says(&scenario, "/undo"), "Turn 1: Changed back f.");
    assert_contains(says(&scenario, "/undo"), "no change to undo");
    assert_eq!((scenario.snapshot(".git"), scenario.snapshot(".")), (git, files));
    assert_contains(
        told(&next_request(&scenario)),
        "changes of yours to f, gone, new, old, renamed.",
    );
    assert_eq!(told(&next_request(&scenario)).matches("took back").count(), 1);
}

#[test]
fn a_later_edit_of_the_users_is_never_overwritten() {
    let scenario = scenario().file("f", "one").file("g", "one");
    edit(&scenario, "f", "one", "two");
    edit(&scenario, "g", "one", "two");
    scenario.write("f", "two, and mine");
    scenario.write("g", "two, and mine");
    go_on(&scenario, Script::new().calls("read_file", json!({ "path": "g" })).done())
        .args(["Look"])
        .run();
    edit(&scenario, "g", "two", "three");

    let refusal = slash(&scenario, "/rewind 1 files").exited(1).stderr;
    assert_contains(refusal, "f (somebody else has changed it since), g (");
    assert_contains(says(&scenario, "/rewind 1 files keep"), "Left f as it is");
    assert_contains(says(&scenario, "/rewind 2 files keep"), "Left g as it is");
    says(&scenario, "/rewind 4 files");
    assert_eq!([scenario.read("f"), scenario.read("g")], ["two, and mine"; 2]);
}

#[test]
fn rewind_goes_on_in_a_copy_that_can_be_undone_further_and_keeps_the_original() {
    let scenario = scenario().file("f", "one");
    for (from, to) in [("one", "two"), ("two", "three"), ("three", "four")] {
        edit(&scenario, "f", from, to);
    }
    assert_eq!(
        says(&scenario, "/rewind"),
        "3  1  Make it four\n2  1  Make it three\n1  1  Make it two\n"
    );
    slash(&scenario, "/rewind 4").exited(1);
    says(&scenario, "/rewind 2");
    assert_eq!(scenario.read("f"), "two");
    assert_eq!(next_request(&scenario).texts("user"), ["Make it two", "Next"]);
    assert_eq!(scenario.journal_files().len(), 2);

    says(&scenario, "/rewind 2 conversation");
    assert_eq!(scenario.read("f"), "two");
    says(&scenario, "/undo");
    assert_eq!(scenario.read("f"), "one");
}

#[test]
fn undo_is_a_write_like_any_other_and_its_approval_is_journaled() {
    let scenario = scenario().file("f", "one");
    edit(&scenario, "f", "one", "two");
    assert_contains(
        scenario.command(&["exec", "--continue", "--command", "/undo"]).exited(1).stderr,
        "approval to change f",
    );
    assert_eq!(scenario.read("f"), "two");
    says(&scenario, "/undo");
    let approvals = scenario.journaled("clat/approval");
    assert!(
        approvals.chunks(2).all(|pair| pair[0]["id"].is_string() && pair[0]["id"] == pair[1]["id"])
    );
    let outcomes: Vec<_> = approvals.iter().map(|data| data["outcome"].clone()).collect();
    assert_eq!(
        (scenario.read("f"), outcomes),
        ("one".into(), vec![json!(null), json!("unavailable"), json!(null), json!("allowed")])
    );
}

#[test]
fn no_copy_of_a_secret_file_is_kept() {
    let scenario = scenario().file(".env", "KEY=hunter2");
    let script = Script::new()
        .calls("edit_file", json!({ "path": ".env", "old_str": "KEY", "new_str": "NAME" }))
        .done();
    scenario.exec(script).args(["--mode", "danger-full-access"]).run().succeeded();
    assert_contains(says(&scenario, "/undo"), "no copy of it was kept, as it is secret");
    assert!(!scenario.has("../storage/snapshots/versions"));
}

#[test]
fn a_prompt_that_was_sent_in_plan_mode_is_rewound_into_plan_mode() {
    let scenario = scenario();
    scenario
        .clat(Script::new().done())
        .args(["exec", "--trust", "--command", "/plan Think"])
        .run()
        .succeeded();
    says(&scenario, "/plan off");
    says(&scenario, "/rewind 1");
    let request = next_request(&scenario);
    assert_lacks(told(&request), "Think");
    assert!(super::tools(&request).contains(&"exit_plan_mode"));
}

#[test]
fn a_removed_file_comes_back_with_its_mode_and_a_new_one_in_its_place_does_not_get_it() {
    let scenario = scenario().file("run", "one\n").file("private", "mine\n");
    scenario.sh("chmod 750 run; chmod 600 private");
    let patch = "*** Begin Patch\n*** Delete File: private\n*** Update File: run\n*** Move to: moved\n@@\n-two\n+three\n*** End Patch";
    let script = Script::new()
        .calls("edit_file", json!({ "path": "run", "old_str": "one", "new_str": "two" }))
        .calls("apply_patch", json!({ "patch": patch }))
        .calls("write_file", json!({ "path": "private", "content": "anyone's" }));
    scenario.run(script.done());
    let write = Script::new().calls("write_file", json!({ "path": "run", "content": "other" }));
    go_on(&scenario, write.done()).args(["Write"]).run().succeeded();
    let mode = |path| scenario.path(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("moved"), mode("run") & 0o111), (0o750, 0));

    says(&scenario, "/undo");
    says(&scenario, "/undo");
    assert_eq!(
        (scenario.read("run"), mode("run"), mode("private")),
        ("one\n".into(), 0o750, 0o600)
    );
}
