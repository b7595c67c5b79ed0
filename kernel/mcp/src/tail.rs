//! The last that a server said outside the protocol, for when it fails.

use std::collections::VecDeque;

use parking_lot::Mutex;

const LINES: usize = 20;
const LINE_BYTES: usize = 300;
/// Shorter values, such as a port or `true`, are no keys, and hiding them would garble the rest.
const SHORTEST_SECRET: usize = 8;

pub(crate) struct Tail {
    secrets: Vec<String>,
    lines: Mutex<VecDeque<String>>,
}

impl Tail {
    pub(crate) fn new(secrets: &[String]) -> Self {
        let may_be_key = |value: &&String| {
            value.len() >= SHORTEST_SECRET && !std::path::Path::new(value).exists()
        };
        Self {
            secrets: secrets.iter().filter(may_be_key).cloned().collect(),
            lines: Mutex::default(),
        }
    }

    pub(crate) fn add(&self, line: &str) {
        let line = self.masked(line.trim_end());
        let mut lines = self.lines.lock();
        lines.extend(
            (!line.is_empty()).then(|| line[..line.floor_char_boundary(LINE_BYTES)].into()),
        );
        if lines.len() > LINES {
            lines.pop_front();
        }
    }

    /// `problem`, with all that has been said since the last one.
    pub(crate) fn explain(&self, problem: &str) -> String {
        let mut lines = self.lines.lock();
        lines.drain(..).fold(self.masked(problem), |text, line| text + "\n  " + &line)
    }

    pub(crate) fn masked(&self, text: &str) -> String {
        self.secrets.iter().fold(text.into(), |text, secret| text.replace(secret, "***"))
    }
}
