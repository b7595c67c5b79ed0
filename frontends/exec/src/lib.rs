//! `clat exec`: one run, for scripts and pipes.
//!
//! Standard output carries the model's text, or with `--json` the events.
//! Everything else goes to standard error.

mod activity;
mod answer;
mod approval;
mod follower;
mod input;
mod output;
mod trial;

use std::io::{self, IsTerminal};

use clat_app::{Project, RunOptions};
use clat_protocol::{Mode, Prompt, printable};

pub use self::approval::confirm;
use self::follower::Follower;
pub use self::input::{InputError, read_prompt};
pub use self::trial::{call_tool, try_command};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub json: bool,
    pub quiet: bool,
    pub yes: bool,
    pub mode: Option<Mode>,
}

impl Options {
    fn for_run(self) -> RunOptions {
        let mut options = RunOptions::default();
        // The question is drawn on standard error, so that has to be seen too.
        options.attended = io::stdin().is_terminal() && io::stderr().is_terminal();
        (options.assume_yes, options.use_mode) = (self.yes, self.mode.is_some());
        options.stays_open = false;
        options
    }
}

/// How the process should end.
#[derive(Debug, PartialEq)]
pub enum Exit {
    Success,
    Failure(String),
    Usage(String),
    /// By this signal.
    Interrupted(u8),
}

impl Exit {
    /// Says how things went, as the very last output, and returns the exit code.
    pub fn report(&self, json: bool) -> u8 {
        let (code, message) = match self {
            Self::Success => (0, None),
            Self::Failure(message) => (1, Some(message.as_str())),
            Self::Usage(message) => (2, Some(message.as_str())),
            Self::Interrupted(signal) => (128 + signal, Some("cancelled")),
        };
        output::report_exit(code, message, json)
    }
}

/// Runs `prompt` and closes the project. `interrupt` resolves, to a signal's
/// number, when the user wants to stop.
pub async fn run(
    project: &Project,
    prompt: Prompt,
    options: Options,
    interrupt: impl Future<Output = u8>,
) -> Exit {
    let mut follower = Follower::new(project, options);
    options.mode.inspect(|&mode| project.set_mode(mode));
    let mut interrupt = std::pin::pin!(interrupt);
    let mut starting = std::pin::pin!(project.start_run(prompt, options.for_run()));
    // The start may wait for MCP servers.
    let exit = tokio::select! {
        biased;
        started = &mut starting => match started {
            Ok(()) => follower.follow_run(interrupt).await,
            Err(error) => Exit::Failure(error.to_string()),
        },
        signal = &mut interrupt => {
            project.cancel();
            match starting.await {
                Ok(()) => follower.follow_run(std::future::ready(signal)).await,
                Err(_) => Exit::Interrupted(signal),
            }
        }
    };
    close(project, exit).await
}

/// Runs a slash command, with the run that it may start, and closes the project.
pub async fn run_command(
    project: &Project,
    line: &str,
    options: Options,
    interrupt: impl Future<Output = u8>,
) -> Exit {
    close(project, follow_command(project, line, options, interrupt).await).await
}

async fn follow_command(
    project: &Project,
    line: &str,
    options: Options,
    interrupt: impl Future<Output = u8>,
) -> Exit {
    let (mut follower, before) = (Follower::new(project, options), project.session_info());
    options.mode.inspect(|&mode| project.set_mode(mode));
    let (mut interrupt, entries) = (std::pin::pin!(interrupt), project.entries());
    let outcome = match follower
        .follow(project.run_command_with(line, options.for_run()), &mut interrupt)
        .await
    {
        Ok(outcome) => outcome,
        Err(interrupted) => return interrupted,
    };
    let after = project.session_info();
    let is_lost = (after.turns == 0 && after.id != before.id) || project.has_passing_state(entries);
    match outcome {
        Ok(outcome) if outcome.started_run => {
            activity::styled(activity::Style::Dim, &outcome.text);
            follower.follow_run(interrupt).await
        }
        Ok(outcome) if is_lost && after.turns > 0 && outcome.returned_prompt.is_none() => Exit::Usage(
            "that has no effect, as it would last only as long as this process. Put the task on the command's own line".into(),
        ),
        Ok(outcome) if is_lost && outcome.returned_prompt.is_none() => Exit::Usage(
            "that has no effect, as a session with no prompt ends with this process. Name a session with --continue or --session, or give a prompt to start one".into(),
        ),
        Ok(outcome) => output::finish_with(&printable(&outcome.text)),
        Err(error @ (clat_app::Error::UnknownCommand { .. } | clat_app::Error::Unattended)) => Exit::Usage(error.to_string()),
        Err(error) => Exit::Failure(error.to_string()),
    }
}

/// Tells the user of things that went wrong without stopping the work.
pub fn warn(notices: Vec<String>) {
    notices.iter().for_each(|notice| activity::styled(activity::Style::Yellow, notice));
}

async fn close(project: &Project, exit: Exit) -> Exit {
    warn(project.take_notices());
    match (project.close().await, exit) {
        (Err(error), Exit::Success) => Exit::Failure(error.to_string()),
        (_, exit) => exit,
    }
}
