//! Every state that a storage root can be found in.

use std::fs;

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
fn a_sessions_folder_of_the_wrong_shape_is_refused_and_foreign_content_is_not() {
    let session = "sessions/--p--/s";
    let shapes = [
        ("ln -s ../home sessions".into(), "sessions is a symbolic link"),
        ("mkdir sessions; ln -s ../../home sessions/--p--".into(), "--p-- is a symbolic link"),
        ("mkdir -p sessions/p".into(), "is not the folder of a project"),
        (
            "mkdir -p sessions/--p--; touch sessions/--p--/s".into(),
            "is not the folder of a session",
        ),
        ("mkdir -p 'sessions/--p--/a b'".into(), "is not the folder of a session"),
        (format!("mkdir -p {session}; ln -s /none {session}/spill"), "spill is a symbolic link"),
        (format!("mkdir -p {session}/session.jsonl.zstd"), "is not a regular file"),
        (format!("mkdir -p {session}/clat-checkpoint.json"), "is not a regular file"),
    ];
    let shaped = |script: &str| {
        let scenario = scenario().with_unsound_journals();
        scenario.sh(&format!("mkdir ../storage; cd ../storage; {script}"));
        scenario
    };
    for (script, reason) in shapes {
        assert_refused_untouched(&shaped(&script), reason);
    }
    shaped(&format!("mkdir -p {session}/spill; touch sessions/.DS_Store {session}/x"))
        .chat("Hi", "Hi.");

    let unreadable = shaped(&format!("mkdir -p {session}")).as_ordinary_user();
    unreadable.sh(&format!("chmod 0 ../storage/{session}"));
    assert_contains(unreadable.exec(Script::new()).run().exited(1).stderr, "cannot list");
    fs::remove_dir(unreadable.path(&format!("../storage/{session}"))).unwrap();
}
