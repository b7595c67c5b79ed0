//! Runs the tool calls of a reply.

use std::sync::Arc;

use clat_host::{CallError, Caller};
use clat_journal::event::{self, ResultMeta};
use clat_journal::{Event, Position};
use clat_protocol::{Effect, FinishReason, RunEvent, ToolCall};
use clat_provider::Reply;
use futures_util::future::join_all;
use serde_json::Value;

use super::halt::Halt;
use super::results::{Finished, without_echo};
use crate::pipeline::{Granted, Performed, PipelineCall};
use crate::recorder::Record;
use crate::scope::RunScope;
use crate::session::kept_changes;

const MAX_TOGETHER: usize = 8;
const MAY_BE_CUT: &str = "Your reply reached its output limit, so this call may have been cut off and \
    did not run. Send it again. If it is long, split the work into smaller calls.";

/// Neighbours that may do so run together, and the rest in order. Returns each call's result
/// text, or None for one that only polled a running command.
pub(super) async fn run_all(
    scope: &Arc<RunScope>,
    at: Position,
    reply: &Reply,
) -> Result<Vec<Option<String>>, Halt> {
    let offer = scope.offer();
    let tool_of =
        |call: &ToolCall| offer.tool(&offer.forwarded(call).as_ref().unwrap_or(call).name);
    let only_reads = |call: &ToolCall| tool_of(call).is_some_and(|tool| tool.only_reads());
    let joins = |call: &ToolCall| tool_of(call).is_some_and(|tool| tool.runs_together());
    let neighbours = reply.message.calls.chunk_by(|a, b| joins(a) && joins(b));
    let groups: Vec<_> = neighbours.flat_map(|group| group.chunks(MAX_TOGETHER)).collect();
    let mut texts = Vec::new();
    for group in groups {
        if scope.cancel.is_cancelled() {
            return Err(Halt::Cancelled);
        }
        scope.environment.fence.check_project()?;
        let mut running = Vec::new();
        for call in group {
            running.push(execute(scope, at, call, fault(reply, call, only_reads(call))));
        }
        let (mut record, mut landed) = (Record::default(), Vec::new());
        for mut finished in join_all(running).await {
            landed.append(&mut finished.landed);
            texts.push((!finished.polled).then(|| finished.result.output.clone()));
            record = finished.add_to(record, &scope.session.recorder, at);
        }
        scope.session.recorder.commit_holding(record, landed).await?;
        scope.session.changes.settle().await;
    }
    Ok(texts)
}

/// What the journal keeps of a call's arguments, which its tool may limit.
pub(super) fn saved_arguments(scope: &RunScope, call: &ToolCall) -> Value {
    match scope.offer().tool(&call.name) {
        Some(tool) => tool.arguments_for_journal(&call.arguments),
        None => call.arguments.clone(),
    }
}

/// Why a call must not run. Some servers close the JSON of a call that they cut,
/// so the last one before the output limit is trusted only to read.
fn fault<'a>(reply: &'a Reply, call: &ToolCall, only_reads: bool) -> Option<&'a str> {
    let is_last = reply.message.calls.last().is_some_and(|last| last.id == call.id);
    let may_be_cut = is_last && !only_reads && reply.finish_reason == FinishReason::MaxTokens;
    reply.broken_calls.get(&call.id).map(String::as_str).or(may_be_cut.then_some(MAY_BE_CUT))
}

async fn execute(
    scope: &Arc<RunScope>,
    at: Position,
    call: &ToolCall,
    fault: Option<&str>,
) -> Finished {
    let session = &scope.session;
    // DSH wants a `tool/call` before every result, a refused call's too.
    let entry = Record::default().entry(Event::ToolCall(event::ToolCall {
        at,
        call_id: call.id.clone(),
        name: call.name.clone(),
        arguments: saved_arguments(scope, call).to_string(),
    }));
    let forwarded = scope.offer().forwarded(call);
    let call = forwarded.as_ref().unwrap_or(call);
    // A secret that the caption cuts short could not be masked afterwards.
    let mut shown = call.clone();
    scope.environment.fence.masks().apply_to_json(&mut shown.arguments);
    let caption = scope.environment.host.caption(&shown);
    session.recorder.announce(RunEvent::ToolRequested { call: shown, caption });
    let pipeline = PipelineCall::by_model(scope, call.clone());
    let tool = match fault {
        Some(problem) => Err(CallError { code: "INVALID", message: problem.into() }),
        None => pipeline.tool(&call.name),
    };
    let tool = match tool {
        Ok(tool) => tool,
        Err(error) => {
            session.recorder.record(entry);
            return Finished::new(call, Performed::refused(error), ResultMeta::default());
        }
    };

    let mut performed = pipeline.perform(&tool, entry).await;
    session.recorder.record(session.keep_beside_result(tool.package(), &mut performed.effects));
    if performed.effects.changes.len() > event::Kept::MAX_CHANGES {
        let changes = std::mem::take(&mut performed.effects.changes);
        session.recorder.record(kept_changes(tool.package(), changes));
    }
    if let Ok(reply) = &mut performed.outcome
        && scope.preferences.keep_command_output
        && (tool.effect == Effect::Execute || performed.effects.read_saved_output)
    {
        let typed = &performed.effects.typed;
        reply.journal_text = (!typed.is_empty()).then(|| without_echo(&reply.text, typed));
    }
    let Granted { subjects, approved_by, denied_by } = pipeline.granted();
    let package = tool.package().into();
    let meta = ResultMeta { package, subjects, approved_by, denied_by, ..ResultMeta::default() };
    Finished::new(call, performed, meta)
}
