//! Speed, as ratios taken in one run: `cargo bench -p clat`. It needs zstd and jq.

mod sessions;

use std::time::{Duration, Instant};

use clat_testkit::Scenario;

const ROUNDS: usize = 7;

fn main() {
    sessions::resume();
    sessions::listing();
}

fn scenario() -> Scenario {
    Scenario::new(env!("CARGO_BIN_EXE_clat")).with_unsound_journals()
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
    times.map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1)
}

fn compare(what: &str, time: Duration, base: Duration) {
    println!("{what}: {time:.1?} / {base:.1?} = {:.2}", time.div_duration_f64(base));
}
