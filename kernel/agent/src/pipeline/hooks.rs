//! The moments at which components are called without being asked for.

use std::sync::Arc;

use clat_host::{Call, CallEffects, CallError, CallServices, Hook, Reply, SlashCommand};
use clat_permission::{Change, Intent};
use clat_protocol::{CommandSpec, Effect, ToolCall};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::gate::Asker;
use crate::context::Layer;
use crate::recorder::Record;
use crate::scope::RunScope;
use crate::session::kept_changes;

pub(crate) struct Hooks<'a> {
    pub(super) scope: &'a Arc<RunScope>,
    services: MakeServices,
}

/// A hook's own intents take the pipeline that has called it, which this module may not import.
type MakeServices = fn(&Arc<RunScope>, &str, Asker) -> CallServices;

/// What a hook has to say to the model.
#[derive(Deserialize)]
pub(crate) struct Note {
    pub(crate) text: String,
    #[serde(default)]
    pub(crate) is_quiet: bool,
    /// It may hold what a command printed, which the journal does not keep.
    #[serde(skip)]
    pub(crate) is_private: bool,
}

/// What an `after_tool` hook returns.
#[derive(Deserialize)]
struct Sequel {
    #[serde(flatten)]
    note: Note,
    output: Option<String>,
}

impl Note {
    pub(super) fn shown(text: String) -> Self {
        Self { text, is_quiet: false, is_private: false }
    }

    pub(super) fn quiet(text: String) -> Self {
        Self { is_quiet: true, ..Self::shown(text) }
    }

    pub(crate) fn append(notes: &[Self], text: String) -> String {
        notes.iter().fold(text, |text, note| text + "\n\n" + &note.text)
    }

    pub(crate) fn for_journal(&self) -> &str {
        if self.is_private { "[What a command printed here is not saved.]" } else { &self.text }
    }
}

impl<'a> Hooks<'a> {
    pub(super) fn new(scope: &'a Arc<RunScope>, services: MakeServices) -> Self {
        Self { scope, services }
    }

    /// A child's calls are guarded by the hooks of the user's session, in the user's checkout.
    pub(super) fn guards(&self) -> Self {
        Self::new(self.scope.delegation.as_ref().map_or(self.scope, |it| &it.guard), self.services)
    }

    /// The first refusal wins, and a hook that fails refuses.
    pub(super) async fn before_tool(&self, call: &ToolCall, intents: &[Intent]) -> Option<Note> {
        for hook in self.awake("before_tool") {
            let event = self.call_event(call, intents);
            let (outcome, effects) =
                self.act::<IgnoredAny>(hook, Effect::ExternalRead, &event).await;
            if let Err(error) = outcome {
                return Some(self.refusal(error, &effects));
            }
        }
        None
    }

    pub(super) fn call_event(&self, call: &ToolCall, intents: &[Intent]) -> Value {
        json!({
            "id": call.id,
            "tool": call.name,
            "arguments": call.arguments,
            "commands": Vec::from_iter(intents.iter().filter_map(script_of)),
            "writes": Vec::from_iter(intents.iter().flat_map(paths_of)),
            "tools": Vec::from_iter(self.scope.offer().known_tools.iter().map(|tool| &tool.spec.name)),
        })
    }

    pub(super) fn refusal(&self, error: CallError, effects: &CallEffects) -> Note {
        Note { is_private: self.is_private(effects), ..Note::shown(error.message) }
    }

