//! A repository's branch and its uncommitted changes, found without running git.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use clat_permission::{Fence, Repository, read_small};
use gix_index::entry::{Flags, Mode, Stage};
use gix_index::hash::{Kind, ObjectId};
use gix_object::FindExt;
use gix_object::bstr::ByteSlice;
use serde::Serialize;

/// The first request waits for it.
const PATIENCE: Duration = Duration::from_millis(300);
const MAX_LISTED: usize = 100;
const MAX_HASHED_BYTES: u64 = 8 << 20;

#[derive(Serialize)]
pub struct GitStatus {
    branch: Option<String>,
    /// As `git status --short` has them, with paths from the project's folder.
    changes: Vec<String>,
    total: usize,
    is_complete: bool,
}

struct Look<'a> {
    repository: &'a Repository,
    project: &'a Path,
    index: gix_index::State,
    kind: Kind,
    deadline: Instant,
    /// By path from the worktree, the letters for the index and for the file.
    changes: BTreeMap<Vec<u8>, [char; 2]>,
}

impl GitStatus {
    /// It blocks.
    pub fn of(fence: &Fence) -> Option<Self> {
        let repository = fence.repository().filter(|it| it.readable_folder().is_some())?;
        let is_sha256 = fence.checkout_settings(&repository).is_sha256;
        let kind = if is_sha256 { Kind::Sha256 } else { Kind::Sha1 };
        let file = repository.index_file();
        let index = match file.is_file() {
            true => gix_index::File::at(file, kind, true, Default::default()).ok()?.into(),
            false => gix_index::State::new(kind),
        };
        let (project, deadline) = (fence.project(), Instant::now() + PATIENCE);
        let changes = BTreeMap::new();
        let mut look = Look { repository: &repository, project, index, kind, deadline, changes };
        let looks = [look.at_files(), look.at_untracked(), look.at_staged()];

        let line = |(path, [staged, unstaged]): (&Vec<u8>, &[char; 2])| {
            let whole = repository.worktree.join(OsStr::from_bytes(path));
            let slash = if path.ends_with(b"/") { "/" } else { "" };
            let shown = whole.strip_prefix(project).ok()?.display();
            Some(format!("{staged}{unstaged} {shown}{slash}"))
        };
        let mut changes: Vec<_> = look.changes.iter().filter_map(line).collect();
        let total = changes.len();
        changes.truncate(MAX_LISTED);
        let is_complete = looks.iter().all(Option::is_some);
        Some(Self { branch: Self::branch(fence), changes, total, is_complete })
    }

    /// The branch that is checked out. It blocks.
    pub fn branch(fence: &Fence) -> Option<String> {
        let head = fence.repository().filter(|it| it.readable_folder().is_some())?.head();
        // With a reftable, `HEAD` names a branch that cannot exist.
        head.strip_prefix("ref: refs/heads/").filter(|name| *name != ".invalid").map(Into::into)
    }
}

