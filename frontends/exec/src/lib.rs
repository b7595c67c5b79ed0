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
mod schema;
mod trial;

use std::io::{self, IsTerminal};

use clat_commands::Client;
use clat_protocol::{
    ClientOptions, CommandOutcome, Delivery, ErrorKind, Mode, Prompt, harmless_json, new_id,
    printable,
};

pub use self::approval::{can_confirm, confirm};
use self::follower::Follower;
pub use self::input::{InputError, read_file, read_prompt};
pub use self::schema::OutputSchema;
pub use self::trial::try_command;

/// How often the model is asked again for a reply that fits the schema.
const MAX_CORRECTIONS: usize = 2;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub json: bool,
    /// Write only the last reply, and only if the run succeeds.
    pub only_final: bool,
    pub quiet: bool,
    pub yes: bool,
    pub mode: Option<Mode>,
}

impl Options {
    /// What the kernel has to know of this frontend.
    pub fn client(self, name: &'static str) -> ClientOptions {
        ClientOptions {
            name,
            // The question is drawn on standard error, so that has to be seen too.
            can_approve: io::stdin().is_terminal() && io::stderr().is_terminal(),
            can_fill_forms: false,
            assume_yes: self.yes,
            use_mode: self.mode.is_some(),
            is_interactive: false,
        }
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

/// Runs `prompt` and closes the workspace. `interrupt` resolves, to a signal's number, when the
/// user wants to stop.
pub async fn run(
    client: &Client,
    prompt: Prompt,
    (options, schema): (Options, Option<&OutputSchema>),
    interrupt: impl Future<Output = u8>,
) -> Exit {
    with_follower(client, options, async |follower| {
        let mut interrupt = std::pin::pin!(interrupt);
        match send(client, follower, prompt, &mut interrupt).await {
            Exit::Success => conclude(client, follower, (options, schema), interrupt).await,
            exit => exit,
        }
    })
    .await
}

/// Starts a run, and follows it to its end.
async fn send(
    client: &Client,
    follower: &mut Follower,
    prompt: Prompt,
    mut interrupt: impl Future<Output = u8> + Unpin,
) -> Exit {
    let (session, id) = (client.session(), new_id());
    let mut starting = session.submit(&id, prompt, Delivery::Start);
    // The start may wait for MCP servers.
    tokio::select! {
        biased;
        started = &mut starting => match started {
            Ok(_) => follower.follow_run(interrupt).await,
            Err(error) => Exit::Failure(error.message),
        },
        signal = &mut interrupt => {
            follower.stop(Exit::Interrupted(signal)).await;
            match starting.await {
                Ok(_) => follower.follow_run(std::future::pending()).await,
                Err(_) => Exit::Interrupted(signal),
            }
        }
    }
}

/// After a run that has succeeded, writes what was kept back.
async fn conclude(
    client: &Client,
    follower: &mut Follower,
    (options, schema): (Options, Option<&OutputSchema>),
    mut interrupt: impl Future<Output = u8> + Unpin,
) -> Exit {
    let mut corrections = 0;
    let answer = loop {
        let mistake = match schema.map(|schema| schema.check(follower.last_words())) {
            None if io::stdout().is_terminal() => break printable(follower.last_words()),
            None => break follower.last_words().into(),
            Some(Ok(json)) => {
                break harmless_json(&json.replace(['\r', '\n', '\t'], "")).trim_end().into();
            }
            Some(Err(mistake)) => mistake,
        };
        if corrections == MAX_CORRECTIONS {
            return Exit::Failure(format!("the reply does not fit the schema: {mistake}"));
        }
        corrections += 1;
        let again =
            format!("That does not fit the schema: {mistake}. Reply with only the JSON that does.");
        match send(client, follower, (&again).into(), &mut interrupt).await {
            Exit::Success => {}
            exit => return exit,
        }
    };
    if options.only_final && !options.json { output::finish_with(&answer) } else { Exit::Success }
}

/// Runs a slash command, with the run that it may start, and closes the workspace.
pub async fn run_command(
    client: &Client,
    line: Prompt,
    (options, schema): (Options, Option<&OutputSchema>),
    interrupt: impl Future<Output = u8>,
) -> Exit {
    with_follower(client, options, async |follower| {
        let mut interrupt = std::pin::pin!(interrupt);
        let outcome = match follower.run_line(client, line, &mut interrupt).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error)) if matches!(error.kind, ErrorKind::UnknownCommand | ErrorKind::Unattended) => {
                return Exit::Usage(error.message);
            }
            Ok(Err(error)) => return Exit::Failure(error.message),
            Err(interrupted) => return interrupted,
        };
        if outcome.started_run {
            activity::styled(activity::Style::Dim, &outcome.text);
            return match follower.follow_run(&mut interrupt).await {
                Exit::Success => conclude(client, follower, (options, schema), interrupt).await,
                exit => exit,
            };
        } else if schema.is_some() {
            return Exit::Usage("that command starts no run, so no reply can fit the schema".into());
        }
        let has_turns = client.session().history(None, 1).await.is_ok_and(|page| !page.events.is_empty());
        let is_lost = outcome.is_transient || (outcome.switch.is_some() && !has_turns);
        if outcome.has_failed || !is_lost || outcome.returned_prompt.is_some() {
            finish_command(&outcome)
        } else if has_turns {
            Exit::Usage("that has no effect, as it would last only as long as this process. Put the task on the command's own line".into())
        } else {
            Exit::Usage("that has no effect, as a session with no prompt ends with this process. Name a session with --continue or --session, or give a prompt to start one".into())
        }
    })
    .await
}

/// Writes the outcome's text, and fails if the command has.
fn finish_command(outcome: &CommandOutcome) -> Exit {
    match output::finish_with(&printable(&outcome.text)) {
        Exit::Success if outcome.has_failed => {
            Exit::Failure("the command has failed, as it says above".into())
        }
        exit => exit,
    }
}

/// Tells the user of things that went wrong without stopping the work.
pub fn warn(notices: Vec<String>) {
    for notice in notices {
        activity::styled(activity::Style::Yellow, &notice);
    }
}

/// Does `work` while attached to the session, and then closes the workspace.
async fn with_follower(
    client: &Client,
    options: Options,
    work: impl AsyncFnOnce(&mut Follower) -> Exit,
) -> Exit {
    let mut follower = match Follower::attach(client.session(), options).await {
        Ok(follower) => follower,
        Err(error) => return Exit::Failure(error.message),
    };
    let exit = work(&mut follower).await;
    let closed = client.workspace().close().await;
    warn(follower.last_notices());
    match (closed, exit) {
        (Err(error), Exit::Success) => Exit::Failure(error.message),
        (_, exit) => exit,
    }
}
