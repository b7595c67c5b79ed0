//! The components on offer and their tools. Each is loaded on first use.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use clat_protocol::CommandSpec;
use clat_protocol::{Caption, ToolCall};
use clat_wasi::Guest;
use wasmtime::Engine;
use wasmtime::component::InstancePre;

use crate::imports;
use crate::{Code, Lazy, Limits, Manifest, Owners, Package, Tool};

#[derive(Default)]
pub struct Host {
    components: Vec<Arc<Component>>,
    tools: Vec<Arc<Tool>>,
    commands: Vec<SlashCommand>,
    hooks: Vec<Hook>,
    compactor: Option<Compactor>,
    /// Why each of the other packages is not among them.
    pub left_out: Vec<String>,
    /// Those among the others that guard runs.
    pub missed: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot start the WebAssembly engine: {0}")]
pub struct HostError(String);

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
    pub(crate) code: Code,
    pub(crate) config: serde_json::Value,
    pub(crate) dirs: Vec<PathBuf>,
    pub(crate) standing: Lazy<()>,
    linked: OnceLock<Result<InstancePre<Guest>, String>>,
}

impl Host {
    /// No guest code is loaded or run. Of two packages with one claim, the first stays.
    pub fn new(
        packages: Vec<Package>,
        limits: Limits,
        mut owners: Owners,
    ) -> Result<Self, HostError> {
        let engine =
            Engine::new(&clat_engine::config()).map_err(|error| HostError(format!("{error:#}")))?;
        let mut host = Self::default();
        for package in packages {
            if let Err(taken) = owners.admit(&package) {
                let id = &package.manifest.id;
                host.left_out
                    .push(format!("The plugin {id} is left out: {taken}. See `clat plugin list`."));
                host.missed.extend(package.manifest.capabilities.guards().then(|| id.clone()));
                continue;
            }
            let Package { manifest, description, code, config, dirs, standing } = package;
            let (engine, linked) = (engine.clone(), OnceLock::new());
            let component = Arc::new(Component {
                manifest,
                engine,
                limits,
                code,
                config,
                dirs,
                standing,
                linked,
            });
            host.tools.extend(
                description.tools.into_iter().map(|tool| Tool::of(&component, tool).into()),
            );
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
    pub fn load_all(&self) {
        let components =
            self.components.iter().filter(|each| !matches!(each.code, Code::Program(_)));
        components.for_each(|component| _ = component.linked());
    }

    /// Why a component could not be loaded, if that has been tried.
    pub fn failure(&self, id: &str) -> Option<&str> {
        let component = self.components.iter().find(|component| component.manifest.id == id)?;
        component.linked.get()?.as_ref().err().map(String::as_str)
    }

    /// Loads, beside the rest of the start, what the first run is sure to need.
    pub fn warm_up(&self) {
        let certain = self.hooks("before_run").filter(|hook| hook.manifest().wakes_on.is_none());
        let components: Vec<_> = certain.map(|hook| Arc::clone(&hook.component)).collect();
        // Without the thread, each is simply loaded when it is called.
        if let Err(error) = std::thread::Builder::new()
            .spawn(move || components.iter().rev().for_each(|component| _ = component.linked()))
        {
            tracing::debug!(%error, "the components are not loaded ahead");
        }
    }

    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.components.iter().map(|component| &component.manifest)
    }

    /// Those that have been uninstalled, switched off or revoked since the start, each with why.
    pub fn withdrawn(&self) -> impl Iterator<Item = (&Manifest, String)> {
        self.components.iter().filter_map(|each| Some((&each.manifest, (each.standing)().err()?)))
    }

    /// Those that are not built in.
    pub fn installed(&self) -> impl Iterator<Item = &Manifest> {
        let installed =
            self.components.iter().filter(|each| !matches!(each.code, Code::Embedded(_)));
        installed.map(|component| &component.manifest)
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

    pub fn caption(&self, call: &ToolCall) -> Caption {
        let tool = self.tools().iter().find(|tool| tool.spec.name == call.name);
        tool.and_then(|tool| tool.caption(&call.arguments)).unwrap_or_else(|| Caption::plain(call))
    }

    pub fn tools(&self) -> &[Arc<Tool>] {
        &self.tools
    }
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

impl Component {
    /// The component, linked against the imports that its manifest was granted.
    pub(crate) fn linked(&self) -> Result<&InstancePre<Guest>, &str> {
        let link = || {
            let component = match &self.code {
                Code::Embedded(code) => code.load(&self.engine)?,
                Code::Wasm { read, cache, .. } => {
                    cache.load(&self.engine, &read().map_err(wasmtime::Error::msg)?)?
                }
                Code::Program(_) => wasmtime::bail!("it is a program, not a component"),
            };
            imports::link(&component, &self.manifest.capabilities)
        };
        let linked = self.linked.get_or_init(|| link().map_err(|error| format!("{error:#}")));
        linked.as_ref().map_err(String::as_str)
    }
}

impl From<HostError> for clat_protocol::Error {
    fn from(error: HostError) -> Self {
        clat_protocol::ErrorKind::Internal.because(error.to_string())
    }
}
