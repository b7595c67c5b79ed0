//! Eight instances on one root, and then many sessions in one, do the same mixed work again and
//! again, and hold no more for it. `CLAT_TEST_STEPS=10000` is the long form.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use clat_testkit::{Request, Running, Scenario, Script, Step, eventually};
use serde_json::{Value, json};

use crate::scenario;

const INSTANCES: usize = 8;
/// The model requests of a round: a run that completes, and one that is cancelled.
const STEPS: usize = 12;
/// The allocator and the runtime's pool of threads both give back lazily.
const SLACK: [u64; 4] = [6 << 10, 2, 4, 0];

struct Instance {
    clat: Running,
    steps: Arc<AtomicUsize>,
}

fn step(number: usize, request: &Request, file: &str) -> Step {
    let call = |tool, arguments| Step::calls(&[(tool, arguments)]);
    match number % STEPS {
        0 => call(
            "write_file",
            json!({ "path": file, "content": format!("{number} a\n").repeat(500), "overwrite": true }),
        ),
        1 => Step::status(500, "busy").header("retry-after", "0"),
        2 => call("read_file", json!({ "path": file })),
        3 => call(
            "edit_file",
            json!({ "path": file, "old_str": " a", "new_str": " b", "replace_all": true }),
        ),
        4 => call("run_command", json!({ "command": "seq 2000" })),
        5 => call("crash", json!({})),
        6 => Step::stream().content("Cut ").break_off(),
        7 => call("search", json!({ "query": " b" })),
        8 => call("run_command", json!({ "command": format!("rm {file}") })),
        9 => call("exec_command", json!({ "cmd": "sleep 600", "yield_time_ms": 250 })),
        10 => Step::text(&format!("Done after {} results.", request.texts("tool").len())),
        _ => Step::stream().content("Thinking").hang(),
    }
}

impl Instance {
    fn start(scenario: &Scenario, index: usize) -> Self {
        let steps = Arc::new(AtomicUsize::new(0));
        let (counted, file) = (Arc::clone(&steps), format!("file{index}"));
        let script =
            Script::new().titles("A title").always(move |request| match request.has_tools() {
                true => step(counted.fetch_add(1, Ordering::SeqCst), request, &file),
                false => Step::text("A summary."),
            });
        Self { clat: scenario.clat(script).serve(), steps }
    }

    fn call(&self, method: &str, body: Value) -> Value {
        self.clat.api(method, &body)
    }

    fn wait_for_ending(&self, turn: usize, outcome: &str) {
        let mut last = Value::Null;
        eventually("the turn ends", || {
            std::thread::sleep(std::time::Duration::from_millis(50));
            let page = self.call("session.history", json!({ "max_messages": 1 }));
            last = page["events"].as_array().unwrap().last().unwrap().clone();
            last["type"] == "turn_ended" && last["turn"] == turn
        });
        assert_eq!(last["outcome"], outcome, "{last}");
    }

    /// In a session of its own, since an open session rightly holds its whole transcript.
    fn work(&self, rounds: usize) -> [u64; 4] {
        for round in 0..rounds {
            self.call("prompt.send", json!({ "text": "Work" }));
            self.wait_for_ending(2 * round + 1, "completed");
            self.call("prompt.send", json!({ "text": "Think" }));
            eventually("it thinks", || self.steps.load(Ordering::SeqCst).is_multiple_of(STEPS));
            self.call("run.cancel", json!({}));
            self.wait_for_ending(2 * round + 2, "cancelled");
            self.call("command.run", json!({ "command": "/compact" }));
        }
        self.call("session.new", json!({}));
        self.clat.holdings()
    }
}

fn wanted_steps() -> usize {
    std::env::var("CLAT_TEST_STEPS").map_or(0, |steps| steps.parse().unwrap())
}

#[test]
fn memory_descriptors_threads_and_processes_stay_flat() {
    let steps = wanted_steps();
    let sessions = if steps == 0 { 2 } else { 10 };
    let rounds = steps.div_ceil(INSTANCES * STEPS * sessions).max(1);
    let scenario = scenario();
    scenario.install(&scenario.component("tests/components/unruly"));
    std::thread::scope(|scope| {
        for instance in (0..INSTANCES).map(|index| Instance::start(&scenario, index)) {
            scope.spawn(move || {
                let held: Vec<_> = (0..sessions).map(|_| instance.work(rounds)).collect();
                println!("KiB, descriptors, threads, children: {held:?}");
                eventually("it holds no more than after its first session", || {
                    let now = instance.clat.holdings();
                    (0..4).all(|kind| now[kind] <= held[0][kind] + SLACK[kind])
                });
                instance.clat.stop(rustix::process::Signal::INT).exited(0);
            });
        }
    });
    let listed = scenario.command(&["session", "list", "--json"]).json();
    let is_whole =
        |session: &&Value| session["turns"] == 2 * rounds && session["problem"].is_null();
    assert_eq!(listed.as_array().unwrap().iter().filter(is_whole).count(), INSTANCES * sessions);
}

/// The requests of one turn of [`busy_model`], its child's included.
const TURN_STEPS: usize = 8;
const SNAPSHOT_MIB: u64 = 16;
/// The files of all sessions and children must fit in half of the quota, or a session asks.
const FILE_BYTES: usize = 50_000;

