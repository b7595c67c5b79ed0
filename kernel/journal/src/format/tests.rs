use std::fs;
use std::path::PathBuf;

use clat_protocol::{AssistantMessage, ToolCall};
use clat_storage::StorageRoot;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::parse_file_name;
use crate::event::{self, Chunk, Header, HeaderReason, Route, TitleSource, TurnEndReason};
use crate::frame::Encoding;
use crate::message::{Message, Source};
use crate::{Compaction, Event, Opened, Place, Position, SessionHeader, Sessions, closing_entries};

const PROJECT: &str = "/p";

/// A storage root with one raw journal, of the session `s`.
struct Root(TempDir);

impl Root {
    /// Each line gets its seq and a time.
    fn new(version: u32, lines: &[Value]) -> Self {
        let root = Self(tempfile::tempdir().unwrap());
        let header = json!(SessionHeader {
            id: "s".into(),
            ..SessionHeader::new(Some(PROJECT.into())).in_format(version)
        });
        let (mut text, mut seq) = (format!("{header}\n"), 0);
        for mut line in lines.iter().cloned() {
            let packed = line["data"]["texts"].as_array().map(Vec::len);
            let keys = if packed.is_some() { ["seq0", "time0"] } else { ["seq", "time"] };
            (line[keys[0]], line[keys[1]]) = (seq.into(), 7.into());
            seq += packed.unwrap_or(1);
            text += &format!("{line}\n");
        }
        fs::create_dir_all(root.file(version).parent().unwrap()).unwrap();
        fs::write(root.file(version), text).unwrap();
        root
    }

    fn file(&self, version: u32) -> PathBuf {
        self.0.path().join("sessions/--p--/s").join(super::file_name(version, Encoding::Raw))
    }

    fn sessions(&self) -> Sessions {
        Sessions::inspect(&StorageRoot::inspect(self.0.path()).unwrap()).unwrap()
    }

    fn place(&self) -> Place {
        self.sessions().find(PROJECT, "s").unwrap()
    }

    fn open(&self) -> Opened {
        self.place().open(PROJECT, "test").unwrap()
    }

    fn refusal(&self) -> String {
        self.place().open(PROJECT, "test").err().unwrap().to_string()
    }

    fn lines(&self, version: u32, tag: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.file(version)).unwrap();
        let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter(|line| line["type"] == tag).collect()
    }
}

fn route() -> Route {
    Route { provider: "p".into(), model: "m".into() }
}

/// A turn that is cut short before its call has started, and a title.
fn add_turn(opened: &mut Opened, system: &str) {
    let at = Position { turn: opened.state.summary.position.turn + 1, step: 1 };
    let prompt_seq = opened.state.summary.next_seq + 2;
    let header = Header { config: route(), system: system.into(), tools: Vec::new() };
    let chunk = Chunk::TextDelta { index: 0, text: "Hi".into() };
    let calls = vec![ToolCall { id: "c".into(), name: "tool".into(), arguments: json!({}) }];
    let reply = AssistantMessage { text: "Hi. ".repeat(200), calls, ..Default::default() };
    let message = Message::assistant(&reply, "p", "m");
    let (title, source) = ("Named".into(), TitleSource::Fallback);
    let events = [
        Event::TurnStart(event::TurnStart { turn: at.turn }),
        Event::StepStart(at),
        Event::UserMessage(Message::user("Hello", Source::User {})),
        Event::RequestHeader(event::RequestHeader { header, reason: HeaderReason::Change }),
        Event::AssistantChunk(event::AssistantChunk { at, chunk }),
        Event::AssistantMessage(event::AssistantMessage {
            at,
            message,
            usage: None,
            interrupted: false,
        }),
        Event::Kept(event::Kept::in_worktree(Some(system))),
        Event::Title(event::Title { title, message_seqs: vec![prompt_seq], source }),
    ];
    for event in events {
        opened.append(event.into()).unwrap();
    }
    for draft in closing_entries(&opened.state, TurnEndReason::Interrupted) {
        opened.append(draft).unwrap();
    }
    opened.journal.commit().unwrap();
}

fn compact(opened: &mut Opened) {
    let replaced = opened.state.surface.iter().map(|node| node.seq).collect();
    let compaction = Compaction { replaced, tokens: 1, summary: "Short".into(), route: route() };
    for draft in compaction.entries(&opened.state) {
        opened.append(draft).unwrap();
    }
    opened.journal.commit().unwrap();
}

fn line(tag: &str, data: Value) -> Value {
    json!({ "type": tag, "data": data })
}

fn in_step(tag: &str, mut data: Value) -> Value {
    (data["turn"], data["step"]) = (1.into(), 1.into());
    line(tag, data)
}

