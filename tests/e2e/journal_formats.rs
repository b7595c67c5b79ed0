//! `/update`, and sessions in DSH's later formats.

use std::fs;
use std::path::{Path, PathBuf};

use clat_protocol::{ErrorKind, Mode};
use clat_testkit::{Outcome, Scenario, Script, Step, assert_contains};
use serde_json::{Value, json};

use crate::scenario;

const NEWEST: &str = "session.v3.jsonl.zstd";

fn slash(scenario: &Scenario, id: &str, line: &str) -> Outcome {
    scenario.command(&["exec", "--trust", "--yes", "--session", id, "--command", line])
}

fn transcript(scenario: &Scenario, id: &str) -> Value {
    scenario.command(&["session", "show", "--json", id]).json()["events"].take()
}

fn text_of(journal: &Path) -> String {
    String::from_utf8(zstd::decode_all(&fs::read(journal).unwrap()[..]).unwrap()).unwrap()
}

/// A session whose second turn has changed the file `f`, with its id and its journal.
fn edited() -> (Scenario, String, PathBuf) {
    let scenario = scenario().file("f", "before");
    let id = scenario.chat("Hello", "Hi.");
    let edit = json!({ "path": "f", "old_str": "before", "new_str": "after" });
    let script = Script::new().calls("edit_file", edit).says("Edited.");
    scenario.exec(script).args(["--yes", "--session", &id]).run().succeeded();
    let journal = scenario.journal_file(&id);
    (scenario, id, journal)
}

#[test]
fn the_transcript_and_the_next_request_are_the_same_after_an_update() {
    let (scenario, id, old) = edited();
    let before = transcript(&scenario, &id);
    scenario.sh("cp -a ../storage ../kept");
    let expected = scenario.resume(&id, "Next", "Done.").succeeded();
    scenario.sh("rm -rf ../storage; mv ../kept ../storage");

    assert_contains(slash(&scenario, &id, "/update").succeeded().stdout, NEWEST);
    let stale = fs::read(&old).unwrap();
    assert_eq!(transcript(&scenario, &id), before);
    let resumed = scenario.resume(&id, "Next", "In the new file.").succeeded();
    assert_eq!(resumed.last_request().body, expected.last_request().body);

    assert_contains(text_of(&old.with_file_name(NEWEST)), "In the new file.");
    assert_eq!(fs::read(&old).unwrap(), stale);
    let found = scenario.command(&["session", "list", "--json", "--search", "new file"]).json();
    assert_eq!((&found[0]["id"], &found[0]["turns"]), (&json!(id), &json!(3)));
    assert_contains(slash(&scenario, &id, "/update").succeeded().stdout, "already in the newest");
}

#[test]
fn a_change_from_before_an_update_can_be_undone() {
    let (scenario, id, _) = edited();
    slash(&scenario, &id, "/update").succeeded();
    assert_eq!(scenario.read("f"), "after");
    slash(&scenario, &id, "/undo").succeeded();
    assert_eq!(scenario.read("f"), "before");
}

#[tokio::test]
async fn the_live_session_goes_on_in_the_new_file_with_all_that_it_knew() {
    let scenario = scenario().file("f", "before");
    let script = Script::new()
        .calls("read_file", json!({ "path": "f" }))
        .says("Read.")
        .calls("write_file", json!({ "path": "f", "content": "after" }))
        .says("Written.");
    let mut clat = scenario.mount(script);
    clat.set_mode(Mode::ProjectWrite).await;
    assert_contains(clat.run_command("/update").await.unwrap().text, "nothing stored yet");
    clat.start("Read it").await;
    clat.completion().await;
    let before = clat.session().history(None, 200).await.unwrap();

    assert_contains(clat.run_command("/update").await.unwrap().text, NEWEST);
    assert_eq!(clat.session().attach(200).await.unwrap().0.history, before);
    // The client that was attached all along hears of this run, and the read still counts.
    clat.start("Replace it").await;
    clat.completion().await;
    assert_eq!(scenario.read("f"), "after");

    let live = clat.session().history(None, 200).await.unwrap();
    clat.close().await.unwrap();
    let stored = live.with_captions(|_| Default::default());
    assert_eq!(transcript(&scenario, &clat.session_id()), json!(stored.events));
}

#[tokio::test]
async fn an_update_is_refused_during_a_run() {
    let scenario = scenario();
    let mut clat = scenario.mount(Script::new().then(Step::stream().hang()));
    clat.start("Wait").await;
    let refusal = clat.run_command("/update").await.err().map(|error| error.kind);
    assert_eq!(refusal, Some(ErrorKind::Busy));
    clat.cancel().await;
    clat.end().await;
    clat.close().await.unwrap();
    assert!(!scenario.journal_files()[0].with_file_name(NEWEST).exists());
}

/// Until its rename, all that an update has made is one staged file.
#[test]
fn what_a_kill_leaves_of_an_update_misleads_nobody() {
    let (scenario, id, old) = edited();
    let before = transcript(&scenario, &id);
    slash(&scenario, &id, "/update").succeeded();
    let (new, staged) = (old.with_file_name(NEWEST), old.with_file_name(format!(".{NEWEST}.new")));
    let bytes = fs::read(&new).unwrap();
    fs::remove_file(&new).unwrap();
    fs::write(&staged, &bytes[..bytes.len() / 2]).unwrap();

    assert_eq!(transcript(&scenario, &id), before);
    let resumed = scenario.resume(&id, "Next", "In the old file.").succeeded();
    assert_eq!(resumed.last_request().texts("assistant"), ["Hi.", "Edited."]);
    assert_contains(text_of(&old), "In the old file.");

    slash(&scenario, &id, "/update").succeeded();
    assert_contains(text_of(&new), "In the old file.");
    assert!(!staged.exists());
}

#[test]
fn a_later_format_is_refused_by_name() {
    let (scenario, id, old) = edited();
    let bytes = fs::read(&old).unwrap();
    fs::write(old.with_file_name("session.v4.jsonl.zstd"), "").unwrap();
    assert_contains(scenario.resume(&id, "Next", "Never").exited(1).stderr, "DSH version 4");
    let listed = scenario.command(&["session", "list", "--json"]).json();
    assert_contains(listed[0]["problem"].as_str().unwrap(), "DSH version 4");
    assert_eq!(fs::read(&old).unwrap(), bytes);
}
