//! Toolchain caches. Builds need to write to them, and what is in them runs later
//! outside the sandbox, so commands never write to the real ones.
//!
//! Where the sandbox can, it lays a private layer over each. Otherwise the tool is
//! pointed at a private folder. All sessions of a project share both.

mod cleaning;
mod slot;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use clat_permission::{Access, Confinement, StandIn};
use clat_storage::private;
use sha2::{Digest, Sha256};

pub use self::cleaning::cached_bytes;
pub(crate) use self::cleaning::clean_caches;
use self::cleaning::discard;
pub(super) use self::slot::Slot;
#[cfg(target_os = "linux")]
pub(super) use self::slot::Turn;
use super::Tripwires;
use crate::Settings;
use crate::shell::Shell;

/// A cache's usual place in the home folder, and the variable that moves it.
const MOVABLE: &[(&str, &str)] = &[
    (".cache", "XDG_CACHE_HOME"),
    (".npm", "npm_config_cache"),
    (".bun/install/cache", "BUN_INSTALL_CACHE_DIR"),
    #[cfg(target_os = "macos")]
    ("Library/Caches/go-build", "GOCACHE"),
    #[cfg(target_os = "macos")]
    ("Library/Caches/pip", "PIP_CACHE_DIR"),
];
/// Those that hold the dependencies themselves, which moving would lose. Each has the files that
/// show a project to need it.
const FIXED: &[(&str, &[&str])] = &[
    (".gradle", &["build.gradle", "build.gradle.kts", "gradlew"]),
    (".local/share/pnpm/store", &["pnpm-lock.yaml"]),
    (".m2/repository", &["pom.xml"]),
    (".nuget/packages", &[]),
    (".yarn/berry", &[".yarnrc.yml"]),
    ("go/pkg", &["go.mod"]),
];
const CARGO_CACHES: [&str; 2] = ["registry", "git"];

#[derive(Default)]
pub(super) struct Caches {
    pub(super) slot: Option<Slot>,
    known: Vec<Cache>,
}

struct Cache {
    path: PathBuf,
    variable: Option<&'static str>,
    /// A layer needs a folder to lie on, so this one is made if it is missing.
    is_needed: bool,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) struct Layer {
    pub(super) cache: PathBuf,
    pub(super) changes: PathBuf,
    pub(super) work: PathBuf,
}

impl Caches {
    pub(super) fn claim(settings: &Settings) -> io::Result<Self> {
        let (home, project) = (settings.fence.home(), settings.fence.project());
        clean_caches(settings);
        let slot = Slot::claim(&settings.caches, project)?;
        let set = |variable| {
            std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
        };
        let in_home = |name| home.map(|home| home.join(name));
        let mut known = Vec::new();
        let mut add = |path: Option<PathBuf>, variable, marks: &[&str]| {
            let is_needed = marks.iter().any(|mark| project.join(mark).exists());
            let path = path.map(|path| path.canonicalize().unwrap_or(path));
            known.extend(path.map(|path| Cache { path, variable, is_needed }));
        };
        for &(name, marks) in FIXED {
            add(in_home(name), None, marks);
        }
        let cargo = set("CARGO_HOME").or(in_home(".cargo"));
        for name in CARGO_CACHES {
            add(cargo.as_ref().map(|cargo| cargo.join(name)), None, &["Cargo.toml"]);
        }
        for &(name, variable) in MOVABLE {
            add(set(variable).or(in_home(name)), Some(variable), &[]);
        }
        // A layer over the project would keep the command's work from the user.
        known.retain(|Cache { path, .. }| {
            !(path.starts_with(project) || project.starts_with(path) || slot.own.starts_with(path))
        });
        Ok(Self { known, slot: Some(slot) })
    }

