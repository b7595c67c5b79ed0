//! Kills, a full disk and a failing sync.

use std::fs;
use std::io::{self, Read};
use std::time::Instant;

use clat_journal::event::TurnStart;
use clat_journal::{CommitError, Event};
use clat_testkit::{Machine, Running, Scenario, Script, Step, assert_contains, assert_lacks};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::replay::{add, sessions};
use crate::scenario;

/// How many kills to make, in place of a few.
const KILLS: &str = "CLAT_TEST_KILLS";

/// Text that does not compress.
pub(crate) fn noise(bytes: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(0);
    (0..bytes).map(|_| rng.alphanumeric()).collect()
}

fn start_round(scenario: &Scenario, round: &str) -> Running {
    let script = Script::new()
        .calls("write_file", json!({ "path": format!("written-{round}"), "content": "x" }))
        .runs(&format!("touch touched-{round}"))
        .says(&format!("Answer {round}."));
    let prompt = format!("Prompt {round}.");
    scenario.clat(script).args(["exec", "--continue", "--yes", "--json", &prompt]).spawn()
}

/// What a killed run had told its frontend, as text that the journal must have.
fn acknowledged(stdout: &str) -> Vec<String> {
    let lines = stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines
        .filter_map(|line| match (line["event"]["type"].as_str()?, &line["event"]) {
            ("run_started", event) => Some(event["prompt"].to_string()),
            ("tool_finished", event) => {
                Some(format!("\"toolCallId\":{}", event["result"]["call_id"]))
            }
            ("run_completed", event) => Some(event["output"].to_string()),
            ("run_failed" | "exec_failed", event) => panic!("the session did not go on: {event}"),
            _ => None,
        })
        .collect()
}

#[test]
fn after_kills_at_random_moments_nothing_acknowledged_is_lost() {
    let kills = std::env::var(KILLS).map_or(30, |count| count.parse().unwrap());
    let (scenario, mut rng) = (scenario(), fastrand::Rng::with_seed(7));
    scenario.chat("Start", "Started.");
    let (mut killed, mut span) = (0, None::<std::time::Duration>);
    for round in (0..).map(|round: u32| round.to_string()) {
        let (running, started) = (start_round(&scenario, &round), Instant::now());
        // A whole run now and then says how long one takes.
        let outcome = match span.filter(|_| rng.u8(..10) > 0) {
            None => {
                let outcome = running.wait().succeeded();
                span = Some(started.elapsed());
                outcome
            }
            Some(span) => {
                std::thread::sleep(span.mul_f64(rng.f64()));
                running.stop(Signal::KILL)
            }
        };
        let journal = scenario.journal_text();
        acknowledged(&outcome.stdout).iter().for_each(|text| assert_contains(&journal, text));
        for effect in [format!("written-{round}"), format!("touched-{round}")] {
            let is_its_call = |line: &str| line.contains("\"tool/call\"") && line.contains(&effect);
            assert!(!scenario.has(&effect) || journal.lines().any(is_its_call), "{effect}");
        }
        killed += u32::from(outcome.code.is_none());
        if killed == kills {
            break;
        }
    }
    start_round(&scenario, "last").wait().succeeded();
    assert_eq!(scenario.journal_files().len(), 1);
    let ends = scenario.journaled("turn/end");
    let interrupted = ends.iter().filter(|end| end["reason"]["kind"] == "interrupted").count();
    println!("{kills} kills, {interrupted} of them inside a turn");
    assert!(interrupted > 0);
}

#[test]
fn a_full_disk_is_reported_and_the_session_goes_on_once_there_is_room() {
    let scenario = scenario().file("../storage/.keep", "");
    let script = Script::new().says("Small.").says(&noise(200_000)).says("Room again.");
    let runs = r#"mount -t tmpfs -o size=64k tmpfs "$CLAT_HOME"; "$@" One; "$@" -c Two; echo "exit $?"
        mount -o remount,size=4m "$CLAT_HOME"; "$@" -c Three"#;
    let clat = scenario.clat(script).args(["exec", "--trust", "--quiet"]);
    let outcome = clat.under(&["unshare", "-rm", "sh", "-c", runs, "sh"]).run().succeeded();

    assert_contains(&outcome.stdout, "exit 1\nRoom again.");
    assert_contains(&outcome.stderr, "could not be saved");
    assert_contains(&outcome.stderr, "No space left on device (os error 28); free some space");
    assert_contains(outcome.last_request().texts("user").join(" "), "Two");
    assert_eq!(outcome.last_request().texts("assistant")[0], "Small.");
}

