//! Finds the secret files and protected paths under a folder, around each command.
//!
//! Every folder counts, however many there are, but is listed again only if it has changed. One
//! that is watched is not even looked at until a change is reported.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clat_watch::{FolderWatch, Interest};
use parking_lot::Mutex;

use crate::disk::{Look, Stamp};
use crate::secrets::holds_secrets;
use crate::{Fence, protected};

/// A glance takes in this many folders, the nearest first.
const GLANCE_FOLDERS: usize = 100;
/// Below a longer path, no path could be passed to the system.
const MAX_PATH_BYTES: usize = 3800;
/// A listing is forgotten once so many walks have not come to it.
const FORGET_AFTER: u64 = 16;
const KERNELS_OWN: [&str; 3] = ["/dev", "/proc", "/sys"];

#[derive(Default)]
pub(crate) struct Survey(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    folders: HashMap<OsString, Known>,
    walks: u64,
    /// Made for the first walk.
    watch: Option<FolderWatch>,
}

struct Known {
    listing: Arc<Listing>,
    inode: u64,
    /// The number of the last walk that came to it.
    walk: u64,
    /// Whether its changes are reported. None until that has been tried for this very folder.
    is_watched: Option<bool>,
    /// It was listed under its watch, which has reported nothing since.
    is_current: bool,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Findings {
    /// With the folders that cannot be listed, which may hold any.
    pub(crate) secrets: Vec<PathBuf>,
    /// Files of mixed settings, which may or may not hold a credential.
    pub(crate) mixed: Vec<PathBuf>,
    /// Entries that are protected by their names, other than `.git`.
    pub(crate) protected: Vec<PathBuf>,
    /// Those with a restriction that the folder around them does not have.
    pub(crate) restricted: Vec<PathBuf>,
    /// The folders that have a `.git`.
    pub(crate) worktrees: Vec<PathBuf>,
}

#[derive(Default)]
struct Listing {
    /// None if it is too recent to rely on.
    stamp: Option<Stamp>,
    folders: Vec<PathBuf>,
    findings: Findings,
}

impl Fence {
    /// All below `roots`.
    pub(crate) fn survey(&self, roots: &[PathBuf]) -> Findings {
        let mut cache = self.survey.0.lock();
        cache.walks += 1;
        cache.take_changes();
        let (mut all, mut pending) = (Findings::default(), Vec::new());
        for root in roots {
            // Nothing reports that a folder above it has been replaced.
            let inode = Stamp::of(root).map(|stamp| stamp.inode);
            let is_new = cache.folders.get(root.as_os_str()).map(|known| known.inode) != inode;
            pending.extend(cache.visit(root, is_new, self));
        }
        while let Some((listing, is_new)) = pending.pop() {
            all.add(&listing.findings);
            pending.extend(listing.folders.iter().filter_map(|it| cache.visit(it, is_new, self)));
        }
        if cache.walks.is_multiple_of(FORGET_AFTER) {
            cache.forget_unused();
        }
        all
    }

    /// What is directly in each of `folders`.
    pub(crate) fn survey_tops<'a>(&self, folders: impl Iterator<Item = &'a Path>) -> Findings {
        let (mut cache, mut all) = (self.survey.0.lock(), Findings::default());
        for listing in folders.filter_map(|folder| cache.listing(folder, self)) {
            all.add(&listing.findings);
        }
        all
    }

    /// The top of the project, where no guard depends on it. True if that is all of it.
    pub(crate) fn glance(&self) -> (Findings, bool) {
        let (mut cache, mut all) = (self.survey.0.lock(), Findings::default());
        let mut pending = VecDeque::from([self.project().to_owned()]);
        for _ in 0..GLANCE_FOLDERS {
            let Some(folder) = pending.pop_front() else { break };
            let Some(listing) = cache.listing(&folder, self) else { continue };
            all.add(&listing.findings);
            let own = listing.folders.iter().filter(|it| !protected::is_in_dependency(it));
            pending.extend(own.cloned());
        }
        (all, pending.is_empty())
    }
}

impl Survey {
    /// For when what counts as a finding has changed.
    pub(crate) fn forget(&self) {
        *self.0.lock() = Cache::default();
    }
}

impl Cache {
    fn take_changes(&mut self) {
        let changes = self.watch.get_or_insert_with(|| FolderWatch::new(Interest::Names)).take();
        if changes.has_overflowed {
            for known in self.folders.values_mut() {
                (known.is_watched, known.is_current) = (None, false);
            }
        }
        for folder in changes.names.keys().chain(&changes.folders) {
            if let Some(known) = self.folders.get_mut(folder.as_os_str()) {
                known.is_watched.take_if(|_| changes.folders.contains(folder));
                known.is_current = false;
            }
        }
    }

    /// A folder `is_new` if it may be another than the one that is watched under its path, and
    /// then so may all below it. Returns that too.
    fn visit(
        &mut self,
        folder: &Path,
        is_new: bool,
        fence: &Fence,
    ) -> Option<(Arc<Listing>, bool)> {
        let known = self.folders.get_mut(folder.as_os_str()).filter(|_| !is_new);
        let mut is_watched = known.as_ref().and_then(|known| known.is_watched);
        if let Some(known) = known {
            known.walk = self.walks;
            if known.is_current {
                return Some((Arc::clone(&known.listing), false));
            }
            is_watched.take_if(|_| Stamp::of(folder).is_none_or(|it| it.inode != known.inode));
        }
        let is_new = is_watched.is_none();
        let is_watched =
            is_watched.unwrap_or_else(|| self.watch.as_ref().is_some_and(|it| it.add(folder)));
        let Some(listing) = self.listing(folder, fence) else {
            self.folders.remove(folder.as_os_str());
            self.watch.iter().for_each(|watch| watch.remove(folder));
            return None;
        };
        let known = self.folders.get_mut(folder.as_os_str())?;
        (known.is_watched, known.is_current) = (Some(is_watched), is_watched);
        Some((listing, is_new))
    }

