//! What commands see of toolchain caches, and what becomes of what they add.

use clat_testkit::{Cue, Step, eventually};

use super::*;

const CACHE: &str = "../home/.cargo/registry";

fn held_call(cue: &Cue, command: &str) -> Step {
    Step::calls(&[("run_command", json!({ "command": command }))]).after(cue)
}

fn stored_projects(scenario: &Scenario) -> usize {
    let entries = scenario.path("../storage/sandbox").read_dir().unwrap();
    entries.filter(|entry| entry.as_ref().unwrap().path().join("project").exists()).count()
}

#[test]
fn caches_are_writable_but_the_real_ones_never_change() {
    for scenario in namespace_tier() {
        let scenario =
            scenario.file(&format!("{CACHE}/lib.rs"), "real").file("../home/.cache/pip/a", "real");
        let write = "cat ~/.cache/pip/a && echo poison >~/.cargo/registry/lib.rs && rm ~/.cache/pip/a && mkdir -p $npm_config_cache/x ~/.cache/new/x";
        assert_eq!(run(&scenario, [write]), ["real\n[Exit code 0]"]);
        assert_eq!(scenario.read(&format!("{CACHE}/lib.rs")), "real");
        assert_eq!(scenario.read("../home/.cache/pip/a"), "real");
        assert_eq!(run(&scenario, ["cat ~/.cargo/registry/lib.rs"]), ["poison\n[Exit code 0]"]);
        scenario.write(&format!("{CACHE}/lib.rs"), "newer");
        assert_eq!(run(&scenario, ["cat ~/.cargo/registry/lib.rs"]), ["newer\n[Exit code 0]"]);
    }
    for scenario in landlock_tier() {
        let scenario = scenario.file("../home/.cache/pip/a", "real");
        let [moved, real] =
            run(&scenario, ["mkdir -p $XDG_CACHE_HOME/x $npm_config_cache/x", "rm ~/.cache/pip/a"]);
        assert_contains(moved, SUCCESS);
        assert_contains(real, "[sandbox:");
    }
}

#[test]
fn a_command_that_asks_to_read_a_cache_leaves_its_files_their_names() {
    for scenario in namespace_tier() {
        let file = format!("{CACHE}/src/a/.vscode/settings.json");
        let scenario = scenario.file(&file, "{}");
        let call = json!({ "command": "true", "read_paths": ["~/.cargo/registry"] });
        let script = Script::new().calls("run_command", call).done();
        let outcome = scenario.exec(script).args(PROJECT_WRITE).run().succeeded();
        assert_eq!(outcome.results(), ["[Exit code 0; no output]"]);
        assert!(scenario.has(&file));
    }
}

#[test]
fn what_the_user_fetches_meanwhile_is_seen_by_the_next_command() {
    for scenario in namespace_tier() {
        let (scenario, cue) = (scenario.file(&format!("{CACHE}/src/old"), ""), Cue::default());
        let look =
            "cd ~/.cargo/registry; mkdir -p made; touch made/own; ls src made; cat src/new/lib.rs";
        let script = Script::new().runs(look).then(held_call(&cue, look)).done();
        let clat = scenario.exec(script).args(PROJECT_WRITE).spawn();
        eventually("the first has failed", || clat.server.requests().len() == 2);
        scenario.write(&format!("{CACHE}/src/new/lib.rs"), "fetched");
        scenario.write(&format!("{CACHE}/made/users"), "");
        cue.give();
        let results = clat.wait().succeeded().results();
        assert_contains(&results[0], "No such file");
        assert_eq!(results[1], "made:\nown\nusers\n\nsrc:\nnew\nold\nfetched\n[Exit code 0]");
    }
}

#[test]
fn a_projects_open_instances_share_what_they_add_and_another_project_does_not() {
    for scenario in namespace_tier() {
        let scenario = scenario.file(&format!("{CACHE}/old"), "").file("../other/f", "");
        let cue = Cue::default();
        let start = |command: &str| {
            let script =
                Script::new().runs(command).then(held_call(&cue, "ls ~/.cargo/registry /dev/shm"));
            let clat = scenario.exec(script.done()).args(PROJECT_WRITE).spawn();
            eventually("it has added its own", || clat.server.requests().len() == 2);
            clat
        };
        let first = start("touch ~/.cargo/registry/first /dev/shm/private");
        let second = start("touch ~/.cargo/registry/second");
        first.stop(rustix::process::Signal::INT);
        let third = start("touch ~/.cargo/registry/third");
        cue.give();
        for clat in [second, third] {
            let listing = clat.wait().succeeded().results().remove(1);
            assert_contains(&listing, "first\nold\nsecond\nthird\n");
            assert_lacks(listing, "private");
        }
        let elsewhere =
            run_with(&scenario, &["--yes", "-C", "../other"], ["ls ~/.cargo/registry".into()]);
        assert_eq!(elsewhere, ["old\n[Exit code 0]"]);
    }
}

#[test]
fn a_cache_that_the_user_replaces_does_not_become_writable() {
    let scenario = scenario().on(Machine::WithoutLandlock).file("../home/.npm/old", "");
    let cue = Cue::default();
    let write = held_call(&cue, "touch ~/.npm/x; mkdir -p $npm_config_cache/x");
    let clat =
        scenario.exec(Script::new().runs("true").then(write).done()).args(PROJECT_WRITE).spawn();
    eventually("the sandbox is set up", || clat.server.requests().len() == 2);
    scenario.sh("rm -r ~/.npm; mkdir ~/.npm");
    cue.give();
    assert_contains(&clat.wait().succeeded().results()[1], SUCCESS);
    assert!(!scenario.has("../home/.npm/x"));
}

#[test]
fn a_cache_that_the_project_needs_is_there_on_the_first_day() {
    let scenario = scenario().file("Cargo.toml", "");
    assert_contains(&run(&scenario, ["mkdir ~/.cargo/registry/index"])[0], SUCCESS);
    assert!(!scenario.has(&format!("{CACHE}/index")) && !scenario.has("../home/go"));
}

#[test]
fn what_was_added_goes_with_its_project_or_as_the_oldest_past_the_limit() {
    for scenario in namespace_tier() {
        let scenario = scenario.file(&format!("{CACHE}/old"), "");
        let fill = |project: &str| {
            scenario.write(&format!("../{project}/f"), "");
            let fill = "cd ~/.cargo/registry; mkdir d; head -c 3M /dev/urandom >d/big; chmod a-w d";
            run_with(&scenario, &["--yes", "-C", &format!("../{project}")], [fill.into()]);
        };
        ["a", "b", "c"].into_iter().for_each(fill);
        assert_contains(scenario.command(&["doctor"]).stdout, "toolchain caches takes 9.");

        std::fs::remove_dir_all(scenario.path("../c")).unwrap();
        scenario.chat("Hello", "Hi.");
        assert_eq!(stored_projects(&scenario), 2);
        scenario.command(&["config", "set", "cache_mib", "5"]).succeeded();
        let kept = run_with(&scenario, &["--yes", "-C", "../b"], ["ls ~/.cargo/registry/d".into()]);
        assert_eq!((stored_projects(&scenario), &*kept[0]), (1, "big\n[Exit code 0]"));
        assert!(!scenario.has("../storage/sandbox/trash"));
    }
}
