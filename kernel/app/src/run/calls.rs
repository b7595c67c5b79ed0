//! The pipeline that every tool call takes: prepare, policy, approver, call.

use std::sync::Arc;

use clat_host::{Call, CallError, Ledger, Reply, Services, Tool};
use clat_journal::event::{self, ResultMeta, ToolError};
use clat_journal::message::Message;
use clat_journal::{Draft, Event, Position};
use clat_permission::Change;
use clat_protocol::{
    ContentBlock, Effect, FinishReason, Image, RunEvent, ToolCall, ToolResult, View,
};
use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use serde_json::Value;

use super::gate::Gate;
use super::{Halt, Run};
use crate::recorder::Record;

const MAX_TOGETHER: usize = 8;
const MAX_SUMMARY_BYTES: usize = 300;
/// Larger views are shown live, and left out of the journal.
const MAX_SAVED_VIEW_BYTES: usize = 64 << 10;
const MAY_BE_CUT: &str = "Your reply reached its output limit, so this call may have been cut off and \
    did not run. Send it again. If it is long, split the work into smaller calls.";
const SECRET_NOT_SAVED: &str = "[This call read a secret file, so its result is not saved.]";

/// Runs a reply's calls: neighbours that only read run together, and the rest in
/// order. Returns each call's result text, or None for one that only
/// polled a running command.
pub(super) async fn run_all(
    run: &Arc<Run>,
    at: Position,
    reply: &clat_provider::Reply,
) -> Result<Vec<Option<String>>, Halt> {
    let only_reads =
        |call: &ToolCall| run.kernel.host.tool(&call.name).is_some_and(Tool::only_reads);
    let groups = reply.message.calls.chunk_by(|a, b| only_reads(a) && only_reads(b));
    let mut texts = Vec::new();
    for group in groups.flat_map(|group| group.chunks(MAX_TOGETHER)) {
        if run.cancel.is_cancelled() {
            return Err(Halt::Cancelled);
        }
        let pipelines =
            group.iter().map(|call| execute(run, at, call, fault(reply, call, only_reads(call))));
        let mut record = Record::default();
        for finished in join_all(pipelines).await {
            texts.push((!finished.polled).then(|| finished.result.output.clone()));
            record = finished.add_to(record, run, at);
        }
        run.session.commit(record).await?;
    }
    Ok(texts)
}

/// Why a call must not run. Some servers close the JSON of a call that they cut,
/// so the last one before the output limit is trusted only to read.
fn fault<'a>(
    reply: &'a clat_provider::Reply,
    call: &ToolCall,
    only_reads: bool,
) -> Option<&'a str> {
    let is_last = reply.message.calls.last().is_some_and(|last| last.id == call.id);
    let may_be_cut = is_last && !only_reads && reply.finish_reason == FinishReason::MaxTokens;
    reply.broken_calls.get(&call.id).map(String::as_str).or(may_be_cut.then_some(MAY_BE_CUT))
}

pub(super) fn saved_arguments(run: &Run, call: &ToolCall) -> Value {
    match run.kernel.host.tool(&call.name) {
        Some(tool) => tool.arguments_for_journal(&call.arguments),
        None => call.arguments.clone(),
    }
}

async fn execute(run: &Arc<Run>, at: Position, call: &ToolCall, broken: Option<&str>) -> Finished {
    // DSH wants a `tool/call` before every result, a refused call's too.
    let entry = Event::ToolCall(event::ToolCall {
        at,
        call_id: call.id.clone(),
        name: call.name.clone(),
        arguments: saved_arguments(run, call).to_string(),
    });
    run.session.announce(RunEvent::ToolRequested { call: call.clone() });
    let tool = match find_tool(run, call, broken) {
        Ok(tool) => tool,
        Err(error) => {
            run.session.record(Record::default().entry(entry));
            return Finished::new(call, Err(error), Ledger::default(), ResultMeta::default());
        }
    };

    let gate = Arc::new(Gate::new(Arc::clone(run), call.clone()));
    let services = Services {
        fence: Arc::clone(&run.kernel.fence),
        processes: Arc::clone(&run.processes),
        caller: gate.clone(),
        session: run.context.clone(),
        cancel: run.cancel.clone(),
    };
    let mut instance = Call::new(tool, &call.arguments, services);
    let approved = async {
        let intents = instance.prepare().await?;
        gate.decide(&intents).await.map_err(|message| CallError { code: "DENIED", message })?;
        Ok(intents)
    };
    let approved = approved.await;

    let started = RunEvent::ToolStarted { call_id: call.id.clone(), tool: call.name.clone() };
    let record = Record::default().entry(entry);
    let outcome = match approved {
        Err(error) => {
            run.session.record(record);
            Err(error)
        }
        Ok(intents) if intents.is_empty() => {
            run.session.record(record.event(started));
            let _ = gate.recorded.set(Ok(()));
            instance.run(intents).await
        }
        // The instance starts during the sync, and its side effects wait for the gate's word.
        Ok(intents) => {
            let commit = run.session.commit(record.event(started)).map(|committed| {
                let committed = committed.map_err(|error| error.to_string());
                let _ = gate.recorded.set(committed.clone());
                committed.map_err(|message| CallError { code: "FAILED", message })
            });
            let (committed, outcome) = join(commit, instance.run(intents)).await;
            committed.and(outcome)
        }
    };
    let keeps_output = run.preferences.keep_command_output && tool.effect == Effect::Execute;
    let outcome = outcome
        .map(|reply| Reply { journal_text: reply.journal_text.filter(|_| !keeps_output), ..reply });
    let (subjects, approved_by) = gate.granted();
    let meta =
        ResultMeta { package: tool.package().into(), subjects, approved_by, ..Default::default() };
    Finished::new(call, outcome, instance.into_ledger(), meta)
}

