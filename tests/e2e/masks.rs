//! The secrets that CLAT knows stand in no result, event or journal.

use clat_testkit::{Outcome, Scenario, Script, Step, assert_contains, assert_lacks};
use serde_json::json;

use crate::scenario;

const TOKEN: &str = "ghp_hunter2hunter2hunter2";
const MASK: &str = "[masked: GITHUB_TOKEN]";

/// In Full Access, where a command has every variable and file.
fn run(scenario: &Scenario, script: Script) -> Outcome {
    let clat = scenario.exec(script).args(["--mode", "danger-full-access", "--json"]);
    let outcome = clat.env("GITHUB_TOKEN", TOKEN).run().succeeded();
    for text in
        [&outcome.stdout, &outcome.stderr, &outcome.results().concat(), &scenario.journal_text()]
    {
        assert_lacks(text, "hunter");
    }
    outcome
}

#[test]
fn a_secret_is_masked_in_whatever_result_it_turns_up() {
    let scenario = scenario()
        .with_saved_key("sk-hunter2saved")
        .file(".env", "STRIPE_KEY=sk_live_hunter2\nPORT=3000\n")
        .file("debug.log", format!("sent {TOKEN}, sk_live_hunter2 and sk-hunter2saved to 3000\n"));
    let script = Script::new()
        .runs("echo $GITHUB_TOKEN; cat .env")
        .calls("read_file", json!({ "path": "debug.log" }))
        .calls("search", json!({ "query": "sent" }));
    let results = run(&scenario, script.done()).results();
    assert_eq!(
        results[0],
        format!("{MASK}\nSTRIPE_KEY=[masked: STRIPE_KEY]\nPORT=3000\n[Exit code 0]")
    );
    results[1..].iter().for_each(|result| assert_contains(result, "[masked: API_KEY] to 3000"));
}

#[test]
fn a_secret_that_is_split_between_two_reads_is_masked() {
    let halves = "printf \"a ${GITHUB_TOKEN:0:12}\"; read; echo \"${GITHUB_TOKEN:12} b\"";
    let script = Script::new()
        .calls("exec_command", json!({ "cmd": halves, "yield_time_ms": 500 }))
        .calls("write_stdin", json!({ "session_id": 1, "chars": "\n", "yield_time_ms": 30_000 }));
    assert_contains(&run(&scenario(), script.done()).results()[1], &format!("{MASK} b"));
}

#[test]
fn a_secret_in_the_models_own_words_is_masked_in_events_and_the_journal() {
    let reply = Step::stream().content("It is ghp_hunt").content("er2hunter2hunter2.").end("stop");
    let outcome = run(&scenario(), Script::new().then(reply));
    assert_eq!(outcome.events_of("run_completed")[0]["output"], format!("It is {MASK}."));
}

#[test]
fn a_secret_that_json_escapes_is_masked_in_a_calls_arguments() {
    let secret = r#"hunter2"hunter2\hunter2"#;
    let scenario = scenario().with_saved_key(secret);
    run(&scenario, Script::new().runs(&format!("true '{secret}'")).done());
    assert_contains(scenario.journal_text(), "true '[masked: API_KEY]'");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_history_of_an_open_session_is_masked_too() {
    let scenario = scenario().with_saved_key("sk-hunter2saved");
    let mut clat = scenario.mount(Script::new().says("It is sk-hunter2saved."));
    clat.start("Go").await;
    clat.completion().await;
    let session = clat.session();
    let history =
        json!([session.history(None, 10).await.unwrap(), session.outline().await.unwrap()]);
    assert_contains(history.to_string(), "It is [masked: API_KEY].");
    assert_lacks(history.to_string(), "hunter");
}

#[test]
fn a_mask_is_never_written_in_place_of_the_secret() {
    let before = format!("token = {TOKEN}\nport = 1\n");
    let scenario = scenario().file("settings", &before);
    let script = Script::new()
        .calls("read_file", json!({ "path": "settings" }))
        .calls(
            "write_file",
            json!({ "path": "settings", "content": format!("token = {MASK}\nport = 2\n") }),
        )
        .calls(
            "edit_file",
            json!({ "path": "settings", "old_str": "port = 1", "new_str": "port = 3" }),
        );
    assert_contains(&run(&scenario, script.done()).results()[1], "mask");
    assert_eq!(scenario.read("settings"), before.replace("= 1", "= 3"));

    let undo = ["exec", "--continue", "--yes", "--command", "/undo"];
    scenario.clat(Script::new()).args(undo).env("GITHUB_TOKEN", TOKEN).run().succeeded();
    assert_eq!(scenario.read("settings"), before);
}
