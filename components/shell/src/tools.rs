//! `run_command`, `exec_command` and `write_stdin`.

use std::time::Duration;

use clat_plugin::process::{self, Command, Input, Job, Needs};
use clat_plugin::{Error, Reply, Result, approve, state, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::report::{RUN_OUTPUT_BYTES, Reading};
use crate::waiting::{self, Jobs, Waited};

const BYTES_PER_TOKEN: u32 = 4;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// Long enough to see a command fail at its start.
const BACKGROUND_WAIT: Duration = Duration::from_millis(500);
const SERVER_WAIT: Duration = Duration::from_secs(10);
const AFTER_TYPING: Duration = Duration::from_millis(250);
const HOW_TO_WAIT: &str = "write_stdin with only its session_id waits until it ends.";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Sandbox {
    #[default]
    Auto,
    Required,
    Off,
}

// Some agents give a program and its arguments. The model would be shown a doc comment.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string")]
#[schemars(with = "String")]
pub(crate) enum Script {
    Text(String),
    Words(Vec<String>),
}

impl Script {
    fn into_text(self) -> String {
        let words = match self {
            Self::Text(text) => return text,
            Self::Words(words) => words,
        };
        match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [script] | ["bash" | "sh", "-c" | "-lc", script] => (*script).into(),
            // A NUL is refused with the command.
            words => {
                shlex::Quoter::new().allow_nul(true).join(words.iter().copied()).unwrap_or_default()
            }
        }
    }
}

/// Run a shell command, with no input, and wait for it to end.
#[tool(effect = Execute)]
pub(crate) fn run_command(
    #[arg(alias = "cmd", journal_limit = 65536)] command: Script,
    #[arg(hidden, alias = "cwd", alias = "directory", alias = "dir_path")] workdir: Option<String>,
    /// 600 by default. After it the command goes on as a job.
    #[arg(min = 1, max = 14400, clamp)]
    timeout_seconds: Option<u64>,
    /// Ask for all of the network.
    network: Option<bool>,
    /// Ask to write to paths that the sandbox refused.
    paths: Option<Vec<String>>,
    /// Ask to read closed or secret paths.
    read_paths: Option<Vec<String>>,
    /// Ask for withheld environment variables.
    variables: Option<Vec<String>>,
    sandbox: Option<Sandbox>,
    #[arg(hidden, min = 1, max = 14400000, clamp)] timeout: Option<u64>,
    #[arg(hidden, min = 1, max = 14400000, clamp, alias = "yield_time_ms")] timeout_ms: Option<u64>,
    #[arg(hidden, alias = "background", alias = "is_background")] run_in_background: Option<bool>,
    #[arg(hidden)] keep_alive: Option<bool>,
    #[arg(hidden, min = 256, max = 16000, clamp)] max_output_tokens: Option<u32>,
    #[arg(hidden, alias = "justification", alias = "explanation")] description: Option<String>,
) -> Result<Reply> {
    // People are shown the command itself.
    drop(description);
    let folder = workdir.unwrap_or_default();
    let outlives_run = keep_alive == Some(true);
    let command =
        Command { folder, outlives_run, ..confined(command.into_text(), network, paths, sandbox) };
    let job = approve(command.with(needs(read_paths, variables)))?.start()?;
    if outlives_run {
        waiting::until_it_serves(job, SERVER_WAIT)?;
        return Ok(Reading::of(job, RUN_OUTPUT_BYTES)?.into_reply(""));
    }

    let timeout = (timeout_seconds.map(Duration::from_secs))
        .or(timeout_ms.map(Duration::from_millis))
        .or(timeout.map(in_either_unit))
        .unwrap_or(DEFAULT_TIMEOUT);
    let is_background = run_in_background == Some(true);
    let waited = waiting::wait(job, if is_background { BACKGROUND_WAIT } else { timeout })?;
    // Only the model can be told of an end later.
    if waited != Waited::Ended && !state::is_by_model() {
        job.stop()?;
    }
    let max_bytes = max_output_tokens.map_or(RUN_OUTPUT_BYTES, |it| it * BYTES_PER_TOKEN);
    let mut reading = Reading::of(job, max_bytes)?;
    if reading.has_ended() {
        return Ok(reading.into_reply(""));
    }
    let (why, passed) = match waited {
        Waited::Released => ("The user has sent it to the background. ".into(), None),
        _ if is_background => (String::new(), None),
        _ => (format!("It has passed its timeout of {timeout:?}. "), Some(timeout)),
    };
    Jobs::change(|jobs| jobs.await_end(job, passed))?;
    reading.is_overdue = passed.is_some();
    Ok(reading.into_reply(&format!(
        "{why}You will be told when it ends. {HOW_TO_WAIT} If it hangs, pass terminate=true."
    )))
}

/// Some agents give a `timeout` in seconds, and most in milliseconds.
fn in_either_unit(timeout: u64) -> Duration {
    match timeout {
        ..1000 | 1200 | 1800 | 2400 | 3600 | 7200 => Duration::from_secs(timeout),
        _ => Duration::from_millis(timeout),
    }
}

