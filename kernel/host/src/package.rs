//! A component with what is known about it before it runs.

use std::collections::{BTreeMap, BTreeSet};

use clat_protocol::{CommandSpec, ComponentInfo, Effect, ToolSpec};
use serde::Deserialize;

use crate::Precompiled;

#[derive(Clone)]
pub struct Package {
    pub manifest: Manifest,
    pub(crate) description: Description,
    pub(crate) code: Precompiled,
}

/// `clat-plugin.json`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub id: String,
    pub description: String,
    /// A ceiling that the host enforces.
    #[serde(default)]
    pub capabilities: BTreeSet<Capability>,
    /// Without it, the component is always awake.
    pub wakes_on: Option<Waking>,
    /// The types of the journal's events that it owns.
    #[serde(default)]
    pub events: Vec<String>,
    /// Its document's file in the storage root.
    pub store: Option<String>,
    /// The file in the storage root in which the user configures programs for it.
    pub programs: Option<String>,
}

/// A component that sleeps costs a run nothing: it offers no tool and gets no hook.
/// Its commands still work. Any of these wakes it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Waking {
    /// The session has a value or an event of its own.
    pub state: bool,
    /// One of these files is in the storage root.
    pub storage: Vec<String>,
    /// One of these is in the project.
    pub project: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Capability {
    ReadFiles,
    /// Changing files takes `ReadFiles` as well.
    WriteFiles,
    Scan,
    Process,
    State,
    Model,
    Session,
    Images,
    History,
    Store,
    User,
    Run,
    Programs,
    Http,
    Agents,
    Call,
    /// It may narrow a run to reading, so a run does not start without its word.
    Narrow,
}

/// What the component's `describe` export returned.
#[derive(Clone, Deserialize)]
pub(crate) struct Description {
    #[serde(default)]
    pub(crate) tools: Vec<ToolDescription>,
    #[serde(default)]
    pub(crate) commands: Vec<CommandSpec>,
    #[serde(default)]
    pub(crate) hooks: Vec<String>,
    #[serde(default)]
    pub(crate) compaction: bool,
}

#[derive(Clone, Deserialize)]
pub(crate) struct ToolDescription {
    #[serde(flatten)]
    pub(crate) spec: ToolSpec,
    pub(crate) effect: Effect,
    #[serde(default)]
    pub(crate) needs_vision: bool,
    #[serde(default)]
    pub(crate) journal_limits: BTreeMap<String, usize>,
}

impl Package {
    /// `manifest` and `description` are JSON.
    pub fn new(manifest: &str, description: &str, code: Precompiled) -> serde_json::Result<Self> {
        Ok(Self {
            manifest: serde_json::from_str(manifest)?,
            description: serde_json::from_str(description)?,
            code,
        })
    }

    pub fn info(&self, enabled: bool) -> ComponentInfo {
        let Description { tools, commands, .. } = &self.description;
        ComponentInfo {
            id: self.manifest.id.clone(),
            description: self.manifest.description.clone(),
            enabled,
            tools: tools.iter().map(|tool| tool.spec.name.clone()).collect(),
            commands: commands.iter().map(|command| command.name.clone()).collect(),
        }
    }

    /// What has only one owner, in words.
    pub(crate) fn claims(&self) -> impl Iterator<Item = String> {
        let (Description { tools, commands, compaction, .. }, manifest) =
            (&self.description, &self.manifest);
        let commands = commands.iter().flat_map(CommandSpec::names);
        (tools.iter().map(|tool| format!("the tool {}", tool.spec.name)))
            .chain(commands.map(|name| format!("the command /{name}")))
            .chain(manifest.events.iter().map(|tag| format!("the event {tag}")))
            .chain(manifest.files().map(|file| format!("the file {file}")))
            .chain(compaction.then(|| "compaction".into()))
    }
}

impl Manifest {
    /// Those of the storage root that it owns.
    pub(crate) fn files(&self) -> impl Iterator<Item = &String> {
        self.store.iter().chain(&self.programs)
    }
}

/// Whether no first request is made before the component has been loaded. Both are JSON.
pub fn opens_every_run(manifest: &str, description: &str) -> serde_json::Result<bool> {
    let (manifest, description): (Manifest, Description) =
        (serde_json::from_str(manifest)?, serde_json::from_str(description)?);
    Ok(manifest.wakes_on.is_none() && description.hooks.iter().any(|hook| hook == "before_run"))
}
