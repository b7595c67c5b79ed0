//! The view of the file system that a command gets.
//!
//! Mounts go from descriptor to descriptor, opened without following links, so an
//! earlier command that is still running cannot redirect one.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use clat_permission::{Access, Confinement};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use rustix::mount::{MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount};

use super::steps::{Steps, c_path};
use super::sys;
use crate::sandbox::caches::Layer;

const DEVICES: [&CStr; 6] =
    [c"/dev/full", c"/dev/null", c"/dev/random", c"/dev/tty", c"/dev/urandom", c"/dev/zero"];
const LINKS: [(&CStr, &CStr); 5] = [
    (c"/dev/fd", c"/proc/self/fd"),
    (c"/dev/stdin", c"/proc/self/fd/0"),
    (c"/dev/stdout", c"/proc/self/fd/1"),
    (c"/dev/stderr", c"/proc/self/fd/2"),
    (c"/dev/ptmx", c"pts/ptmx"),
];
/// Covers a secret folder. A secret file is covered by a device that cannot be opened.
const CLOSED_FOLDER: &CStr = c"/dev/.closed";
const INERT: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// Layers over the caches, and a `/dev` without the host's terminals and disks.
pub(super) fn for_session(layers: &[Layer], steps: &mut Steps) -> io::Result<()> {
    let one_way = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
    steps.add("detach from the host's mounts", move || rustix::mount::mount_change(c"/", one_way));
    for Layer { cache, changes, work } in layers {
        let [lower, upper, work] = [cache, changes, work].map(|path| {
            path.to_string_lossy().replace('\\', r"\\").replace(',', r"\,").replace(':', r"\:")
        });
        // Without `volatile`, ending the session would sync the whole file system.
        let options = CString::new(format!(
            "lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile"
        ))?;
        let cache = c_path(cache)?;
        // Not every file system can take a layer. Such a cache is moved or stays read-only.
        steps.add("layer a cache", move || {
            mount(c"overlay", &*cache, c"overlay", INERT, &*options).or(Ok(()))
        });
    }
    steps.add("make /dev", make_devices);
    Ok(())
}

fn make_devices() -> Result<()> {
    let devices = DEVICES.map(copy);
    mount(c"tmpfs", c"/dev", c"tmpfs", INERT, c"mode=755")?;
    for (path, device) in DEVICES.into_iter().zip(devices) {
        rustix::fs::mknodat(CWD, path, FileType::RegularFile, Mode::empty(), 0)?;
        attach(&device?, &open(path)?)?;
    }
    LINKS.iter().try_for_each(|&(path, target)| rustix::fs::symlink(target, path))?;
    [CLOSED_FOLDER, c"/dev/pts", c"/dev/shm"]
        .iter()
        .try_for_each(|&path| rustix::fs::mkdir(path, Mode::empty()))?;
    mount(c"devpts", c"/dev/pts", c"devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=666")?;
    mount(c"tmpfs", c"/dev/shm", c"tmpfs", INERT, c"mode=1777")
}

/// 1. The writable and the revealed trees are copied while they can be reached, with their own flags.
/// 2. Everything is made read-only.
/// 3. The copies and the exceptions are put in place, shallowest first.
/// 4. `/proc` is replaced, to show only the command's own processes.
pub(super) fn for_command(confinement: &Confinement) -> io::Result<Steps> {
    let mut steps = Steps::default();
    let (mut entries, revealed) = (Vec::new(), Vec::from_iter(confinement.revealed()));
    for (path, &access) in &confinement.paths {
        let (target, copied) = (c_path(path)?, Arc::new(sys::ChildDescriptor::default()));
        if access.is_writable() || revealed.contains(&path) {
            let (source, slot) = (target.clone(), Arc::clone(&copied));
            steps.add(format!("open {}", path.display()), move || {
                unless_gone(copy(&source).map(|tree| slot.set(tree)))
            });
        }
        entries.push((path, access, target, copied));
    }
    steps.add("make the machine read-only", || {
        sys::restrict_mounts(CWD, c"/", libc::MOUNT_ATTR_RDONLY)
    });
    for (path, access, target, copied) in entries {
        let inside = revealed.iter().filter(|inner| inner.starts_with(path) && **inner != path);
        let ways = inside.flat_map(|inner| inner.ancestors().take_while(|above| above != path));
        let way =
            |path: &Path| Ok((c_path(path)?, path.symlink_metadata().is_ok_and(|it| it.is_dir())));
        let ways = BTreeSet::from_iter(ways.filter(|_| access == Access::Hidden));
        let ways = ways.into_iter().map(way).collect::<io::Result<Vec<_>>>()?;
        steps.add(format!("mount {}", path.display()), move || {
            unless_gone(open(&target).and_then(|place| {
                match access {
                    Access::ReadOnly => match copied.get() {
                        Some(tree) => sys::restrict_mounts(tree, c"", libc::MOUNT_ATTR_RDONLY)
                            .and_then(|()| attach(tree, &place)),
                        None => attach_read_only(&target, &place, 0),
                    },
                    Access::Hidden if !ways.is_empty() => cover_but_for(&target, &ways),
                    Access::Hidden => {
                        let is_folder =
                            FileType::from_raw_mode(rustix::fs::fstat(&place)?.st_mode).is_dir();
                        let cover = if is_folder { CLOSED_FOLDER } else { c"/dev/null" };
                        attach_read_only(cover, &place, libc::MOUNT_ATTR_NODEV)
                    }
                    _ => copied.get().map_or(Ok(()), |tree| attach(tree, &place)),
                }
            }))
        });
    }
    steps.add("mount /proc", || {
        mount(c"proc", c"/proc", c"proc", INERT | MountFlags::NOEXEC | MountFlags::RDONLY, None)
    });
    Ok(steps)
}

/// Covers a folder with one that holds only `ways`, the empty places down to what is revealed.
/// Each says whether it is a folder.
fn cover_but_for(folder: &CStr, ways: &[(CString, bool)]) -> Result<()> {
    mount(c"tmpfs", folder, c"tmpfs", INERT, c"mode=700")?;
    for (way, is_folder) in ways {
        match is_folder {
            true => rustix::fs::mkdir(way, Mode::RWXU)?,
            false => rustix::fs::mknodat(CWD, way, FileType::RegularFile, Mode::empty(), 0)?,
        }
    }
    sys::restrict_mounts(CWD, folder, libc::MOUNT_ATTR_RDONLY)
}

/// A link at the very end is opened itself, and can be mounted over.
fn open(path: &CStr) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn copy(path: &CStr) -> Result<OwnedFd> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    rustix::mount::open_tree(open(path)?, c"", how | OpenTreeFlags::AT_EMPTY_PATH)
}

fn attach(tree: impl AsFd, place: &OwnedFd) -> Result<()> {
    let by_descriptor =
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    rustix::mount::move_mount(tree, c"", place, c"", by_descriptor)
}

fn attach_read_only(source: &CStr, place: &OwnedFd, flags: u64) -> Result<()> {
    let tree = copy(source)?;
    sys::restrict_mounts(&tree, c"", libc::MOUNT_ATTR_RDONLY | flags)?;
    attach(&tree, place)
}

/// A path that has been deleted meanwhile needs no guard.
fn unless_gone(outcome: Result<()>) -> Result<()> {
    if outcome == Err(Errno::NOENT) { Ok(()) } else { outcome }
}
