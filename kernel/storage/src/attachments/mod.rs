//! A session's images, each in a file that is named by its digest.
//!
//! Every path is walked from the storage root with no link followed, and every read
//! is checked against the digest. So a model gets the very bytes that were admitted.

mod revisions;
mod sweep;

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use clat_protocol::Image;
use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, renameat, unlinkat};

use crate::picture::id_of;
use crate::{IoContext, Picture, StorageError};

const FOLDER: &str = "attachments";
const BLOBS: &str = "blobs";
const STAGING: &str = "staging";
/// Where DSH keeps the images of all its sessions.
const SHARED_STORE: &str = "attachments/v1/objects";
const MAX_BLOB_BYTES: u64 = 20_000_000;
const NO_LINKS: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

pub struct Attachments {
    root: PathBuf,
    /// Relative to the root.
    folder: PathBuf,
    /// Keeps one batch from leaning on a blob that another, or the sweep, is about to remove.
    lane: Mutex<()>,
}

impl Attachments {
    /// `session` is relative to `root`.
    pub fn new(root: &Path, session: &Path) -> Self {
        Self { root: root.into(), folder: session.join(FOLDER), lane: Mutex::default() }
    }

    /// Makes all of them durable, or none that was not there before.
    pub fn publish<'a>(
        &self,
        pictures: impl IntoIterator<Item = &'a Picture>,
    ) -> Result<(), StorageError> {
        let _lane = self.lane();
        let path = self.root.join(&self.folder);
        let open =
            |name| self.walk(&self.folder.join(name), true).context("create", &path.join(name));
        let (blobs, staging, mut added) = (open(BLOBS)?, open(STAGING)?, Vec::new());
        let published = pictures.into_iter().try_for_each(|picture| {
            let name = digest(&picture.image)?;
            match read(&blobs, name, &picture.image) {
                // It is in use again, so it starts its life anew.
                Ok((file, _)) => file.set_modified(SystemTime::now()),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    added.push(name);
                    write(&staging, &blobs, name, &picture.bytes)
                }
                Err(error) => Err(io::Error::other(format!("{name}: {error}; delete that file"))),
            }
        });
        let published = published.and_then(|()| blobs.sync_all());
        for name in added.iter().filter(|_| published.is_err()) {
            let _ = [&staging, &blobs].map(|folder| unlinkat(folder, *name, AtFlags::empty()));
        }
        published.context("save an image in", &path.join(BLOBS))
    }

    pub fn read(&self, image: &Image) -> Result<Vec<u8>, StorageError> {
        let (own, name) =
            (self.folder.join(BLOBS), digest(image).context("find an image in", &self.root)?);
        let from = |folder: &Path| Ok(read(&self.walk(folder, false)?, name, image)?.1);
        let bytes = from(&own).or_else(|error: io::Error| match error.kind() {
            ErrorKind::NotFound => from(&Path::new(SHARED_STORE).join(&name[..2])),
            _ => Err(error),
        });
        bytes.context("read", &self.root.join(own).join(name))
    }

    /// One that `source` has lost is left out.
    pub fn copy_from<'a>(
        &self,
        source: &Self,
        images: impl Iterator<Item = &'a Image>,
    ) -> Result<(), StorageError> {
        for image in images {
            if let Ok(bytes) = source.read(image) {
                self.publish([&Picture { image: image.clone(), bytes, source_bytes: 0 }])?;
            }
        }
        Ok(())
    }

    fn walk(&self, path: &Path, create: bool) -> io::Result<File> {
        path.iter().try_fold(File::open(&self.root)?, |parent, name| {
            match create.then(|| mkdirat(&parent, name, Mode::RWXU)) {
                Some(Ok(())) => parent.sync_all()?,
                Some(Err(error)) if error != rustix::io::Errno::EXIST => return Err(error.into()),
                _ => {}
            }
            Ok(openat(&parent, name, OFlags::DIRECTORY | NO_LINKS, Mode::empty())?.into())
        })
    }

    fn lane(&self) -> MutexGuard<'_, ()> {
        self.lane.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A journal is not trusted to name a file.
fn digest(image: &Image) -> io::Result<&str> {
    let digest = image.attachment_id.strip_prefix("sha256:");
    (digest
        .filter(|digest| digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit())))
    .ok_or_else(|| io::Error::other("its id is no digest"))
}

fn read(folder: &File, name: &str, image: &Image) -> io::Result<(File, Vec<u8>)> {
    let file = File::from(openat(folder, name, NO_LINKS, Mode::empty())?);
    let (metadata, mut bytes) = (file.metadata()?, Vec::new());
    if metadata.is_file() && metadata.nlink() == 1 && metadata.len() == image.bytes {
        (&file).take(MAX_BLOB_BYTES).read_to_end(&mut bytes)?;
    }
    let is_as_labelled =
        image::guess_format(&bytes).is_ok_and(|format| format.to_mime_type() == image.media_type);
    if !is_as_labelled || id_of(&bytes) != image.attachment_id {
        return Err(io::Error::other("it is not the image that was saved"));
    }
    Ok((file, bytes))
}

fn write(staging: &File, destination: &File, name: &str, bytes: &[u8]) -> io::Result<()> {
    if let Err(error) = unlinkat(staging, name, AtFlags::empty()) {
        tracing::debug!(%error, "a staged attachment was not removed");
    }
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | NO_LINKS;
    let mut file = File::from(openat(staging, name, flags, Mode::RUSR | Mode::WUSR)?);
    file.write_all(bytes)?;
    file.sync_all()?;
    Ok(renameat(staging, name, destination, name)?)
}
