//! What components do outside any turn: their slash commands, and a tool that the user calls.

use std::mem::take;
use std::sync::Arc;

use clat_host::{Call, CallEffects, Reply, RunRequest, SlashCommand, Tool};
use clat_permission::Change;
use clat_protocol::{CommandOutcome, Error, FileChange, tells_of_failure};
use serde_json::Value;

use super::call::{Performed, PipelineCall, command_services, hooks_of};
use super::compose::compose;
use super::hooks::Note;
use crate::recorder::Record;
use crate::scope::RunScope;

pub struct CommandResult {
    pub outcome: CommandOutcome,
    /// It has changed files, or what the session keeps.
    pub has_changed_something: bool,
    pub changes: Vec<FileChange>,
    /// What the component wants to happen next.
    pub run_request: Option<RunRequest>,
}

/// `name` is what the user has called it by, which may be an alias.
pub async fn run_command(
    scope: &Arc<RunScope>,
    command: &SlashCommand,
    name: &str,
    arguments: &str,
) -> Result<CommandResult, Error> {
    let services = command_services(scope, name, arguments);
    let tracker = &scope.session.changes;
    // During a run, the changes so far may be those of a call, which its card has to show.
    if !scope.session.is_running() {
        tracker.flush().await;
    }
    let (reply, mut effects) = Call::command(command, arguments, services).await;
    scope.children.close().await;
    scope.processes.close().await;
    tracker.close_span(&mut effects, false, false).await;
    let changes = effects.changes.clone();
    let kept = scope.session.keep(command.package(), &mut effects);
    let has_changed_something = !kept.is_empty();
    if has_changed_something {
        scope.session.recorder.commit_holding(kept, take(&mut effects.landed)).await?;
        if !scope.session.is_running() {
            tracker.settle().await;
        }
    }
    let reply = reply.map_err(|error| Error::invalid(error.message))?;
    let outcome = outcome_of(reply, &effects);
    Ok(CommandResult { outcome, has_changed_something, changes, run_request: effects.run_request })
}

/// Takes one call through the pipeline. Its diagnostics become notices.
pub async fn call_tool(
    scope: &Arc<RunScope>,
    tool: &Tool,
    arguments: Value,
) -> Result<CommandOutcome, Error> {
    let session = &scope.session;
    compose(&hooks_of(scope)).await?;
    let call = PipelineCall::by_component(scope, tool, arguments, 0);
    let Performed { outcome, mut effects, notes } = call.perform(tool, Record::default()).await;
    scope.children.close().await;
    scope.processes.close().await;
    let kept = session.keep(tool.package(), &mut effects);
    session.recorder.commit_holding(kept, take(&mut effects.landed)).await?;
    for line in effects.log.drain(..) {
        session.notify_later(line);
    }
    let reply = outcome.map_err(|error| Error::invalid(Note::append(&notes, error.message)))?;
    Ok(outcome_of(Reply { text: Note::append(&notes, reply.text), ..reply }, &effects))
}

/// The commands that components find, such as the user's own prompts.
pub async fn list_commands(scope: &Arc<RunScope>) -> Vec<SlashCommand> {
    hooks_of(scope).list_commands().await
}

/// Runs the hooks that follow a completed turn, of which `event` tells.
pub async fn after_turn(scope: &Arc<RunScope>, event: &Value) {
    hooks_of(scope).after_turn(event).await;
}

fn outcome_of(reply: Reply, effects: &CallEffects) -> CommandOutcome {
    let diffs = effects.committed.iter().map(Change::diff).chain(effects.diffs.iter().cloned());
    let outcome = CommandOutcome::new(reply.text, diffs.chain(reply.views).collect());
    CommandOutcome { has_failed: tells_of_failure(&reply.facts), facts: reply.facts, ..outcome }
}
