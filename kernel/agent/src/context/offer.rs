//! What a run puts before the model besides the history: instructions and tools. The same value
//! shapes the request, the journal's header and what calls may do.

use std::collections::BTreeSet;
use std::sync::Arc;

use clat_host::Tool;
use clat_journal::message::Message;
use clat_journal::{Node, State};
use clat_permission::Masks;
use clat_protocol::{Effect, ModelInfo, ToolCall, ToolSpec};
use serde_json::{Map, Value};

use super::estimate;
use super::layers::{self, Kind, Layer};
use crate::environment::Environment;

#[derive(Clone)]
pub(crate) struct Offer {
    pub(crate) skipped: BTreeSet<(String, String)>,
    pub(crate) system: Arc<str>,
    pub(crate) tools: Arc<[ToolSpec]>,
    /// The names of those that the model is not told of but may call, such as an editor that it
    /// was not trained on.
    unlisted: Vec<String>,
    /// The tool through which it calls those that are deferred.
    forwarder: Option<String>,
    /// The names of those that the model has no room for, which are the last of the MCP servers'.
    pub(crate) excess_tools: Vec<String>,
    /// Every tool that there is, on offer or not. Those of MCP servers are as the run found them.
    pub(crate) known_tools: Vec<Arc<Tool>>,
    pub(super) layers: Vec<Layer>,
    /// The components whose tools and hooks are in play.
    pub(crate) awake: BTreeSet<String>,
    pub(crate) narrowing: Option<Narrowing>,
    /// The raw tokens of the system text, and of the tools.
    pub(super) raw_tokens: [u64; 2],
}

/// A component's word that the run can only read.
#[derive(Clone)]
pub(crate) struct Narrowing {
    /// The component, whose own tools stay on offer.
    pub(crate) by: String,
    /// What the model is told of a call that is refused for it.
    pub(crate) why: String,
}

impl Narrowing {
    /// No component can lift it.
    pub(crate) fn of_reader() -> Self {
        Self { by: String::new(), why: "You can only read, and so can your commands.".into() }
    }
}

/// A component's word that some tools of MCP servers are not to be listed. Most providers let a
/// model call only what is listed, and a change to that list would cost their cache. So the model
/// calls these through one tool that stays.
pub(crate) struct Deferral {
    pub(crate) tools: BTreeSet<String>,
    pub(crate) forwarder: String,
}

/// What the components and the MCP servers have contributed.
#[derive(Default)]
pub(crate) struct OfferParts {
    pub(crate) awake: BTreeSet<String>,
    pub(crate) server_tools: Vec<Arc<Tool>>,
    pub(crate) layers: Vec<Layer>,
    pub(crate) narrowing: Option<Narrowing>,
    pub(crate) deferral: Option<Deferral>,
    /// The names of the tools that are listed only if the run is narrowed.
    pub(crate) only_when_narrowed: Vec<String>,
    /// The hooks that are not called in this run, each by its package and its name.
    pub(crate) skipped: BTreeSet<(String, String)>,
    /// For a child, the names of the only tools that it may have.
    pub(crate) allowed: Option<BTreeSet<String>>,
}

impl Offer {
    pub(crate) fn new(
        environment: &Environment,
        state: &State,
        model: &ModelInfo,
        OfferParts {
            awake,
            server_tools,
            mut layers,
            narrowing,
            deferral,
            only_when_narrowed,
            skipped,
            allowed,
        }: OfferParts,
    ) -> Self {
        let masks = environment.fence.masks();
        for layer in &mut layers {
            layer.mask(&masks);
        }
        let system = system_text(environment.base_prompt(), state, &layers);
        let is_offered = |tool: &&Arc<Tool>| {
            let is_own =
                |by| !tool.is_external() && by == tool.package() && tool.effect < Effect::Write;
            (tool.is_external() || awake.contains(tool.package()))
                && !environment.is_denied(tool)
                && allowed.as_ref().is_none_or(|names| names.contains(&tool.spec.name))
                && (model.images == Some(true) || !tool.needs_vision)
                && narrowing.as_ref().is_none_or(|it| !tool.is_for_changes() || is_own(&it.by))
        };
        let known_tools = [environment.host.tools(), &server_tools].concat();
        let mut usable: Vec<_> = known_tools.iter().filter(is_offered).collect();
        // If no tool edits in the model's own way, it has to make do with the others.
        let editor = model
            .editor
            .filter(|&editor| usable.iter().any(|tool| tool.editor.as_deref() == Some(editor)));
        let deferral =
            deferral.filter(|it| usable.iter().any(|tool| tool.spec.name == it.forwarder));
        let is_unlisted = |tool: &mut &Arc<Tool>| {
            tool.editor.as_deref().zip(editor).is_some_and(|(its, models)| its != models)
                || (narrowing.is_none() && only_when_narrowed.contains(&tool.spec.name))
                || (tool.is_external()
                    && deferral.as_ref().is_some_and(|it| it.tools.contains(&tool.spec.name)))
        };
        let unlisted = usable.extract_if(.., is_unlisted).map(|it| it.spec.name.clone()).collect();
        let mut offered = usable.into_iter().map(|tool| tool.spec.clone());
        let tools: Arc<[_]> =
            offered.by_ref().take(model.max_tools.unwrap_or(usize::MAX)).collect();
        let excess_tools = offered.map(|tool| tool.name).collect();
        let raw_tokens = [estimate::text(&system), estimate::tools(&tools)];
        Self {
            system,
            tools,
            unlisted,
            forwarder: deferral.map(|deferral| deferral.forwarder),
            excess_tools,
            known_tools,
            layers,
            awake,
            skipped,
            narrowing,
            raw_tokens,
        }
    }

