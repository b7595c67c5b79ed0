//! The nested cargo call, and the toolchain that it needs.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

const TARGET: &str = "wasm32-unknown-unknown";
const OVERRIDE: &str = "CLAT_COMPONENT_TOOLCHAIN";
/// Settings of the outer build that are meant for the host, or for clippy.
const NOT_INHERITED: &[&str] = &[
    "CARGO_BUILD_BUILD_DIR",
    "CARGO_BUILD_RUSTFLAGS",
    "CARGO_BUILD_TARGET",
    "CARGO_ENCODED_RUSTFLAGS",
    "CLIPPY_ARGS",
    "RUSTC_WORKSPACE_WRAPPER",
    "RUSTFLAGS",
];

/// Compiles `crates` to core modules and returns their paths.
pub(crate) fn compile(
    workspace: &Path,
    crates: &[String],
    target_dir: &Path,
) -> Result<Vec<PathBuf>> {
    println!("cargo::rerun-if-env-changed={OVERRIDE}");
    let toolchain = env::var_os(OVERRIDE).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let program = |name: &str| match &toolchain {
        Some(folder) => folder.join("bin").join(name).into(),
        None => env::var_os(name.to_uppercase()).unwrap_or(name.into()),
    };
    let rustc = program("rustc");
    if !has_target(&rustc)? && toolchain.is_none() {
        println!(
            "cargo::warning=CLAT's tools are WebAssembly; running `rustup target add {TARGET}`"
        );
        // Whether it worked is checked below, along with the case of no rustup at all.
        let _ = Command::new("rustup").args(["target", "add", TARGET]).status();
    }
    ensure!(
        has_target(&rustc)?,
        "{} cannot build for {TARGET}. Run `rustup target add {TARGET}`, or set {OVERRIDE} to a \
         folder whose bin/cargo and bin/rustc can, such as one made by `micromamba create -p DIR \
         -c conda-forge rust=1.96.0 rust-std-{TARGET}=1.96.0`",
        rustc.display()
    );

    // Cargo does not name a custom profile, but only `dist` optimises the bundle's crate.
    let profile = if env::var("OPT_LEVEL")? == "0" { "component-quick" } else { "component" };
    let mut cargo = Command::new(program("cargo"));
    cargo.current_dir(workspace).env("RUSTC", rustc);
    cargo.args(["build", "--locked", "--profile", profile, "--target", TARGET, "--target-dir"]);
    cargo.arg(target_dir).args(crates.iter().flat_map(|name| ["--package", name]));
    for name in NOT_INHERITED {
        cargo.env_remove(name);
    }
    if toolchain.is_some() {
        // It points at the outer toolchain's libraries.
        cargo.env_remove("LD_LIBRARY_PATH");
    }
    ensure!(cargo.status().context("cannot run cargo")?.success(), "the components do not compile");
    let module = |name: &String| format!("{TARGET}/{profile}/{}.wasm", name.replace('-', "_"));
    Ok(crates.iter().map(|name| target_dir.join(module(name))).collect())
}

fn has_target(rustc: &OsString) -> Result<bool> {
    let output =
        (Command::new(rustc).args(["--print", "target-libdir", "--target", TARGET]).output())
            .with_context(|| format!("cannot run {}; check {OVERRIDE}", rustc.display()))?;
    Ok(Path::new(String::from_utf8(output.stdout)?.trim()).is_dir())
}
