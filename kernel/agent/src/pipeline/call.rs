//! The way that every tool call takes: prepare, hooks, policy, approver, hooks, journal, call, hooks.
//!
//! `prepare` may read, and proposes intents. Once approved they are the call's grant, and the
//! host allows exactly that. A call that learns late what it needs asks on the way.

use std::sync::Arc;
use std::time::Instant;

use clat_host::{
    CallEffects, CallError, CallServices, Caller, OpenSpan, Reply, RequestSize, Tool, ToolRun,
};
use clat_permission::{Intent, Masks, Policy, strongest_effect};
use clat_process::Gatekeeper;
use clat_protocol::{Effect, Rule, RunEvent, ToolCall, new_id};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join};
use serde_json::{Value, json};
use tokio::sync::SetOnce;

use super::compose::compose;
use super::connections::JobGate;
use super::filters::replace;
use super::gate::{Asker, Gate, Granted};
use super::hooks::{Hooks, Note, is_guarded};
use super::own_turn;
use super::review::{Prepared, Reviewed};
use super::session_services::result_id;
use crate::context::request_size;
use crate::recorder::Record;
use crate::scope::RunScope;

const MAX_DEPTH: u8 = 2;

pub(crate) struct PipelineCall {
    pub(super) gate: Gate,
    /// How the commit of the call to the journal went.
    recorded: SetOnce<Result<(), String>>,
    /// What the user has typed, if this is a slash command.
    line: Option<String>,
    /// It is neither a command nor a hook.
    is_tool: bool,
}

pub(crate) struct Performed {
    pub(crate) outcome: Result<Reply, CallError>,
    pub(crate) effects: CallEffects,
    /// What hooks add to the result.
    pub(crate) notes: Vec<Note>,
}

pub(crate) fn hooks_of(scope: &Arc<RunScope>) -> Hooks<'_> {
    Hooks::new(scope, services_for)
}

fn guards_of(scope: &Arc<RunScope>) -> Hooks<'_> {
    hooks_of(scope).guards()
}

/// For work that only reads, and asks nobody.
pub(crate) fn reading_services(scope: &Arc<RunScope>) -> CallServices {
    services_for(scope, "", Asker::Background)
}

pub(super) fn command_services(scope: &Arc<RunScope>, name: &str, arguments: &str) -> CallServices {
    let call = PipelineCall::unjournaled(scope, &format!("/{name}"), Asker::Component { depth: 0 });
    let line = format!("/{name} {arguments}").trim_end().into();
    Arc::new(PipelineCall { line: Some(line), ..call }).services()
}

fn services_for(scope: &Arc<RunScope>, name: &str, asker: Asker) -> CallServices {
    Arc::new(PipelineCall::unjournaled(scope, name, asker)).services()
}

impl PipelineCall {
    pub(crate) fn by_model(scope: &Arc<RunScope>, call: ToolCall) -> Arc<Self> {
        let gate = Gate::new(scope, call, Asker::Model);
        Arc::new(Self { gate, recorded: SetOnce::new(), line: None, is_tool: true })
    }

    /// For a command or a hook, which no journaled call stands for.
    fn unjournaled(scope: &Arc<RunScope>, name: &str, asker: Asker) -> Self {
        let call = ToolCall { id: new_id(), name: name.into(), arguments: json!({}) };
        let recorded = SetOnce::new_with(Some(Ok(())));
        Self { gate: Gate::new(scope, call, asker), recorded, line: None, is_tool: false }
    }

    pub(super) fn by_component(
        scope: &Arc<RunScope>,
        tool: &Tool,
        arguments: Value,
        depth: u8,
    ) -> Arc<Self> {
        let call = ToolCall { id: new_id(), name: tool.spec.name.clone(), arguments };
        let gate = Gate::new(scope, call, Asker::Component { depth });
        Arc::new(Self { gate, recorded: SetOnce::new(), line: None, is_tool: true })
    }

    pub(crate) fn granted(&self) -> Granted {
        self.gate.granted()
    }

    /// `entry` stands for the call in the journal. It is on the disk before any side effect.
    pub(crate) async fn perform(self: &Arc<Self>, tool: &Tool, entry: Record) -> Performed {
        let began = Instant::now();
        let performed = self.perform_steps(tool, entry).await;
        let failure = performed.outcome.as_ref().err().map(|error| error.code);
        tracing::info!(
            tool = tool.spec.name,
            ms = began.elapsed().as_millis(),
            failure,
            "tool call"
        );
        performed
    }