#[test]
fn a_failing_sync_stops_the_side_effect_and_is_never_a_success() {
    let scenario = scenario().on(Machine::FailingDataSync);
    for step in [
        Step::text("An answer."),
        Step::calls(&[("run_command", json!({ "command": "touch never" }))]),
    ] {
        let outcome =
            scenario.exec(Script::new().then(step).done()).args(["--yes", "--json"]).run();
        let outcome = outcome.exited(1);
        assert_contains(&outcome.stderr, "could not be saved: cannot sync");
        assert_lacks(&outcome.stdout, "run_completed");
    }
    assert!(!scenario.has("never"));

    let scenario = scenario.on(Machine::Unrestricted);
    for file in scenario.journal_files() {
        let id = file.parent().unwrap().file_name().unwrap().to_str().unwrap();
        scenario.resume(id, "Again", "Done.").succeeded();
    }
}

#[test]
fn a_commit_is_made_or_not_made_or_else_poisons_the_journal() {
    let scenario = scenario().with_unsound_journals();
    let sessions = sessions(&scenario);
    let mut opened = sessions.create("/project", "test").unwrap();
    let id = opened.journal.header().id.clone();
    let turns_on_disk =
        || sessions.find("/project", &id).unwrap().read().unwrap().1.summary.position.turn;
    let mut commit_on = |machine: Machine, turn: Option<u32>| {
        turn.inspect(|&turn| add(&mut opened, Event::TurnStart(TurnStart { turn })));
        machine.run(|| opened.journal.commit())
    };
    commit_on(Machine::Unrestricted, Some(1)).unwrap();

    assert!(matches!(commit_on(Machine::FullDisk, Some(2)), Err(CommitError::NotCommitted(_))));
    assert_eq!(turns_on_disk(), 1);
    commit_on(Machine::Unrestricted, None).unwrap();
    assert_eq!(turns_on_disk(), 2);

    assert!(matches!(commit_on(Machine::FailingDataSync, Some(3)), Err(CommitError::Unknown(_))));
    assert!(matches!(commit_on(Machine::Unrestricted, None), Err(CommitError::Unknown(_))));
    drop(opened);
    let place = sessions.find("/project", &id).unwrap();
    place.open("/project", "test").unwrap().journal.commit().unwrap();
}

#[test]
fn a_journal_that_is_deleted_under_a_run_is_never_reported_as_saved() {
    let scenario = std::sync::Arc::new(scenario());
    let seen = std::sync::Arc::clone(&scenario);
    let script = Script::new().responds(move |_| {
        fs::remove_file(&seen.journal_files()[0]).unwrap();
        Step::text("Unsaved.")
    });
    assert_contains(scenario.exec(script).run().exited(1).stderr, "changed by another program");
}

#[test]
fn a_decompression_bomb_is_refused_under_a_memory_cap() {
    let scenario = scenario().with_unsound_journals();
    let id = scenario.chat("Hello", "Hi.");
    let mut bytes = fs::read(scenario.journal_file(&id)).unwrap();
    // A frame of 128 KiB blocks that each repeat one byte: 64 GiB in 2 MB.
    let (frame_header, block) = ([0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x58], [0x02, 0x00, 0x10, b' ']);
    let bomb = [&frame_header[..], &block.repeat(1 << 19), &[0x03, 0x00, 0x10, b'\n']].concat();
    let mut sample = zstd::Decoder::new(&bomb[..]).unwrap().take(100 << 20);
    assert_eq!(io::copy(&mut sample, &mut io::sink()).unwrap(), 100 << 20);
    bytes.extend(bomb);
    fs::write(scenario.journal_file(&id), bytes).unwrap();

    let capped = ["sh", "-c", "ulimit -d 200000; exec \"$@\"", "sh"];
    for command in [&["exec", "--session", &id, "Go on"][..], &["session", "show", &id]] {
        let outcome = scenario.clat(Script::new()).args(command).under(&capped).run();
        assert_contains(outcome.exited(1).stderr, "past the limit of 64 MiB");
    }
}