    /// Returns the notes, and the text that is to take the result's place.
    pub(super) async fn after_tool(
        &self,
        package: &str,
        call: &ToolCall,
        outcome: &Result<Reply, CallError>,
        effects: &mut CallEffects,
    ) -> (Vec<Note>, Option<String>) {
        let (mut notes, mut replaced, session) = (Vec::new(), None, &self.scope.session);
        let written = effects.changes.iter().filter(|it| it.after.is_some() && !it.observed);
        let written: Vec<_> = written.map(|change| change.path.clone()).collect();
        for hook in self.awake("after_tool") {
            let output = outcome.as_ref().map_or_else(|error| &error.message, |reply| &reply.text);
            let output = replaced.as_ref().unwrap_or(output);
            let event = json!({
                "id": call.id,
                "tool": call.name,
                "arguments": call.arguments,
                "commands": effects.scripts,
                "output": if effects.read_a_secret { "" } else { output },
                "is_error": outcome.is_err(),
                "changed": written,
            });
            let _alone = self.scope.hook_lock.lock().await;
            let (note, mut of_hook) =
                self.call::<Option<Sequel>>(hook, Effect::Execute, &event).await;
            // What a formatter makes of a change has to follow that change in the journal.
            if !of_hook.changes.is_empty() {
                session
                    .recorder
                    .record(kept_changes(package, std::mem::take(&mut effects.changes)));
            }
            self.journal(hook, &mut of_hook);
            if let Some(Some(Sequel { note, output })) = self.or_warn(note) {
                replaced =
                    output.filter(|_| hook.manifest().capabilities.filter_results).or(replaced);
                let note = Note { is_private: self.is_private(&of_hook), ..note };
                notes.extend(Some(note).filter(|note| !note.text.is_empty()));
            }
            effects.diffs.extend(of_hook.diffs);
        }
        (notes, replaced)
    }

    /// The prompt of another turn, or an error, from the component that has the run go on by itself.
    pub(crate) async fn turn_end(&self, event: &Value) -> Result<Option<Note>, CallError> {
        // That one comes last, so that it judges what the others have left.
        let owner = self.scope.work.auto_run().map(|auto_run| &auto_run.owner);
        let (own, others): (Vec<_>, Vec<_>) =
            self.awake("turn_end").into_iter().partition(|hook| owner == Some(&hook.manifest().id));
        // The end of a child's turn is not the end of the user's.
        for hook in others.into_iter().filter(|_| self.scope.delegation.is_none()) {
            let (outcome, _) = self.act::<IgnoredAny>(hook, Effect::Execute, event).await;
            self.or_warn(outcome);
        }
        let Some(hook) = own.first() else { return Ok(None) };
        let (prompt, effects) = self.act::<Option<String>>(hook, Effect::Execute, event).await;
        let is_private = self.is_private(&effects);
        let Some(mut text) = prompt? else { return Ok(None) };
        self.guards().filter_words(None, &mut text).await;
        Ok(Some(Note { is_private, ..Note::quiet(text) }))
    }

    /// Nobody is waiting for these, so only a fault in a component is news.
    pub(super) async fn after_turn(&self, event: &Value) {
        let session = &self.scope.session;
        for hook in self.awake("after_turn") {
            if self.scope.cancel.is_cancelled() {
                return;
            }
            match self.read::<IgnoredAny>(hook, event).await {
                (Err(error), _) if error.code == "STOPPED" => {
                    session.recorder.notify(error.message)
                }
                (outcome, mut effects) => {
                    if let Err(CallError { code, .. }) = outcome {
                        tracing::debug!(package = hook.manifest().id, code, "after_turn failed");
                    }
                    session.recorder.record(session.keep(&hook.manifest().id, &mut effects));
                }
            }
        }
    }

    /// What the model has to be told of the folders and files that it has just come to.
    pub(crate) async fn after_visits(&self) -> Record {
        let visits = self.scope.counters.take_new_visits();
        let moments =
            [("in_folders", "folders", visits.folders), ("in_files", "files", visits.files)];
        let (mut record, mut has_news) = (Record::default(), false);
        for (name, key, paths) in moments.into_iter().filter(|(.., paths)| !paths.is_empty()) {
            for hook in self.awake(name) {
                let id = &hook.manifest().id;
                let (layers, mut effects) =
                    self.read::<Vec<Layer>>(hook, &json!({ key: paths })).await;
                let layers = self.or_warn(layers).unwrap_or_default();
                self.scope
                    .add_layers(layers.into_iter().map(|layer| layer.adopted_by(id)).collect());
                record = record.then(self.scope.session.keep(id, &mut effects));
                has_news = true;
            }
        }
        if has_news { record.then(self.scope.untold_layers()) } else { record }
    }

