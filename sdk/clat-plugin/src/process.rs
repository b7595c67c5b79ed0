//! Run shell commands.

use std::time::Duration;

use crate::bindings::clat::plugin::process as host;
pub use host::{Command, Ending, Outcome, Output, Sandbox};

use crate::{Approved, Intent, Result};

impl Command {
    /// A script to run in the project's root, confined and with no network.
    pub fn new(script: impl Into<String>) -> Self {
        Self { script: script.into(), network: false, sandbox: Sandbox::Auto }
    }
}

impl Intent for Command {
    fn propose(&self) -> Result<()> {
        host::propose(self)
    }
}

impl Approved<Command> {
    /// Runs the command to its end. Past `max_output` bytes, the middle of its
    /// output is left out.
    pub fn run(self, timeout: Duration, max_output: u32) -> Result<Outcome> {
        host::run(&self.0, timeout.as_millis().try_into().unwrap_or(u32::MAX), max_output)
    }
}
