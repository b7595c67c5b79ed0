//! The legacy cutover, on databases that SQLite itself wrote.

use clat_testkit::{Scenario, Script, assert_contains};

use crate::scenario;

/// The writer dies without closing, so with a log the schema is only there.
fn with_database(journal_mode: &str, table: &str) -> Scenario {
    let scenario = scenario().file("../storage/config.json", r#"{"version": 4}"#);
    scenario.sh(&format!(
        "python3 -c \"import os, sqlite3; db = sqlite3.connect('../storage/clat.db'); \
         db.executescript('pragma journal_mode={journal_mode}; create table {table}(id); \
         insert into {table} values (42)'); os._exit(0)\""
    ));
    scenario
}

#[test]
fn a_control_database_is_kept_readable_and_one_with_conversations_is_refused() {
    for journal_mode in ["delete", "wal"] {
        let scenario = with_database(journal_mode, "workspace_sessions");
        scenario.chat("Hello", "Hi.");
        let query = "python3 -c \"import glob, sqlite3; \
            db = sqlite3.connect(min(glob.glob('../storage/clat.db.bak-*'))); \
            print(*db.execute('select id from workspace_sessions').fetchone())\"";
        assert_eq!(scenario.sh(query), "42\n");

        for table in ["sessions", "messages"] {
            let refused = with_database(journal_mode, table).exec(Script::new()).run().exited(1);
            assert_contains(refused.stderr, "holds conversations");
        }
    }
}
