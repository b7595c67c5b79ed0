//! The package of a Cargo or an npm project: its newest build, and none of its sources.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const BESIDE_THE_CODE: [&str; 3] = ["clat-plugin.", "README", "LICENSE"];

/// Each file's path in the package, and where it is.
pub(super) fn sources(folder: &Path, entry: &str) -> Result<Vec<(String, PathBuf)>> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let is_wanted = |path: &PathBuf| {
        path.is_file() && BESIDE_THE_CODE.iter().any(|start| name(path).starts_with(start))
    };
    let build = Some(folder.join(entry))
        .filter(|path| path.is_file())
        .or(newest_build(&folder.canonicalize()?, entry));
    let build = build.with_context(|| {
        let is_cargos = folder.join("Cargo.toml").exists();
        let build = if is_cargos {
            "cargo build --release --target wasm32-unknown-unknown"
        } else {
            "npm run build"
        };
        format!("{entry} has not been built; run `{build}`")
    })?;
    Ok(children(folder)
        .filter(is_wanted)
        .map(|path| (name(&path), path))
        .chain([(entry.trim_start_matches("./").into(), build)])
        .collect())
}

/// For any WebAssembly target and profile. The project may be part of a workspace.
fn newest_build(folder: &Path, entry: &str) -> Option<PathBuf> {
    let projects = folder.ancestors().filter(|above| above.join("Cargo.toml").exists());
    let named = std::env::var_os("CARGO_TARGET_DIR").map(PathBuf::from);
    let targets = named
        .into_iter()
        .chain(projects.map(|project| project.join("target")))
        .flat_map(|all| children(&all));
    let for_wasm = targets.filter(|target| {
        target.file_name().is_some_and(|name| name.to_string_lossy().starts_with("wasm32-"))
    });
    let builds = for_wasm.flat_map(|target| children(&target)).map(|profile| profile.join(entry));
    builds
        .filter_map(|build| Some((build.metadata().ok()?.modified().ok()?, build)))
        .max()
        .map(|(_, build)| build)
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
