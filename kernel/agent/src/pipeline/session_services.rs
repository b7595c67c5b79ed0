//! The session and its model, as components reach them.

use std::sync::Arc;

use clat_host::{AutoRunBudget, History, Person, Runs, Sample, Sampled, SessionServices, Tool};
use clat_journal::event::TitleSource;
use clat_journal::{Event, PastChange};
use clat_permission::{MASK_START, Policy};
use clat_process::KeptOutputs;
use clat_protocol::{
    Failure, FileChange, Form, HistoryEntry, HistoryEvent, Image, Item, ModelRole, RunEvent,
    SessionInfo, View,
};
use clat_snapshot::SessionSnapshots;
use clat_storage::{Picture, Preferences, local_date, now_ms};
use clat_worktree::Worktrees;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::filters::REPLACED;
use super::sampling;
use crate::context::{Layer, Plan};
use crate::recorder::Record;
use crate::scope::RunScope;
use crate::session::{kept_changes, titled};

/// What the journal has in place of the result of a call that has read a secret file, or has called
/// a tool whose own result is not saved.
pub(crate) const SECRET_NOT_SAVED: &str =
    "[This call read something private, so its result is not saved.]";
/// What all such texts in stored journals end with.
const NOT_SAVED: &str = "so its result is not saved.]";

/// Names a call's result by the seq of the reply that made the call, as servers reuse calls' ids.
pub(super) fn result_id(scope: &RunScope, call_id: &str) -> String {
    format!("{} {call_id}", scope.session.recorder.state().last_reply)
}

impl SessionServices for RunScope {
    fn value(&self, component: &str, key: &str) -> Option<String> {
        self.session.value(component, key)
    }

    fn reply_id(&self) -> u64 {
        self.session.recorder.state().last_reply
    }

    fn id(&self) -> String {
        self.session.recorder.header.id.clone()
    }

    fn is_shown_whole(&self, result_id: &str) -> bool {
        let Some((seq, call_id)) = result_id.split_once(' ') else { return false };
        let offer = self.offer();
        let state = self.session.recorder.state();
        let before_latest = state.surface.split(|node| node.seq == state.last_reply).next();
        let history = before_latest.unwrap_or_default();
        let plan = Plan::new(history, &offer, &self.model);

        let sent = history.iter().zip(&plan.items);
        let mut results = sent.skip_while(|(node, _)| Ok(node.seq) != seq.parse()).skip(1);
        let is_it =
            |item: &Item| matches!(item, Item::ToolResult { call_id: id, .. } if id == call_id);
        results.find(|(node, _)| is_it(&node.item)).is_some_and(|(node, item)| {
            let text = node.item.text();
            let is_changed = text.contains(MASK_START) || text.contains(REPLACED);
            item.text() == text
                && !is_changed
                && !text.lines().next().is_some_and(|it| it.ends_with(NOT_SAVED))
        })
    }

    fn context(&self) -> Value {
        let summary = &self.session.recorder.state().summary;
        let mut context = json!({
            "project": self.environment.project,
            "session_id": self.session.recorder.header.id,
            "title": summary.title,
            "mode": summary.mode.unwrap_or_default(),
            "model": self.model.info().model,
            "turn": summary.position.turn,
            "date": local_date(now_ms()),
            "usage": summary.usage,
        });
        if let Some(delegation) = &self.delegation {
            context["parent"] = delegation.parent.session.id().into();
        }
        if let Some(name) = &self.environment.worktree {
            context["worktree"] = name.as_str().into();
            context["main_project"] = self.environment.main_project.as_str().into();
        }
        context
    }

    fn policy(&self) -> Policy {
        self.own_policy()
    }

    fn worktrees(&self) -> (&Worktrees, Option<&str>) {
        (&self.environment.worktrees, self.environment.worktree.as_deref())
    }

