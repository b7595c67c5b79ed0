//! The terminal interface: how soon it can be used, and what a key and a token cost in a long session.

use std::process::Command;
use std::time::{Duration, Instant};

use clat_testkit::{Cue, Exec, Running, Scenario, Script, Step, Window};

use crate::{ROUNDS, codex_settings, compare, median, scenario, sessions};

const KEYS: u32 = 200;
const TOKENS: u32 = 1000;
/// Neither agent can reach anything from a network namespace of its own.
const ISOLATED: [&str; 3] = ["unshare", "--map-root-user", "--net"];

/// From the launch until the project is open and a key has shown in the composer.
pub(crate) fn first_frame() {
    let Some(codex) = std::env::var_os("CODEX") else {
        return println!(
            "NOT RUN: set CODEX to Codex's native executable, to compare first frames."
        );
    };
    let scenario = scenario().committed();
    scenario.chat("Hello", "Hello.");
    let project = scenario.path(".");
    let settings = codex_settings("http://127.0.0.1:9/v1");
    scenario.write(
        "../home/.codex/config.toml",
        format!("{settings}[projects.{project:?}]\ntrust_level = \"trusted\"\n"),
    );
    let usable = |window: &Window, started: Instant, sign: &str| {
        window.wait_for(sign);
        window.types("§");
        window.wait_for("§");
        started.elapsed()
    };
    let round = |_| {
        let (window, clat) = (Window::open(100, 30), scenario.clat(Script::new()).under(&ISOLATED));
        let started = Instant::now();
        let running = clat.with(|command| window.host(command)).spawn();
        let ours = usable(&window, started, "% context");
        drop(running);

        let (window, mut command) = (Window::open(100, 30), Command::new(ISOLATED[0]));
        command.args(&ISOLATED[1..]).arg(&codex).current_dir(&project).env_clear();
        command
            .env("HOME", scenario.path("../home"))
            .env("PATH", std::env::var_os("PATH").unwrap());
        let started = Instant::now();
        let mut child = window.host(&mut command).spawn().unwrap();
        let theirs = usable(&window, started, "scripted");
        child.kill().and_then(|()| child.wait()).unwrap();
        (ours, theirs)
    };
    let (ours, theirs) = (0..ROUNDS).map(round).unzip();
    compare("First usable frame: Codex / CLAT", median(theirs), median(ours));
}

/// The CPU time of the whole process, with every message loaded.
pub(crate) fn growth() {
    let [short, long] = [100, 10_000].map(|messages| {
        let scenario = scenario();
        // A turn has two messages in eleven events.
        sessions::write(&scenario, 1, messages / 2 * 11);
        scenario
    });
    let rounds: Vec<_> =
        (0..ROUNDS).map(|round| [costs(&short, round), costs(&long, round)]).collect();
    for (index, what) in ["A key", "A streamed token"].into_iter().enumerate() {
        let [short, long] =
            [0, 1].map(|size| median(rounds.iter().map(|round| round[size][index]).collect()));
        compare(&format!("{what} after 10,000 messages / after 100"), long, short);
    }
}

fn costs(scenario: &Scenario, round: usize) -> [Duration; 2] {
    // The earlier rounds are on screen too.
    let closing = format!("Closing {round}");
    let cue = Cue::default();
    let start = Step::stream().content("Opening ").until(&cue);
    let word = |number| if number % 50 == 0 { "end.\n\n" } else { "word " };
    let reply = (1..=TOKENS).fold(start, |step, number| step.content(word(number)).pause(2));
    let window = Window::open(100, 30);
    let running =
        resume(scenario.clat(Script::new().then(reply.content(&closing).hang())), &window);

    let keys = spent(&running, || {
        for _ in 0..KEYS / 2 {
            window.types("§");
            window.wait_for("┃ §");
            window.types("\x7f");
            window.wait_for("┃ Ask");
        }
    });
    window.types("Go\r");
    window.wait_until("the reply begins", |window| window.screen().contains("● Opening\n\n"));
    window.wait_for("Type to steer");
    let tokens = spent(&running, || {
        cue.give();
        window.wait_for(&closing);
    });
    [keys / KEYS, tokens / TOKENS]
}

fn resume(clat: Exec, window: &Window) -> Running {
    let clat = clat.args(["--trust", "--continue"]).env("CLAT_CONTEXT_TOKENS", "100000000");
    let running = clat.with(|command| window.host(command)).spawn();
    window.wait_for("% context");
    // The pager loads the messages that a resume leaves out.
    window.types("\x0f");
    window.wait_for("Transcript");
    window.types("q");
    window.wait_for("┃ Ask");
    running
}

fn spent(running: &Running, work: impl FnOnce()) -> Duration {
    let (before, _) = running.cpu_use();
    work();
    running.cpu_use().0 - before
}