fn find_tool<'a>(
    run: &'a Run,
    call: &ToolCall,
    broken: Option<&str>,
) -> Result<&'a Tool, CallError> {
    if let Some(problem) = broken {
        return Err(CallError { code: "INVALID", message: problem.into() });
    }
    let names: Vec<_> = run.context.tools.iter().map(|tool| tool.name.as_str()).collect();
    run.kernel.host.tool(&call.name).filter(|_| names.contains(&call.name.as_str())).ok_or_else(
        || {
            let message = format!(
                "There is no tool named {:?}. The tools are: {}.",
                call.name,
                names.join(", ")
            );
            CallError { code: "NOT_FOUND", message }
        },
    )
}

/// A call's result in its three forms: for the model, for people, for the journal.
struct Finished {
    result: ToolResult,
    images: Vec<Image>,
    error: Option<ToolError>,
    /// What the journal keeps in place of the output.
    saved_text: Option<String>,
    meta: ResultMeta,
    polled: bool,
}

impl Finished {
    fn new(
        call: &ToolCall,
        outcome: Result<Reply, CallError>,
        ledger: Ledger,
        meta: ResultMeta,
    ) -> Self {
        let error = (outcome.as_ref().err())
            .map(|error| ToolError { name: "ToolError".into(), code: error.code.into() });
        let reply = outcome.unwrap_or_else(|error| Reply {
            text: error.message + &landed_anyway(&ledger.committed),
            summary: None,
            views: Vec::new(),
            facts: Value::Null,
            journal_text: None,
        });
        let summary =
            reply.summary.as_ref().unwrap_or(&reply.text).lines().next().unwrap_or_default();
        let images = if error.is_none() { ledger.images } else { Vec::new() };
        let result = ToolResult {
            content_blocks: ContentBlock::list(&reply.text, &images),
            call_id: call.id.clone(),
            tool_name: call.name.clone(),
            is_error: error.is_some(),
            summary: summary[..summary.floor_char_boundary(MAX_SUMMARY_BYTES)].into(),
            output: reply.text,
            views: ledger.committed.iter().map(Change::diff).chain(reply.views).collect(),
            facts: reply.facts,
        };

        let mut meta = ResultMeta { state: ledger.values, ..meta };
        let saved_text =
            if ledger.read_a_secret { Some(SECRET_NOT_SAVED.into()) } else { reply.journal_text };
        if !ledger.read_a_secret {
            (meta.summary, meta.facts) = (result.summary.clone(), result.facts.clone());
        }
        if saved_text.is_none() && size(&result.views) <= MAX_SAVED_VIEW_BYTES {
            meta.views = result.views.clone();
        }
        Self { result, images, error, saved_text, meta, polled: ledger.polled }
    }

    fn add_to(self, record: Record, run: &Run, at: Position) -> Record {
        let Self { result, images, error, saved_text, meta, .. } = self;
        let call_seq = run.session.state().call_seq(&result.call_id);
        let draft = |text: &str| Draft {
            event: Event::ToolResult(event::ToolResult {
                at,
                message: Message::tool_result(&result.call_id, text, result.is_error)
                    .with_images(&images),
                error: error.clone(),
                meta: (&meta).into(),
            }),
            cites: call_seq.into_iter().collect(),
            replaces: None,
        };
        let record = match &saved_text {
            Some(saved) => record.private_entry(draft(saved), draft(&result.output)),
            None => record.entry(draft(&result.output)),
        };
        record.event(RunEvent::ToolFinished { result })
    }
}

/// The model must not take a failure to mean that nothing changed.
fn landed_anyway(committed: &[Change]) -> String {
    let paths: Vec<_> =
        committed.iter().flat_map(Change::places).map(|place| &*place.shown).collect();
    if paths.is_empty() {
        String::new()
    } else {
        format!("\nIt had already changed {}.", paths.join(", "))
    }
}

fn size(views: &[View]) -> usize {
    serde_json::to_vec(views).map_or(usize::MAX, |json| json.len())
}
