//! A package that is not installed: a folder, a Cargo project or a bundle.

mod bundle;
mod cargo;
mod signature;
mod tree;

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail, ensure};
use clat_host::{CodeCache, Description, Manifest, RuntimeKind};
use clat_protocol::PluginInfo;
use serde::Serialize;
use tempfile::TempDir;

pub(crate) use self::bundle::MAX_BUNDLE_BYTES;
pub(crate) use self::signature::{Publisher, label};
pub(crate) use self::tree::{Tree, sync_folder};
use crate::{PublicKey, clat_version};

pub(crate) const MANIFEST: &str = "clat-plugin.json";
const MAX_MANIFEST_BYTES: u64 = 4 << 20;

/// Its manifest, its entry and its signature have been checked.
pub struct Candidate {
    pub(crate) tree: Tree,
    pub(crate) manifest: Manifest,
    pub(crate) publisher: Option<Publisher>,
    _unpacked: Option<TempDir>,
}

#[derive(Serialize)]
pub struct Inspection {
    #[serde(flatten)]
    pub plugin: PluginInfo,
    pub runtime: RuntimeKind,
    pub can_leak: bool,
    pub publisher: Option<String>,
    pub public_key: Option<PublicKey>,
    pub digest: String,
    pub files: Vec<String>,
    pub config_schema: Option<serde_json::Value>,
}

impl Candidate {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || match path.metadata()? {
            found if found.is_dir() => Self::of(gather(path)?),
            _ if path.ends_with(MANIFEST) => {
                Self::of(gather(&std::path::absolute(path)?.with_file_name(""))?)
            }
            _ => Self::unpack(path),
        };
        open().with_context(|| format!("cannot use {}", path.display()))
    }

    /// It is a Cargo project's build, and older than a file that it was built from.
    pub fn is_stale(&self) -> bool {
        let changed = |path: &Path| path.metadata().and_then(|found| found.modified()).ok();
        let Some(build) =
            self.entry_source().filter(|path| path.iter().any(|part| part == "target"))
        else {
            return false;
        };
        // Not from the build, which in a workspace lies under the root.
        let project = self.tree.source(MANIFEST).and_then(Path::parent);
        let Some(project) = project.filter(|folder| folder.join("Cargo.toml").exists()) else {
            return false;
        };
        let sources = walkdir::WalkDir::new(project.join("src")).into_iter();
        sources
            .flatten()
            .any(|source| source.file_type().is_file() && changed(source.path()) > changed(build))
    }

    /// For trying a build out, which an earlier signature is not about.
    pub fn open_unsigned(path: &Path) -> Result<Self> {
        if !path.is_dir() {
            return Self::open(path);
        }
        gather(path)
            .and_then(|tree| Self::of(tree.without(&signature::FILES)))
            .with_context(|| format!("cannot use {}", path.display()))
    }

    pub(crate) fn unpack(bundle: &Path) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let candidate = Self::of(bundle::unpack(bundle, folder.path())?)?;
        Ok(Self { _unpacked: Some(folder), ..candidate })
    }

    pub(crate) fn of(tree: Tree) -> Result<Self> {
        let manifest = parse_manifest(tree.read(MANIFEST, MAX_MANIFEST_BYTES)?)?;
        let runtime = &manifest.runtime;
        let entry = tree.find(&runtime.entry);
        let entry = entry.with_context(|| {
            format!("its entry, {}, is not among its files; build it first", runtime.entry)
        })?;
        if let Some(stated) =
            runtime.sha256.as_ref().filter(|stated| !stated.eq_ignore_ascii_case(&entry.sha256))
        {
            bail!(
                "{} has the SHA-256 {}, and its manifest says {stated}",
                entry.path,
                entry.sha256
            );
        } else if runtime.kind == RuntimeKind::McpStdio && !entry.executable {
            bail!("its entry is not executable; run `chmod +x {}`", entry.path);
        }
        Ok(Self { publisher: signature::verify(&tree)?, tree, manifest, _unpacked: None })
    }

    pub fn id(&self) -> &str {
        &self.manifest.id
    }

    pub fn version(&self) -> &semver::Version {
        &self.manifest.version
    }

    /// The name that its bundle usually has.
    pub fn bundle_name(&self) -> String {
        format!("{}-{}.clatpkg", self.manifest.id, self.manifest.version)
    }

    /// The file that its code comes from.
    pub fn entry_source(&self) -> Option<&Path> {
        self.tree.source(&self.manifest.runtime.entry)
    }

    /// Compiles its code to see what it offers, and keeps nothing.
    pub fn inspect(&self) -> Result<Inspection> {
        let description = self.describe(&CodeCache(tempfile::tempdir()?.path().into()))?;
        let (manifest, publisher) = (&self.manifest, self.publisher.as_ref());
        Ok(Inspection {
            plugin: info(manifest, &description, label(publisher)),
            runtime: manifest.runtime.kind,
            can_leak: manifest.capabilities.can_leak(),
            publisher: publisher.map(|signer| signer.publisher.clone()),
            public_key: publisher.map(|signer| signer.public_key.clone()),
            digest: self.tree.digest(),
            files: self.tree.files().map(|file| file.path.clone()).collect(),
            config_schema: manifest.config_schema.clone(),
        })
    }

    pub(crate) fn describe(&self, cache: &CodeCache) -> Result<Description> {
        let describe = || {
            check_compatibility(&self.manifest)?;
            match self.manifest.runtime.kind {
                RuntimeKind::McpStdio => Ok(Description::default()),
                RuntimeKind::WasmComponent => {
                    cache.admit(&self.code()?, &self.manifest).map_err(Error::msg)
                }
            }
        };
        describe().with_context(|| format!("{} {} cannot run", self.id(), self.manifest.version))
    }

    pub(crate) fn code(&self) -> Result<Vec<u8>> {
        self.tree.read(&self.manifest.runtime.entry, u64::MAX)
    }
}

