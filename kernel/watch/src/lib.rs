//! Change notification for folders, so that a command's cost does not grow with the project.
//!
//! [`FolderWatch::take`] reports all that happened before it was called. The notifications of
//! other systems, and libraries that deliver them on a thread, cannot promise that. So this is
//! inotify alone, and a folder that cannot be watched has to be looked at each time.

#[cfg(target_os = "linux")]
mod inotify;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub struct FolderWatch {
    #[cfg(target_os = "linux")]
    subscription: Option<inotify::Subscription>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Interest {
    /// Entries that come, go or get another mode.
    Names,
    /// Those, and files that are written to.
    Contents,
}

#[derive(Debug, Default, PartialEq)]
pub struct Changes {
    /// Too much has happened to keep track, so anything may have changed.
    pub has_overflowed: bool,
    /// The entries that have changed, by the folder that holds them.
    pub names: BTreeMap<PathBuf, BTreeSet<OsString>>,
    /// Folders that may have been replaced. The watches at and below each have to be added again.
    pub folders: BTreeSet<PathBuf>,
}

#[cfg(target_os = "linux")]
impl FolderWatch {
    pub fn new(interest: Interest) -> Self {
        Self { subscription: inotify::Subscription::new(interest) }
    }

    /// For tests: one that can watch nothing, as on a system without notifications.
    pub fn blind() -> Self {
        Self { subscription: None }
    }

    /// Call it before looking into the folder. False if its changes will not be reported.
    pub fn add(&self, folder: &Path) -> bool {
        self.subscription.as_ref().is_some_and(|subscription| subscription.add(folder))
    }

    pub fn remove(&self, folder: &Path) {
        if let Some(subscription) = &self.subscription {
            subscription.remove(folder);
        }
    }

    /// What has happened since the last call.
    pub fn take(&self) -> Changes {
        self.subscription.as_ref().map(inotify::Subscription::take).unwrap_or_default()
    }
}

#[cfg(not(target_os = "linux"))]
impl FolderWatch {
    pub fn new(_: Interest) -> Self {
        Self {}
    }

    pub fn blind() -> Self {
        Self {}
    }

    pub fn add(&self, _: &Path) -> bool {
        false
    }

    pub fn remove(&self, _: &Path) {}

    pub fn take(&self) -> Changes {
        Changes::default()
    }
}