    async fn perform_steps(self: &Arc<Self>, tool: &Tool, entry: Record) -> Performed {
        let Gate { scope, call, .. } = &self.gate;
        let instantiate = |arguments: &Value| ToolRun::new(tool, arguments, self.services());
        let mut prepared = Prepared::new(instantiate(&call.arguments), call.clone()).await;
        let reviewed = guards_of(scope).review_call(tool, &mut prepared, instantiate).await;
        let Prepared { call, mut instance, intents } = prepared;
        self.gate.settle(call);
        let mut notes = Vec::new();
        let intents = match self.approve(tool, intents, reviewed, &mut notes).await {
            Ok(intents) => intents,
            Err(error) => {
                scope.session.recorder.record(entry);
                let mut outcome = masked(Err(error), &scope.environment.fence.masks());
                // A tool that cannot be prepared may quote the file that it has read.
                guards_of(scope).filter_outcome(self.gate.final_call(), &mut outcome).await;
                return Performed {
                    outcome,
                    effects: instance.into_effects(),
                    notes: self.fit(notes).await,
                };
            }
        };
        let outcome = self.run(&mut instance, intents, entry).await;
        let mut effects = instance.into_effects();
        // A server that says it only reads is watched too, but the user is the likelier writer.
        let (may_poll, is_uncertain) =
            (tool.effect == Effect::Execute, tool.is_external() && tool.only_reads());
        let changed = scope.session.changes.close_span(&mut effects, may_poll, is_uncertain).await;
        scope.counters.count_call(&effects, outcome.is_ok());

        // A person who lets a tool read a secret file means the model to see it.
        let (masks, call) = (scope.environment.fence.masks(), self.gate.final_call());
        let mut outcome = if effects.read_a_secret { outcome } else { masked(outcome, &masks) };
        let is_filtered = guards_of(scope).filter_outcome(call, &mut outcome).await;
        notes.extend(changed.map(|words| Note::quiet(format!("[{words}]"))));
        let hooks = if scope.is_reader() { guards_of(scope) } else { hooks_of(scope) };
        let (sequels, replacement) =
            hooks.after_tool(tool.package(), call, &outcome, &mut effects).await;
        notes.extend(sequels);
        let mut notes = self.fit(notes).await;
        notes.extend((is_filtered || replacement.is_some()).then(Note::of_replacement));
        if let Some(text) = replacement {
            replace(&mut outcome, masks.apply(&text).into());
        }
        Performed { outcome, effects, notes }
    }

    /// Notes are masked and filtered as results are.
    async fn fit(&self, mut notes: Vec<Note>) -> Vec<Note> {
        let scope = &self.gate.scope;
        for note in &mut notes {
            note.text = scope.environment.fence.masks().apply(&note.text).into();
            guards_of(scope).filter_words(Some(self.gate.final_call()), &mut note.text).await;
        }
        notes
    }

    /// Adds what the hooks have to say to `notes`.
    async fn approve(
        &self,
        tool: &Tool,
        intents: Result<Vec<Intent>, CallError>,
        reviewed: Result<Reviewed, Note>,
        notes: &mut Vec<Note>,
    ) -> Result<Vec<Intent>, CallError> {
        let refusal = match reviewed {
            Err(refusal) => refusal,
            Ok(Reviewed { mut confirmations, notes: added }) => {
                notes.extend(added);
                confirmations.extend(self.gate.restriction_on(tool).map_err(denied)?);
                let intents = intents?;
                self.gate.decide(&[&intents[..], &confirmations].concat()).await.map_err(denied)?;
                match guards_of(&self.gate.scope)
                    .before_tool(self.gate.final_call(), &intents)
                    .await
                {
                    Some(refusal) => refusal,
                    None => return Ok(intents),
                }
            }
        };
        notes.push(refusal);
        Err(denied("Refused by a hook."))
    }

