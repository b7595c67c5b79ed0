//! Finds the secret files and nested repositories under a folder, before each
//! command. A folder is listed again only if it has changed.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use crate::secrets::is_dotenv_path;
use crate::{Secrets, protected};

/// Nearer folders come first.
const MAX_FOLDERS: usize = 20_000;
/// A change within one tick of the file system's clock does not show in the time.
const COARSE_TICK: Duration = Duration::from_secs(2);
/// That of one which keeps fractions of a second.
const FINE_TICK: Duration = Duration::from_millis(50);
/// Large, and never the user's own files.
const GENERATED: [&str; 5] =
    ["node_modules", "site-packages", "__pycache__", ".fingerprint", "incremental"];

#[derive(Default)]
pub(crate) struct Survey(Mutex<HashMap<PathBuf, Listing>>);

#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) secrets: Vec<PathBuf>,
    /// Entries named `.git` or `.clat`.
    pub(crate) protected: Vec<PathBuf>,
}

#[derive(Default)]
struct Listing {
    /// None if it is too recent to rely on.
    modified: Option<SystemTime>,
    folders: Vec<PathBuf>,
    findings: Findings,
}

impl Survey {
    /// All below `roots`, and the `.env` files directly in the folders above `project`.
    pub(crate) fn of(&self, roots: &[&Path], project: &Path, secrets: &Secrets) -> Findings {
        let mut cache = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut earlier = std::mem::take(&mut *cache);
        let mut pending: VecDeque<PathBuf> = roots.iter().map(Into::into).collect();
        let mut all = Findings::default();
        let mut current = |folder: &Path| {
            let modified = folder.metadata().and_then(|metadata| metadata.modified()).ok()?;
            let unchanged =
                earlier.remove(folder).filter(|listing| listing.modified == Some(modified));
            Some(unchanged.unwrap_or_else(|| list(folder, modified, secrets)))
        };
        for above in project.ancestors().skip(1) {
            let Some(listing) = current(above) else { continue };
            let dotenvs = listing
                .findings
                .secrets
                .iter()
                .filter(|path| is_dotenv_path(path) && path.is_file());
            all.secrets.extend(dotenvs.cloned());
            cache.insert(above.into(), listing);
        }
        while cache.len() < MAX_FOLDERS
            && let Some(folder) = pending.pop_front()
        {
            let Some(listing) = current(&folder) else { continue };
            pending.extend(listing.folders.iter().cloned());
            all.secrets.extend(listing.findings.secrets.iter().cloned());
            all.protected.extend(listing.findings.protected.iter().cloned());
            cache.insert(folder, listing);
        }
        all
    }
}

fn list(folder: &Path, modified: SystemTime, secrets: &Secrets) -> Listing {
    let is_fine =
        modified.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() > 0);
    let is_settled =
        modified.elapsed().is_ok_and(|age| age > if is_fine { FINE_TICK } else { COARSE_TICK });
    let mut listing = Listing { modified: is_settled.then_some(modified), ..Listing::default() };

    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, name) = (entry.path(), entry.file_name());
        let Ok(kind) = entry.file_type() else { continue };

        if secrets.covers(&path, kind.is_dir() || (kind.is_symlink() && path.is_dir())) {
            listing.findings.secrets.push(path);
        } else if protected::by_name(Path::new(&name)) {
            listing.findings.protected.push(path);
        } else if kind.is_dir() && !GENERATED.iter().any(|generated| name == *generated) {
            listing.folders.push(path);
        }
    }
    listing
}
