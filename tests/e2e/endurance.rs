//! Eight instances on one root do the same mixed work again and again, and hold no more for it.
//! `CLAT_TEST_STEPS=10000` is the long form.

use std::io::{Read, Write};
use std::net::TcpStream;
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
        let clat =
            scenario.clat(script).args(["serve", "--trust", "--port", "0", "--token", "t"]).spawn();
        eventually("it listens", || clat.stdout().ends_with('\n'));
        Self { clat, steps }
    }

    fn call(&self, method: &str, body: Value) -> Value {
        let mut socket =
            TcpStream::connect(self.clat.stdout().trim().trim_start_matches("http://")).unwrap();
        let (body, mut response) = (body.to_string(), String::new());
        let head =
            format!("POST /api/{method} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer t");
        write!(socket, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        socket.read_to_string(&mut response).unwrap();
        let mut answer: Value =
            serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap();
        assert_eq!(answer["ok"], true, "{method}: {answer}");
        answer["value"].take()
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

#[test]
fn memory_descriptors_threads_and_processes_stay_flat() {
    let steps = std::env::var("CLAT_TEST_STEPS").map_or(0, |steps| steps.parse::<usize>().unwrap());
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