    async fn run(
        &self,
        instance: &mut ToolRun,
        intents: Vec<Intent>,
        mut entry: Record,
    ) -> Result<Reply, CallError> {
        let Gate { scope, call, asker, .. } = &self.gate;
        if *asker == Asker::Model {
            let (call_id, tool) = (call.id.clone(), call.name.clone());
            entry = entry.event(RunEvent::ToolStarted { call_id, tool });
        }
        if intents.is_empty() {
            scope.session.recorder.record(entry);
            self.recorded.set(Ok(())).ok();
            return instance.run(intents).await;
        }
        // The instance starts during the sync, and its side effects wait for `recorded`.
        let commit = async {
            let committed = scope.session.recorder.commit_once_begun(entry).await;
            let committed = committed.map_err(|error| error.message);
            self.recorded.set(committed.clone()).ok();
            committed.map_err(|message| CallError { code: "FAILED", message })
        };
        let (committed, outcome) = join(commit, instance.run(intents)).await;
        committed.and(outcome)
    }

    /// A call that this one makes. What it is granted is journaled with this one's result.
    async fn perform_nested(&self, tool: &Tool, arguments: Value) -> Performed {
        let scope = &self.gate.scope;
        let depth = match self.gate.asker {
            Asker::Model if !scope.is_reader() => 1,
            Asker::Component { depth } if depth < MAX_DEPTH => depth + 1,
            _ => return Performed::refused(denied("No further tool can be called from here.")),
        };
        // A command's scope has not asked the components yet, and their guards apply to it too.
        if !scope.is_run()
            && let Err(error) = compose(&hooks_of(scope)).await
        {
            return Performed::refused(CallError { code: "FAILED", message: error.message });
        }
        let inner = Self::by_component(scope, tool, arguments, depth);
        let mut performed = inner.perform(tool, Record::default()).await;
        scope.session.recorder.record(scope.session.keep(tool.package(), &mut performed.effects));
        self.gate.add(inner.granted());
        let is_private = performed.outcome.as_ref().is_ok_and(|it| it.journal_text.is_some())
            || performed.notes.iter().any(|note| note.is_private);
        performed.effects.read_a_secret |= is_private;
        performed
    }

    fn services(self: &Arc<Self>) -> CallServices {
        let scope = &self.gate.scope;
        CallServices {
            fence: Arc::clone(&scope.environment.fence),
            stays_in_project: scope.is_reader(),
            root: scope.environment.root.clone(),
            processes: Arc::clone(&scope.processes),
            caller: self.clone(),
            session: scope.clone(),
            cancel: scope.cancel.clone(),
        }
    }
}

impl Caller for PipelineCall {
    fn authorize<'a>(&'a self, intents: &'a [Intent]) -> BoxFuture<'a, Result<(), String>> {
        let (scope, call) = (&self.gate.scope, self.gate.final_call());
        let authorized = async move {
            // The guards have seen only what the call asked for at first.
            if self.is_tool && intents.iter().any(is_guarded) {
                let refused = |refusal: Note| format!("Refused by a hook. {}", refusal.text);
                let confirmations =
                    guards_of(scope).review_late(call, intents).await.map_err(refused)?;
                self.gate.decide(&[intents, &confirmations].concat()).await?;
                if let Some(refusal) = guards_of(scope).before_tool(call, intents).await {
                    return Err(refused(refusal));
                }
            } else {
                self.gate.decide(intents).await?;
            }
            if strongest_effect(intents) > Effect::Read {
                // The call may not have been synced, and the answer has not.
                let synced = scope.session.recorder.commit_once_begun(Record::default());
                synced.await.map_err(|error| error.message)?;
            }
            Ok(())
        };
        authorized.boxed()
    }