pub(crate) fn info(manifest: &Manifest, description: &Description, origin: &str) -> PluginInfo {
    PluginInfo {
        id: manifest.id.clone(),
        version: manifest.version.to_string(),
        description: manifest.description.clone(),
        origin: origin.into(),
        enabled: true,
        tools: description.tools.iter().map(|tool| tool.spec.name.clone()).collect(),
        commands: description.commands.iter().map(|command| command.name.clone()).collect(),
        capabilities: manifest.capabilities.in_words(manifest.runtime.kind),
        ..PluginInfo::default()
    }
}

pub(crate) fn check_compatibility(manifest: &Manifest) -> Result<()> {
    check_clat(manifest.compatibility.min_clat.as_ref(), manifest.compatibility.max_clat.as_ref())
}

pub(crate) fn check_clat(
    least: Option<&semver::Version>,
    most: Option<&semver::Version>,
) -> Result<()> {
    let this = clat_version();
    match (least, most) {
        (Some(least), _) if this < *least => {
            bail!("it needs CLAT {least} or later, and this is {this}")
        }
        (_, Some(most)) if this > *most => {
            bail!("it needs CLAT {most} or earlier, and this is {this}")
        }
        _ => Ok(()),
    }
}

/// The files that a folder's package has.
fn gather(folder: &Path) -> Result<Tree> {
    let manifest = folder.join(MANIFEST);
    ensure!(manifest.is_file(), "it has no {MANIFEST}; `clat plugin new` makes a plugin");
    let has = |path| folder.join(path).exists();
    if !(has("Cargo.toml") || (has("node_modules") && has("wit/world.wit"))) {
        return Tree::scan(folder);
    }
    let entry = read_manifest(&manifest)?.runtime.entry;
    let sources: Vec<(String, PathBuf)> = cargo::sources(folder, &entry)?;
    Tree::of(sources)
}

/// Takes the paths that [`Candidate::open`] does, but a folder's other files need not be in order.
pub(crate) fn manifest_at(path: &Path) -> Result<Manifest> {
    if path.is_dir() {
        read_manifest(&path.join(MANIFEST))
    } else if path.ends_with(MANIFEST) {
        read_manifest(path)
    } else {
        Ok(Candidate::unpack(path)?.manifest)
    }
}

fn read_manifest(file: &Path) -> Result<Manifest> {
    ensure!(
        file.metadata()?.len() <= MAX_MANIFEST_BYTES,
        "its {MANIFEST} is over the limit of 4 MiB"
    );
    parse_manifest(std::fs::read(file)?)
}

fn parse_manifest(bytes: Vec<u8>) -> Result<Manifest> {
    let text = String::from_utf8(bytes)
        .ok()
        .with_context(|| format!("its {MANIFEST} is not UTF-8; save it as UTF-8"))?;
    let manifest = Manifest::parse(text.trim_start_matches('\u{feff}')).map_err(Error::msg);
    manifest.with_context(|| format!("its {MANIFEST} has a mistake"))
}