    pub(super) async fn list_commands(&self) -> Vec<SlashCommand> {
        let mut commands = Vec::new();
        let hooks: Vec<_> = self.scope.environment.host.hooks("list_commands").collect();
        for hook in hooks {
            let (specs, _) = self.read::<Vec<CommandSpec>>(hook, &json!({})).await;
            let specs = self.or_warn(specs).unwrap_or_default();
            commands.extend(specs.into_iter().map(|spec| hook.command(spec)));
        }
        commands
    }

    /// Calls a hook that may only read, and asks nobody.
    pub(super) async fn read<T: DeserializeOwned>(
        &self,
        hook: &Hook,
        event: &Value,
    ) -> (Result<T, CallError>, CallEffects) {
        let services = (self.services)(self.scope, "", Asker::Background);
        Call::hook(hook, Effect::Read, event, services).await
    }

    /// Calls a hook that may have effects up to `ceiling`, and journals what it leaves.
    pub(super) async fn act<T: DeserializeOwned>(
        &self,
        hook: &Hook,
        ceiling: Effect,
        event: &Value,
    ) -> (Result<T, CallError>, CallEffects) {
        let _alone = self.scope.hook_lock.lock().await;
        let (outcome, mut effects) = self.call(hook, ceiling, event).await;
        self.journal(hook, &mut effects);
        (outcome, effects)
    }

    async fn call<T: DeserializeOwned>(
        &self,
        hook: &Hook,
        ceiling: Effect,
        event: &Value,
    ) -> (Result<T, CallError>, CallEffects) {
        let services =
            (self.services)(self.scope, &hook.manifest().id, Asker::Component { depth: 0 });
        let (outcome, mut effects) = Call::hook(hook, ceiling, event, services).await;
        self.scope.session.changes.close_span(&mut effects, false, false).await;
        (outcome, effects)
    }

    fn journal(&self, hook: &Hook, effects: &mut CallEffects) {
        let session = &self.scope.session;
        self.scope.counters.count_hook(effects);
        session.recorder.record(session.keep(&hook.manifest().id, effects));
        for commit in effects.landed.drain(..) {
            if session.recorder.has_turns() {
                session.recorder.record_holding(Record::default(), commit);
            }
        }
    }

    pub(super) fn awake(&self, name: &'static str) -> Vec<&'a Hook> {
        self.scope.awake_hooks(name)
    }

    fn is_private(&self, effects: &CallEffects) -> bool {
        effects.started_a_job && !self.scope.preferences.keep_command_output
    }

    pub(super) fn or_warn<T>(&self, outcome: Result<T, CallError>) -> Option<T> {
        match outcome {
            Ok(value) => return Some(value),
            Err(_) if self.scope.cancel.is_cancelled() => {}
            Err(error) => self.scope.session.warn(error.message),
        }
        None
    }
}

/// Whether a guard has to hear of it, whichever tool has asked for it.
pub(super) fn is_guarded(intent: &Intent) -> bool {
    script_of(intent).is_some() || !paths_of(intent).is_empty()
}

fn script_of(intent: &Intent) -> Option<&str> {
    match intent {
        Intent::Run(command) => Some(&command.script),
        Intent::Type(input) => Some(&input.text),
        _ => None,
    }
}

fn paths_of(intent: &Intent) -> Vec<&str> {
    let Intent::Commit(changes) = intent else { return Vec::new() };
    changes.iter().flat_map(Change::places).map(|place| place.shown.as_str()).collect()
}
