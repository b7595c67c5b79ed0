//! The user's own shell commands. The user typed them, so nothing asks and no sandbox confines
//! them. No component may run unconfined, which is why this is the kernel's.

use std::sync::Arc;
use std::time::Duration;

use clat_agent::{Record, Work, blocking, filter_output};
use clat_journal::Event;
use clat_journal::message::Message;
use clat_permission::{Command, Execution, SandboxChoice};
use clat_process::{Ending, Job, Output, ProcessScope};
use clat_protocol::{Error, RunEvent, Tier, ToolCall, ToolResult, View, new_id};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::core::Core;
use super::runner::Runner;
use crate::preferences;

const MAX_OUTPUT_BYTES: usize = 64 << 10;
/// No component has this id, so none can see or type into such a job.
const OWNER: &str = "!";

/// With `tell_model`, the command and its output go with the model's next request.
pub(super) async fn run(
    core: &Arc<Core>,
    runner: &Runner,
    script: &str,
    tell_model: bool,
) -> Result<(), Error> {
    if script.is_empty() {
        return Err(Error::invalid("give a command after the !"));
    }
    let keeps_output = preferences::load(&core.environment().root)?.keep_command_output;
    let (state, cancel) = (Arc::clone(&core.state), runner.token());
    let processes = Arc::new(state.processes.scope());
    let job = start(core, &processes, script).await?;

    let call_id = new_id();
    let name = String::from(if tell_model { ToolCall::SHELL } else { ToolCall::PRIVATE_SHELL });
    let call = ToolCall {
        id: call_id.clone(),
        name: name.clone(),
        arguments: json!({ "command": script }),
    };
    let caption = clat_protocol::Caption::plain(&call);
    state.recorder.announce(RunEvent::ToolRequested { call, caption });
    let (core, script) = (Arc::clone(core), script.to_owned());
    // A task of its own, so that closing the session waits for the processes to end.
    let watched = runner.tasks.spawn(async move {
        let live =
            |text| state.recorder.announce(RunEvent::ToolOutput { call_id: call_id.clone(), text });
        let ending = job.wait(Duration::MAX, &cancel, live).await;
        processes.close().await;
        let (output, summary) = (joined(job.read(MAX_OUTPUT_BYTES).output), describe(ending));
        if tell_model {
            let scope = core
                .scope(Work::Command, CancellationToken::new())
                .unwrap_or_else(|_| core.reading_scope());
            let filtered = filter_output(&scope, output.clone()).await;
            let told =
                filtered.unwrap_or_else(|error| format!("[The output is withheld: {error}]"));
            state.tell_model_later(note(&script, &summary, &told, keeps_output));
        }
        let result = ToolResult {
            call_id,
            tool_name: name,
            is_error: ending != Some(Ending::Exited(0)),
            views: vec![View::Terminal { text: output.clone() }],
            summary: summary
                + if tell_model { " · goes with your next message" } else { " · private" },
            output,
            facts: Value::Null,
            content_blocks: Vec::new(),
        };
        state.recorder.announce(RunEvent::ToolFinished { result });
    });
    watched.await.map_err(|_| Error::closed())
}

async fn start(
    core: &Arc<Core>,
    processes: &Arc<ProcessScope>,
    script: &str,
) -> Result<Arc<Job>, Error> {
    let folder = core.environment().fence.resolve(".")?;
    let plain = Command::plain(script.into(), folder, SandboxChoice::Off, Tier::None);
    let command = Command { network: true, ..plain };
    let (core, processes) = (Arc::clone(core), Arc::clone(processes));
    blocking(move || {
        core.environment().find_secrets();
        let (withheld, variables) = (Vec::new(), Vec::new());
        let execution = Execution { command, confinement: None, withheld, variables };
        processes.start(OWNER, execution, None).map_err(|error| Error::invalid(error.to_string()))
    })
    .await
}

fn joined(Output { head, omitted, tail, .. }: Output) -> String {
    match omitted {
        0 => head + &tail,
        _ => format!("{head}\n[… {omitted} bytes left out …]\n{tail}"),
    }
}

fn describe(ending: Option<Ending>) -> String {
    match ending {
        Some(Ending::Exited(code)) => format!("Exit code {code}"),
        Some(Ending::Signalled(signal)) => format!("Killed by signal {signal}"),
        _ => "Stopped".into(),
    }
}

/// The output is journaled no more than that of the model's own commands.
fn note(script: &str, summary: &str, output: &str, keeps_output: bool) -> Record {
    let entry = |output: &str| {
        let text = format!("The user ran a command themselves.\n$ {script}\n{output}\n[{summary}]");
        Event::UserMessage(Message::notice(&text))
    };
    let saved = if keeps_output { output.trim_end() } else { "[The output is not saved.]" };
    Record::default().private_entry(entry(saved), entry(output.trim_end()))
}
