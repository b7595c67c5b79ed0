//! The journal's format, its commit order, and recovery.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use clat_testkit::{Exec, Scenario, Script, Step, assert_contains, assert_lacks, eventually};
use serde_json::json;

use crate::scenario;

fn resume(scenario: &Scenario, answer: &str) -> Exec {
    scenario.exec(Script::new().says(answer)).args(["--continue"])
}

/// A journal of two turns, and its length after the first.
fn two_turns() -> (Scenario, Vec<u8>, usize) {
    let scenario = scenario();
    scenario.run(Script::new().says("First"));
    let first = fs::read(&scenario.journal_files()[0]).unwrap().len();
    resume(&scenario, "Second").run().succeeded();
    let bytes = fs::read(&scenario.journal_files()[0]).unwrap();
    (scenario, bytes, first)
}

#[test]
fn a_turn_is_written_in_dshs_layout() {
    let scenario = scenario();
    scenario.call("write_file", json!({ "path": "a", "content": "x" }));

    let expected = "turn/start step/start user/message request/header assistant/message approval/asked \
        approval/decided tool/call tool/result step/end step/start assistant/message step/end turn/end";
    assert_eq!(scenario.journal_types().join(" "), expected);
    let file = &scenario.journal_files()[0];
    let bytes = fs::read(file).unwrap();
    let first_frame = &bytes[..zstd::zstd_safe::find_frame_compressed_size(&bytes).unwrap()];
    let header: serde_json::Value =
        serde_json::from_slice(&zstd::decode_all(first_frame).unwrap()).unwrap();
    assert_eq!((&header["version"], &header["cwd"]), (&json!(0), &json!(scenario.path("."))));
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        (mode(file), mode(file.parent().unwrap()), mode(&scenario.path("../storage"))),
        (0o600, 0o700, 0o700)
    );
}

#[test]
fn a_project_with_an_odd_name_has_its_own_sessions() {
    let scenario = scenario().file("a b/项目~1/f", "").file("a b-项目~1/f", "");
    let in_folder = |folder, flags: &[&str]| {
        scenario.exec(Script::new().done()).args(["-C", folder]).args(flags).run()
    };
    in_folder("a b/项目~1", &[]).succeeded();

    assert_contains(
        scenario.journal_files()[0].to_str().unwrap(),
        "-project-a~0020b-~9879~76EE~007E1--/session-",
    );
    in_folder("a b/项目~1", &["--continue"]).succeeded();
    assert_contains(
        in_folder("a b-项目~1", &["--continue"]).exited(1).stderr,
        "no session to continue",
    );
}

#[test]
fn the_prompt_is_on_disk_before_the_request_and_the_call_before_its_effect() {
    let scenario = Arc::new(scenario());
    let seen = Arc::clone(&scenario);
    let script = Script::new().responds(move |_| {
        let command = format!(
            "echo {} > prompts; until [ -e go ]; do sleep 0.01; done",
            seen.journaled("user/message").len()
        );
        Step::calls(&[("run_command", json!({ "command": command }))])
    });
    let running = scenario.exec(script.done()).args(["--yes"]).spawn();
    eventually("the command runs", || scenario.has("prompts"));
    assert!(scenario.journal_types().ends_with(&["approval/decided".into(), "tool/call".into()]));

    scenario.write("go", "");
    running.wait().succeeded();
    assert_eq!(scenario.read("prompts"), "1\n");
}

#[test]
fn a_torn_tail_is_mended_and_later_turns_survive() {
    let (scenario, bytes, first) = two_turns();
    let file = scenario.journal_files().remove(0);
    let zeros = vec![0; 4096];
    let tails = [
        bytes[..first + 2].to_vec(),
        bytes[..first + 40].to_vec(),
        bytes[..bytes.len() - 1].to_vec(),
        [&bytes[..first], &zeros].concat(),
        [&bytes[..bytes.len() - 30], &zeros].concat(),
    ];
    for torn in tails {
        let has_lost_only_the_end = torn.starts_with(&bytes[..bytes.len() - 30]);
        fs::write(&file, torn).unwrap();
        assert_contains(
            resume(&scenario, "Third").run().succeeded().stderr,
            "last write was cut short",
        );

        let last = resume(&scenario, "Fourth").run().succeeded();
        let mut said = last.last_request().texts("assistant");
        // A reply is written ahead of its turn's end if the hooks between them are slow.
        said.retain(|text| *text != "Second" || !has_lost_only_the_end);
        assert_eq!(said, ["First", "Third"]);
        assert_lacks(last.stderr, "cut short");
    }
}