    fn add_layer(&self, component: &str, name: String, text: String) -> Result<(), String> {
        let offer = self.offer();
        let texts = offer.current_texts(&name).into_iter().chain([text.as_str()]);
        if texts.map(|text| self.model.count_tokens(text)).sum::<u64>() > self.model.window() / 3 {
            return Err("Such layers would fill more than a third of the model's window.".into());
        }
        self.add_layers(vec![Layer::current(component, name, text)]);
        Ok(())
    }

    fn server_tools(&self) -> Vec<Arc<Tool>> {
        let (mut tools, _) = self.environment.servers.offer();
        let is_given = |tool: &Tool| {
            self.delegation.as_ref().is_none_or(|it| it.tools.contains(&tool.spec.name))
        };
        tools.retain(|tool| is_given(tool) && !self.environment.is_denied(tool));
        tools
    }

    fn title(&self) -> Option<String> {
        self.session.recorder.state().summary.title.clone()
    }

    fn set_title(&self, component: &str, title: &str) {
        self.session.recorder.record_from(|state| {
            let mut entries = state.transcript.entries().iter();
            match entries.find(|entry| matches!(entry.event, HistoryEvent::UserMessage { .. })) {
                Some(prompt) if !state.is_named_by_user => titled(
                    title,
                    TitleSource::Provider { provider: component.into() },
                    vec![prompt.seq],
                ),
                _ => Record::default(),
            }
        });
    }

    fn context_tokens(&self, role: Option<ModelRole>) -> u64 {
        let helper = role.and_then(|role| self.helper(role));
        helper.as_ref().unwrap_or(&self.model).window()
    }

    fn count_tokens(&self, text: &str) -> u64 {
        self.model.count_tokens(text)
    }

    fn sample<'a>(
        &'a self,
        component: &'a str,
        sample: Sample,
    ) -> BoxFuture<'a, Result<Sampled, Failure>> {
        sampling::sample(self, component, sample).boxed()
    }

    fn admit_image(&self, name: &str, bytes: &[u8]) -> Result<Image, String> {
        let picture = Picture::from_bytes(name, bytes).map_err(|error| format!("{error}."))?;
        self.session
            .attachments
            .publish([&picture])
            .map_err(|error| format!("Failed: {error}."))?;
        self.model.lessons().retry_image(&picture.image);
        Ok(picture.image)
    }

    fn image(&self, id: &str) -> Option<Image> {
        let image = self.session.recorder.state().images.get(id).cloned();
        image.inspect(|image| self.model.lessons().retry_image(image))
    }
}

impl History for RunScope {
    fn prompts(&self) -> Vec<(u32, String)> {
        self.session.recorder.state().transcript.prompts()
    }

    fn sessions(&self) -> Result<Vec<SessionInfo>, String> {
        let listed = self.environment.sessions.list(Some(&self.environment.main_project));
        Ok(listed.map_err(|error| error.to_string())?.into_iter().map(|(_, info)| info).collect())
    }

    fn saved_transcript(&self, session: &str) -> Result<Vec<HistoryEntry>, String> {
        let project = &self.environment.main_project;
        let place = self.environment.sessions.find(project, session);
        let read = place.and_then(|place| place.read_to_damage());
        let (header, state, _) = read.map_err(|error| format!("{error}."))?;
        if header.cwd.as_ref() != Some(project) {
            return Err(format!("{session} is no session of this project."));
        }
        Ok(state.transcript.entries().to_vec())
    }

    fn kept_outputs(&self) -> (&KeptOutputs, bool) {
        let may_save = self.preferences.keep_command_output && self.session.recorder.has_turns();
        // What is saved there would be on the disk before any filter had seen it.
        (&self.session.outputs, may_save && self.top().awake_hooks("filter_result").is_empty())
    }

    fn changes(&self, component: &str) -> Vec<(u32, bool, FileChange)> {
        let change = |past: &PastChange| (past.turn, past.package == component, past.file.clone());
        self.session.recorder.state().changes.iter().map(change).collect()
    }

