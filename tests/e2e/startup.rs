//! Every state that a storage root can be found in.

use clat_testkit::{Scenario, Script, assert_contains};

use crate::scenario;

const OLD_SENTINEL: &str = r#"{"format_version": 4}"#;

/// The start of a real database; the interop tests have SQLite write whole ones.
fn database(table: &str) -> String {
    format!("SQLite format 3\0 table{table}{table} CREATE TABLE {table}(id)")
}

#[track_caller]
fn assert_refused_untouched(scenario: &Scenario, reason: &str) {
    let before = scenario.snapshot("../storage");
    assert_contains(scenario.exec(Script::new()).run().exited(1).stderr, reason);
    assert!(scenario.snapshot("../storage") == before);
}

/// What a cutover has kept, in the order of the files' names.
fn backups(scenario: &Scenario) -> Vec<String> {
    let files = scenario.snapshot("../storage").into_iter();
    let kept = files.filter(|(path, _)| path.to_str().unwrap().contains(".bak-20"));
    kept.map(|(_, bytes)| String::from_utf8(bytes).unwrap()).collect()
}

#[test]
fn a_fresh_root_gets_its_sentinel_of_five_fields() {
    let scenario = scenario().file("../storage/rules.toml", "# Mine\n");
    scenario.chat("Hello", "Hi.");
    let sentinel = scenario.json("../storage/config.json");
    assert_eq!(sentinel.as_object().unwrap().len(), 5);
    assert_eq!(sentinel["unit"]["name"], "clat");
}

#[test]
fn a_legacy_root_is_kept_byte_for_byte_and_its_sessions_carry_over() {
    let scenario = scenario();
    let id = scenario.chat("One", "First");
    scenario.sh("cd ../storage; rm -r config.json trust.json storages");
    let old = [&database("trust"), "shared memory", "log", OLD_SENTINEL];
    for (name, bytes) in ["clat.db", "clat.db-shm", "clat.db-wal", "config.json"].iter().zip(old) {
        scenario.write(&format!("../storage/{name}"), bytes);
    }
    let before = scenario.snapshot("../storage");
    assert_contains(scenario.command(&["exec", "Two"]).exited(1).stderr, "not trusted");
    assert!(scenario.snapshot("../storage") == before);

    let resumed = scenario.resume(&id, "Two", "Second").succeeded();
    assert_contains(&resumed.stderr, "An old CLAT's settings are kept in");
    assert_eq!(resumed.last_request().texts("assistant"), ["First"]);
    assert_eq!(backups(&scenario), old);
    assert_contains(scenario.read("../storage/storages/workspace.json"), &id);
}

#[test]
fn a_cutover_that_was_interrupted_or_has_no_database_is_finished() {
    let halfway = scenario()
        .file("../storage/clat.db.bak-2020-01-31", "database")
        .file("../storage/clat.db-wal", "log")
        .file("../storage/config.json", OLD_SENTINEL);
    halfway.chat("Hello", "Hi.");
    assert_eq!(halfway.read("../storage/clat.db.bak-2020-01-31-wal"), "log");

    let config_only = scenario().file("../storage/config.json", OLD_SENTINEL);
    config_only.chat("Hello", "Hi.");
    assert_eq!(backups(&config_only), [OLD_SENTINEL]);
}