    fn forget_unused(&mut self) {
        let oldest = self.walks.saturating_sub(FORGET_AFTER);
        for (folder, _) in self.folders.extract_if(|_, known| known.walk <= oldest) {
            self.watch.iter().for_each(|watch| watch.remove(folder.as_ref()));
        }
    }

    /// None if the folder has gone.
    fn listing(&mut self, folder: &Path, fence: &Fence) -> Option<Arc<Listing>> {
        let stamp = Stamp::of(folder)?;
        let known = self.folders.get_mut(folder.as_os_str());
        let known = known.filter(|known| known.inode == stamp.inode);
        let is_watched = known.as_ref().and_then(|known| known.is_watched);
        if let Some(known) = known.filter(|known| known.listing.stamp == Some(stamp)) {
            known.walk = self.walks;
            return Some(Arc::clone(&known.listing));
        }
        let listing = Arc::new(match list(folder, fence) {
            Ok(listing) => Listing { stamp: stamp.is_settled().then_some(stamp), ..listing },
            Err(_) if !folder.is_folder() => return None,
            Err(_) => {
                let findings = Findings { secrets: vec![folder.into()], ..Findings::default() };
                Listing { findings, ..Listing::default() }
            }
        });
        let (inode, walk) = (stamp.inode, self.walks);
        let known =
            Known { listing: Arc::clone(&listing), inode, walk, is_watched, is_current: false };
        self.folders.insert(folder.into(), known);
        Some(listing)
    }
}

impl Findings {
    pub(crate) fn add(&mut self, more: &Self) {
        self.secrets.extend_from_slice(&more.secrets);
        self.mixed.extend_from_slice(&more.mixed);
        self.protected.extend_from_slice(&more.protected);
        self.restricted.extend_from_slice(&more.restricted);
        self.worktrees.extend_from_slice(&more.worktrees);
    }
}

fn list(folder: &Path, fence: &Fence) -> std::io::Result<Listing> {
    if folder.as_os_str().len() > MAX_PATH_BYTES {
        return Err(std::io::ErrorKind::InvalidFilename.into());
    }
    // A folder can be listed and yet not be entered, until a command changes its mode.
    folder.join(".").status().ok_or(std::io::ErrorKind::PermissionDenied)?;
    let (secrets, mut listing) = (fence.secrets(), Listing::default());
    // Tools do not run a dependency's settings, and a guard would keep it from being replaced.
    let in_dependency = protected::is_in_dependency(folder);
    let restrictions = fence.restrictions();
    let limits = |path: &Path| [false, true].map(|it| restrictions.on_path(path, it).is_some());
    let inherited = limits(folder);
    let Listing { folders, findings, .. } = &mut listing;
    for entry in crate::disk::list(folder)? {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type()?);
        if entry.file_name().eq_ignore_ascii_case(".git") {
            findings.worktrees.push(folder.into());
            continue;
        }
        if !in_dependency && protected::has_protected_name(&path, kind.is_symlink()) {
            findings.protected.push(path.clone());
        }
        if limits(&path) != inherited {
            findings.restricted.push(path.clone());
        }
        let is_folder = kind.is_dir() || (kind.is_symlink() && path.is_folder());
        if secrets.covers_whole(&path, is_folder) {
            let is_published = in_dependency && !secrets.is_listed(&path) && !holds_secrets(&path);
            findings.secrets.extend((!is_published).then_some(path));
        } else if kind.is_dir() {
            let is_passed = fence.is_claimed_by_clat(&path)
                || KERNELS_OWN.iter().any(|own| path.as_os_str() == *own);
            folders.extend((!is_passed).then_some(path));
        } else if !in_dependency && secrets.is_mixed(&path) {
            findings.mixed.push(path);
        }
    }
    Ok(listing)
}

#[cfg(test)]
mod tests {
    use crate::tests::Project;

    #[test]
    fn a_secret_file_is_found_however_it_has_come_since_the_last_walk() {
        let project = Project::new();
        let (fence, top) = (&project.fence, project.fence.project());
        let steps = [
            ("mkdir -p a/b/c", ""),
            ("touch a/b/c/.env", "a/b/c/.env"),
            ("mv a d", "d/b/c/.env"),
            ("mv d ../d; mkdir -p d/b/c", ""),
            ("touch d/b/c/.env", "d/b/c/.env"),
            ("rm -r d; mkdir -p d/b/c", ""),
            ("touch d/b/.env", "d/b/.env"),
            ("mv ../project ../old; mkdir ../project; mv ../d ../project", "d/b/c/.env"),
            ("mv d/b/c/.env d/b", "d/b/.env"),
        ];
        for (script, expected) in steps {
            let mut shell = std::process::Command::new("sh");
            assert!(shell.args(["-ec", script]).current_dir(top).status().unwrap().success());
            fence.glance();
            let found: Vec<_> =
                fence.survey(&[top.into()]).secrets.iter().map(|it| fence.show(it)).collect();
            assert_eq!(found.join(" "), expected, "{script}");
        }
    }
}
