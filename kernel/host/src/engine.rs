//! The engine's settings, and the machine code that is made with them ahead of
//! time. Compiling a built-in at start-up would take hundreds of milliseconds.

// Loading machine code is unsafe, as wasmtime cannot check it.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use clat_storage::private;
use sha2::{Digest, Sha256};
use wasmtime::component::Component;
use wasmtime::{Config, Engine, Result};

use crate::{Limits, embedded};

const COMPRESSION: i32 = 9;
const KEPT_FOR_A_PACKAGE: usize = 3;

/// One package's machine code, by content and engine, in a folder of the storage root.
/// No package brings any: all of it was compiled here.
#[derive(Clone)]
pub struct CodeCache(pub PathBuf);

impl CodeCache {
    /// Compiles `wasm` unless that has been done.
    pub(crate) fn load(&self, engine: &Engine, wasm: &[u8]) -> Result<Component> {
        let file = self.file(engine, wasm, "code");
        let kept = std::fs::read(&file).and_then(|packed| zstd::decode_all(&packed[..]));
        // SAFETY: only `keep` writes this private file, and its checksum has just been checked.
        if let Ok(Ok(component)) = kept.map(|code| unsafe { Component::deserialize(engine, code) })
        {
            return Ok(component);
        }
        let component = Component::new(engine, componentize(wasm)?)?;
        let mut packer = zstd::bulk::Compressor::new(1)?;
        packer.include_checksum(true)?;
        self.keep(&file, &packer.compress(&component.serialize()?)?);
        Ok(component)
    }

    pub(crate) fn file(&self, engine: &Engine, wasm: &[u8], extension: &str) -> PathBuf {
        let (content, engine) = (hex::encode(Sha256::digest(wasm)), fingerprint(engine));
        self.0.join(format!("{content}-{engine:016x}.{extension}"))
    }

    /// Where it cannot be kept, it is made again next time.
    pub(crate) fn keep(&self, file: &Path, bytes: &[u8]) {
        let _ =
            private::create_folder(&self.0).and_then(|()| private::replace_derived(file, bytes));
        let mut alike: Vec<_> = self.0.read_dir().into_iter().flatten().flatten().collect();
        alike.retain(|entry| entry.path().extension() == file.extension());
        alike.sort_by_cached_key(|entry| entry.metadata().and_then(|found| found.modified()).ok());
        for old in alike.iter().rev().skip(KEPT_FOR_A_PACKAGE) {
            let _ = std::fs::remove_file(old.path());
        }
    }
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

/// Compiles a component for the baseline CPU of a target triple. Packed, it takes a third of
/// the room and a few milliseconds more to load.
pub fn precompile(component: &[u8], target: &str, packed: bool) -> Result<Vec<u8>> {
    let code = Engine::new(config().target(target)?)?.precompile_component(component)?;
    Ok(if packed { zstd::bulk::compress(&code, COMPRESSION)? } else { code })
}

/// Changes whenever [`precompile`] would give different code for the same input.
pub fn engine_fingerprint(target: &str) -> Result<u64> {
    Ok(fingerprint(&Engine::new(config().target(target)?)?))
}

fn fingerprint(engine: &Engine) -> u64 {
    let mut hasher = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut hasher);
    hasher.finish()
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
        .native_unwind_info(false)
        .with_custom_code_memory(embedded::publisher());
    config
}