fn message(role: &str, text: &str) -> Value {
    let source = match role {
        "assistant" => json!({ "kind": "model", "provider": "p", "model": "m" }),
        _ => json!({ "kind": "user" }),
    };
    let content = json!([{ "type": "text", "text": text }]);
    let message = json!({ "id": text, "role": role, "content": content, "source": source });
    let mut line = match role {
        "user" => line("user/message", message),
        _ => in_step(&format!("{role}/message"), json!({ "message": message })),
    };
    line["surfaceOp"] = "append".into();
    line
}

fn opening() -> Vec<Value> {
    vec![line("turn/start", json!({ "turn": 1 })), in_step("step/start", json!({}))]
}

#[test]
fn only_dshs_own_names_are_journals() {
    assert_eq!(parse_file_name("session.jsonl"), Some((0, Encoding::Raw)));
    assert_eq!(parse_file_name("session.v12.jsonl.zstd"), Some((12, Encoding::Zstd)));
    let others = ["session.v0.jsonl", "session.v03.jsonl", "session.v+3.jsonl", "session.v.jsonl"];
    for name in others.into_iter().chain([".session.v3.jsonl.new", "session.v3.jsonl.torn-1"]) {
        assert_eq!(parse_file_name(name), None, "{name}");
    }
}

#[test]
fn every_format_reads_back_as_the_live_state_before_and_after_an_update() {
    for version in 0..=3 {
        let root = Root::new(version, &[]);
        let mut opened = root.open();
        for is_updated in [false, true] {
            let old = fs::read(root.file(version)).unwrap();
            if is_updated {
                assert_eq!(opened.journal.update().unwrap(), (version < 3).then(|| root.file(3)));
            }
            add_turn(&mut opened, "One");
            compact(&mut opened);
            add_turn(&mut opened, "Two");

            assert_eq!(root.place().read().unwrap().1, opened.state, "version {version}");
            let (_, listed) = root.sessions().list(None).unwrap().remove(0);
            assert_eq!((listed.turns, listed.problem), (opened.state.summary.position.turn, None));
            assert_eq!(fs::read(root.file(version)).unwrap() == old, is_updated && version < 3);
        }
    }
}

#[test]
fn what_a_line_cites_is_in_the_files_own_seqs() {
    let root = Root::new(0, &[]);
    let mut opened = root.open();
    add_turn(&mut opened, "One");
    opened.journal.update().unwrap();
    add_turn(&mut opened, "Two");
    compact(&mut opened);

    let (prompts, system) = (root.lines(3, "user/message"), root.lines(3, "system/message"));
    for (title, prompt) in root.lines(3, "session/title").iter().zip(&prompts) {
        assert_eq!(title["data"]["messageSeqs"], json!([prompt["seq"]]));
    }
    assert_eq!(prompts[2]["surfaceOp"]["startSeq"], prompts[0]["seq"]);
    assert_eq!(system.len(), 3);
    assert_eq!(system[2]["surfaceOp"]["endSeq"], system[1]["seq"]);
    assert_eq!(system[2]["data"]["message"]["content"][0]["text"], "Two");
    assert_eq!(root.lines(3, "request/header")[1]["data"]["header"].get("system"), None);
    assert_eq!(root.lines(3, "clat/chunk")[0]["ignorable"], true);
}

#[test]
fn dshs_chunks_move_into_their_reply_or_an_attempt_and_keep_their_seqs() {
    let start = in_step("assistant/chunk", json!({ "chunk": { "type": "block-start" } }));
    let finish = in_step("assistant/chunk", json!({ "chunk": { "type": "finish" } }));
    let packed = in_step("text-chunks", json!({ "index": 0, "dt": [1], "texts": ["H", "i"] }));
    let mut reply = message("assistant", "Hi");
    reply["sourceEventSeqs"] = json!([4, [6, 8]]);
    let rest = [start.clone(), finish.clone(), start, line("hook/result", json!({})), packed];
    let root = Root::new(0, &[&opening()[..], &rest, &[finish, reply]].concat());
    root.open().journal.update().unwrap();

    let stream = |tag| root.lines(3, tag)[0]["data"]["stream"].as_array().unwrap().clone();
    assert_eq!(stream("assistant/attempt").len(), 2);
    let run =
        json!({ "type": "text-chunks", "time0": 7, "index": 0, "dt": [1], "texts": ["H", "i"] });
    assert_eq!(stream("assistant/message")[1], run);
    assert_eq!(root.place().read().unwrap().1.last_reply, 9);
}

