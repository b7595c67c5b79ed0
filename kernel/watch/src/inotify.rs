//! One inotify instance for the whole process, shared out among its subscribers.
//!
//! A user has only so many instances and watches, and editors and dev servers need them too.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::{Changes, Interest};

/// The file systems whose every change passes through this kernel: ext4, btrfs, xfs, tmpfs,
/// f2fs, zfs, overlay and bcachefs. On NFS or a folder shared with a virtual machine it does not.
const LOCAL: [u32; 8] = [
    0xef53,
    0x9123_683e,
    0x5846_5342,
    0x0102_1994,
    0xf2f5_2010,
    0x2fc1_2fc1,
    0x794c_7630,
    0xca45_1a4e,
];
/// One process takes at most this part of the user's watches.
const SHARE: usize = 4;
/// Past this many events, a subscriber that has not asked is only told that there were many.
const MAX_PENDING: usize = 100_000;
const WRITES: ReadFlags = ReadFlags::MODIFY.union(ReadFlags::CLOSE_WRITE);

static HUB: LazyLock<Option<Mutex<Hub>>> = LazyLock::new(|| Hub::open().map(Mutex::new));

pub(crate) struct Subscription {
    hub: &'static Mutex<Hub>,
    id: u64,
}

struct Hub {
    inotify: OwnedFd,
    /// A mount replaces a folder's contents with no event, and only this file tells of it.
    mounts: File,
    max_watches: usize,
    /// By watch descriptor: who watches that folder, and under which path.
    watches: HashMap<i32, Vec<(u64, PathBuf)>>,
    subscribers: HashMap<u64, Subscriber>,
    last_id: u64,
}

struct Subscriber {
    interest: Interest,
    descriptors: HashMap<PathBuf, i32>,
    changes: Changes,
    pending: usize,
}

impl Subscription {
    pub(crate) fn new(interest: Interest) -> Option<Self> {
        let hub = HUB.as_ref()?;
        let mut locked = hub.lock();
        locked.last_id += 1;
        let (id, descriptors) = (locked.last_id, HashMap::new());
        let subscriber =
            Subscriber { interest, descriptors, changes: Changes::default(), pending: 0 };
        locked.subscribers.insert(id, subscriber);
        Some(Self { hub, id })
    }

    pub(crate) fn add(&self, folder: &Path) -> bool {
        let is_local =
            rustix::fs::statfs(folder).is_ok_and(|it| LOCAL.contains(&(it.f_type as u32)));
        let mut hub = self.hub.lock();
        let is_added = is_local && hub.add(self.id, folder).is_some();
        if !is_added {
            hub.remove(self.id, folder);
        }
        is_added
    }

    pub(crate) fn remove(&self, folder: &Path) {
        self.hub.lock().remove(self.id, folder);
    }

    pub(crate) fn take(&self) -> Changes {
        let mut hub = self.hub.lock();
        hub.read_events();
        let Some(subscriber) = hub.subscribers.get_mut(&self.id) else { return Changes::default() };
        subscriber.pending = 0;
        std::mem::take(&mut subscriber.changes)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut hub = self.hub.lock();
        for (folder, descriptor) in
            hub.subscribers.remove(&self.id).into_iter().flat_map(|it| it.descriptors)
        {
            hub.release(descriptor, self.id, &folder);
        }
    }
}

impl Hub {
    fn open() -> Option<Self> {
        let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?;
        Some(Self {
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?,
            mounts: File::open("/proc/self/mounts").ok()?,
            max_watches: limit.trim().parse::<usize>().ok()? / SHARE,
            watches: HashMap::new(),
            subscribers: HashMap::new(),
            last_id: 0,
        })
    }

    fn add(&mut self, id: u64, folder: &Path) -> Option<()> {
        let subscriber = self.subscribers.get_mut(&id)?;
        let mut flags =
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::ATTRIB;
        flags |= WatchFlags::MOVE_SELF | WatchFlags::DELETE_SELF;
        flags |= WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::MASK_ADD;
        // A write through a memory map shows only as the close.
        flags.set(
            WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE,
            subscriber.interest == Interest::Contents,
        );
        let descriptor = inotify::add_watch(&self.inotify, folder, flags).ok()?;
        let earlier = subscriber.descriptors.insert(folder.into(), descriptor);
        if earlier == Some(descriptor) {
            return Some(());
        }
        if let Some(earlier) = earlier {
            self.release(earlier, id, folder);
        }
        self.watches.entry(descriptor).or_default().push((id, folder.into()));
        (self.watches.len() <= self.max_watches).then_some(())
    }

