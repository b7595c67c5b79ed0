//! The store is shared, bounded, cleaned and shown.

use clat_testkit::{Script, assert_contains};

use super::{runs, says, stored_bytes, turn};
use crate::scenario;

#[test]
fn sessions_share_a_copy_which_goes_with_the_last_of_them() {
    let scenario = scenario().committed();
    scenario.sh("head -c 300K /dev/urandom > ../data");
    for _ in 0..2 {
        scenario.sh("cp ../data data");
        scenario.run(Script::new().runs("rm data").done());
    }
    assert_eq!(stored_bytes(&scenario) / (300 << 10), 1);
    assert_contains(scenario.command(&["doctor"]).stdout, "MiB of at most 2,048 MiB");

    for left in [1, 0] {
        let id = scenario.command(&["session", "list", "--json"]).json()[0]["id"].take();
        scenario.command(&["session", "delete", id.as_str().unwrap()]).succeeded();
        assert_eq!(stored_bytes(&scenario) / (300 << 10), left);
    }
    assert_eq!(stored_bytes(&scenario), 0);
}

#[test]
fn a_fork_can_undo_once_its_original_is_deleted() {
    let scenario = scenario().file("f", "one\n");
    runs(&scenario, "echo two > f");
    let id = scenario.command(&["session", "list", "--json"]).json()[0]["id"].take();
    for action in ["fork", "delete"] {
        scenario.command(&["session", action, id.as_str().unwrap()]).succeeded();
    }
    assert_contains(says(&scenario, "/undo"), "Changed back f.");
    assert_eq!(scenario.read("f"), "one\n");
}

#[test]
fn a_rewound_copy_has_no_more_rights_than_its_original() {
    let scenario = scenario();
    runs(&scenario, "true");
    let clat = scenario.exec(Script::new().done()).args(["--continue", "--mode", "read-only"]);
    clat.run().succeeded();
    scenario
        .clat(Script::new())
        .args(["exec", "--continue", "--command", "/rewind 2"])
        .run()
        .succeeded();
    assert_eq!(scenario.journal_files().len(), 2);
    assert_eq!(scenario.journaled("sandbox/mode").pop().unwrap()["mode"], "read-only");
}

#[test]
fn a_mistake_in_the_settings_costs_no_session_its_copies() {
    let scenario = scenario().file("f", "one\n");
    let other = scenario.chat("Hello", "Hi.");
    scenario.run(Script::new().runs("echo two > f").done());
    // It takes no room, and counts as more than the default quota.
    scenario.sh("truncate -s 3G ../storage/snapshots/ballast");
    scenario.command(&["config", "set", "snapshot_mib", "20000"]).succeeded();
    let mut settings = scenario.json("../storage/settings.json");
    let sound = settings.to_string();
    settings["preferences"]["snapshots"] = "no".into();
    scenario.write("../storage/settings.json", settings.to_string());
    scenario.command(&["session", "delete", &other]).succeeded();
    scenario.write("../storage/settings.json", sound);
    assert_contains(says(&scenario, "/undo"), "Changed back f.");
}

#[test]
fn a_clean_repository_is_not_copied() {
    let scenario = scenario();
    scenario.sh("head -c 1M /dev/urandom > data; sleep 0.1");
    let scenario = scenario.committed();
    runs(&scenario, "true");
    assert!(stored_bytes(&scenario) < 100 << 10);
}

#[test]
fn past_the_quota_the_oldest_versions_go_and_an_undo_says_so() {
    let scenario = scenario();
    scenario.command(&["config", "set", "snapshot_mib", "2"]).succeeded();
    for _ in 0..10 {
        runs(&scenario, "head -c 400K /dev/urandom > data");
        assert!(stored_bytes(&scenario) <= 2 << 20);
    }
    assert_contains(says(&scenario, "/undo"), "Changed back data.");
    assert_contains(says(&scenario, "/rewind 3 files"), "its copy has been dropped");
}

#[test]
fn a_project_that_does_not_fit_asks_once() {
    let scenario = scenario().file("small", "one\n");
    scenario.command(&["config", "set", "snapshot_mib", "1"]).succeeded();
    scenario.sh("head -c 2M /dev/urandom > data");
    let refused = turn(&scenario, Script::new().runs("true")).results().remove(0);
    assert_contains(refused, "although 1 of the project's files cannot be brought back");

    let clat = scenario.exec(Script::new().runs("true").runs("echo two > small").done());
    clat.args(["--yes", "--mode", "workspace-write"]).run().succeeded();
    assert_eq!(scenario.journaled("approval/asked").len(), 1);
    assert_contains(says(&scenario, "/undo"), "Changed back small.");
}
