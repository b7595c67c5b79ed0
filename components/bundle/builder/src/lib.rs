//! Builds components from a build script, so that no wasm is ever committed.
//!
//! [`build`] compiles them in one nested cargo call, wraps and precompiles each,
//! and writes `packages.rs`, an expression that embeds them.

mod toolchain;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// `folders` are component crates, relative to the workspace's root. Each holds
/// a `clat-plugin.json`, and its package is named `clat-` and the manifest's id.
pub fn build(folders: &[&str]) -> Result<()> {
    let (out, cache) = (PathBuf::from(env::var("OUT_DIR")?), cache()?);
    let mut source = String::from("[\n");
    for (manifest, module) in compile(folders)? {
        let (description, code) = precompile(&module, &fs::read_to_string(&manifest)?, &cache)
            .with_context(|| format!("cannot precompile {}", module.display()))?;
        // Copies, since another profile's build may replace what is in the cache.
        let [description, code] = [description, code].map(|file| {
            let copy = out.join(module.file_name().unwrap_or_default());
            let copy = copy.with_extension(file.extension().unwrap_or_default());
            fs::copy(file, &copy).map(|_| copy)
        });
        writeln!(
            source,
            "(include_str!({manifest:?}), include_str!({:?}), {{ \
             static CODE: &clat_host::Paged<[u8]> = &clat_host::Paged(*include_bytes!({:?})); CODE }}),",
            description?, code?
        )?;
    }
    Ok(fs::write(out.join("packages.rs"), source + "]")?)
}

/// Only compiles them, and returns the path of each one's manifest and module.
pub fn compile(folders: &[&str]) -> Result<Vec<(PathBuf, PathBuf)>> {
    let workspace =
        Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).context("no workspace")?;
    for watched in folders.iter().chain(&["Cargo.lock", "Cargo.toml", "sdk/clat-plugin", "wit"]) {
        println!("cargo::rerun-if-changed={}", workspace.join(watched).display());
    }
    let manifests: Vec<_> =
        folders.iter().map(|f| workspace.join(f).join("clat-plugin.json")).collect();
    let crates = manifests.iter().map(|path| crate_name(path)).collect::<Result<Vec<_>>>()?;
    Ok(manifests.into_iter().zip(toolchain::compile(workspace, &crates, &cache()?)?).collect())
}

/// Shared by the outer build's profiles, since most of them build the components in the same way.
fn cache() -> Result<PathBuf> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let target = out.ancestors().find(|folder| folder.join("CACHEDIR.TAG").exists());
    Ok(target.unwrap_or(&out).join("components"))
}

fn crate_name(manifest: &Path) -> Result<String> {
    let read = || anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(manifest)?)?);
    let manifest = read().with_context(|| format!("cannot read {}", manifest.display()))?;
    Ok(format!("clat-{}", manifest["id"].as_str().context("a manifest has no id")?))
}

/// The paths of a module's description and machine code, made only if the
/// module, its manifest, the target or the engine has changed.
fn precompile(module: &Path, manifest: &str, cache: &Path) -> Result<(PathBuf, PathBuf)> {
    let (wasm, target) = (fs::read(module)?, env::var("TARGET")?);
    let engine = clat_engine::target_fingerprint(&target)?;
    let key = Sha256::new()
        .chain_update(&wasm)
        .chain_update(manifest)
        .chain_update(engine.to_le_bytes())
        .finalize();
    let folder = cache.join("precompiled").join(module.file_stem().unwrap_or_default());
    let stem = folder.join(hex::encode(&key[..16]));
    let (description, code) = (stem.with_extension("json"), stem.with_extension("cwasm"));
    if !description.exists() {
        let component = clat_engine::componentize(&wasm)?;
        let (described, mut bytes) =
            clat_engine::precompile(&component, &env::var("HOST")?, &target)?;
        if !opens_every_run(&serde_json::from_str(manifest)?, &described) {
            bytes = clat_engine::pack(&bytes)?;
        }
        fs::create_dir_all(&folder)?;
        publish(&code, &bytes)?;
        publish(&description, &serde_json::to_vec(&described)?)?;
    }
    Ok((description, code))
}

/// Whether no first request is made before the component has been loaded.
fn opens_every_run(manifest: &Value, description: &Value) -> bool {
    let mut hooks = description["hooks"].as_array().into_iter().flatten();
    manifest["wakesOn"].is_null() && hooks.any(|hook| hook == "before_run")
}

/// Writes in one step, as two builds may share the cache.
fn publish(path: &Path, bytes: &[u8]) -> Result<()> {
    let staged = path.with_extension(std::process::id().to_string());
    fs::write(&staged, bytes)?;
    Ok(fs::rename(staged, path)?)
}
