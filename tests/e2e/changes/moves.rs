//! A move of what has no copy loses nothing, and neither does its undo.

use clat_testkit::{Scenario, Script, assert_contains, assert_lacks};

use super::{runs, says, stored_bytes, tree};
use crate::scenario;
use crate::workflows::slash;

fn project() -> Scenario {
    let scenario =
        scenario().file(".gitignore", "*.db\n/data\nnode_modules\n").file("app/main", "code");
    let ignored = ["app/dev.db", "app/node_modules/a", "data/results.csv", "data/more.csv"];
    let scenario = ignored.iter().fold(scenario.committed(), |it, name| it.file(name, name));
    scenario.sh("sleep 0.1");
    scenario
}

#[test]
fn a_move_before_a_kill_is_found_and_undone() {
    let scenario = project();
    let before = tree(&scenario);
    let script = Script::new().runs("mv app/dev.db app/old.db; touch ready; sleep 600");
    let running = scenario.exec(script).args(["--yes"]).spawn();
    clat_testkit::eventually("the file has moved", || scenario.has("ready"));
    running.stop(rustix::process::Signal::KILL);
    says(&scenario, "/undo");
    assert_eq!(tree(&scenario), before);
}

#[test]
fn what_is_ignored_moves_back_with_its_folder_and_forth_again() {
    for (command, told) in [
        ("mv app server", "app/dev.db → server/dev.db"),
        ("mv data dataset", "data → dataset"),
        ("mv app/dev.db seed.sql", "app/dev.db → seed.sql"),
    ] {
        let scenario = project();
        let before = tree(&scenario);
        let result = runs(&scenario, command);
        assert_contains(&result, told);
        assert_lacks(&result, "no copy");
        let after = tree(&scenario);
        assert_contains(says(&scenario, "/diff"), &told.replace('→', "was moved to"));

        says(&scenario, "/undo");
        assert_eq!(tree(&scenario), before, "{command}");
        says(&scenario, "/redo");
        assert_eq!(tree(&scenario), after, "{command}");
    }
}

#[test]
fn moves_in_a_row_go_back_at_once_and_never_replace_a_file() {
    let scenario = project();
    let before = tree(&scenario);
    super::turn(&scenario, Script::new().runs("mv app one").runs("mv one two"));
    says(&scenario, "/undo");
    assert_eq!(tree(&scenario), before);

    assert_contains(runs(&scenario, "mv app/dev.db old.db"), "app/dev.db → old.db");
    scenario.write("app/dev.db", "new");
    assert_contains(
        says(&scenario, "/undo"),
        "Left old.db as it is: app/dev.db, where it was, is taken.",
    );
    assert_eq!([scenario.read("app/dev.db"), scenario.read("old.db")], ["new", "app/dev.db"]);
}

#[test]
fn a_file_from_where_no_snapshot_looks_is_not_taken_for_the_commands_own() {
    let scenario = project();
    let result = runs(&scenario, "mv data/results.csv .; cp -p data/more.csv .; touch made");
    assert_contains(result, "made (new), more.csv (new), results.csv (moved here)");
    assert_contains(slash(&scenario, "/undo").exited(1).stderr, "it may be the only copy");

    says(&scenario, "/undo force");
    assert_eq!(scenario.sh("ls; cat *.mine"), "app\ndata\nresults.csv.mine\ndata/results.csv");
}

#[test]
fn a_secret_file_under_another_name_stays_out_of_the_store_after_a_restart_and_moves_back() {
    let scenario = scenario().file(".env", "API_KEY=hunter2hunter2\n");
    let freely = |command, flags: &[&str]| {
        let clat = scenario.exec(Script::new().runs(command).done()).args(flags);
        clat.args(["--mode", "danger-full-access"]).run().succeeded();
    };
    freely("mv .env env.old", &[]);
    freely("true", &["--continue"]);
    assert_contains(says(&scenario, "/undo"), "Changed back .env.");
    assert_eq!(scenario.sh("ls -A"), ".env\n");
    assert_eq!(stored_bytes(&scenario), 0);
}