/// Each turn changes a file by a command, connects through the relay and has a child work.
/// Every seventh request meets an outage.
fn busy_model(port: u16, requests: Arc<AtomicUsize>) -> Script {
    Script::new().titles("A title").always(move |request| {
        if requests.fetch_add(1, Ordering::SeqCst) % 7 == 6 {
            return Step::status(503, "down").header("retry-after", "0");
        }
        let is_prompt =
            |it: &&Value| it["role"] == "user" && it["content"].to_string().contains("Work on ");
        let turn = Vec::from_iter(request.messages().iter().rev().take_while(|it| !is_prompt(it)));
        let prompt = request.messages().iter().rfind(is_prompt).unwrap()["content"].to_string();
        let file = prompt.split("Work on ").nth(1).unwrap().split('.').next().unwrap();
        let run = |command: String| Step::calls(&[("run_command", json!({ "command": command }))]);
        match (file.starts_with("child"), turn.iter().filter(|it| it["role"] == "tool").count()) {
            (_, 0) => run(format!("head -c {FILE_BYTES} /dev/urandom > {file}")),
            (false, 1) => run(format!("curl -s localhost:{port}")),
            (false, 2) => {
                Step::calls(&[("delegate", json!({ "task": format!("Work on child-{file}.") }))])
            }
            (false, 3) => Step::calls(&[(
                "exec_command",
                json!({ "cmd": "sleep 600", "yield_time_ms": 250 }),
            )]),
            (false, 4) => Step::calls(&[(
                "write_stdin",
                json!({ "session_id": last_job(request), "terminate": true }),
            )]),
            _ => Step::text("Done."),
        }
    })
}

fn last_job(request: &Request) -> u32 {
    let result = request.texts("tool").pop().unwrap().split("session_id ").nth(1).unwrap();
    result.split(|it: char| !it.is_ascii_digit()).next().unwrap().parse().unwrap()
}

fn prompt_all(clat: &Running, ids: &[String]) {
    for (number, id) in ids.iter().enumerate() {
        clat.api(
            "prompt.send",
            &json!({ "session_id": id, "text": format!("Work on file{number}.") }),
        );
    }
}

fn wait_for_all(clat: &Running, ids: &[String]) {
    for id in ids {
        eventually("the turn ends", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            clat.api("session.info", &json!({ "session_id": id }))["active_run"].is_null()
        });
        let page = clat.api("session.history", &json!({ "session_id": id, "max_messages": 1 }));
        let events = page["events"].as_array().unwrap();
        assert!(events.iter().all(|it| it["result"]["is_error"] != true), "{page}");
        assert!(
            events.iter().any(|it| it["result"]["output"].to_string().contains("reached")),
            "{page}"
        );
        assert_eq!(events.last().unwrap()["outcome"], "completed", "{page}");
    }
}

#[test]
fn many_sessions_with_children_connections_outages_and_kills_stay_bounded() {
    let (sessions, lives) = if wanted_steps() == 0 { (4, 2) } else { (50, 3) };
    let waves = wanted_steps().div_ceil(sessions * lives * TURN_STEPS).max(2);
    let site = clat_testkit::Server::start(Script::new().always(|_| Step::status(200, "reached")));
    let scenario =
        crate::with_rule(scenario(), &format!("connect = \"localhost:{}\"", site.port()));
    scenario.command(&["config", "set", "snapshot_mib", &SNAPSHOT_MIB.to_string()]).succeeded();
    let (requests, mut ids) = (Arc::new(AtomicUsize::new(0)), Vec::<String>::new());
    for life in 1..=lives {
        let clat = scenario.clat(busy_model(site.port(), Arc::clone(&requests))).serve();
        while ids.len() < sessions {
            let made = clat.api("session.new", &json!({ "select": false }));
            ids.push(made["session_id"].as_str().unwrap().into());
        }
        let mut held = Vec::new();
        for _ in 0..waves {
            prompt_all(&clat, &ids);
            wait_for_all(&clat, &ids);
            held.push(clat.holdings());
        }
        let snapshots =
            scenario.sh("du -sm ../storage/snapshots | cut -f1").trim().parse::<u64>().unwrap();
        println!("KiB, descriptors, threads, children: {held:?}; snapshots: {snapshots} MiB");
        // An open session rightly holds its transcript, which grows with each turn.
        let transcripts = (100 * sessions * waves) as u64;
        eventually("it holds no more than after its first wave", || {
            let now = clat.holdings();
            now[0] <= held[0][0] * 5 / 4 + transcripts
                && (1..4).all(|kind| now[kind] <= held[0][kind] + SLACK[kind])
        });
        // Between sweeps, the quota leaves out 16 MiB of claims and a block for each child.
        let bookkeeping = 16 + (sessions * waves * life).div_ceil(256) as u64;
        assert!(snapshots <= SNAPSHOT_MIB * 5 / 4 + bookkeeping, "{snapshots} MiB");
        if life < lives {
            prompt_all(&clat, &ids);
            let project = scenario.path("");
            clat.stop(rustix::process::Signal::KILL);
            let in_project = format!(
                "ls -l /proc/*/cwd 2>/dev/null | grep -c '{}$' || true",
                project.display().to_string().trim_end_matches('/')
            );
            eventually("no command outlives it", || {
                scenario.sh(&format!("cd /; {in_project}")).trim() == "0"
            });
        }
    }
    println!("{} requests", requests.load(Ordering::SeqCst));
    let listed = scenario.command(&["session", "list", "--json"]).json();
    assert_eq!(
        listed.as_array().unwrap().iter().filter(|it| it["problem"].is_null()).count(),
        sessions
    );
}