#[test]
fn damage_before_the_tail_is_refused_and_left_untouched() {
    let (scenario, bytes, first) = two_turns();
    let scenario = scenario.with_unsound_journals();
    let file = scenario.journal_files().remove(0);
    let changed = |at: usize, new: &[u8]| [&bytes[..at], new, &bytes[at + new.len()..]].concat();
    let frame = |line: serde_json::Value| {
        [bytes.clone(), zstd::encode_all(format!("{line}\n").as_bytes(), 0).unwrap()].concat()
    };
    let next_seq = scenario.journal().len();
    let cases = [
        (changed(first - 1, &[!bytes[first - 1]]), "cannot be decoded"),
        (changed(first, &[0; 20]), "cannot be decoded"),
        // A block that claims to be longer than the rest of the file looks like a torn one.
        (changed(first + 7, &[0x01, 0x00, 0x01]), "cannot be decoded"),
        (frame(json!({ "type": "session/end-seed", "seq": 99, "time": 1, "data": {} })), "seq 99"),
        (
            frame(json!({ "type": "from/future", "seq": next_seq, "time": 1, "data": {} })),
            "from/future",
        ),
    ];
    for (damaged, expected) in cases {
        fs::write(&file, &damaged).unwrap();
        assert_contains(resume(&scenario, "Never").run().exited(1).stderr, expected);
        assert!(fs::read(&file).unwrap() == damaged);
    }
    fs::write(&file, frame(json!({ "type": "from/future", "seq": next_seq, "time": 1, "data": {}, "ignorable": true }))).unwrap();
    resume(&scenario, "Fine").run().succeeded();
}

#[test]
fn another_writers_replay_state_is_passed_over() {
    let (scenario, ..) = two_turns();
    let (scenario, strange) = (
        scenario.with_unsound_journals(),
        [json!([1]), json!({ "clat": { "replay": 7, "measure": [], "cost_micro_usd": 1230000 } })],
    );
    let (file, mut entries) = (scenario.journal_files().remove(0), scenario.journal());
    let replies = entries.iter_mut().filter(|entry| entry["type"] == "assistant/message");
    for (reply, state) in replies.zip(strange) {
        reply["data"]["message"]["source"]["replayState"] = state;
    }
    let old = zstd::decode_all(&fs::read(&file).unwrap()[..]).unwrap();
    let header = old.split_inclusive(|&byte| byte == b'\n').next().unwrap();
    let lines: String = entries.iter().map(|entry| format!("{entry}\n")).collect();
    let frames = [header, lines.as_bytes()].map(|frame| zstd::encode_all(frame, 0).unwrap());
    fs::write(&file, frames.concat()).unwrap();

    let resumed = resume(&scenario, "Third").run().succeeded();
    assert_eq!(resumed.last_request().texts("assistant"), ["First", "Second"]);
    let (_, listed) = crate::replay::sessions(&scenario).list(None).unwrap().remove(0);
    assert_eq!(listed.usage.cost_micro_usd, Some(1_230_000));
}

#[test]
fn a_failed_write_stops_the_side_effect_and_is_never_a_success() {
    let scenario = scenario();
    let noise = crate::crashes::noise(2_000_000);
    let script = Script::new()
        .calls("write_file", json!({ "path": "made", "content": "x" }))
        .responds(move |_| {
            let function =
                json!({ "name": "run_command", "arguments": r#"{"command":"touch never"}"# });
            Step::stream()
                .content(&noise)
                .event(clat_testkit::call_delta(json!({ "function": function })))
                .end("tool_calls")
        });
    // The limit leaves room for a component's data, which is mapped from a file in memory.
    let limited = ["sh", "-c", "trap '' XFSZ; ulimit -f 1000; exec \"$@\"", "sh"];
    let outcome =
        scenario.exec(script.done()).args(["--yes", "--json"]).under(&limited).run().exited(1);

    assert_contains(
        outcome.events_of("run_failed")[0]["message"].as_str().unwrap(),
        "could not be saved",
    );
    assert!(scenario.has("made") && !scenario.has("never"));
    assert_eq!(resume(&scenario, "Again").run().succeeded().results(), ["Created made (1 byte)."]);
}