#[test]
fn a_compaction_takes_along_the_system_messages_in_its_span_and_spares_the_first() {
    let messages = [("system", "Head"), ("user", "A"), ("system", "Later"), ("user", "B")];
    let lines = [opening(), messages.map(|(role, text)| message(role, text)).into()].concat();
    let root = Root::new(3, &lines);
    let mut opened = root.open();
    assert_eq!(opened.state.surface.len(), 2);
    compact(&mut opened);
    assert_eq!(root.lines(3, "compaction/summary")[0]["data"]["shadowedSeqs"], json!([3, 4, 5]));
    assert_eq!(root.place().read().unwrap().1, opened.state);
}

#[test]
fn a_session_with_a_prompt_before_its_first_step_keeps_its_system_prompt() {
    let root = Root::new(0, &[message("user", "Early")]);
    let mut opened = root.open();
    add_turn(&mut opened, "One");
    opened.journal.update().unwrap();
    assert!(root.lines(3, "system/message").is_empty());
    assert_eq!(root.place().read().unwrap().1.header.unwrap().system, "One");
}

#[test]
fn a_fork_has_the_format_of_its_original_and_marks_what_it_inherited() {
    for version in 0..=3 {
        let root = Root::new(version, &[]);
        let mut opened = root.open();
        add_turn(&mut opened, "One");
        let expected = opened.state.transcript.entries().to_vec();
        add_turn(&mut opened, "Two");
        let id = root.place().fork(Some(1), None, "test").unwrap().id;

        let place = root.sessions().find(PROJECT, &id).unwrap();
        let mut fork = place.open(PROJECT, "test").unwrap();
        assert_eq!(fork.journal.header().version, version);
        assert_eq!(fork.state.transcript.entries(), expected);
        fork.journal.update().unwrap();
        let text = fs::read_to_string(place.newest().unwrap().journal()).unwrap();
        assert!(text.contains(r#""isSeeded":true"#) && !text.contains("seedLength"));
        assert_eq!(text.matches(r#"{"inherited":true}"#).count(), 1);
    }
}

#[test]
fn the_last_page_has_the_same_seqs_from_the_end_of_a_file() {
    let root = Root::new(3, &[]);
    let mut opened = root.open();
    for turn in 0..60 {
        add_turn(&mut opened, &turn.to_string());
    }
    opened.journal.checkpoint();
    add_turn(&mut opened, "After the checkpoint");
    // Damage far from the end shows that the start is not read.
    let mut bytes = fs::read(root.file(3)).unwrap();
    bytes[5000..5100].fill(0);
    fs::write(root.file(3), bytes).unwrap();
    assert_eq!(root.place().page(None, 4).unwrap(), opened.state.transcript.page(None, 4));
}

#[test]
fn a_later_file_that_is_cut_after_any_line_recovers() {
    for version in [2, 3] {
        let root = Root::new(version, &[]);
        add_turn(&mut root.open(), "One");
        let whole = fs::read_to_string(root.file(version)).unwrap();
        for (end, _) in whole.match_indices('\n') {
            fs::write(root.file(version), format!("{}{{\"ty", &whole[..=end])).unwrap();
            let mut opened = root.open();
            add_turn(&mut opened, "Two");
            assert_eq!(root.place().read().unwrap().1, opened.state);
        }
    }
}

#[test]
fn a_file_that_goes_stale_while_it_is_open_is_left_alone() {
    let root = Root::new(0, &[]);
    let mut opened = root.open();
    let old = fs::read(root.file(0)).unwrap();
    fs::write(root.file(3), "DSH's").unwrap();
    assert!(opened.journal.update().unwrap_err().to_string().contains("another program"));
    assert_eq!(fs::read(root.file(0)).unwrap(), old);
    assert_eq!(fs::read(root.file(3)).unwrap(), b"DSH's");
}

#[test]
fn after_a_refused_update_the_session_goes_on_in_its_old_file() {
    let title = json!({ "title": "T", "messageSeqs": [99], "source": { "kind": "fallback" } });
    let root = Root::new(0, &[line("session/title", title)]);
    let mut opened = root.open();
    assert!(opened.journal.update().unwrap_err().to_string().contains("cites seq 99"));
    add_turn(&mut opened, "One");
    assert!(!root.file(3).exists());
    assert_eq!(root.place().read().unwrap().1, opened.state);
}

#[test]
fn an_empty_or_unknown_newest_file_is_refused_and_deleted_with_the_rest() {
    let root = Root::new(0, &[]);
    fs::write(root.file(3), "").unwrap();
    assert!(root.refusal().contains("session.v3.jsonl is damaged"));
    fs::write(root.file(4), "").unwrap();
    assert!(root.refusal().contains("DSH version 4"));
    Place::delete(&[root.place()], "test", |_| {}).unwrap();
    assert!(!root.file(0).parent().unwrap().exists());
}
