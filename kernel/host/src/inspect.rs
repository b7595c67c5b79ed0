//! Finds out what a component offers, and whether this CLAT can run it, before it is used.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use semver::Version;
use serde_json::json;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, Result, Store, bail, format_err};

use crate::bindings::describe::DescribeExport;
use crate::limits::MemoryCap;
use crate::{CodeCache, Description, Limits, Manifest, imports, portable_schema};
use clat_wasi::{Guest, HasWasi, Wasi};

/// The version of `clat:plugin` that this CLAT has.
pub const ABI: Version = Version::new(1, 0, 0);
const PACKAGE: &str = "clat:plugin/";
const MAX_DESCRIPTION_BYTES: usize = 256 << 10;

impl CodeCache {
    /// Compiles `wasm` for later. An error says why it cannot be used with that manifest.
    pub fn admit(&self, wasm: &[u8], manifest: &Manifest) -> Result<Description, String> {
        let admit = || {
            imports::check_imports(&clat_engine::componentize(wasm)?, &manifest.capabilities)?;
            inspect(&self.load(&Engine::new(&clat_engine::config())?, wasm)?, manifest)
        };
        admit().map_err(|error| format!("{error:#}"))
    }

    /// The same, for a component that is met at every start.
    pub fn recall(&self, wasm: &[u8], manifest: &Manifest) -> Result<Description, String> {
        let engine = Engine::new(&clat_engine::config()).map_err(|error| error.to_string())?;
        let file = self.file(&engine, wasm, "json");
        let kept = std::fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let keep =
            |described: &Description| self.keep(&file, json!(described).to_string().as_bytes());
        let description = kept.map_or_else(|| self.admit(wasm, manifest).inspect(keep), Ok)?;
        description.check(&manifest.capabilities).map(|()| description)
    }
}

pub fn has_abi(version: &Version) -> bool {
    version.major == ABI.major && *version <= ABI
}

pub(crate) fn check_abi(component: &Component) -> Result<()> {
    let (engine, signature) = (component.engine(), component.component_type());
    check_versions(signature.imports(engine).chain(signature.exports(engine)).map(|(name, _)| name))
}

pub(crate) fn check_versions<'a>(names: impl Iterator<Item = &'a str>) -> Result<()> {
    for (_, version) in names.filter_map(|name| name.strip_prefix(PACKAGE)?.split_once('@')) {
        if !Version::parse(version).is_ok_and(|version| has_abi(&version)) {
            bail!(
                "it was built for clat:plugin@{version}, and this CLAT has clat:plugin@{ABI}; \
                 upgrade whichever is older"
            );
        }
    }
    Ok(())
}

fn inspect(component: &Component, manifest: &Manifest) -> Result<Description> {
    imports::link(component, &manifest.capabilities)?;
    let exports = |interface| {
        component.get_export_index(None, format!("{PACKAGE}{interface}@{ABI}")).is_some()
    };
    if !exports("describe") {
        bail!("it does not export {PACKAGE}describe, so it is not a plugin for CLAT");
    }
    let json = run_describe(component)
        .map_err(|error| format_err!("its describe failed: {}", error.root_cause()))?;
    if json.len() > MAX_DESCRIPTION_BYTES {
        bail!("what its describe returned is over the limit of 256 KiB");
    }
    let mut description: Description = serde_json::from_str(&json)
        .map_err(|error| format_err!("what its describe returned is not usable: {error}"))?;
    for (interface, is_used, _) in description.exports(&manifest.capabilities) {
        if is_used && !exports(interface) {
            bail!("it describes {interface}, and does not export {PACKAGE}{interface}");
        }
    }
    for spec in description.tools.iter_mut().map(|tool| &mut tool.spec) {
        spec.parameters = portable_schema(&spec.parameters).map_err(|problem| {
            format_err!("the tool {} cannot be offered: {problem}", spec.name)
        })?;
    }
    description.check(&manifest.capabilities).map_err(wasmtime::Error::msg)?;
    Ok(description)
}

/// Each import of the ABI is a trap.
fn run_describe(component: &Component) -> Result<String> {
    let (engine, limits) = (component.engine(), Limits::default());
    let mut linker = Linker::new(engine);
    clat_wasi::add_to_linker(&mut linker)?;
    for (name, import) in component.component_type().imports(engine) {
        if let (true, ComponentItem::ComponentInstance(interface)) =
            (name.starts_with(PACKAGE), import.ty)
        {
            let mut traps = linker.instance(name)?;
            for (function, export) in interface.exports(engine) {
                if let ComponentItem::ComponentFunc(_) = export.ty {
                    let refusal = format!("it called {function} of {name}");
                    traps.func_new(function, move |_, _, _, _| bail!("{refusal}"))?;
                }
            }
        }
    }
    let mut store = Store::new(
        engine,
        Guest::new(Describing(
            Wasi::new(Duration::ZERO, Default::default(), &[])?,
            MemoryCap::default(),
        )),
    );
    store.limiter(|guest| &mut guest.state::<Describing>().1);
    store.set_fuel(limits.fuel)?;
    store.set_epoch_deadline(1);
    let ((_running, ended), timer) = (mpsc::channel::<()>(), engine.clone());
    std::thread::Builder::new().spawn(move || {
        if ended.recv_timeout(limits.time) == Err(RecvTimeoutError::Timeout) {
            timer.increment_epoch();
        }
    })?;
    let instance = DescribeExport::instantiate(&mut store, component, &linker)?;
    instance.clat_plugin_describe().call_describe(&mut store)
}

struct Describing(Wasi, MemoryCap);

impl HasWasi for Describing {
    fn wasi(&mut self) -> &mut Wasi {
        &mut self.0
    }
}
