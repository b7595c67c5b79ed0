//! The little that the kernel has to know about a git repository. It reads the
//! files itself, because running git would run the repository's configuration.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use sha1::{Digest, Sha1};

use crate::fence::real_path;

/// In a git folder, the entries that say what to run or where the rest is.
const CONTROL_FILES: [&str; 4] = ["config", "config.worktree", "hooks", "commondir"];

pub(crate) struct Repository {
    pub(crate) worktree: PathBuf,
    /// This worktree's git folder.
    own: PathBuf,
    /// The git folder that linked worktrees share.
    pub(crate) common: PathBuf,
}

impl Repository {
    pub(crate) fn around(folder: &Path) -> Option<Self> {
        folder.ancestors().find_map(Self::at)
    }

    pub(crate) fn at(worktree: &Path) -> Option<Self> {
        let entry = worktree.join(".git");
        let own = if entry.metadata().ok()?.is_dir() {
            real_path(&entry)?
        } else {
            real_path(&worktree.join(read_small(&entry).strip_prefix("gitdir:")?.trim()))?
        };
        let common = real_path(&own.join(read_small(&own.join("commondir")).trim()))?;
        Some(Self { worktree: worktree.into(), own, common })
    }

    /// The folder that a commit writes to, if it really belongs to this worktree.
    /// A command could have written a `.git` that points at some other repository.
    pub(crate) fn writable_folder(&self) -> Option<&Path> {
        let entry = self.worktree.join(".git");
        let points_back = || real_path(&self.own.join(read_small(&self.own.join("gitdir")).trim()));
        let is_linked = || {
            self.own.parent() == Some(&self.common.join("worktrees"))
                && points_back() == Some(entry.clone())
        };
        (self.common == entry || is_linked()).then_some(&self.common)
    }

    /// What could make git run a program: this repository's, its linked
    /// worktrees' and its submodules'. They need not exist.
    pub(crate) fn control_files(&self) -> Vec<PathBuf> {
        let entry = self.worktree.join(".git");
        let mut files = Vec::from_iter((entry != self.own).then_some(entry));
        let mut pending = vec![self.common.clone()];
        while let Some(folder) = pending.pop() {
            if !folder.join("HEAD").exists() {
                // Submodules are kept under their paths, which may be several folders deep.
                pending.extend(folders(&folder));
                continue;
            }
            files.extend(CONTROL_FILES.map(|name| folder.join(name)));
            for linked in folders(&folder.join("worktrees")) {
                files.extend(
                    ["config.worktree", "commondir", "gitdir"].map(|name| linked.join(name)),
                );
            }
            pending.extend(folders(&folder.join("modules")));
        }
        files.extend(CONTROL_FILES.map(|name| self.common.join(name)));
        files
    }

    /// Whether the index names an object with exactly this small file's bytes. A command
    /// can write the index, but cannot put that name there without knowing the bytes.
    pub(crate) fn has_contents_of(&self, file: &Path) -> bool {
        let (text, index) = (read_small(file), self.own.join("index"));
        let id = Sha1::digest(format!("blob {}\0{text}", text.len()));
        file.metadata().is_ok_and(|metadata| metadata.len() == text.len() as u64)
            && index.is_file()
            && fs::read(index).is_ok_and(|index| memchr::memmem::find(&index, &id).is_some())
    }

    /// Whether the index has a path that starts with `prefix` and goes on with one
    /// of `then`, or with anything if that is empty. In doubt, yes.
    pub(crate) fn tracks(&self, prefix: &[u8], then: &[u8]) -> bool {
        let path = self.own.join("index");
        let Some(index) = path.is_file().then(|| fs::read(path).ok()).flatten() else {
            return false;
        };
        // Version 4 compresses its paths, and a split index keeps them elsewhere.
        if index.get(7).is_none_or(|&version| version > 3)
            || index.windows(6).any(|w| w == b"link\0\0")
        {
            return true;
        }
        // An entry's path ends in NUL and follows its length, perhaps with two more flag bytes between.
        let starts_path = |at: usize| {
            let length = index[at..].iter().position(|&byte| byte == 0).unwrap_or(0);
            let stated =
                |back: usize| u16::from_be_bytes([index[at - back], index[at - back + 1]]) & 0xfff;
            length > 0 && [2, 4].map(stated).map(usize::from).contains(&length)
        };
        (12..index.len().saturating_sub(prefix.len())).any(|at| {
            index[at..].starts_with(prefix)
                && (then.is_empty() || then.contains(&index[at + prefix.len()]))
                && starts_path(at)
        })
    }
}

/// The start of a text file. Empty if it is missing or no regular file.
pub(crate) fn read_small(path: &Path) -> String {
    let mut bytes = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(1 << 20).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn folders(parent: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}