    /// With no component asked, as an estimate until there has been a run.
    pub(crate) fn bare(environment: &Environment, state: &State, model: &ModelInfo) -> Self {
        let always = environment.host.manifests().filter(|manifest| manifest.wakes_on.is_none());
        let awake = always.map(|manifest| manifest.id.clone()).collect();
        Self::new(environment, state, model, OfferParts { awake, ..OfferParts::default() })
    }

    /// A child that only reads gets its own instructions, and the named tools.
    pub(crate) fn for_reader(&self, instructions: &str, names: &BTreeSet<String>) -> Self {
        let named: Vec<_> = names.iter().filter_map(|name| self.tool(name)).collect();
        let tools: Arc<[_]> = named.iter().map(|tool| tool.spec.clone()).collect();
        Self {
            system: instructions.into(),
            raw_tokens: [estimate::text(instructions), estimate::tools(&tools)],
            tools,
            unlisted: Vec::new(),
            layers: Vec::new(),
            awake: named.iter().map(|tool| tool.package().into()).collect(),
            narrowing: Some(Narrowing::of_reader()),
            ..self.clone()
        }
    }

    /// Whether the model may call it.
    pub(crate) fn offers(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name) || self.unlisted.iter().any(|it| it == name)
    }

    /// The call that a call of the forwarder stands for. None if it names no tool, or has no
    /// arguments that could be used, which the forwarder itself then explains.
    pub(crate) fn forwarded(&self, call: &ToolCall) -> Option<ToolCall> {
        self.forwarder.as_ref().filter(|forwarder| **forwarder == call.name)?;
        let name = self.tool(call.arguments["name"].as_str()?)?.spec.name.clone();
        let arguments: Map<String, Value> = match &call.arguments["arguments"] {
            Value::Null => Map::new(),
            Value::String(text) => serde_json::from_str(text).ok()?,
            fields => fields.as_object()?.clone(),
        };
        Some(ToolCall { id: call.id.clone(), name, arguments: arguments.into() })
    }

    /// The texts of the layers that hold for now, but for the one with this name.
    pub(crate) fn current_texts(&self, except: &str) -> Vec<&str> {
        let current = self.layers.iter().filter(|it| it.kind == Kind::Current && it.name != except);
        current.map(|layer| layer.text.as_str()).filter(|text| !text.is_empty()).collect()
    }

    /// It need not be on offer.
    pub(crate) fn tool(&self, name: &str) -> Option<Arc<Tool>> {
        self.known_tools.iter().find(|tool| tool.spec.name == name).cloned()
    }

    /// Each takes the place of a layer with its name.
    pub(crate) fn add_layers(&mut self, added: Vec<Layer>, masks: &Masks) {
        for mut layer in added {
            layer.mask(masks);
            self.layers.retain(|held| held.name != layer.name);
            self.layers.push(layer);
        }
    }

    /// The messages that bring a model with this history up to date on the layers.
    pub(crate) fn untold(&self, history: &[Node]) -> Vec<Message> {
        layers::untold(&self.layers, &self.system, history)
    }
}

/// A session keeps the text of its first request, so that a provider's cache lasts.
fn system_text(base: String, state: &State, layers: &[Layer]) -> Arc<str> {
    let earlier = state.header.as_ref().map(|header| header.system.as_str());
    if let Some(system) = earlier.filter(|system| system.starts_with(&base)) {
        return system.into();
    }
    let steady = layers.iter().filter(|layer| matches!(layer.kind, Kind::Steady | Kind::Opening));
    steady.fold(base, |text, layer| text + "\n\n" + &layer.framed()).into()
}
