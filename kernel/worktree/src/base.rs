//! The version from which each file's merge starts.
//!
//! At first that is the copy which was made with the worktree. It moves on once both sides have a
//! later commit, or once the target has taken the file in an earlier merge and kept it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clat_storage::private;
use sha2::{Digest, Sha256};

use crate::files::Item;
use crate::three_way::{Outcome, combine, has_markers, with_line_ends_of};
use crate::{Worktree, WorktreeError, Worktrees};

/// The files of a receipt: the file's place in the target, what was there, and what was taken.
const PLACE: &str = "place";
const BEFORE: &str = "before";
const TAKEN: &str = "taken";
/// Only if the target had given the file another name: the place that got the changes.
const RENAMED: &str = "renamed";

/// One file of a worktree as a merge takes it.
pub(crate) struct Taken {
    pub(crate) place: PathBuf,
    pub(crate) renamed: Option<PathBuf>,
    /// What the target had.
    pub(crate) before: Item,
    /// As it was read. The worktree's session may change it again before the merge lands.
    pub(crate) theirs: Item,
}

pub(crate) struct Bases<'a> {
    worktree: &'a Worktree,
    /// Git's mode and object for each file that shared commits have changed since the start.
    committed: BTreeMap<PathBuf, [String; 2]>,
    receipts: BTreeMap<PathBuf, Receipt>,
}

/// The folder that records one file's last merge into one checkout.
struct Receipt(PathBuf);

impl<'a> Bases<'a> {
    pub(crate) fn of(worktree: &'a Worktree, target: &Path) -> Self {
        let relative = |receipt: Receipt| {
            Some((receipt.path(PLACE)?.strip_prefix(target).ok()?.into(), receipt))
        };
        let receipts = worktree.receipts().filter_map(relative).collect();
        Self { worktree, committed: committed(worktree, target).unwrap_or_default(), receipts }
    }

    /// Those whose base may not be the copy.
    pub(crate) fn moved(&self) -> impl Iterator<Item = &PathBuf> {
        self.committed.keys().chain(self.receipts.keys())
    }

    pub(crate) fn at(&self, path: &Path, ours: &Item, theirs: &Item) -> Item {
        let base = match self.committed.get(path) {
            Some([mode, object]) => self.in_git(mode, object, theirs),
            None => Item::at(&self.worktree.base().join(path)),
        };
        let Some(receipt) = self.receipts.get(path) else { return base };
        let (taken, label) = (Item::at(&receipt.0.join(TAKEN)), self.worktree.label());
        let renamed = receipt.path(RENAMED).filter(|_| *ours == Item::Absent);
        let renamed = renamed.map(|place| Item::at(&place));
        let ours = renamed.as_ref().unwrap_or(ours);
        // A conflict here means that the user has worked on those lines since.
        let lacks_it =
            matches!(combine(&base, ours, &taken, &label), Outcome::Clean(it) if it != *ours);
        if lacks_it || receipt.was(ours) || has_markers(ours, &label) { base } else { taken }
    }

    /// Git keeps neither a checkout's line ends nor its whole mode, so those are as in `theirs`.
    fn in_git(&self, mode: &str, object: &str, theirs: &Item) -> Item {
        if matches!(mode, "000000" | "160000") {
            return Item::Absent;
        }
        let Worktree { git, record, .. } = self.worktree;
        let Ok(bytes) = git.run(&record.top, &[&"cat-file", &"blob", &object]) else {
            return Item::Unread("git cannot read the version that both sides began with");
        };
        let is_program = mode == "100755";
        let permissions = match theirs {
            _ if mode == "120000" => return Item::Link(bytes),
            Item::File { permissions, .. } if is_program == (permissions & 0o100 != 0) => {
                *permissions
            }
            _ if is_program => 0o755,
            _ => 0o644,
        };
        with_line_ends_of(theirs, &Item::File { bytes, permissions })
    }
}

/// None if the two have no later commit in common than the one that the worktree began at.
fn committed(worktree: &Worktree, target: &Path) -> Option<BTreeMap<PathBuf, [String; 2]>> {
    let (git, start) = (&worktree.git, &worktree.record.commit);
    let word = |output: Vec<u8>| String::from_utf8_lossy(&output).trim().to_owned();
    let head = word(git.run(&worktree.folder, &[&"rev-parse", &"HEAD"]).ok()?);
    let shared = word(git.run(target, &[&"merge-base", &"HEAD", &head]).ok()?);
    if git.run(target, &[&"merge-base", &"--is-ancestor", &shared, start]).is_ok() {
        return None;
    }
    let listing = git.run(target, &[&"diff-tree", &"-r", &"-z", start, &shared]).ok()?;
    let fields: Vec<_> = listing.split(|&byte| byte == 0).collect();
    let entry = |[about, path]: &[&[u8]; 2]| {
        let words: Vec<_> = str::from_utf8(about).ok()?.split(' ').collect();
        let [_, mode, _, object, _] = words[..] else { return None };
        Some((OsStr::from_bytes(path).into(), [mode.into(), object.into()]))
    };
    fields.as_chunks().0.iter().map(entry).collect()
}

impl Worktree {
    pub(crate) fn note_taken(&self, taken: &Taken) -> Result<(), WorktreeError> {
        let place = taken.place.as_os_str().as_bytes();
        let folder = self.merged().join(hex::encode(Sha256::digest(place)));
        private::optional(fs::remove_dir_all(&folder))?;
        fs::create_dir_all(&folder)?;
        taken.theirs.write(&folder.join(TAKEN))?;
        fs::write(folder.join(BEFORE), digest(&taken.before))?;
        if let Some(renamed) = &taken.renamed {
            fs::write(folder.join(RENAMED), renamed.as_os_str().as_bytes())?;
        }
        // A receipt counts only once it has this.
        Ok(fs::write(folder.join(PLACE), place)?)
    }

    fn receipts(&self) -> impl Iterator<Item = Receipt> {
        self.merged().read_dir().into_iter().flatten().flatten().map(|entry| Receipt(entry.path()))
    }
}

impl Worktrees {
    /// Call it after an undo. Later edits would hide that a merge has been taken back.
    pub fn forget_undone_merges(&self) {
        for worktree in self.list() {
            for receipt in worktree.receipts() {
                let place = receipt.path(RENAMED).or_else(|| receipt.path(PLACE));
                if place.is_some_and(|place| receipt.was(&Item::at(&place)))
                    && let Err(error) = fs::remove_dir_all(&receipt.0)
                {
                    tracing::warn!(%error, "the record of an undone merge stays");
                }
            }
        }
    }
}

impl Receipt {
    fn path(&self, file: &str) -> Option<PathBuf> {
        Some(OsStr::from_bytes(&fs::read(self.0.join(file)).ok()?).into())
    }

    fn was(&self, item: &Item) -> bool {
        fs::read_to_string(self.0.join(BEFORE)).is_ok_and(|before| before == digest(item))
    }
}

fn digest(item: &Item) -> String {
    match item {
        Item::File { bytes, permissions } => {
            format!("{} {permissions:o}", hex::encode(Sha256::digest(bytes)))
        }
        Item::Link(text) => hex::encode(Sha256::digest(text)),
        _ => String::new(),
    }
}
