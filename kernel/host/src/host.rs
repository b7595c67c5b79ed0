//! The components on offer and their tools. Each is loaded on first use.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use clat_protocol::{CommandSpec, Effect, ToolSpec};
use clat_storage::StorageRoot;
use serde_json::Value;
use wasmtime::Engine;
use wasmtime::component::InstancePre;

use crate::imports::{self, Imports};
use crate::{Limits, Manifest, Package, Precompiled, engine};

#[derive(Default)]
pub struct Host {
    components: Vec<Arc<Component>>,
    tools: Vec<Tool>,
    commands: Vec<SlashCommand>,
    hooks: Vec<Hook>,
    compactor: Option<Compactor>,
}

#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error("{first} and {second} both offer {what}; disable one of them")]
    Duplicate { what: String, first: String, second: String },
    #[error("the component {id} cannot be loaded: {problem}")]
    Load { id: String, problem: String },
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
    pub needs_vision: bool,
    journal_limits: BTreeMap<String, usize>,
    pub(crate) component: Arc<Component>,
}

#[derive(Clone)]
pub struct SlashCommand {
    pub spec: CommandSpec,
    pub(crate) component: Arc<Component>,
}

pub struct Hook {
    pub(crate) name: String,
    pub(crate) component: Arc<Component>,
}

pub struct Compactor(pub(crate) Arc<Component>);

pub(crate) struct Component {
    pub(crate) manifest: Manifest,
    pub(crate) engine: Engine,
    pub(crate) limits: Limits,
    code: Precompiled,
    linked: OnceLock<Result<InstancePre<Imports>, String>>,
}

impl Host {
    /// Checks the catalogue. No guest code is loaded or run.
    pub fn new<'a>(
        packages: Vec<Package>,
        limits: Limits,
        kernel_commands: impl Iterator<Item = &'a str>,
    ) -> Result<Self, HostError> {
        let engine = Engine::new(&engine::config())
            .map_err(|error| HostError::Engine(format!("{error:#}")))?;
        let mut host = Self::default();
        let reserved = |name| (format!("the command /{name}"), "CLAT itself".to_owned());
        let mut owners: BTreeMap<_, _> = kernel_commands.map(reserved).collect();
        owners.extend(
            StorageRoot::OWN_FILES
                .iter()
                .map(|file| (format!("the file {file}"), "CLAT itself".into())),
        );
        for package in packages {
            let id = package.manifest.id.clone();
            if host.manifests().any(|held| held.id == id) {
                return Err(HostError::DuplicateId(id));
            }
            if let Some(file) = package.manifest.files().find(|file| !is_plain_json(file)) {
                return Err(HostError::Load {
                    id,
                    problem: format!("{file:?} is not a name such as notes.json"),
                });
            }
            for what in package.claims() {
                if let Some(first) = owners.insert(what.clone(), id.clone()) {
                    return Err(HostError::Duplicate { what, first, second: id });
                }
            }

            let Package { manifest, description, code } = package;
            let (engine, linked) = (engine.clone(), OnceLock::new());
            let component = Arc::new(Component { manifest, engine, limits, code, linked });
            host.tools.extend(description.tools.into_iter().map(|tool| Tool {
                spec: tool.spec,
                effect: tool.effect,
                needs_vision: tool.needs_vision,
                journal_limits: tool.journal_limits,
                component: Arc::clone(&component),
            }));
            let command = |spec| SlashCommand { spec, component: Arc::clone(&component) };
            host.commands.extend(description.commands.into_iter().map(command));
            let hook = |name| Hook { name, component: Arc::clone(&component) };
            host.hooks.extend(description.hooks.into_iter().map(hook));
            if description.compaction {
                host.compactor = Some(Compactor(Arc::clone(&component)));
            }
            host.components.push(component);
        }
        Ok(host)
    }

    /// Loads and links every component now, to see that each can be.
    pub fn load_all(&self) -> Result<(), HostError> {
        self.components.iter().try_for_each(|component| {
            let failed = |problem: &str| HostError::Load {
                id: component.manifest.id.clone(),
                problem: problem.into(),
            };
            component.linked().map(drop).map_err(failed)
        })
    }

    /// Loads, beside the rest of the start, what the first run is sure to need.
    pub fn warm_up(&self) {
        let certain = self.hooks("before_run").filter(|hook| hook.manifest().wakes_on.is_none());
        let components: Vec<_> = certain.map(|hook| Arc::clone(&hook.component)).collect();
        // Without the thread, each is simply loaded when it is called.
        let _ = std::thread::Builder::new()
            .spawn(move || components.iter().rev().for_each(|component| _ = component.linked()));
    }

    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.components.iter().map(|component| &component.manifest)
    }

    pub fn commands(&self) -> &[SlashCommand] {
        &self.commands
    }

    /// In the order of their packages.
    pub fn hooks(&self, name: &str) -> impl Iterator<Item = &Hook> {
        self.hooks.iter().filter(move |hook| hook.name == name)
    }

    pub fn compactor(&self) -> Option<&Compactor> {
        self.compactor.as_ref()
    }

    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.spec.name == name)
    }
}

fn is_plain_json(file: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    file.strip_suffix(".json").is_some_and(|stem| stem.bytes().all(is_plain))
}

impl SlashCommand {
    pub fn package(&self) -> &str {
        &self.component.manifest.id
    }
}

impl Hook {
    pub fn manifest(&self) -> &Manifest {
        &self.component.manifest
    }

    /// A command that this hook has listed.
    pub fn command(&self, spec: CommandSpec) -> SlashCommand {
        SlashCommand { spec, component: Arc::clone(&self.component) }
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
    pub(crate) fn linked(&self) -> Result<&InstancePre<Imports>, &str> {
        let link = || {
            let component = self.code.load(&self.engine)?;
            imports::link(&self.engine, &component, &self.manifest)
        };
        let linked = self.linked.get_or_init(|| link().map_err(|error| format!("{error:#}")));
        linked.as_ref().map_err(String::as_str)
    }
}