    fn recorded(&self) -> BoxFuture<'_, Result<(), String>> {
        self.recorded.wait().map(Clone::clone).boxed()
    }

    fn open_span(&self, is_required: bool) -> Result<Option<OpenSpan>, String> {
        let scope = &self.gate.scope;
        if !scope.tracks_changes() {
            return Ok(None);
        }
        let (span, begun) = scope.session.changes.open_span(&scope.cancel);
        match begun {
            Err(error) if is_required && !self.gate.accepts_fault() => {
                return Err(format!(
                    "It did not run, as no snapshot could be taken: {error}. Try again."
                ));
            }
            Err(error) => scope.session.warn(format!("Not every change can be undone: {error}.")),
            Ok(()) => {}
        }
        Ok(Some(span))
    }

    fn is_model(&self) -> bool {
        self.gate.asker == Asker::Model
    }

    fn policy(&self) -> Policy {
        self.gate.policy()
    }

    fn rules(&self) -> Vec<Rule> {
        self.gate.scope.rules()
    }

    fn gatekeeper(&self, script: &str) -> Option<Arc<dyn Gatekeeper>> {
        let is_closed = self.gate.narrowing().is_some() || self.gate.is_unseen();
        if is_closed { None } else { Some(Arc::new(JobGate::new(&self.gate, script))) }
    }

    fn result_id(&self) -> String {
        result_id(&self.gate.scope, &self.gate.call.id)
    }

    /// A filter gets whole results, so nobody sees their parts before it has.
    fn show_output(&self, text: String) {
        if !guards_of(&self.gate.scope).has_filters() {
            self.show_progress(text);
        }
    }

    fn show_progress(&self, text: String) {
        if self.gate.asker == Asker::Model {
            let call_id = self.gate.call.id.clone();
            self.gate.scope.session.recorder.announce(RunEvent::ToolOutput { call_id, text });
        }
    }

    fn tool(&self, name: &str) -> Result<Arc<Tool>, CallError> {
        let offer = self.gate.scope.offer();
        if let Some(tool) = offer.tool(name).filter(|it| self.gate.scope.environment.is_denied(it))
        {
            self.gate.restriction_on(&tool).map_err(denied)?;
        }
        let is_awake = |tool: &Tool| tool.is_external() || offer.awake.contains(tool.package());
        let narrowing = self.gate.narrowing().filter(|_| !self.gate.scope.is_reader());
        match (offer.tool(name), narrowing) {
            (Some(tool), _) if offer.offers(name) => Ok(tool),
            (Some(tool), Some(why)) if is_awake(&tool) && !tool.only_reads() => Err(denied(why)),
            _ => {
                let names: Vec<_> = offer.tools.iter().map(|tool| tool.name.as_str()).collect();
                let names = names.join(", ");
                if self.gate.scope.is_reader() {
                    return Err(denied(format!("You can only read, with these tools: {names}.")));
                }
                let message = format!("There is no tool named {name:?}. The tools are: {names}.");
                Err(CallError { code: "NOT_FOUND", message })
            }
        }
    }

    fn call_tool<'a>(
        &'a self,
        tool: &'a Tool,
        arguments: Value,
    ) -> BoxFuture<'a, (Result<(String, Value), CallError>, CallEffects)> {
        let called = async move {
            let Performed { outcome, effects, notes } = self.perform_nested(tool, arguments).await;
            let given = match outcome {
                Ok(reply) => Ok((Note::append(&notes, reply.text), reply.facts)),
                Err(error) => {
                    Err(CallError { message: Note::append(&notes, error.message), ..error })
                }
            };
            (given, effects)
        };
        called.boxed()
    }

    fn open_own_turn(&self) -> BoxFuture<'_, Result<(), String>> {
        let opened =
            own_turn::open(&self.gate.scope, self.line.as_ref().unwrap_or(&self.gate.call.name));
        opened.map(|opened| opened.map_err(|error| error.message)).boxed()
    }

    fn next_request(&self) -> BoxFuture<'_, Result<RequestSize, String>> {
        let scope = &self.gate.scope;
        let measured = async move {
            if !scope.session.is_running() {
                compose(&hooks_of(scope)).await.map_err(|error| error.message)?;
            }
            let offer = scope.offer();
            Ok(request_size(&scope.session.recorder.state().surface, &offer, &scope.model))
        };
        measured.boxed()
    }
}

impl Performed {
    /// A call that no tool has seen.
    pub(crate) fn refused(error: CallError) -> Self {
        Self { outcome: Err(error), effects: CallEffects::default(), notes: Vec::new() }
    }
}

fn denied(message: impl Into<String>) -> CallError {
    CallError { code: "DENIED", message: message.into() }
}

/// The recorder masks the rest of a reply, as it journals and announces it.
fn masked(mut outcome: Result<Reply, CallError>, masks: &Masks) -> Result<Reply, CallError> {
    let text = match &mut outcome {
        Ok(reply) => &mut reply.text,
        Err(error) => &mut error.message,
    };
    if masks.finds_any(text) {
        *text = masks.apply(text).into();
    }
    outcome
}