    fn former_mode(&self, path: &str, revision: &str) -> Option<u32> {
        let state = self.session.recorder.state();
        let files = state.changes.iter().map(|past| &past.file);
        let own: Vec<_> = files.filter(|file| file.path == path).collect();
        let last_held = own.iter().rposition(|file| file.before.as_deref() == Some(revision))?;
        // An undo may go back past edits that came before the removal.
        own[last_held..].iter().find_map(|file| file.states().0.version()?.permissions)
    }

    fn snapshots(&self) -> &SessionSnapshots {
        &self.session.changes.snapshots
    }

    fn before_commit(&self, versions: &[&[u8]]) -> Result<(), String> {
        // What a job has done to a file so far comes first in the journal.
        self.session.changes.flush_blocking();
        // With no turn there is no folder yet, and nothing to go back to.
        if versions.is_empty() || !self.session.recorder.has_turns() {
            return Ok(());
        }
        self.snapshots().keep(versions).map(drop).map_err(|error| error.to_string())
    }

    fn take_turn_to_merge(&self) -> BoxFuture<'_, tokio::sync::MutexGuard<'_, ()>> {
        self.session.merge_lock.lock().boxed()
    }

    fn commit_changes(
        &self,
        component: &str,
        changes: Vec<FileChange>,
    ) -> BoxFuture<'_, Result<(), String>> {
        let committed = self.session.recorder.commit(kept_changes(component, changes));
        committed.map(|committed| committed.map_err(|error| error.message)).boxed()
    }

    fn latest_event(&self, tag: &str) -> Option<Value> {
        self.session.recorder.state().shared.get(tag).cloned()
    }

    fn check_event(&self, tag: &str, data: &Value, in_call: bool) -> Result<(), String> {
        Event::shared(tag, data.clone(), in_call && self.session.recorder.state().is_in_turn())
            .map(drop)
    }
}

impl Person for RunScope {
    fn can_approve(&self) -> bool {
        self.environment.client.can_approve
    }

    fn has_spoken(&self) -> BoxFuture<'_, ()> {
        self.session.queue.until_waiting().boxed()
    }

    fn ask(&self, form: Form) -> BoxFuture<'_, Result<Option<Vec<String>>, String>> {
        let asked = async {
            let nobody = || String::from("Nobody can be asked in this run.");
            if !self.environment.client.can_fill_forms || self.is_reader() {
                return Err(nobody());
            }
            // Forms do not pass the recorder, and what was shown for this one must come first.
            let synced = self.session.recorder.commit_once_begun(Record::default()).await;
            synced.map_err(|error| error.message)?;
            let mut form = Form { is_for_command: !self.is_run(), ..form };
            if let Some(delegation) = &self.delegation {
                form.title = format!("{}: {}", delegation.label, form.title);
            }
            self.top().session.questions.ask(form).await.map_err(|_| nobody())
        };
        asked.boxed()
    }

    fn show(&self, view: View) {
        let is_saved =
            self.preferences.keep_command_output || !matches!(view, View::Terminal { .. });
        let (record, event) = (Record::default(), RunEvent::ViewShown { view });
        self.session.recorder.record(if is_saved {
            record.shown(event)
        } else {
            record.event(event)
        });
    }

    fn warn(&self, message: String) {
        self.session.warn(message);
    }
}

impl Runs for RunScope {
    fn is_running(&self) -> bool {
        self.session.is_running()
    }

    fn is_narrowed(&self) -> bool {
        self.is_running() && self.offer().narrowing.is_some()
    }

    fn auto_run_owner(&self) -> Option<&str> {
        self.work.auto_run().map(|auto_run| auto_run.owner.as_str())
    }

    fn auto_run_ceilings(&self) -> AutoRunBudget {
        let Preferences { lease_rounds, lease_tokens, lease_seconds, lease_setbacks, .. } =
            self.preferences;
        AutoRunBudget {
            rounds: lease_rounds,
            tokens: lease_tokens,
            seconds: lease_seconds,
            setbacks: lease_setbacks,
        }
    }
}
