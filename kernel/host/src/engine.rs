//! The engine's settings, and the machine code that is made with them ahead of
//! time. Compiling a built-in at start-up would take hundreds of milliseconds.

// Loading machine code is unsafe, as wasmtime cannot check it.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Engine, Result, Store};

use crate::Limits;
use crate::bindings::describe::DescribeExport;

const COMPRESSION: i32 = 9;

#[derive(Clone, Copy)]
pub struct Precompiled(&'static [u8]);

impl Precompiled {
    /// # Safety
    ///
    /// `code` must be the unchanged output of [`precompile`]. It is run as it is.
    pub const unsafe fn new(code: &'static [u8]) -> Self {
        Self(code)
    }

    pub(crate) fn load(self, engine: &Engine) -> Result<Component> {
        let code = match zstd::zstd_safe::get_frame_content_size(self.0) {
            Ok(Some(size)) => Cow::Owned(zstd::bulk::decompress(self.0, size as usize)?),
            _ => Cow::Borrowed(self.0),
        };
        // SAFETY: the caller of `new` vouched for the bytes.
        unsafe { Component::deserialize(engine, code) }
    }
}

/// Compiles a component for the baseline CPU of a target triple. Packed, it takes a third of
/// the room and a few milliseconds more to load.
pub fn precompile(component: &[u8], target: &str, packed: bool) -> Result<Vec<u8>> {
    let code = Engine::new(config().target(target)?)?.precompile_component(component)?;
    Ok(if packed { zstd::bulk::compress(&code, COMPRESSION)? } else { code })
}

/// Changes whenever [`precompile`] would give different code for the same input.
pub fn engine_fingerprint(target: &str) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    Engine::new(config().target(target)?)?.precompile_compatibility_hash().hash(&mut hasher);
    Ok(hasher.finish())
}

/// Runs a component's `describe` export, with every import a trap.
pub fn describe(component: &[u8]) -> Result<String> {
    // It runs once, so the time goes into compiling it.
    let engine = Engine::new(config().cranelift_opt_level(wasmtime::OptLevel::None))?;
    let component = Component::new(&engine, component)?;
    let mut linker = Linker::new(&engine);
    linker.define_unknown_imports_as_traps(&component)?;
    let limits = Limits::default();
    let mut store = Store::new(&engine, limits.memory_cap());
    store.limiter(|cap| cap);
    store.set_fuel(limits.fuel)?;
    store.set_epoch_deadline(1);
    let instance = DescribeExport::instantiate(&mut store, &component, &linker)?;
    instance.clat_plugin_describe().call_describe(&mut store)
}

pub(crate) fn config() -> Config {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .epoch_interruption(true)
        // The default reserves 4 GiB of addresses an instance, which fails under `ulimit -v`.
        .memory_reservation(Limits::MAX_MEMORY_BYTES as u64)
        .memory_may_move(false)
        // A guest's data is a few pages. Copying them is quicker than mapping a file.
        .memory_init_cow(false)
        .memory_guard_size(64 << 10)
        // Traps are reported without a backtrace, so these tables would only add to the binary.
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false);
    config
}
