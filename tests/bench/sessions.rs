//! Resuming a long session, and listing many.

use std::fs;
use std::process::{Command, Stdio};

use clat_journal::message::{Message, Source};
use clat_journal::{Entry, Event, Opened, Position, Sessions, closing_entries, event};
use clat_protocol::{AssistantMessage, ToolCall};
use clat_storage::StorageRoot;
use clat_testkit::Scenario;
use serde_json::json;

use crate::{compare, medians, scenario};

const SOURCE: &str = include_str!("../../kernel/journal/src/event.rs");

pub(crate) fn resume() {
    let (short, long) = (scenario(), scenario());
    let (short_id, long_id) = (write(&short, 1, 10_000), write(&long, 1, 100_000));
    let file = long.journal_file(&long_id);
    let [short, long, pipeline] = medians([
        &|| clat(&short, &["exec", "--trust", "--session", &short_id, "--command", "/jobs"]),
        &|| clat(&long, &["exec", "--trust", "--session", &long_id, "--command", "/jobs"]),
        &|| _ = long.sh(&format!("zstd -dc '{}' | jq -c .type >/dev/null", file.display())),
    ]);
    compare("Resume 100,000 events / zstd -dc | jq -c .type", long, pipeline);
    compare("Resume 100,000 events / 10,000 events", long, short);
}

pub(crate) fn listing() {
    let (short, long, empty) = (scenario(), scenario(), scenario());
    write(&short, 5000, 10);
    write(&long, 5000, 100);
    let list = |scenario: &Scenario| clat(scenario, &["session", "list"]);
    let uncached = |scenario: &Scenario| {
        fs::remove_file(scenario.path("../storage/storages/session_projcache.json")).unwrap();
        list(scenario);
    };
    let start = |scenario: &Scenario| clat(scenario, &["exec", "--trust", "--command", "/jobs"]);
    let [short_list, long_list, short_uncached, long_uncached, full_start, empty_start] =
        medians([
            &|| list(&short),
            &|| list(&long),
            &|| uncached(&short),
            &|| uncached(&long),
            &|| start(&long),
            &|| start(&empty),
        ]);
    compare("List 5,000 sessions of 100 events / of 10 events", long_list, short_list);
    compare("The same without the list cache", long_uncached, short_uncached);
    compare("Start with 5,000 sessions / with none", full_start, empty_start);
    let run = |scenario: &Scenario| _ = scenario.run(clat_testkit::Script::new().done());
    let [full_run, empty_run] = medians([&|| run(&long), &|| run(&empty)]);
    compare("A whole run of one request, likewise", full_run, empty_run);
}

fn clat(scenario: &Scenario, arguments: &[&str]) {
    let mut command = Command::new(crate::binary());
    command.args(arguments).current_dir(scenario.path(".")).stdout(Stdio::null());
    command.env("CLAT_HOME", scenario.path("../storage"));
    command.envs([("CLAT_BASE_URL", "http://127.0.0.1:9"), ("CLAT_MODEL", "unused")]);
    assert!(command.status().unwrap().success());
}

/// Returns the last session's id.
pub(crate) fn write(scenario: &Scenario, sessions: usize, events: u64) -> String {
    let root = StorageRoot::inspect(&scenario.path("../storage")).unwrap();
    root.mount().unwrap();
    let (all, mut id) = (Sessions::inspect(&root).unwrap(), String::new());
    for _ in 0..sessions {
        let mut opened = all.create(scenario.path(".").to_str().unwrap(), "bench").unwrap();
        while opened.state.summary.next_seq < events {
            write_turn(&mut opened);
        }
        opened.journal.checkpoint();
        id.clone_from(&opened.journal.header().id);
    }
    id
}

/// A prompt, a read of 1 KB of source and an answer, in the frames of a real run.
fn write_turn(opened: &mut Opened) {
    let turn = opened.state.summary.position.turn + 1;
    let (at, next) = (Position { turn, step: 1 }, Position { turn, step: 2 });
    let text = |length: usize| &SOURCE[turn as usize * 37 % (SOURCE.len() - length)..][..length];
    let call = ToolCall {
        id: format!("call-{turn}"),
        name: "read".into(),
        arguments: json!({ "path": "a.rs" }),
    };
    let reply = |at, text: &str, calls| {
        let reply = AssistantMessage { text: text.into(), calls, ..Default::default() };
        let message = Message::assistant(&reply, "provider", "model");
        Event::AssistantMessage(event::AssistantMessage {
            at,
            message,
            usage: None,
            interrupted: false,
        })
    };
    let frames = [
        vec![
            Event::TurnStart(event::TurnStart { turn }),
            Event::StepStart(at),
            Event::UserMessage(Message::user(text(100), Source::User {})),
        ],
        vec![
            reply(at, "", vec![call.clone()]),
            Event::ToolCall(event::ToolCall {
                at,
                call_id: call.id.clone(),
                name: call.name,
                arguments: call.arguments.to_string(),
            }),
            Event::ToolResult(event::ToolResult {
                at,
                message: Message::tool_result(&call.id, text(1000), false),
                error: None,
                meta: json!({ "clat": { "package": "files", "summary": "30 lines" } }),
            }),
        ],
        vec![Event::StepEnd(at), Event::StepStart(next), reply(next, text(300), Vec::new())],
    ];
    for (index, frame) in frames.into_iter().enumerate() {
        frame.into_iter().for_each(|event| add(opened, event.into()));
        if index == 2 {
            let closing = closing_entries(&opened.state, event::TurnEndReason::Completed);
            closing.into_iter().for_each(|draft| add(opened, draft));
        }
        opened.journal.commit().unwrap();
    }
}

fn add(opened: &mut Opened, draft: clat_journal::Draft) {
    let entry = Entry::new(draft, opened.state.summary.next_seq, clat_storage::now_ms());
    opened.journal.append(&entry).unwrap();
    opened.state.apply(&entry).unwrap();
}
