//! wasmtime's settings, and the machine code that is made with them ahead of time. Compiling a
//! built-in at start-up would take hundreds of milliseconds.
//!
//! Build scripts depend on this crate, so an edit here precompiles every component again. It
//! therefore depends on no other part of the kernel.

mod describe;
mod embedded;
mod schema;

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;
use wasmtime::component::Component;
use wasmtime::{Config, Engine, Result};

pub use self::embedded::{Paged, Precompiled};
pub use self::schema::{is_too_deep, portable_schema};

/// The most memory that any instance can be given.
pub const MAX_MEMORY_BYTES: usize = 256 << 20;
const COMPRESSION: i32 = 9;

pub fn config() -> Config {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .epoch_interruption(true)
        // The default reserves 4 GiB of addresses an instance, which fails under `ulimit -v`.
        .memory_reservation(MAX_MEMORY_BYTES as u64)
        .memory_may_move(false)
        // A call touches little of a guest's data, such as the tables of encodings.
        .memory_init_cow(true)
        .memory_guard_size(64 << 10)
        // Traps are reported without a backtrace, so these tables would only add to the binary.
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false)
        .with_custom_code_memory(embedded::publisher());
    config
}

/// Wraps a core module, as plain cargo builds one for `wasm32-unknown-unknown`.
pub fn componentize(wasm: &[u8]) -> Result<Cow<'_, [u8]>> {
    if !wasm.starts_with(b"\0asm") {
        wasmtime::bail!("it is not WebAssembly");
    } else if !wasm.starts_with(b"\0asm\x01\0\0\0") {
        return Ok(wasm.into());
    }
    let encoder = wit_component::ComponentEncoder::default().validate(true).module(wasm);
    encoder.and_then(|mut encoder| encoder.encode()).map(Into::into).map_err(|error| {
        wasmtime::format_err!(
            "it is a module that cannot be made a component ({}); build it for \
             wasm32-unknown-unknown or wasm32-wasip2, or with cargo-component",
            error.root_cause()
        )
    })
}

/// The interfaces whose functions a component imports. It is empty for one that cannot be read,
/// which the compiler then reports.
pub fn imports(component: &[u8]) -> Vec<String> {
    let Ok(wit_component::DecodedWasm::Component(all, world)) = wit_component::decode(component)
    else {
        return Vec::new();
    };
    let with_functions = all.interfaces.iter().filter(|(_, it)| !it.functions.is_empty());
    let callable: Vec<_> = with_functions.filter_map(|(id, _)| all.id_of(id)).collect();
    let names = all.worlds[world].imports.keys().map(|key| all.name_world_key(key));
    names.filter(|name| callable.contains(name)).collect()
}

/// Returns a built-in's description, and its code for the baseline CPU of a target triple. The
/// description comes from running it on `host`, which is the triple of this machine.
pub fn precompile(component: &[u8], host: &str, target: &str) -> Result<(Value, Vec<u8>)> {
    let runnable = Component::new(&engine_for(host)?, component)?;
    let code = match target == host {
        true => runnable.serialize()?,
        false => engine_for(target)?.precompile_component(component)?,
    };
    Ok((describe::describe_built_in(&runnable)?, code))
}

/// Packed, code takes a third of the room and a few milliseconds more to load.
pub fn pack(code: &[u8]) -> Result<Vec<u8>> {
    Ok(zstd::bulk::compress(code, COMPRESSION)?)
}

fn engine_for(target: &str) -> Result<Engine> {
    Engine::new(config().target(target)?)
}

/// A hash that changes whenever [`precompile`] would give different code for the same input.
pub fn target_fingerprint(target: &str) -> Result<u64> {
    Ok(fingerprint(&engine_for(target)?))
}

/// The same, for the code that `engine` compiles.
pub fn fingerprint(engine: &Engine) -> u64 {
    let mut hasher = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut hasher);
    hasher.finish()
}
