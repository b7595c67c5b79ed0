//! The hooks that have a word for the model between two of its requests.

use std::collections::BTreeMap;

use clat_host::Hook;
use clat_journal::Event;
use clat_journal::message::{Message, Source};
use clat_protocol::Effect;
use serde_json::{Value, json};

use super::hooks::{Hooks, Note};
use crate::recorder::Record;

const MAX_CONTINUATIONS: u32 = 32;

/// How often each component has had one turn go on.
#[derive(Default)]
pub(crate) struct Continuations(BTreeMap<String, u32>);

impl Hooks<'_> {
    pub(crate) async fn jobs_ended(&self) -> Record {
        let mut record = Record::default();
        for hook in self.awake("jobs_ended") {
            let jobs = self.scope.session.processes.take_ended(&hook.manifest().id);
            if !jobs.is_empty() {
                let remark = self.remark(hook, Effect::Execute, &json!({ "jobs": jobs })).await;
                record = record.then(remark.unwrap_or_default());
            }
        }
        record
    }

    pub(crate) async fn children_ended(&self) -> Record {
        let mut record = Record::default();
        for hook in self.awake("children_ended") {
            if self.scope.children.has_report(&hook.manifest().id) {
                let remark = self.remark(hook, Effect::Execute, &json!({})).await;
                record = record.then(remark.unwrap_or_default());
            }
        }
        record
    }

    pub(crate) async fn after_compaction(&self) -> Record {
        let mut record = Record::default();
        for hook in self.awake("after_compaction") {
            let remark = self.remark(hook, Effect::Execute, &json!({})).await;
            record = record.then(remark.unwrap_or_default());
        }
        record
    }

    /// The word of the first component that has the turn go on.
    pub(crate) async fn before_finish(
        &self,
        answer: &str,
        so_far: &mut Continuations,
    ) -> Option<Record> {
        for hook in self.awake("before_finish") {
            let count = so_far.0.entry(hook.manifest().id.clone()).or_default();
            if !hook.manifest().capabilities.continue_turn || *count == MAX_CONTINUATIONS {
                continue;
            }
            let event = json!({
                "continued": *count,
                "answer": answer,
                "is_leased": self.scope.work.auto_run().is_some(),
                "actions": self.scope.counters.actions(),
            });
            if let Some(record) = self.remark(hook, Effect::Execute, &event).await {
                *count += 1;
                return Some(record);
            } else if self.scope.session.queue.has_waiting() {
                break;
            }
        }
        None
    }

    pub(super) async fn remark(
        &self,
        hook: &Hook,
        ceiling: Effect,
        event: &Value,
    ) -> Option<Record> {
        let (text, _) = self.act::<Option<String>>(hook, ceiling, event).await;
        Some(self.message_of(hook, self.or_warn(text)??).await)
    }

    pub(super) async fn message_of(&self, hook: &Hook, text: String) -> Record {
        let mut text = self.scope.environment.fence.masks().apply(&text).into_owned();
        self.guards().filter_words(None, &mut text).await;
        let may_quote_output = hook.manifest().capabilities.process;
        let is_private = may_quote_output && !self.scope.preferences.keep_command_output;
        let note = Note { is_private, ..Note::quiet(text) };
        let message = |text| {
            let plugin = hook.manifest().id.clone();
            Event::UserMessage(Message::user(text, Source::Plugin { plugin, compaction_id: None }))
        };
        Record::default().private_entry(message(note.for_journal()), message(&note.text))
    }
}
