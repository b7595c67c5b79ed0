//! A kill or a full disk in the middle of a snapshot, a command or an undo.

use clat_testkit::{Exec, Scenario, Script, assert_contains, eventually};
use rustix::process::Signal;

use super::{runs, says, tree};
use crate::scenario;

fn with_files() -> Scenario {
    let file = |it: Scenario, number| {
        it.file(&format!("{}/{number}", number % 5), format!("old {number}\n"))
    };
    (0..50).fold(scenario().with_unsound_journals(), file)
}

/// Whether the kill came, at the `count`th such call of one thread.
fn is_killed_at(clat: Exec, calls: &str, count: u32) -> bool {
    let (trace, inject) =
        (format!("trace={calls}"), format!("inject={calls}:signal=KILL:when={count}"));
    clat.under(&["strace", "-f", "-b", "execve", "-o", "/dev/null", "-e", &trace, "-e", &inject])
        .run()
        .code
        .is_none()
}

#[test]
fn what_a_command_did_before_a_kill_is_found_and_undone() {
    let scenario = with_files();
    let before = tree(&scenario);
    let script = Script::new()
        .runs("echo first > 0/0")
        .runs("rm -r 1; echo new > 0/0; touch ready; sleep 600");
    let running = scenario.exec(script).args(["--yes"]).spawn();
    eventually("the command has written", || scenario.has("ready"));
    running.stop(Signal::KILL);
    assert_contains(says(&scenario, "/diff"), "-old 0\n+new");
    says(&scenario, "/undo");
    assert_eq!(tree(&scenario), before);
    assert_contains(says(&scenario, "/undo"), "no change to undo");
}

#[test]
fn a_kill_during_either_snapshot_of_a_command_loses_nothing() {
    for count in [10, 40, 70, 95] {
        let scenario = with_files();
        let before = tree(&scenario);
        // A shell that renames nothing, so that every rename is of a copy.
        let script = Script::new().runs("for f in */*; do echo new $f > $f; done").done();
        let clat = scenario.exec(script).args(["--mode", "danger-full-access"]);
        is_killed_at(clat, "rename,renameat,renameat2", count);
        says(&scenario, "/undo");
        assert_eq!(tree(&scenario), before, "{count}");
        runs(&scenario, "rm -r *");
        says(&scenario, "/undo");
        assert_eq!(tree(&scenario), before, "{count}");
    }
}

#[test]
fn an_undo_that_is_killed_at_any_step_is_whole_or_absent_and_can_be_redone() {
    let scenario = with_files();
    let before = tree(&scenario);
    runs(&scenario, "rm -r 1; mv 2 moved; sed -i s/old/new/ 0/* 3/*; rm -r 4; echo file > 4");
    let (after, mut kills) = (tree(&scenario), 0);
    let steps = [
        ("renameat,renameat2", 1),
        ("renameat,renameat2", 30),
        ("unlinkat", 5),
        ("mkdirat", 2),
        ("rename", 2),
        ("fdatasync", 1),
        ("fdatasync", 2),
        ("fdatasync", 3),
        ("unlink", 1),
    ];
    for (calls, count) in steps {
        let undo = scenario.clat(Script::new()).args([
            "exec",
            "--continue",
            "--yes",
            "--command",
            "/undo",
        ]);
        kills += u32::from(is_killed_at(undo, calls, count));
        let is_undone = says(&scenario, "/diff").contains("has no changes");
        assert_eq!(&tree(&scenario), if is_undone { &before } else { &after }, "{calls} {count}");
        if !is_undone {
            says(&scenario, "/undo");
        }
        assert_eq!(tree(&scenario), before);
        says(&scenario, "/redo");
        assert_eq!(tree(&scenario), after);
    }
    assert!(kills >= 6, "{kills}");
}

/// Runs `lines` with a disk of 256 KiB at `folder`. In them `"$@"` is `clat exec`.
fn on_small_disk(
    scenario: &Scenario,
    folder: &str,
    lines: &str,
    script: Script,
) -> clat_testkit::Outcome {
    let lines =
        format!("mkdir -p {folder}; mount -t tmpfs -o size=256k,mode=700 tmpfs {folder}\n{lines}");
    let clat = scenario.clat(script).args(["exec", "--trust", "--mode", "danger-full-access"]);
    clat.under(&["unshare", "-rm", "sh", "-c", &lines, "sh"]).run().succeeded()
}

#[test]
fn no_command_runs_unasked_while_its_snapshot_cannot_be_taken() {
    let scenario = scenario();
    scenario.chat("Hello", "Hi.");
    let lines = r#"head -c 400K /dev/urandom > data; cksum data; "$@" -c One; ls
        mount -o remount,size=4m ../storage/snapshots; "$@" -c Two; ls; "$@" -c --command /undo >&2; cksum data"#;
    let script = Script::new().runs("rm data").says("Refused.").runs("rm data").says("Removed.");
    let outcome = on_small_disk(&scenario, "../storage/snapshots", lines, script);
    assert_contains(&outcome.results()[0], "no snapshot can be taken");
    assert_contains(&outcome.results()[0], "No space left on device");
    let sum = outcome.stdout.lines().next().unwrap();
    assert_eq!(outcome.stdout, format!("{sum}\nRefused.\ndata\nRemoved.\n{sum}\n"));
}

#[test]
fn a_disk_that_fills_during_a_command_keeps_what_was_there_before() {
    let scenario = scenario().file("notes", "mine\n");
    scenario.chat("Hello", "Hi.");
    let lines = r#""$@" -c One; mount -o remount,size=4m ../storage/snapshots; "$@" -c --command '/undo keep' >&2; cat notes"#;
    let script = Script::new()
        .runs("rm notes; head -c 1M /dev/zero > ../storage/snapshots/filler; echo new > new")
        .done();
    assert_eq!(
        on_small_disk(&scenario, "../storage/snapshots", lines, script).stdout,
        "Done.\nmine\n"
    );
}

#[test]
fn an_undo_that_does_not_fit_changes_nothing_and_works_once_there_is_room() {
    let scenario = scenario().file("a", "one\n");
    let lines = r#"head -c 200K /dev/urandom > small/data; cksum small/data; "$@" One
        head -c 200K /dev/zero > small/filler; "$@" -c --command /undo; cat a; ls -A small
        rm small/filler; "$@" -c --command /undo >&2; cat a; cksum small/data"#;
    let outcome = on_small_disk(
        &scenario,
        "small",
        lines,
        Script::new().runs("rm small/data; echo two > a").done(),
    );
    assert_contains(&outcome.stderr, "No file was changed");
    let sum = outcome.stdout.lines().next().unwrap();
    assert_eq!(outcome.stdout, format!("{sum}\nDone.\ntwo\nfiller\none\n{sum}\n"));
}
