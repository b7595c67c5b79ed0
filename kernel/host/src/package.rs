//! A component with what is known about it before it runs.

use std::collections::{BTreeMap, BTreeSet};

use clat_protocol::{CommandSpec, Effect, ToolSpec};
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
}
