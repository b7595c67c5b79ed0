//! Turns a path that a model wrote into the place that it really names.

use std::path::{Component, Path, PathBuf};

use crate::survey::Survey;
use crate::{Secrets, protected};

/// As on Linux.
const MAX_LINKS: u32 = 40;
const MAX_PATH_BYTES: usize = 4096;

pub struct Fence {
    project: PathBuf,
    pub(crate) storage_root: PathBuf,
    pub(crate) home: Option<PathBuf>,
    secrets: Secrets,
    pub(crate) survey: Survey,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// Absolute, with no link or `..` in it. It need not exist.
    pub path: PathBuf,
    /// For people and models: relative to the project if it is inside.
    pub shown: String,
    pub in_project: bool,
    pub secret: bool,
    /// The path as it was given, made absolute.
    pub named: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum FenceError {
    #[error("{0:?} is not a usable path. Give one relative to the project, such as src/main.rs.")]
    Malformed(String),
    #[error(
        "{given} leads outside the project, to {}. A relative path must stay inside; \
         name anything else by its absolute path.",
        target.display()
    )]
    Escapes { given: String, target: PathBuf },
    #[error("{0} goes through a loop of symbolic links.")]
    LinkLoop(String),
}

impl Fence {
    /// `project` is canonical.
    pub fn new(project: &Path, storage_root: &Path, home: Option<&Path>, secrets: Secrets) -> Self {
        let storage_root = real_path(storage_root).unwrap_or_else(|| storage_root.into());
        let home = home.and_then(real_path);
        Self { project: project.into(), storage_root, home, secrets, survey: Survey::default() }
    }

    pub fn project(&self) -> &Path {
        &self.project
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub fn resolve(&self, given: &str) -> Result<Place, FenceError> {
        if given.contains('\0') || given.len() > MAX_PATH_BYTES {
            return Err(FenceError::Malformed(given[..given.floor_char_boundary(200)].into()));
        }
        let expanded = expand_home(given, self.home.as_deref());
        let named = self.project.join(&expanded);
        let path = real_path(&named).ok_or_else(|| FenceError::LinkLoop(given.into()))?;
        let in_project = path.starts_with(&self.project);
        if expanded.is_relative() && !in_project {
            return Err(FenceError::Escapes { given: given.into(), target: path });
        }
        let is_folder = path.is_dir();
        let secret = [&path, &named].iter().any(|path| self.secrets.covers(path, is_folder));
        Ok(Place { shown: self.show(&path), path, in_project, secret, named })
    }

    /// Resolves a path that a command asks for. A sandbox can only reveal a
    /// secret folder whole, so that is what a person is asked about.
    pub fn resolve_for_command(&self, given: &str) -> Result<Place, FenceError> {
        let place = self.resolve(given)?;
        let outermost =
            place.path.ancestors().skip(1).filter(|path| self.secrets.covers(path, true)).last();
        outermost.map_or(Ok(place.clone()), |folder| self.resolve(&folder.to_string_lossy()))
    }

    /// An absolute path as people and models should see it.
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.project) {
            Ok(relative) if relative.as_os_str().is_empty() => ".".into(),
            Ok(relative) => relative.to_string_lossy().into_owned(),
            Err(_) => path.to_string_lossy().into_owned(),
        }
    }

    /// Whether what is written at `place` could run later, outside any sandbox.
    pub fn is_protected(&self, place: &Place) -> bool {
        let by_name =
            |path: &Path| protected::by_name(path.strip_prefix(&self.project).unwrap_or(path));
        by_name(&place.path)
            || by_name(&place.named)
            || place.path.starts_with(&self.storage_root)
            || (protected::targets(&self.project, self.home.as_deref()).iter())
                .filter_map(|target| real_path(target))
                .any(|target| place.path.starts_with(&target) && !self.project.starts_with(target))
    }
}

pub(crate) fn expand_home(given: &str, home: Option<&Path>) -> PathBuf {
    match (Path::new(given).strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => given.into(),
    }
}

/// Like `canonicalize`, but the path need not exist, and a dangling link leads
/// to where a write through it would land. None for a loop of links.
pub(crate) fn real_path(absolute: &Path) -> Option<PathBuf> {
    if has_no_link(absolute) && !absolute.components().any(|part| part == Component::ParentDir) {
        return Some(absolute.components().collect());
    }
    let mut real = PathBuf::new();
    follow(&mut real, absolute, &mut 0)?;
    Some(real)
}

/// One system call in place of one for each folder, as dozens of paths are checked for a command.
#[cfg(target_os = "linux")]
fn has_no_link(path: &Path) -> bool {
    use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
    let opened = openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    );
    matches!(opened, Ok(_) | Err(rustix::io::Errno::NOENT))
}

#[cfg(not(target_os = "linux"))]
fn has_no_link(_: &Path) -> bool {
    false
}

fn follow(real: &mut PathBuf, path: &Path, links: &mut u32) -> Option<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            Component::RootDir | Component::Prefix(_) => real.push(component),
            Component::Normal(name) => {
                real.push(name);
                if let Ok(target) = real.read_link() {
                    *links += 1;
                    if *links > MAX_LINKS {
                        return None;
                    }
                    real.pop();
                    follow(real, &target, links)?;
                }
            }
        }
    }
    Some(())
}
