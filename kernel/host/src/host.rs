//! The components on offer and their tools. Each is loaded on first use.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use clat_protocol::{Effect, ToolSpec};
use serde_json::Value;
use wasmtime::Engine;

use crate::bindings::tools::ToolsExportPre;
use crate::imports::{self, Imports};
use crate::{Limits, Manifest, Package, Precompiled, engine};

pub struct Host {
    tools: Vec<Tool>,
}

#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error("the components {first} and {second} both offer the tool {tool}; disable one of them")]
    DuplicateTool { tool: String, first: String, second: String },
    #[error("two components have the id {0}; disable one of them")]
    DuplicateId(String),
    #[error("cannot start the WebAssembly engine: {0}")]
    Engine(String),
}

#[derive(Clone)]
pub struct Tool {
    pub spec: ToolSpec,
    /// The strongest effect that the host lets it have.
    pub effect: Effect,
    journal_limits: BTreeMap<String, usize>,
    pub(crate) component: Arc<Component>,
}

pub(crate) struct Component {
    pub(crate) manifest: Manifest,
    pub(crate) engine: Engine,
    pub(crate) limits: Limits,
    code: Precompiled,
    linked: OnceLock<Result<ToolsExportPre<Imports>, String>>,
}

impl Host {
    /// Checks the catalogue. No guest code is loaded or run.
    pub fn new(packages: Vec<Package>, limits: Limits) -> Result<Self, HostError> {
        let engine = Engine::new(&engine::config())
            .map_err(|error| HostError::Engine(format!("{error:#}")))?;
        let mut ids = Vec::new();
        let mut tools: Vec<Tool> = Vec::new();
        for Package { manifest, description, code } in packages {
            if ids.contains(&manifest.id) {
                return Err(HostError::DuplicateId(manifest.id));
            }
            ids.push(manifest.id.clone());
            let (engine, linked) = (engine.clone(), OnceLock::new());
            let component = Arc::new(Component { manifest, engine, limits, code, linked });
            for tool in description.tools {
                if let Some(owner) = tools.iter().find(|held| held.spec.name == tool.spec.name) {
                    let (first, second) = (owner.package().into(), component.manifest.id.clone());
                    return Err(HostError::DuplicateTool { tool: tool.spec.name, first, second });
                }
                tools.push(Tool {
                    spec: tool.spec,
                    effect: tool.effect,
                    journal_limits: tool.journal_limits,
                    component: Arc::clone(&component),
                });
            }
        }
        Ok(Self { tools })
    }

    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.spec.name == name)
    }
}

impl Tool {
    pub fn package(&self) -> &str {
        &self.component.manifest.id
    }

    pub fn only_reads(&self) -> bool {
        self.effect <= Effect::Read
    }

    /// The arguments as the journal may keep them.
    pub fn arguments_for_journal(&self, arguments: &Value) -> Value {
        let mut kept = arguments.clone();
        for (name, &limit) in &self.journal_limits {
            let Some(value) = kept.get(name).filter(|value| !value.is_null()) else { continue };
            let bytes = value.as_str().map_or_else(|| value.to_string().len(), str::len);
            if let Some(fields) = kept.as_object_mut().filter(|_| bytes > limit) {
                fields.shift_remove(name);
                fields.insert(format!("{name}_bytes"), bytes.into());
                fields.insert("redacted".into(), true.into());
            }
        }
        kept
    }
}

impl Component {
    /// The component, linked against the imports that its manifest was granted.
    pub(crate) fn linked(&self) -> Result<&ToolsExportPre<Imports>, &str> {
        let link = || {
            let component = self.code.load(&self.engine)?;
            ToolsExportPre::new(imports::link(&self.engine, &component, &self.manifest)?)
        };
        let linked = self.linked.get_or_init(|| link().map_err(|error| format!("{error:#}")));
        linked.as_ref().map_err(String::as_str)
    }
}
