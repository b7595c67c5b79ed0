//! `plugins.json`: components that the user runs from where they are, and settings for any package.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Error, Result, bail, ensure};
use clat_host::{Code, Manifest, Package, RuntimeKind};
use clat_storage::private;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Store, config};
use crate::Candidate;
use crate::package::{check_compatibility, manifest_at};

const MAX_CODE_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Override {
    path: Option<String>,
    manifest: Option<String>,
    config: Option<Value>,
    dirs: Option<Vec<String>>,
}

impl Store {
    pub(super) fn overrides(&self) -> Result<Map<String, Value>> {
        Ok(private::read_edited_json(&self.root.path().join("plugins.json"))?.unwrap_or_default())
    }

    /// The package that an entry makes of the one that has its id.
    pub(super) fn overridden(
        &self,
        id: &str,
        entry: &Value,
        held: Option<Package>,
    ) -> Result<Package> {
        clat_host::check_id(id).map_err(Error::msg)?;
        ensure!(entry.is_object(), "it must be an object with a `path` or a `manifest`");
        let Override { path, manifest, config, dirs } = Override::deserialize(entry)?;
        let mut package = match (path, manifest) {
            (Some(_), Some(_)) => bail!("it has a `path` and a `manifest`; keep one"),
            (Some(path), None) => self.bare(id, &self.locate(&path), dirs.is_some())?,
            (None, Some(path)) => self.in_place(&Candidate::open(&self.locate(&path))?)?,
            (None, None) => held.context(
                "it needs a `path` or a `manifest`, or the id of a plugin that you have",
            )?,
        };
        ensure!(
            package.manifest.id == id,
            "its manifest has the id {}; make the two the same",
            package.manifest.id
        );
        package.config = config.unwrap_or(package.config);
        config::check(&package.manifest, &package.config)?;
        let folder = |path: &String| {
            self.locate(path)
                .canonicalize()
                .with_context(|| format!("cannot find its folder {path}"))
        };
        package.dirs = dirs.iter().flatten().map(folder).collect::<Result<_>>()?;
        Ok(package)
    }

    /// Whether an entry's manifest is a guard's, even if its package cannot be loaded.
    pub(super) fn names_guard(&self, entry: &Value) -> bool {
        let Some(path) = entry["manifest"].as_str() else { return false };
        manifest_at(&self.locate(path)).is_ok_and(|manifest| manifest.capabilities.guards())
    }

    /// A package that is used without being installed.
    pub(super) fn in_place(&self, candidate: &Candidate) -> Result<Package> {
        let manifest = candidate.manifest.clone();
        check_compatibility(&manifest)?;
        if manifest.runtime.kind == RuntimeKind::WasmComponent {
            return self.component(manifest, candidate.code()?);
        }
        let entry = candidate.entry_source().context("it has no entry")?.canonicalize()?;
        let folder = entry
            .ancestors()
            .nth(Path::new(manifest.runtime.entry.trim_start_matches("./")).iter().count());
        let folder = folder.context("its entry is not in its folder")?.to_owned();
        Ok(Package::new(
            manifest,
            Default::default(),
            Code::Program(Arc::new(move || Ok(folder.clone()))),
        ))
    }

    /// The user's word stands in for a manifest. What it does is still judged call by call.
    fn bare(&self, id: &str, path: &Path, mounts: bool) -> Result<Package> {
        let read = || {
            ensure!(
                path.metadata()?.len() <= MAX_CODE_BYTES && path.is_file(),
                "it is not a file of at most 256 MiB"
            );
            Ok(std::fs::read(path)?)
        };
        let wasm = read().with_context(|| format!("cannot read {}", path.display()))?;
        let flags = "tools commands hooks continueTurn readFiles writeFiles scan process state sampling \
            elicitation hostContext images history transcripts snapshots run agents children worktrees \
            reviewCalls reviewPrompts filterResults lifecycle deferTools";
        let mut capabilities = Value::from_iter(flags.split(' ').map(|flag| (flag, true)));
        (capabilities["hosts"], capabilities["hostTools"]) = (json!(["*"]), json!(["*"]));
        capabilities["mount"] = json!(mounts.then_some("write"));
        let manifest = json!({
            "manifestVersion": 1,
            "id": id,
            "name": id,
            "version": "0.0.0",
            "description": path,
            "runtime": { "kind": RuntimeKind::WasmComponent, "entry": path },
            "capabilities": capabilities,
        });
        self.component(serde_json::from_value(manifest)?, wasm)
    }

    fn component(&self, manifest: Manifest, wasm: Vec<u8>) -> Result<Package> {
        let cache = self.cache(&manifest.id);
        let description = cache.recall(&wasm, &manifest).map_err(Error::msg)?;
        let code = Code::Wasm {
            sha256: crate::sha256(&wasm),
            read: Arc::new(move || Ok(wasm.clone())),
            cache,
        };
        Ok(Package::new(manifest, description, code))
    }

    fn locate(&self, path: &str) -> PathBuf {
        match (path.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => self.root.path().join(path),
        }
    }
}
