//! DSH's later formats, as its own packages write and validate them.

use std::path::{Path, PathBuf};
use std::process::Command;

use clat_testkit::{Outcome, Scenario, Script, Step, assert_contains, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::dsh::{copy_of, go_on};
use crate::dsh_host::folder;
use crate::scenario;

/// `action` is `check`, or the version to convert to. Returns the version of each session.
#[track_caller]
fn dsh(action: &str, sessions: &[PathBuf]) -> Vec<u32> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/interop/dsh-formats.mjs");
    let mut node = Command::new("node");
    node.arg(script).arg(folder("DSH").join("formats")).arg(action).args(sessions);
    let output = node.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

fn exec(scenario: &Scenario, script: Script, arguments: &[&str]) -> Outcome {
    let clat = scenario.clat(script).args(["exec", "--trust", "--continue"]);
    clat.args(arguments).run().succeeded()
}

fn transcript(scenario: &Scenario, id: &str) -> Value {
    scenario.command(&["session", "show", "--json", id]).json()["events"].take()
}

/// Has the latest session write most kinds of event.
fn work(scenario: &Scenario, file: &str) {
    let write = json!({ "path": file, "content": "text" });
    let script = Script::new()
        .then(Step::status(500, "busy").header("retry-after", "0"))
        .calls("todo_write", json!({ "todos": [{ "content": file, "status": "pending" }] }))
        .calls("write_file", write)
        .says(&"A long answer. ".repeat(500));
    exec(scenario, script, &["--yes", "--mode", "read-only", "Work"]);
    let denied = Script::new().calls("write_file", json!({ "path": "no", "content": "" })).done();
    scenario.clat(denied).args(["exec", "--trust", "--continue", "Be denied"]).run();
    assert!(!scenario.has("no"));

    let slow = Script::new().then(Step::stream().content("Half of a reply").hang());
    let running = scenario.clat(slow).args(["exec", "--trust", "--continue", "Crash"]).spawn();
    let id = scenario.command(&["session", "list", "--json"]).json()[0]["id"].take();
    let session = scenario.journal_file(id.as_str().unwrap()).with_file_name("");
    eventually("the streamed text is saved", || ends_with_a_chunk(&session));
    running.stop(Signal::KILL);

    exec(scenario, Script::new().says("It was long."), &["--command", "/compact"]);
    for line in ["/rename Named", "/plan on"] {
        exec(scenario, Script::new(), &["--command", line]);
    }
    exec(scenario, Script::new().done(), &["With another system prompt"]);
    exec(scenario, Script::new(), &["--command", "/plan off"]);
}

fn ends_with_a_chunk(session: &Path) -> bool {
    let files = ["session.v3.jsonl.zstd", "session.jsonl.zstd"].map(|name| session.join(name));
    let newest = files.iter().find_map(|file| std::fs::read(file).ok()).unwrap();
    let text = String::from_utf8(zstd::decode_all(&newest[..]).unwrap_or_default()).unwrap();
    text.lines().last().is_some_and(|line| line.contains("Half of a reply"))
}

#[test]
fn dsh_validates_what_update_writes_and_what_clat_appends_to_it() {
    let scenario = scenario().with_unsound_journals();
    let id = scenario.chat("Hello", "Hi.");
    let session = scenario.journal_file(&id).with_file_name("");
    work(&scenario, "before");
    exec(&scenario, Script::new(), &["--command", "/goal create Win"]);
    assert_contains(scenario.journal_text(), r#"{"type":"clat/"#);
    let before = transcript(&scenario, &id);

    exec(&scenario, Script::new(), &["--command", "/update"]);
    assert_eq!(dsh("check", std::slice::from_ref(&session)), [3]);
    assert_eq!(transcript(&scenario, &id), before);

    work(&scenario, "after");
    let fork = scenario.command(&["session", "fork", &id]).succeeded().stdout;
    let fork = session.with_file_name(fork.trim());
    assert_eq!(dsh("check", &[session, fork]), [3, 3]);
}

/// strace kills it as it writes the new file, as it syncs it, and as it gives it its name.
#[test]
fn an_update_that_is_killed_leaves_the_old_session_whole() {
    let scenario = scenario().with_unsound_journals();
    let id = scenario.chat("Hello", "Hi.");
    let (old, before) = (scenario.journal_file(&id), transcript(&scenario, &id));
    let name = ".session.v3.jsonl.zstd.new";
    let staged = old.with_file_name(name);
    for call in ["write", "fsync", "renameat"] {
        let (path, kill) = (staged.to_str().unwrap(), format!("inject={call}:signal=KILL"));
        let strace = ["strace", "-fqo", "/dev/null", "-P", path, "-P", name, "-e", &kill];
        let update = ["exec", "--trust", "--continue", "--command", "/update"];
        assert_eq!(scenario.clat(Script::new()).under(&strace).args(update).run().code, None);
        assert!(staged.exists() && !old.with_file_name("session.v3.jsonl.zstd").exists(), "{call}");
        assert_eq!(transcript(&scenario, &id), before, "{call}");
    }
    exec(&scenario, Script::new(), &["--command", "/update"]);
    assert_eq!(dsh("check", &[old.with_file_name("")]), [3]);
    assert!(!staged.exists());
}

#[test]
#[ignore = "needs DSH_FIXTURES, journals that DSH wrote"]
fn sessions_that_dsh_has_converted_open_continue_and_update() {
    let scenario = copy_of(&folder("DSH_FIXTURES").join("home"), "../storage");
    let list = scenario.command(&["session", "list", "--all", "--json"]).json();
    let sessions = list.as_array().unwrap();
    assert_eq!(sessions.len(), 12);
    let folder_of = |session: &Value| {
        let name = session["id"].as_str().unwrap().replace("odd id/é", "odd~0020id~002F~00E9");
        scenario.journal_file(&name).with_file_name("")
    };
    let folders: Vec<_> = sessions.iter().map(folder_of).collect();
    let ids = sessions.iter().map(|session| session["id"].as_str().unwrap());
    let before: Vec<_> = ids.map(|id| transcript(&scenario, id)).collect();
    // The latest session has a repaired call, of which DSH's converter makes a version 2 that DSH
    // itself refuses. It is among the first four.
    for (version, some) in (1_u32..).zip(folders.chunks(4)) {
        assert_eq!(dsh(&version.to_string(), some), [version; 4]);
    }

    let project_of = |session: &Value| session["project"].as_str().unwrap().to_owned();
    for (session, before) in sessions.iter().zip(&before) {
        let (id, project) = (session["id"].as_str().unwrap(), project_of(session));
        std::fs::create_dir_all(&project).unwrap();
        assert_eq!(&transcript(&scenario, id), before, "{id}");
        let is_answer = |event: &&Value| event["type"] == "assistant_message";
        let last = before.as_array().unwrap().iter().rfind(is_answer).unwrap();
        let outcome = go_on(&scenario, &project, id).succeeded();
        assert_eq!(outcome.requests[0].texts("assistant").pop(), last["text"].as_str(), "{id}");
    }
    assert_eq!(dsh("check", &folders), [[1; 4], [2; 4], [3; 4]].concat());

    for session in &sessions[..8] {
        let (id, project) = (session["id"].as_str().unwrap(), project_of(session));
        let update = ["exec", "--trust", "-C", &project, "--session", id, "--command", "/update"];
        scenario.command(&update).succeeded();
    }
    assert_eq!(dsh("check", &folders), [3; 12]);
}
