//! Builds components from a build script, so that no wasm is ever committed.
//!
//! [`build`] compiles them in one nested cargo call, wraps and precompiles each,
//! and writes `packages.rs`, an expression that embeds them.

mod toolchain;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

/// `folders` are component crates, relative to the workspace's root. Each holds
/// a `clat-plugin.json`, and its package is named `clat-` and the manifest's id.
pub fn build(folders: &[&str]) -> Result<()> {
    let workspace =
        Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).context("no workspace")?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // Shared by every profile, since components are always built the same way.
    let cache = (out.ancestors().find(|folder| folder.join("CACHEDIR.TAG").exists()))
        .unwrap_or(&out)
        .join("components");

    for watched in folders.iter().chain(&["Cargo.lock", "Cargo.toml", "sdk/clat-plugin", "wit"]) {
        println!("cargo::rerun-if-changed={}", workspace.join(watched).display());
    }
    let manifests: Vec<_> =
        folders.iter().map(|f| workspace.join(f).join("clat-plugin.json")).collect();
    let crates = manifests.iter().map(|path| crate_name(path)).collect::<Result<Vec<_>>>()?;
    let modules = toolchain::compile(workspace, &crates, &cache)?;

    let mut source = String::from("[\n");
    for (manifest, module) in manifests.iter().zip(modules) {
        let (description, code) = precompile(&module, &fs::read_to_string(manifest)?, &cache)
            .with_context(|| format!("cannot precompile {}", module.display()))?;
        // Copies, since another profile's build may replace what is in the cache.
        let [description, code] = [description, code].map(|file| {
            let copy = out.join(module.file_name().unwrap_or_default());
            let copy = copy.with_extension(file.extension().unwrap_or_default());
            fs::copy(file, &copy).map(|_| copy)
        });
        writeln!(
            source,
            "(include_str!({manifest:?}), include_str!({:?}), &include_bytes!({:?})[..]),",
            description?, code?
        )?;
    }
    Ok(fs::write(out.join("packages.rs"), source + "]")?)
}

fn crate_name(manifest: &Path) -> Result<String> {
    let read = || anyhow::Ok(serde_json::from_slice::<clat_host::Manifest>(&fs::read(manifest)?)?);
    Ok(format!(
        "clat-{}",
        read().with_context(|| format!("cannot read {}", manifest.display()))?.id
    ))
}

/// The paths of a module's description and machine code, made only if the
/// module, its manifest, the target or the engine has changed.
fn precompile(module: &Path, manifest: &str, cache: &Path) -> Result<(PathBuf, PathBuf)> {
    let (wasm, target) = (fs::read(module)?, env::var("TARGET")?);
    let engine = clat_host::engine_fingerprint(&target)?;
    let key = Sha256::new()
        .chain_update(&wasm)
        .chain_update(manifest)
        .chain_update(engine.to_le_bytes())
        .finalize();
    let folder = cache.join("precompiled").join(module.file_stem().unwrap_or_default());
    let stem = folder.join(hex::encode(&key[..16]));
    let (description, code) = (stem.with_extension("json"), stem.with_extension("cwasm"));
    if !description.exists() {
        let component =
            wit_component::ComponentEncoder::default().validate(true).module(&wasm)?.encode()?;
        fs::create_dir_all(&folder)?;
        let described = clat_host::describe(&component)?;
        let is_lazy = !clat_host::opens_every_run(manifest, &described)?;
        publish(&code, &clat_host::precompile(&component, &target, is_lazy)?)?;
        publish(&description, described.as_bytes())?;
    }
    Ok((description, code))
}

/// Writes in one step, as two builds may share the cache.
fn publish(path: &Path, bytes: &[u8]) -> Result<()> {
    let staged = path.with_extension(std::process::id().to_string());
    fs::write(&staged, bytes)?;
    Ok(fs::rename(staged, path)?)
}
