//! Shares the layers over the caches among a project's sessions.
//!
//! The kernel allows one folder of changes in only one overlay at a time. So the first session
//! mounts the layers, and each later one starts from a copy of an open session's mounts.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::sandbox::caches::{Caches, Layer, Slot, Turn};

/// In a session's own folder: the mounts that its process has, and then where its namespaces are.
const OFFER: &str = "namespaces";
const JOINED: [&str; 2] = ["user", "mnt"];

/// How a new session comes by its layers.
#[derive(Default)]
pub(super) struct Layers<'a> {
    /// Another session's namespaces, in the order to enter them.
    pub(super) to_join: Vec<OwnedFd>,
    pub(super) to_mount: Vec<Layer>,
    /// None if they are this session's alone.
    shared: Option<(&'a Slot, Turn)>,
}

/// A layer that a session has.
pub(super) struct Mounted {
    cache: PathBuf,
    /// Of the real folder.
    identity: (u64, Option<SystemTime>),
    /// As commands reach it.
    pub(super) folder: OwnedFd,
}

impl Mounted {
    /// None if `folder` is the real `cache` itself.
    pub(super) fn over(cache: &Path, folder: OwnedFd) -> Option<Self> {
        let is_layer = rustix::fs::fstat(&folder).ok()?.st_dev != cache.metadata().ok()?.dev();
        is_layer.then_some(Self { cache: cache.into(), identity: identity_of(cache)?, folder })
    }

    /// None once the user has replaced the real folder, which takes the layer off.
    pub(super) fn cache(&self) -> Option<&Path> {
        (identity_of(&self.cache) == Some(self.identity)).then_some(&self.cache)
    }
}

fn identity_of(folder: &Path) -> Option<(u64, Option<SystemTime>)> {
    folder.metadata().ok().map(|metadata| (metadata.ino(), metadata.created().ok()))
}

impl<'a> Layers<'a> {
    pub(super) fn find(caches: &'a Caches) -> Self {
        let Some(slot) = &caches.slot else { return Self::default() };
        let alone = || Self { to_mount: caches.layers_in(&slot.own), ..Self::default() };
        // A process that is stuck with the turn must not cost this session its tier.
        let Ok(turn) = slot.take_turn() else { return alone() };
        let read = |folder: PathBuf| fs::read_to_string(folder.join(OFFER)).ok();
        let mut offers = slot.others().filter_map(read).peekable();
        if offers.peek().is_none() {
            let to_mount = caches.layers_in(&slot.shared);
            return Self { to_mount, shared: Some((slot, turn)), ..Self::default() };
        }
        match offers.find_map(|offer| open(&offer)) {
            Some(to_join) => Self { to_join, shared: Some((slot, turn)), ..Self::default() },
            // That session is in another container, say.
            None => alone(),
        }
    }

    /// Lets later sessions join this one, whose `namespaces` are open under their names.
    pub(super) fn offer(self, namespaces: &[(&str, Arc<OwnedFd>)]) -> io::Result<()> {
        let Some((slot, _turn)) = self.shared else { return Ok(()) };
        let mut text = own_mounts()?;
        for (_, namespace) in namespaces.iter().filter(|(name, _)| JOINED.contains(name)) {
            let (process, number) = (std::process::id(), namespace.as_raw_fd());
            let inode = rustix::fs::fstat(namespace)?.st_ino;
            text += &format!("\n{inode} /proc/{process}/fd/{number}");
        }
        fs::write(slot.own.join(OFFER), text)
    }
}

fn open(offer: &str) -> Option<Vec<OwnedFd>> {
    let mut lines = offer.lines();
    lines.next().filter(|mounts| own_mounts().is_ok_and(|own| own == *mounts))?;
    let namespace = |line: &str| {
        let (inode, path) = line.split_once(' ')?;
        let is_it = |found: fs::Metadata| inode.parse() == Ok(found.ino());
        // Opening whatever else has that number by now could block.
        fs::metadata(path).is_ok_and(is_it).then_some(())?;
        File::open(path).ok().filter(|file| file.metadata().is_ok_and(is_it)).map(Into::into)
    };
    lines.map(namespace).collect()
}

fn own_mounts() -> io::Result<String> {
    Ok(fs::metadata("/proc/self/ns/mnt")?.ino().to_string())
}