    /// The caches that a layer can lie on.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(super) fn existing(&self) -> Vec<&Path> {
        let exists = |it: &&Cache| {
            it.path.is_dir() || (it.is_needed && fs::create_dir_all(&it.path).is_ok())
        };
        self.known.iter().filter(exists).map(|cache| &*cache.path).collect()
    }

    /// Makes the folders for a layer over each of those in `folder`, where none is mounted.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(super) fn layers_in(&self, folder: &Path) -> Vec<Layer> {
        discard(&folder.join("work"));
        let mut layers = Vec::new();
        for cache in self.existing() {
            let [changes, work] =
                ["layers", "work"].map(|kind| folder.join(kind).join(short_hash(cache)));
            if fs::create_dir_all(&changes).and(fs::create_dir_all(&work)).is_ok() {
                cleaning::drop_outdated(&changes, cache);
                layers.push(Layer { cache: cache.into(), changes, work });
            }
        }
        layers
    }

    pub(super) fn measure(&self) {
        self.slot.iter().for_each(|slot| cleaning::measure(&slot.shared));
    }

    /// Gives the shell a writable stand-in for each cache that is not `layered`.
    pub(super) fn provide(
        &self,
        layered: &[&Path],
        shell: &mut Shell,
        confinement: &mut Confinement,
    ) {
        let Some(Slot { shared: folder, .. }) = &self.slot else { return };
        let unlayered = self.known.iter().filter(|cache| !layered.contains(&&*cache.path));
        for variable in unlayered.filter_map(|cache| cache.variable) {
            confinement.paths.insert(folder.join("moved"), Access::Write);
            shell
                .environment
                .extend([(variable.into(), folder.join("moved").join(variable).into())]);
        }
    }

    /// Points tools at copies of their settings, for a sandbox that cannot put those in place.
    pub(super) fn provide_settings(
        &self,
        shell: &mut Shell,
        confinement: &mut Confinement,
    ) -> io::Result<Tripwires> {
        let mut tripwires = Tripwires::default();
        let Some(Slot { own: folder, .. }) = &self.slot else { return Ok(tripwires) };
        for (path, stand_in) in &confinement.stand_ins {
            let StandIn::Settings { text, variable: Some(variable), .. } = stand_in else {
                continue;
            };
            let copies = folder.join("settings").join(short_hash(path.parent().unwrap_or(path)));
            let copy = copies.join(path.file_name().unwrap_or_default());
            if fs::read_to_string(&copy).ok().as_ref() != Some(text) {
                fs::create_dir_all(&copies)?;
                private::replace_derived(&copy, text.as_bytes()).map_err(io::Error::other)?;
            }
            tripwires.add(copy.clone(), path)?;
            let place = if variable.ends_with("_DIR") { copies } else { copy };
            shell.environment.retain(|name, _| !name.eq_ignore_ascii_case(variable));
            shell.environment.insert(variable.into(), place.into());
            confinement.paths.insert(folder.join("settings"), Access::ReadOnly);
        }
        Ok(tripwires)
    }

    /// For a server, which builds the project to check it but cannot write there.
    pub(super) fn provide_build_folder(&self, shell: &mut Shell, confinement: &mut Confinement) {
        let Some(Slot { shared: folder, .. }) = &self.slot else { return };
        confinement.paths.insert(folder.join("builds"), Access::Write);
        shell.environment.insert("CARGO_TARGET_DIR".into(), folder.join("builds/cargo").into());
        // It has no network, which Cargo would find out only after many tries.
        shell.environment.insert("CARGO_NET_OFFLINE".into(), "true".into());
    }

    pub(super) fn provide_temporary_folder(
        &self,
        shell: &mut Shell,
        confinement: &mut Confinement,
    ) {
        let Some(folder) = self.temporary_folder() else { return };
        shell.environment.insert("TMPDIR".into(), folder.clone().into());
        confinement.paths.insert(folder, Access::Write);
    }

    pub(super) fn temporary_folder(&self) -> Option<PathBuf> {
        self.slot.as_ref().map(|slot| slot.own.join("tmp"))
    }
}

fn short_hash(path: &Path) -> String {
    hex::encode(&Sha256::digest(path.as_os_str().as_encoded_bytes())[..8])
}
