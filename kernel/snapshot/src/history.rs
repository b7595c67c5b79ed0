//! A repository's history, which is kept in case a command deletes it.
//!
//! Git's folder is covered like any other, but git's own work there is no change to take back.
//! Its object files never change, so each just gets a second name in a *mirror*. That costs no
//! space, and keeps the blobs that stand for the project's clean files.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_index::hash::ObjectId;
use gix_object::Exists;

use crate::entry::{Content, Difference};
use crate::store::{Revision, Store, key_of, revision_of};

/// What git makes again by itself, or needs only while it runs.
const PASSING_STARTS: [&str; 6] =
    ["COMMIT_EDITMSG", "FETCH_HEAD", "commit-graph", "fsmonitor", "multi-pack-index", "tmp_"];
const PASSING_ENDINGS: [&str; 3] = [".lock", ".pid", ".sample"];

/// The git folder that a covered path is or lies in. `outer` is the one outside the project.
pub(crate) fn git_folder_of<'a>(
    path: &'a Path,
    project: &Path,
    outer: Option<&'a Path>,
) -> Option<&'a Path> {
    if !path.starts_with(project) {
        return outer.filter(|outer| path.starts_with(outer));
    }
    let inside = path.ancestors().take_while(|it| *it != project);
    inside.filter(|it| it.file_name() == Some(".git".as_ref())).last()
}

/// A remote's address can hold a token, so its copy is one less the credentials.
pub(crate) fn is_configuration(path: &Path) -> bool {
    path.ends_with("config") && path.iter().any(|part| part == ".git")
}

pub(crate) fn is_passing(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    // People choose the names of refs, submodules and worktrees.
    let is_chosen = || {
        let folder = path.parent().unwrap_or(path);
        folder.ends_with("modules")
            || folder.ends_with("worktrees")
            || path.iter().any(|part| part == "refs")
    };
    PASSING_ENDINGS.iter().any(|ending| name.ends_with(ending.as_bytes()))
        || path.ends_with("lfs/tmp")
        || (PASSING_STARTS.iter().any(|start| name.starts_with(start.as_bytes())) && !is_chosen())
}

/// For a loose object or a part of a pack: its folder of objects, and its name in there.
pub(crate) fn object_name(path: &Path) -> Option<(&Path, &Path)> {
    let (name, folder) = (path.file_name()?.as_bytes(), path.parent()?);
    let is_hex = |text: &[u8]| text.iter().all(u8::is_ascii_hexdigit);
    let is_object = match folder.file_name()?.as_bytes() {
        b"pack" => name.starts_with(b"pack-"),
        fan => fan.len() == 2 && is_hex(fan) && name.len() >= 38 && is_hex(name),
    };
    let objects = folder.parent().filter(|_| is_object)?;
    Some((objects, path.strip_prefix(objects).ok()?))
}

/// An object file is named for its contents already, and may be too large to read.
pub(crate) fn object_revision(path: &Path) -> Option<Revision> {
    Some(revision_of(&[b"git object ", object_name(path)?.1.as_os_str().as_bytes()].concat()))
}

pub(crate) fn objects_key(objects: &Path) -> u64 {
    key_of(objects.as_os_str().as_bytes())
}

/// `project` is the project's folder in the store.
pub(crate) fn mirrors(project: &Path) -> PathBuf {
    project.join("git")
}

pub(crate) fn mirror(project: &Path, objects_key: u64) -> PathBuf {
    mirrors(project).join(format!("{objects_key:016x}"))
}

pub(crate) fn mirrored_file(project: &Path, path: &Path) -> Option<PathBuf> {
    let (objects, name) = object_name(path)?;
    Some(mirror(project, objects_key(objects)).join(name))
}

/// Of the differences in one git folder, those that it would take to bring lost history back.
pub(crate) fn losses(
    git: &Path,
    mut differences: Vec<Difference>,
    store: &Store,
) -> Vec<Difference> {
    let is_deleted = |it: &Difference| it.before.is_some() && it.after.is_none();
    let is_lost_object = |it: &Difference| is_deleted(it) && object_name(&it.path).is_some();
    let is_vital =
        |it: &Difference| ["HEAD", "objects", "refs"].iter().any(|name| it.path == git.join(name));
    let has_lost_objects = differences.iter().any(is_lost_object);
    let has_lost_refs = differences.iter().any(|it| is_deleted(it) && is_ref(&it.path, git));
    if differences.iter().any(|it| is_deleted(it) && is_vital(it))
        || (has_lost_refs && !has_refs(git))
        || (has_lost_objects && has_lost_a_tip(git, &differences, store))
    {
        return differences;
    }
    // Git deletes objects when it has packed them.
    let is_new_pack =
        |it: &Difference| it.before.is_none() && it.path.extension() == Some(OsStr::new("pack"));
    let has_repacked = differences.iter().any(|it| is_new_pack(it) && it.after.is_some());
    differences.retain(|it| !has_repacked && is_lost_object(it));
    differences
}

fn is_ref(path: &Path, git: &Path) -> bool {
    path.starts_with(git.join("refs")) || path == git.join("packed-refs")
}

fn has_refs(git: &Path) -> bool {
    let mut loose =
        ignore::WalkBuilder::new(git.join("refs")).standard_filters(false).build().flatten();
    git.join("packed-refs").exists()
        || loose.any(|it| it.file_type().is_some_and(|kind| kind.is_file()))
}

/// Whether a commit that a changed ref used to name is gone.
fn has_lost_a_tip(git: &Path, differences: &[Difference], store: &Store) -> bool {
    let mut tips = BTreeSet::new();
    for difference in differences.iter().filter(|it| is_ref(&it.path, git)) {
        if let Some(Content::Stored(revision)) = difference.before.map(|entry| entry.content) {
            let text = store.read(&revision).unwrap_or_default();
            tips.extend(
                text.split(u8::is_ascii_whitespace)
                    .filter_map(|word| ObjectId::from_hex(word).ok()),
            );
        }
    }
    let Some(kind) = tips.first().map(ObjectId::kind) else { return false };
    !gix_odb::at(git.join("objects"), kind)
        .is_ok_and(|objects| tips.iter().all(|tip| objects.exists(tip)))
}
