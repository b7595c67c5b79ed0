//! Speed, as ratios taken in one run: `cargo bench -p clat [-- NAME]`. It needs zstd, jq and ripgrep.
//! `CLAT` names another binary to measure.

mod commits;
mod files;
mod peers;
mod plugins;
mod relay;
mod sessions;
mod snapshots;
mod tui;

use std::time::{Duration, Instant};

use clat_testkit::Scenario;

const ROUNDS: usize = 7;

fn main() {
    let all: [(&str, fn()); 13] = [
        ("peers", peers::all),
        ("search", files::search),
        ("output", files::output),
        ("secrets", files::secrets),
        ("snapshots", snapshots::all),
        ("relay", relay::all),
        ("edits", commits::edits),
        ("kills", commits::kills),
        ("plugins", plugins::start),
        ("resume", sessions::resume),
        ("listing", sessions::listing),
        ("first-frame", tui::first_frame),
        ("growth", tui::growth),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, bench) in all {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            bench();
        }
    }
}

fn binary() -> std::ffi::OsString {
    std::env::var_os("CLAT").unwrap_or(env!("CARGO_BIN_EXE_clat").into())
}

fn scenario() -> Scenario {
    Scenario::new(binary()).with_unsound_journals()
}

/// Codex's `config.toml` for a model at `url`, with nothing else to call.
fn codex_settings(url: &str) -> String {
    format!(
        r#"model = "scripted"
model_provider = "bench"
approval_policy = "never"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features.plugins = false
[model_providers.bench]
name = "bench"
base_url = "{url}"
"#
    )
}

/// Times each in turn, round after round, so that a noisy moment hits all alike.
fn medians<const N: usize>(work: [&dyn Fn(); N]) -> [Duration; N] {
    let mut times = [(); N].map(|()| Vec::new());
    for _ in 0..ROUNDS {
        for (work, times) in work.iter().zip(&mut times) {
            let started = Instant::now();
            work();
            times.push(started.elapsed());
        }
    }
    times.map(median)
}

fn median(mut times: Vec<Duration>) -> Duration {
    let middle = times.len() / 2;
    *times.select_nth_unstable(middle).1
}

fn compare(what: &str, time: Duration, base: Duration) {
    println!("{what}: {time:.1?} / {base:.1?} = {:.2}", time.div_duration_f64(base));
}