/// Start a server or a command that takes input. If it still runs after
/// yield_time_ms, you get a session_id for write_stdin.
#[tool(effect = Execute)]
pub(crate) fn exec_command(
    #[arg(alias = "command", journal_limit = 65536)] cmd: String,
    #[arg(alias = "cwd")] workdir: Option<String>,
    /// Give it a terminal.
    tty: Option<bool>,
    #[arg(default = 10000, min = 250, max = 14400000, clamp, alias = "timeout_ms")]
    yield_time_ms: u64,
    #[arg(hidden, default = 10000, min = 256, max = 16000, clamp)] max_output_tokens: u32,
    /// Ask to keep it running after your turn, and to let the user open its ports.
    keep_alive: Option<bool>,
    network: Option<bool>,
    paths: Option<Vec<String>>,
    read_paths: Option<Vec<String>>,
    variables: Option<Vec<String>>,
    sandbox: Option<Sandbox>,
    #[arg(hidden, alias = "justification")] description: Option<String>,
    #[arg(hidden)] sandbox_permissions: Option<String>,
    #[arg(hidden)] _prefix_rule: Option<Vec<String>>,
    #[arg(hidden)] login: Option<bool>,
    #[arg(hidden)] shell: Option<String>,
) -> Result<Reply> {
    // Every command runs in bash, with the user's own environment.
    drop((description, login));
    let is_escalated = sandbox_permissions.is_some_and(|it| it == "require_escalated");
    let sandbox = sandbox.or(is_escalated.then_some(Sandbox::Off));
    if shell.is_some_and(|shell| !matches!(shell.rsplit('/').next(), Some("bash" | "sh" | ""))) {
        return Err(Error::Invalid("The shell is bash. Start another one in cmd.".into()));
    }
    let command = Command {
        folder: workdir.unwrap_or_default(),
        input: if tty == Some(true) { Input::Terminal } else { Input::Pipe },
        outlives_run: keep_alive == Some(true),
        ..confined(cmd, network, paths, sandbox)
    };
    let job = approve(command.with(needs(read_paths, variables)))?.start()?;
    let limit = Duration::from_millis(yield_time_ms);
    match keep_alive {
        Some(true) => waiting::until_it_serves(job, limit)?,
        _ => drop(job.wait(limit)?),
    }
    let reading = Reading::of(job, max_output_tokens * BYTES_PER_TOKEN)?;
    if tty == Some(true) && !reading.has_ended() {
        Jobs::change(|jobs| jobs.note_interactive(job))?;
    }
    Ok(reading.into_reply(""))
}

/// Type into a job and get its new output. With only session_id, wait until it ends.
#[tool(effect = Execute)]
pub(crate) fn write_stdin(
    session_id: u32,
    /// End a line with \n.
    #[arg(journal_limit = 0, alias = "input", alias = "text")]
    chars: Option<String>,
    close_stdin: Option<bool>,
    terminate: Option<bool>,
    /// Wait only this long.
    #[arg(min = 250, max = 14400000, clamp, alias = "timeout_ms")]
    yield_time_ms: Option<u64>,
    #[arg(hidden, default = 10000, min = 256, max = 16000, clamp)] max_output_tokens: u32,
    /// True for a password, which is refused.
    sensitive: Option<bool>,
) -> Result<Reply> {
    if sensitive == Some(true) {
        let message =
            "A secret must not pass through you. Ask the user to run this command themselves.";
        return Err(Error::Denied(message.into()));
    }
    let (job, chars) = (Job(session_id), chars.unwrap_or_default());
    let (has_typed, closes) = (!chars.is_empty(), close_stdin == Some(true));
    approve(job.typing(chars))?.write()?;
    if let Some(status) = waiting::delivered_status(job) {
        return Ok(Reply::text(format!("[{status}; you have had all its output]")));
    } else if terminate == Some(true) {
        job.stop()?;
    } else if closes {
        job.close_input()?;
    }
    let is_answer = has_typed && !closes;
    let idle = match yield_time_ms.map(Duration::from_millis).or(is_answer.then_some(AFTER_TYPING))
    {
        Some(limit) => job.wait(limit).map(|_| None)?,
        None => waiting::until_it_ends(job, !closes)?,
    };
    let reading = Reading::of(job, max_output_tokens * BYTES_PER_TOKEN)?;
    if reading.has_ended() {
        Jobs::change(|jobs| jobs.forget(job))?;
    } else if has_typed {
        Jobs::change(|jobs| jobs.note_interactive(job))?;
    }
    let is_server = || job.activity().is_ok_and(|it| it.is_some_and(|it| it.is_listening));
    let is_poll = yield_time_ms.is_some() && !has_typed && !is_server();
    Ok(reading.into_reply(idle.or(is_poll.then_some(HOW_TO_WAIT)).unwrap_or_default()))
}

fn confined(
    script: String,
    network: Option<bool>,
    paths: Option<Vec<String>>,
    sandbox: Option<Sandbox>,
) -> Command {
    Command {
        network: network == Some(true),
        paths: paths.unwrap_or_default(),
        sandbox: match sandbox.unwrap_or_default() {
            Sandbox::Auto => process::Sandbox::Auto,
            Sandbox::Required => process::Sandbox::Required,
            Sandbox::Off => process::Sandbox::Off,
        },
        ..Command::new(script)
    }
}

fn needs(read: Option<Vec<String>>, variables: Option<Vec<String>>) -> Needs {
    let mut needs = Needs::default();
    needs.read = read.unwrap_or_default();
    needs.variables = variables.unwrap_or_default();
    needs
}