    fn remove(&mut self, id: u64, folder: &Path) {
        let subscriber = self.subscribers.get_mut(&id);
        if let Some(descriptor) = subscriber.and_then(|it| it.descriptors.remove(folder)) {
            self.release(descriptor, id, folder);
        }
    }

    fn release(&mut self, descriptor: i32, id: u64, folder: &Path) {
        let Some(watchers) = self.watches.get_mut(&descriptor) else { return };
        watchers.retain(|(watcher, path)| *watcher != id || path != folder);
        if watchers.is_empty() {
            self.watches.remove(&descriptor);
            // It fails only if the folder has gone, and the watch with it.
            inotify::remove_watch(&self.inotify, descriptor).ok();
        }
    }

    fn read_events(&mut self) {
        let mut waits =
            [PollFd::new(&self.inotify, PollFlags::IN), PollFd::new(&self.mounts, PollFlags::PRI)];
        let ready = poll(&mut waits, Some(&Timespec::default()));
        if ready == Ok(0) {
            return;
        } else if ready.is_err() || !waits[1].revents().is_empty() {
            self.subscribers.values_mut().for_each(Subscriber::overflow);
        }
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        // A program that never stops writing must not keep this going.
        for _ in 0..MAX_PENDING {
            let event = match reader.next() {
                Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => event,
                Err(Errno::AGAIN) => return,
                _ => break,
            };
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            for (id, folder) in self.watches.get(&event.wd()).into_iter().flatten() {
                if let Some(subscriber) = self.subscribers.get_mut(id) {
                    subscriber.note(folder, name, event.events());
                }
            }
        }
        self.subscribers.values_mut().for_each(Subscriber::overflow);
    }
}

impl Subscriber {
    fn note(&mut self, folder: &Path, name: Option<&OsStr>, flags: ReadFlags) {
        if self.changes.has_overflowed
            || (flags.intersects(WRITES) && self.interest == Interest::Names)
        {
            return;
        }
        self.pending += 1;
        match name {
            _ if self.pending > MAX_PENDING => self.overflow(),
            None => drop(self.changes.folders.insert(folder.into())),
            Some(name) => {
                self.changes.names.entry(folder.into()).or_default().insert(name.into());
                if flags.contains(ReadFlags::ISDIR) {
                    self.changes.folders.insert(folder.join(name));
                }
            }
        }
    }

    fn overflow(&mut self) {
        self.changes = Changes { has_overflowed: true, ..Changes::default() };
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use crate::{FolderWatch, Interest};

    #[test]
    fn each_subscriber_hears_at_once_of_what_it_asked_for() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, file) = (folder.path(), folder.path().join("a"));
        fs::write(&file, "one").unwrap();
        let [names, contents] = [Interest::Names, Interest::Contents].map(FolderWatch::new);
        assert!(names.add(folder) && contents.add(folder));

        fs::write(&file, "two").unwrap();
        assert_eq!(names.take(), crate::Changes::default());
        assert_eq!(contents.take().names[folder], ["a".into()].into());
        assert_eq!(contents.take(), crate::Changes::default());

        drop(contents);
        fs::create_dir(folder.join("b")).unwrap();
        assert_eq!(names.take().folders, [folder.join("b")].into());
    }

    #[test]
    fn a_folder_that_is_moved_away_says_so() {
        let top = tempfile::tempdir().unwrap();
        let (folder, watch) = (top.path().join("a"), FolderWatch::new(Interest::Names));
        fs::create_dir(&folder).unwrap();
        assert!(watch.add(&folder));
        fs::rename(&folder, top.path().join("b")).unwrap();
        assert_eq!(watch.take().folders, [folder].into());
    }

    #[test]
    fn a_file_system_that_changes_unseen_is_not_watched() {
        assert!(!FolderWatch::new(Interest::Names).add("/proc".as_ref()));
    }
}
