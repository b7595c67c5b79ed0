//! A tool that can be offered to the model: a component's, or that of a program outside.

use std::collections::BTreeMap;
use std::sync::Arc;

use clat_permission::Outside;
use clat_protocol::{Caption, Effect, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::host::Component;
use crate::{CallError, Capabilities, ExternalCall, Reply, ToolDescription};

pub struct Tool {
    pub spec: ToolSpec,
    /// The strongest effect that the host lets it have, or that its server says it has.
    pub effect: Effect,
    pub needs_vision: bool,
    runs_together: bool,
    /// The way of editing files that it belongs to.
    pub editor: Option<String>,
    journal_limits: BTreeMap<String, usize>,
    pub(crate) source: Source,
}

pub(crate) enum Source {
    Component(Arc<Component>),
    External(Arc<dyn External>),
}

/// A tool whose work the kernel cannot see. It can only decide whether the call is made.
pub trait External: Send + Sync {
    fn facts(&self) -> &Outside;

    fn own_name(&self) -> &str;

    /// What it may borrow.
    fn capabilities(&self) -> &Capabilities;

    fn call<'a>(
        &'a self,
        arguments: Value,
        external: ExternalCall<'a>,
    ) -> BoxFuture<'a, Result<Reply, CallError>>;
}

impl Tool {
    pub fn external(spec: ToolSpec, tool: Arc<dyn External>) -> Self {
        let (effect, journal_limits) = (tool.facts().effect, BTreeMap::new());
        let source = Source::External(tool);
        let (needs_vision, runs_together) = (false, false);
        Self { spec, effect, needs_vision, runs_together, editor: None, journal_limits, source }
    }

    pub(crate) fn of(component: &Arc<Component>, described: ToolDescription) -> Self {
        let ToolDescription { spec, effect, needs_vision, runs_together, editor, journal_limits } =
            described;
        let source = Source::Component(Arc::clone(component));
        Self { spec, effect, needs_vision, runs_together, editor, journal_limits, source }
    }

    /// Its component's id, or its server's name.
    pub fn package(&self) -> &str {
        match &self.source {
            Source::Component(component) => &component.manifest.id,
            Source::External(tool) => &tool.facts().server,
        }
    }

    /// What its package calls it.
    pub fn own_name(&self) -> &str {
        match &self.source {
            Source::Component(_) => &self.spec.name,
            Source::External(tool) => tool.own_name(),
        }
    }

    /// Its name, and then what other agents call it.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.spec.name].into_iter().chain(self.other_names()).map(String::as_str)
    }

    fn other_names(&self) -> &[String] {
        let Source::Component(component) = &self.source else { return &[] };
        component.manifest.known_as.get(&self.spec.name).map_or(&[], Vec::as_slice)
    }

    /// None if its manifest has no words for such a call.
    pub(crate) fn caption(&self, arguments: &Value) -> Option<Caption> {
        let Source::Component(component) = &self.source else { return None };
        component.manifest.captions.get(&self.spec.name)?.iter().find_map(|it| it.fill(arguments))
    }

    pub fn is_external(&self) -> bool {
        matches!(self.source, Source::External(_))
    }

    pub fn only_reads(&self) -> bool {
        self.effect <= Effect::Read
    }

    /// Whether neighbouring calls of one reply may run at once.
    pub fn runs_together(&self) -> bool {
        self.runs_together || self.only_reads()
    }

    /// A command does not count, since it can be confined to reading.
    pub fn is_for_changes(&self) -> bool {
        match &self.source {
            Source::Component(_) => {
                matches!(self.effect, Effect::Write | Effect::SessionWrite | Effect::Destructive)
            }
            Source::External(tool) => !tool.facts().only_reads,
        }
    }

    /// The arguments as the journal may keep them. One that the schema lacks may be an alias of
    /// any other, or a slip for it, so it gets the lowest limit.
    pub fn arguments_for_journal(&self, arguments: &Value) -> Value {
        let mut kept = arguments.clone();
        for (name, value) in arguments.as_object().into_iter().flatten() {
            let is_stray =
                self.spec.parameters["properties"].get(name).is_none() && value.is_string();
            let lowest = self.journal_limits.values().min().filter(|_| is_stray);
            let Some(&limit) = self.journal_limits.get(name).or(lowest) else { continue };
            let bytes = value.as_str().map_or_else(|| value.to_string().len(), str::len);
            if let Some(fields) = kept.as_object_mut().filter(|_| bytes > limit && !value.is_null())
            {
                fields.shift_remove(name);
                fields.insert(format!("{name}_bytes"), bytes.into());
                fields.insert("redacted".into(), true.into());
            }
        }
        kept
    }
}