#[test]
fn an_unsupported_or_inconsistent_root_is_refused_before_any_write() {
    let unpublished = [
        ("clat.db", database("messages"), "export what you need"),
        ("clat.db", "something else".into(), "is not a SQLite database"),
        ("clat.db-wal", "log".into(), "without its database"),
        ("config.json", "{\"theme\": \"dark\"}".into(), "is not CLAT's"),
        ("trust.json", "{}".into(), "restore config.json"),
    ];
    for (name, bytes, reason) in unpublished {
        assert_refused_untouched(&scenario().file(&format!("../storage/{name}"), bytes), reason);
    }
    let published = [
        ("clat.db", database("trust"), "is from an old CLAT"),
        ("settings.json", r#"{"unit":{"name":"settings","version":2}}"#.into(), "upgrade CLAT"),
        ("trust.json", r#"{"unit":{"name":"settings","version":1}}"#.into(), "settings version 1"),
    ];
    for (name, bytes, reason) in published {
        let scenario = scenario().with_saved_key("key").file(&format!("../storage/{name}"), bytes);
        assert_refused_untouched(&scenario, reason);
    }
}

#[test]
fn what_sync_tools_leave_among_the_sessions_is_passed_over_and_left() {
    let litter = "cd ../storage/sessions; project=$(echo --*); cd ./$project; id=$(ls)
        cp -R $id \"$id (conflicted copy)\"; cp -R ../$project \"../$project (1)\"
        cp $id/session.jsonl.zstd $id/session.sync-conflict-20260101-000000-ABCDEFG.jsonl.zstd
        for folder in .. . $id; do touch $folder/Thumbs.db $folder/.DS_Store; mkdir $folder/.stfolder $folder/@eaDir; done";
    for scenario in [scenario(), scenario().as_ordinary_user()] {
        let scenario = scenario.with_unsound_journals();
        let id = scenario.chat("Hello", "Hi.");
        scenario.sh(litter);
        let before = scenario.snapshot("../storage/sessions").len();
        let list = scenario.command(&["session", "list", "--all", "--json"]);
        assert_contains(&list.stderr, "(conflicted copy)");
        assert_eq!(list.json().as_array().unwrap().len(), 1);
        assert_eq!(
            scenario.resume(&id, "Go on", "Done.").succeeded().last_request().texts("assistant"),
            ["Hi."]
        );
        assert!(scenario.snapshot("../storage/sessions").len() >= before);
    }
}

#[test]
fn an_entry_of_the_wrong_shape_among_the_sessions_costs_only_itself() {
    let session = "sessions/--p--/s";
    for shape in [
        "mkdir sessions; ln -s ../../home sessions/--p--".into(),
        "mkdir -p sessions/p 'sessions/--p--/a b'; touch sessions/--p--/s".into(),
        format!("mkdir -p {session}; ln -s /none {session}/spill"),
        format!("mkdir -p {session}/session.jsonl.zstd {session}/clat-checkpoint.json"),
        format!("mkdir -p {session}; chmod 0 {session}"),
    ] {
        let scenario = scenario().with_unsound_journals().as_ordinary_user();
        scenario.sh(&format!("mkdir ../storage; cd ../storage; {shape}"));
        scenario.chat("Hi", "Hi.");
        scenario.command(&["session", "list", "--all"]).succeeded();
        scenario.sh("chmod -R u+rwX ../storage");
    }
}

#[test]
fn files_that_a_dotfile_manager_has_linked_are_followed_and_stay_links() {
    let scenario = scenario().with_saved_key("k3y");
    let id = scenario.chat("Hello", "Hi.");
    scenario.command(&["config", "set", "keep_command_output", "true"]).succeeded();
    scenario.sh("mkdir ../dotfiles; cd ../storage; for it in *.json sessions; do mv $it ../dotfiles; ln -s ../dotfiles/$it; done");

    scenario.command(&["config", "set", "keep_command_output", "false"]).succeeded();
    scenario.resume(&id, "Go on", "Done.").succeeded();
    assert_eq!(
        scenario.sh("cd ../dotfiles; for it in *; do test -L ../storage/$it || echo $it; done"),
        ""
    );
    assert_contains(scenario.read("../dotfiles/settings.json"), "false");
    let snoop =
        Script::new().runs("cat ../dotfiles/credentials.json; ls ../dotfiles/sessions/*").done();
    let seen = scenario.run(snoop).results().concat();
    assert!(!seen.contains("k3y") && !seen.contains(&id), "{seen}");
}

#[test]
fn among_many_sessions_a_listing_names_every_stray_and_one_of_another_encoding_opens() {
    let scenario = scenario();
    let id = scenario.chat("Hello", "Hi.");
    let own = scenario.journal_file(&id);
    let project = own.parent().unwrap().parent().unwrap();
    for number in 0..100 {
        std::fs::create_dir(project.join(format!("s{number}"))).unwrap();
    }
    std::os::unix::fs::symlink("/", project.join("s99/link")).unwrap();
    std::fs::write(own.with_extension(""), scenario.journal_text()).unwrap();
    std::fs::remove_file(&own).unwrap();
    assert_contains(scenario.command(&["session", "list"]).succeeded().stderr, "s99/link");
    let resumed = scenario.resume(&id, "More", "Fine.").succeeded();
    assert_eq!(resumed.last_request().texts("assistant"), ["Hi."]);
}
