//! `clat exec`: one run, for scripts and pipes.
//!
//! Standard output carries the model's text, or with `--json` the events.
//! Everything else goes to standard error.

mod activity;
mod answer;
mod approval;
mod input;
mod output;

use std::io::{self, IsTerminal};

use clat_app::{Project, RunOptions};
use clat_protocol::{Mode, Prompt, RunEvent, RunOutcome, printable};

use self::approval::Questions;
pub use self::input::{InputError, read_prompt};
use self::output::Output;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub json: bool,
    pub quiet: bool,
    pub yes: bool,
    pub mode: Option<Mode>,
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
    close(project, follow(project, prompt, options, interrupt).await).await
}

/// Runs a slash command and closes the project.
pub async fn run_command(
    project: &Project,
    line: &str,
    interrupt: impl Future<Output = u8>,
) -> Exit {
    let id = project.session_id();
    let outcome = tokio::select! {
        outcome = project.run_command(line) => outcome,
        signal = interrupt => return close(project, Exit::Interrupted(signal)).await,
    };
    let session = project.session_info();
    let exit = match outcome {
        Ok(_) if session.turns == 0 && (session.title.is_some() || session.id != id) => Exit::Usage(
            "that has no effect, as a session with no prompt ends with this process. Name a session with --continue or --session, or give a prompt to start one".into(),
        ),
        Ok(outcome) => match output::write(&(printable(&outcome.text) + "\n")) {
            Ok(()) => Exit::Success,
            Err(error) => Exit::Failure(format!("cannot write to standard output: {error}")),
        },
        Err(error @ (clat_app::Error::UnknownCommand { .. } | clat_app::Error::Unattended)) => Exit::Usage(error.to_string()),
        Err(error) => Exit::Failure(error.to_string()),
    };
    close(project, exit).await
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

async fn follow(
    project: &Project,
    prompt: Prompt,
    options: Options,
    interrupt: impl Future<Output = u8>,
) -> Exit {
    let mut events = project.subscribe();
    options.mode.inspect(|&mode| project.set_mode(mode));
    let run_options = RunOptions {
        // The question is drawn on standard error, so that has to be seen too.
        attended: io::stdin().is_terminal() && io::stderr().is_terminal(),
        assume_yes: options.yes,
        use_mode: options.mode.is_some(),
        stays_open: false,
    };
    if let Err(error) = project.start_run(prompt, run_options).await {
        return Exit::Failure(error.to_string());
    }

    let mut interrupt = std::pin::pin!(interrupt);
    let (mut output, mut questions) = (Output::new(options), Questions::default());
    // Why the run was cancelled from here, once it has been.
    let mut stopped: Option<Exit> = None;
    loop {
        let mut outcome = None;
        let written = tokio::select! {
            biased;
            signal = &mut interrupt, if stopped.is_none() => {
                stopped = Some(Exit::Interrupted(signal));
                project.cancel();
                Ok(())
            }
            event = events.next() => {
                let Some(event) = event else { return Exit::Failure("the run vanished".into()) };
                // The stream opens with the run, and the flag has said this already.
                if matches!(event, RunEvent::ModeChanged { .. }) {
                    continue;
                }
                outcome = event.outcome();
                questions.update(&event);
                output.show(&event)
            }
            (id, answer) = questions.answered() => {
                // An error means that the run was cancelled first.
                let _ = project.answer(&id, answer, "user, at the terminal");
                Ok(())
            }
            written = output.release_when_due() => written,
        };
        if let (Err(error), None) = (written, &stopped) {
            stopped = Some(Exit::Failure(format!("cannot write to standard output: {error}")));
            project.cancel();
        }
        match outcome {
            None => {}
            Some(RunOutcome::Failed(message)) => return Exit::Failure(message),
            Some(RunOutcome::Completed | RunOutcome::Cancelled) => {
                return stopped.unwrap_or(Exit::Success);
            }
        }
    }
}
