//! Each parser's function takes any bytes, and panics if a promise about them is broken.
//! `run` fuzzes one. To keep a finding as a test, add its input to `seeds`.
//!
//! A parser that is private, in a component or linked with wasmtime is taken as source.
#![cfg_attr(fuzzing, no_main)]
#![allow(dead_code, unreachable_pub)]

mod bundle;
#[path = "../../../components/files/src/document.rs"]
mod document;
#[path = "../../../components/files/src/encoding.rs"]
mod encoding;
mod journal;
#[path = "../../../components/files/src/look_alikes.rs"]
mod look_alikes;
#[path = "../../../components/files/src/nearest.rs"]
mod nearest;
#[path = "../../../components/files/src/numbering.rs"]
mod numbering;
mod patch;
mod prompt;
mod relay;
mod socket;
mod stream;

use self::bundle::sha256;

/// It returns whether the input was accepted.
type Parser = fn(&[u8]) -> bool;

const PARSERS: [(&str, Parser); 7] = [
    ("bundle", bundle::feed),
    ("journal", journal::feed),
    ("patch", patch::feed),
    ("prompt", prompt::feed),
    ("relay", relay::feed),
    ("socket", socket::feed),
    ("stream", stream::feed),
];

fn chosen() -> Parser {
    let name = std::env::var("PARSER").unwrap_or_default();
    PARSERS.into_iter().find(|(each, _)| *each == name).expect("set PARSER to a parser's name").1
}

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    chosen()(bytes);
});

/// Replays the files that it is given.
#[cfg(not(fuzzing))]
fn main() {
    for path in std::env::args().skip(1) {
        println!("{path}: {}", chosen()(&std::fs::read(&path).expect("it can be read")));
    }
}

#[test]
fn every_seed_keeps_the_promises_and_only_the_bad_ones_are_refused() {
    for (name, feed) in PARSERS {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
        for seed in folder.read_dir().unwrap().flatten() {
            let is_good = !seed.file_name().to_string_lossy().starts_with("bad-");
            assert_eq!(feed(&std::fs::read(seed.path()).unwrap()), is_good, "{seed:?}");
        }
    }
}
