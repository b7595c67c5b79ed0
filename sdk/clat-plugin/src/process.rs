//! Run shell commands.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::imports::process as host;
pub use host::{
    Command, Ending, Enforcement, Input, JobActivity, ListedJob, Output, Refusal, Report, Sandbox,
    jobs, read_kept,
};

use crate::{Approved, Intent, Result, json};

impl Command {
    /// A script to run in the project's root, confined, with no input and no network.
    pub fn new(script: impl Into<String>) -> Self {
        Self {
            script: script.into(),
            folder: ".".into(),
            input: Input::None,
            network: false,
            paths: Vec::new(),
            outlives_run: false,
            sandbox: Sandbox::Auto,
        }
    }

    /// The intent of running it with more than its fields can ask for.
    pub fn with(self, needs: Needs) -> CommandWith {
        CommandWith { command: self, needs }
    }
}

/// What a command asks for beside the fields of [`Command`].
#[derive(Default, Serialize)]
#[non_exhaustive]
pub struct Needs {
    /// Closed or secret paths that it only reads.
    pub read: Vec<String>,
    /// The names of withheld variables.
    pub variables: Vec<String>,
}

pub struct CommandWith {
    command: Command,
    needs: Needs,
}

impl Intent for CommandWith {
    fn propose(&self) -> Result<()> {
        host::propose_with(&self.command, &json!(self.needs).to_string())
    }
}

impl Approved<CommandWith> {
    pub fn start(self) -> Result<Job> {
        host::start_with(&self.0.command, &json!(self.0.needs).to_string()).map(Job)
    }
}

/// Something that a command met, and that [`Refusal`] has no case for.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Note {
    /// The path lies in a closed folder.
    Closed { path: String },
    /// A deny or ask `rule` kept it from the path.
    Restricted { path: String, rule: String },
    /// It read these settings less their credentials.
    Filtered { path: String },
    /// It went without this variable.
    Variable { name: String },
    /// It changed a protected path, which was put back. What it had made of it is `kept`.
    Restored { path: String, kept: Option<String> },
    /// It changed a protected path, which could not be put back.
    Unrestored { path: String, why: String },
    /// Its connection to this host and port was not made.
    Connection { host: String, why: String },
    /// It listens on `port`, which the user reaches `at` this port of their own localhost.
    Published { port: u16, at: u16 },
    /// It was killed for filling the memory with files.
    Memory,
}

impl Intent for Command {
    fn propose(&self) -> Result<()> {
        host::propose(self)
    }
}

impl Approved<Command> {
    pub fn start(self) -> Result<Job> {
        host::start(&self.0).map(Job)
    }

    /// Runs the command to its end, or stops it at `timeout`. Past `max_output`
    /// bytes, the middle of its output is left out.
    pub fn run(self, timeout: Duration, max_output: u32) -> Result<(Job, Report)> {
        let job = self.start()?;
        if job.wait(timeout)?.is_none() {
            job.stop()?;
        }
        Ok((job, job.read(max_output)?))
    }
}

/// A command that this component has started, in this call or an earlier one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Job(pub u32);

impl Job {
    /// None if the shell still runs after `limit`.
    pub fn wait(self, limit: Duration) -> Result<Option<Ending>> {
        host::wait(self.0, limit.as_millis().try_into().unwrap_or(u32::MAX))
    }

    /// Ends the waits for it that are under way, and says whether there were any.
    pub fn release(self) -> Result<bool> {
        host::release(self.0)
    }

    /// Waits until all that it has started is gone too. False if that still runs.
    pub fn wait_for_all(self, limit: Duration) -> Result<bool> {
        host::wait_for_all(self.0, limit.as_millis().try_into().unwrap_or(u32::MAX))
    }

    /// None if that cannot be seen.
    pub fn activity(self) -> Result<Option<JobActivity>> {
        host::activity(self.0)
    }

    /// Keeps all that it has printed, and returns the name for [`read_kept`].
    pub fn keep_output(self) -> Result<String> {
        host::keep_output(self.0)
    }

    /// What has happened since the last read.
    pub fn read(self, max_output: u32) -> Result<Report> {
        host::read(self.0, max_output)
    }

    /// The same, with all else that the command has met.
    pub fn read_with_notes(self, max_output: u32) -> Result<(Report, Vec<Note>)> {
        let (report, notes) = host::read_with_notes(self.0, max_output)?;
        Ok((report, notes.iter().filter_map(|note| serde_json::from_str(note).ok()).collect()))
    }

    /// The intent of typing `text`, for [`approve`](crate::approve).
    pub fn typing(self, text: impl Into<String>) -> Typing {
        Typing { job: self, text: text.into() }
    }

    pub fn close_input(self) -> Result<()> {
        host::close_input(self.0)
    }

    pub fn stop(self) -> Result<()> {
        host::stop(self.0)
    }
}

pub struct Typing {
    job: Job,
    text: String,
}

/// Typing nothing needs no approval.
impl Intent for Typing {
    fn propose(&self) -> Result<()> {
        if self.text.is_empty() { Ok(()) } else { host::propose_input(self.job.0, &self.text) }
    }
}

impl Approved<Typing> {
    pub fn write(self) -> Result<()> {
        if self.0.text.is_empty() { Ok(()) } else { host::write(self.0.job.0, &self.0.text) }
    }
}

/// One word of a script, whatever it holds.
pub fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
