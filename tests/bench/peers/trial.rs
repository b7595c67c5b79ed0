//! One agent's round: two launches, a loop of commands and a loop of reads, in a fresh home and project.

use std::collections::VecDeque;
use std::fs::File;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use clat_testkit::{Request, Said, Scenario, Script, Server, assert_contains, assert_lacks};

use super::agents::Agent;
use super::namespaces;
use crate::{median, scenario};

pub(super) const MEASURES: [&str; 6] = [
    "Launch to first request, ms",
    "The same in an empty home",
    "A file-read step, ms",
    "A shell step, ms",
    "Peak memory, MiB",
    "First request, KB",
];
pub(super) type Figures = [f64; MEASURES.len()];

const STEPS: usize = 50;
const SAMPLE_EVERY: Duration = Duration::from_millis(20);
const TIME_LIMIT: Duration = Duration::from_secs(120);

pub(super) fn run(agent: &Agent) -> Figures {
    let scenario = scenario();
    let mut reads = Vec::new();
    let mut commands = Vec::new();
    for step in 0..STEPS {
        let (name, mark) = (format!("note{step}.txt"), format!("{:016x}", fastrand::u64(..)));
        scenario.write(&name, format!("{mark}\n"));
        reads.push((agent.read(&scenario.path(&name)), mark.clone()));
        // The shell joins the halves, so the call itself does not hold the mark.
        commands.push((agent.shell(&format!("printf %s%s {} {}", &mark[..8], &mark[8..])), mark));
    }
    let scenario = scenario.committed();

    let runs = [Vec::new(), Vec::new(), reads, commands].map(|it| launch(agent, &scenario, it));
    let [first, second, reads, commands] = &runs;
    let peak = runs.iter().map(|run| run.peak_memory).max().unwrap();
    let milliseconds = |time: Duration| time.as_secs_f64() * 1000.0;
    [
        milliseconds(second.requests[0].arrived - second.started),
        milliseconds(first.requests[0].arrived - first.started),
        milliseconds(reads.step()),
        milliseconds(commands.step()),
        peak as f64 / 1024.0,
        second.requests[0].bytes as f64 / 1000.0,
    ]
}

struct Run {
    started: Instant,
    /// Those that offer tools. The others ask for a title or the like.
    requests: Vec<Request>,
    replies: Vec<Instant>,
    peak_memory: u64,
}

impl Run {
    /// The usual time from a reply to the next request.
    fn step(&self) -> Duration {
        let pairs = self.replies.iter().zip(&self.requests[1..]);
        median(pairs.map(|(reply, next)| next.arrived - *reply).collect())
    }
}

/// What the scripted model has still to say, and what it has noted so far.
#[derive(Default)]
struct Model {
    calls: VecDeque<Said>,
    replies: Vec<Instant>,
    peak_memory: u64,
}

impl Model {
    fn reply(&mut self, request: &Request) -> Said {
        if !request.has_tools() {
            return Said::text("Done.");
        }
        let Some(call) = self.calls.pop_front() else {
            // A quick agent may be gone between two samples.
            self.peak_memory = namespaces::memory();
            return Said::text("Done.");
        };
        self.replies.push(Instant::now());
        call
    }
}

/// Each call comes with a mark that only its result can hold, which shows that the work was done.
fn launch(agent: &Agent, scenario: &Scenario, calls: Vec<(Said, String)>) -> Run {
    let (calls, marks): (_, Vec<_>) = calls.into_iter().unzip();
    let model = Arc::new(Mutex::new(Model { calls, ..Model::default() }));
    let shared = Arc::clone(&model);
    let rule = move |request: &Request| shared.lock().unwrap().reply(request).to(request);
    let server = Server::start(Script::new().always(rule));

    let log = File::create(scenario.path("../log")).unwrap();
    let mut command = agent.command(scenario, &format!("http://127.0.0.1:{}", server.port()));
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
    let started = Instant::now();
    let mut child = command.spawn().unwrap();
    let mut peak_memory = 0;
    while child.try_wait().unwrap().is_none() {
        assert!(
            started.elapsed() < TIME_LIMIT,
            "{} hangs: {}",
            agent.name,
            scenario.read("../log")
        );
        std::thread::sleep(SAMPLE_EVERY);
        peak_memory = peak_memory.max(namespaces::memory());
    }
    assert!(child.wait().unwrap().success(), "{} failed: {}", agent.name, scenario.read("../log"));
    namespaces::clear();

    let requests: Vec<_> = server.requests().into_iter().filter(Request::has_tools).collect();
    assert_eq!(requests.len(), marks.len() + 1, "{}: {}", agent.name, scenario.read("../log"));
    for (mark, pair) in marks.iter().zip(requests.windows(2)) {
        assert_lacks(pair[0].body.to_string(), mark);
        assert_contains(pair[1].body.to_string(), mark);
    }
    let model = model.lock().unwrap();
    let peak_memory = peak_memory.max(model.peak_memory);
    Run { started, requests, replies: model.replies.clone(), peak_memory }
}
