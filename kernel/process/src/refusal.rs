//! Tells the sandbox's refusals from a command's own failures, so that the model
//! does not chase a DNS or file-mode fault.
//!
//! The operating system does not report refusals, so they are read from the
//! output. A path counts only if the confinement really refuses it.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use clat_permission::{Access, Command, Confinement};
use sha2::{Digest, Sha256};

use crate::Output;

const FILE_ERRORS: &[&str] = &[
    "read-only file system",
    "permission denied",
    "operation not permitted",
    "device or resource busy",
    "can only add regular files",
    "unsupported file type",
    "erofs",
    "eacces",
];
/// A hidden path may look absent, or changed.
const HIDDEN_ERRORS: &[&str] = &["no such file", "not found", "cannot hash", "unable to index"];
const NETWORK_ERRORS: &[&str] = &[
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "name or service not known",
    "failed to lookup address",
    "nodename nor servname",
    "couldn't connect to server",
    "could not connect to server",
    "connection refused",
    "eai_again",
    "econnrefused",
    "enetunreach",
    "getaddrinfo enotfound",
    "dial tcp",
];
/// Some programs name the path a few lines above the error.
const LINES_ABOVE: usize = 4;
const MAX_REFUSALS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Network,
    /// The nearest path that exists, which is the one to ask for.
    Write(PathBuf),
    /// A folder that does not exist yet, in one that is read-only.
    Create(PathBuf),
    Hidden(PathBuf),
    /// It holds a guarded path, so it cannot be moved or deleted.
    Pinned(PathBuf),
    /// The command created a protected path, which was renamed.
    Removed {
        path: PathBuf,
        to: PathBuf,
    },
}

/// A confined job's confinement, and what has been done to uphold it.
pub(crate) struct Watch {
    confinement: Confinement,
    pub(crate) digest: String,
    /// Protected paths that must not appear.
    absent: Mutex<Vec<PathBuf>>,
    removed: Mutex<Vec<Refusal>>,
}

impl Watch {
    pub(crate) fn new(confinement: Confinement) -> Self {
        Self {
            digest: hex::encode(&Sha256::digest(format!("{confinement:?}"))[..8]),
            absent: confinement.absent.clone().into(),
            confinement,
            removed: Mutex::default(),
        }
    }

    /// CLAT itself has written `path`, with approval.
    pub(crate) fn accept(&self, path: &Path) {
        lock(&self.absent).retain(|absent| !path.starts_with(absent));
    }

    /// A path that does not exist cannot be mounted read-only, so one that appears
    /// is put out of harm's way. It is renamed, in case the user made it meanwhile.
    pub(crate) fn sweep(&self) {
        for path in lock(&self.absent).iter().filter(|path| path.symlink_metadata().is_ok()) {
            let to = path.with_added_extension(format!("refused-{}", clat_storage::now_ms()));
            let is_where_it_seems = path
                .parent()
                .is_some_and(|parent| parent.canonicalize().is_ok_and(|real| real == parent));
            if is_where_it_seems && std::fs::rename(path, &to).is_ok() {
                lock(&self.removed).push(Refusal::Removed { path: path.clone(), to });
            }
        }
    }

    pub(crate) fn refusals(&self, output: &Output, command: &Command) -> Vec<Refusal> {
        let mut refusals = std::mem::take(&mut *lock(&self.removed));
        let lines: Vec<&str> = output.head.lines().chain(output.tail.lines()).collect();
        for (index, line) in lines.iter().enumerate() {
            let lower = line.to_ascii_lowercase();
            let mentions = |errors: &[&str]| errors.iter().any(|error| lower.contains(error));
            let refusal = if mentions(FILE_ERRORS) {
                let mut nearby = lines[index.saturating_sub(LINES_ABOVE)..=index].iter().rev();
                nearby.find_map(|line| self.refused_path(line, &command.folder.path, &lower))
            } else if mentions(HIDDEN_ERRORS) {
                let refusal = self.refused_path(line, &command.folder.path, &lower);
                refusal.filter(|refusal| matches!(refusal, Refusal::Hidden(_)))
            } else {
                (mentions(NETWORK_ERRORS) && !self.confinement.network).then_some(Refusal::Network)
            };
            refusals.extend(refusal.filter(|refusal| !refusals.contains(refusal)));
            if refusals.len() >= MAX_REFUSALS {
                break;
            }
        }
        refusals
    }

    /// The last path in a line that the sandbox refuses. The first is often the program's.
    fn refused_path(&self, line: &str, folder: &Path, error: &str) -> Option<Refusal> {
        let quoted = line.split(['\'', '"', '`', '‘', '’']).skip(1).step_by(2);
        let fields = line.split(": ").skip(1).filter(|field| field.starts_with('/'));
        let words = line.split(|c: char| c.is_whitespace() || "'\"`‘’(),;".contains(c));
        let words = words
            .skip(1)
            .map(|word| word.trim_end_matches([':', '.']))
            .filter(|word| word.contains(['/', '.']));
        let before_error = line.rsplit(": ").nth(1).filter(|_| line.matches(": ").count() > 1);
        let candidates = quoted
            .chain(fields)
            .chain(words.collect::<Vec<_>>().into_iter().rev())
            .chain(before_error);
        candidates.filter(|text| !text.is_empty()).take(16).find_map(|text| {
            // Git names paths from the top of its repository.
            let top =
                folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(folder);
            let named =
                [folder, top].map(|base| base.join(text)).into_iter().find(|path| path.exists());
            let named = named.unwrap_or_else(|| folder.join(text));
            let (existing, path) =
                named.ancestors().find_map(|path| Some((path, path.canonicalize().ok()?)))?;
            let is_in_system =
                ["/dev", "/proc", "/sys"].iter().any(|system| path.starts_with(system));
            // A program that only fails to run, or to read, has met the file's own mode.
            let is_own_mode = || {
                error.contains("permission denied")
                    && path.metadata().is_ok_and(|m| m.permissions().readonly())
            };
            match self.confinement.access(&path) {
                Access::Hidden => Some(Refusal::Hidden(path)),
                Access::ReadOnly if !is_in_system && !is_own_mode() => Some(self.write_refusal(
                    path,
                    named.strip_prefix(existing).ok()?,
                    folder,
                    error,
                )),
                Access::Pinned
                    if existing == named
                        && self.confinement.paths.contains_key(&path)
                        && error.contains("busy") =>
                {
                    Some(Refusal::Pinned(path))
                }
                _ => None,
            }
        })
    }

    /// The least that is worth asking for. `missing` is what was named below `path`.
    fn write_refusal(&self, path: PathBuf, missing: &Path, folder: &Path, error: &str) -> Refusal {
        let is_guard = |above: &&Path| {
            self.confinement.paths.get(*above) == Some(&Access::ReadOnly)
                && !folder.starts_with(above)
        };
        let needs_folder =
            missing.iter().count() > 1 || error.contains("director") || error.contains("mkdir");
        match (path.ancestors().find(is_guard), missing.iter().next()) {
            (Some(guarded), _) => Refusal::Write(guarded.into()),
            (None, Some(first)) if needs_folder => Refusal::Create(path.join(first)),
            _ => Refusal::Write(path),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