/// Each look returns None if it was cut short.
impl Look<'_> {
    fn at_files(&mut self) -> Option<()> {
        for entry in self.index.entries() {
            self.has_time()?;
            let name = entry.path(&self.index);
            let path = self.repository.worktree.join(OsStr::from_bytes(name));
            let is_passed = entry.flags.intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID)
                || entry.mode == Mode::COMMIT;
            let letters = match path.symlink_metadata() {
                _ if entry.stage() != Stage::Unconflicted => ['U', 'U'],
                _ if is_passed => continue,
                Err(_) => [' ', 'D'],
                Ok(file) if self.is_changed(entry, &path, &file) => [' ', 'M'],
                Ok(_) => continue,
            };
            self.changes.insert(name.to_vec(), letters);
        }
        Some(())
    }

    fn is_changed(&self, entry: &gix_index::Entry, path: &Path, file: &std::fs::Metadata) -> bool {
        let (seen, modified) = (entry.stat, (file.mtime() as u32, file.mtime_nsec() as u32));
        // On a file system without permissions they differ from the start.
        let has_new_mode = file.is_file()
            && (file.mode() & 0o100 != 0) != (entry.mode == Mode::FILE_EXECUTABLE)
            && (seen.ctime.secs, seen.ctime.nsecs)
                != (file.ctime() as u32, file.ctime_nsec() as u32);
        // Git records no size for a file that it has yet to look at closely.
        if has_new_mode || (seen.size != 0 && seen.size != file.len() as u32) {
            return true;
        } else if seen.size != 0 && (seen.mtime.secs, seen.mtime.nsecs) == modified {
            return false;
        }
        let bytes = match file.is_file() && file.len() <= MAX_HASHED_BYTES {
            true => std::fs::read(path),
            false => path.read_link().map(|text| text.as_os_str().as_bytes().to_vec()),
        };
        let hash =
            |bytes: &[u8]| gix_object::compute_hash(self.kind, gix_object::Kind::Blob, bytes);
        let is_same = |bytes: &[u8]| hash(bytes).is_ok_and(|id| id == entry.id);
        // Git may have checked it out with other line endings.
        !bytes.is_ok_and(|bytes| is_same(&bytes) || is_same(&bytes.replace("\r\n", "\n")))
    }

    fn at_untracked(&mut self) -> Option<()> {
        // An ignore file that is a pipe would be read for ever.
        let is_safe = |folder: &Path| {
            folder.join(".gitignore").metadata().map_or(true, |rules| rules.is_file())
        };
        self.project.ancestors().all(is_safe).then_some(())?;
        let mut walk = ignore::WalkBuilder::new(self.project);
        walk.hidden(false).ignore(false).filter_entry(move |entry| {
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            entry.file_name() != ".git" && (!is_folder || is_safe(entry.path()))
        });
        for entry in walk.build().flatten() {
            self.has_time()?;
            if entry.file_type().is_some_and(|kind| kind.is_dir()) {
                continue;
            }
            let relative = entry.path().strip_prefix(&self.repository.worktree).ok()?;
            let above = relative.ancestors().map(|it| it.as_os_str().as_bytes());
            let names: Vec<_> = above.filter(|name| !name.is_empty()).collect();
            if names.iter().any(|name| self.index.entry_index_by_path((*name).into()).is_ok()) {
                continue;
            }
            // A folder that has nothing tracked stands for all in it.
            let is_new = |name: &&&[u8]| !self.index.path_is_directory((**name).into());
            let name = match names[1..].iter().rfind(is_new) {
                Some(folder) => [folder, &b"/"[..]].concat(),
                None => names[0].to_vec(),
            };
            self.changes.insert(name, ['?', '?']);
        }
        Some(())
    }

    fn at_staged(&mut self) -> Option<()> {
        let mut committed = self.committed()?;
        for entry in self.index.entries() {
            let name = entry.path(&self.index).to_vec();
            let letter = match committed.remove(&name) {
                _ if entry.stage() != Stage::Unconflicted => continue,
                None => 'A',
                Some(id) if id != entry.id => 'M',
                Some(_) => continue,
            };
            self.changes.entry(name).or_insert([' '; 2])[0] = letter;
        }
        self.changes.extend(committed.into_keys().map(|name| (name, ['D', ' '])));
        Some(())
    }

    /// The files of the commit that is checked out.
    fn committed(&self) -> Option<HashMap<Vec<u8>, ObjectId>> {
        let (head, common) = (self.repository.head(), &self.repository.common);
        (!self.index.is_sparse() && !common.join("reftable").exists()).then_some(())?;
        let mut files = HashMap::new();
        let Some(tip) = head.strip_prefix("ref: ").map_or(Some(head.clone()), |it| tip(common, it))
        else {
            return Some(files);
        };
        let objects = gix_odb::at(common.join("objects"), self.kind).ok()?;
        let (commit, mut buffer) = (ObjectId::from_hex(tip.as_bytes()).ok()?, Vec::new());
        let top = objects.find_commit(&commit, &mut buffer).ok()?.tree();
        let mut pending = vec![(Vec::new(), top)];
        while let Some((folder, id)) = pending.pop() {
            self.has_time()?;
            for entry in objects.find_tree(&id, &mut buffer).ok()?.entries {
                let name = [&folder[..], entry.filename].concat();
                if entry.mode.is_tree() {
                    pending.push(([&name[..], b"/"].concat(), entry.oid.to_owned()));
                } else {
                    files.insert(name, entry.oid.to_owned());
                }
            }
        }
        Some(files)
    }

    fn has_time(&self) -> Option<()> {
        (Instant::now() < self.deadline).then_some(())
    }
}

/// The commit of a branch. None before its first.
fn tip(git: &Path, name: &str) -> Option<String> {
    let loose = read_small(&git.join(name));
    if !loose.is_empty() {
        return Some(loose.trim().into());
    }
    let packed = read_small(&git.join("packed-refs"));
    let mut refs = packed.lines().filter_map(|line| line.split_once(' '));
    refs.find(|(_, each)| *each == name).map(|(id, _)| id.into())
}
