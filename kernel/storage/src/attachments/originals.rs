//! What the project's files held before a session changed them, by digest.

use std::fs::File;
use std::io;

use rustix::fs::{AtFlags, Mode, openat, statat};
use sha2::{Digest, Sha256};

use super::{Attachments, NO_LINKS, STAGING, write};
use crate::{IoContext, StorageError};

const ORIGINALS: &str = "originals";
/// The most that a file can have had, to be changed.
const MAX_BYTES: usize = 16 << 20;

impl Attachments {
    /// Returns once they are on the disk.
    pub fn keep_original(&self, bytes: &[u8]) -> Result<(), StorageError> {
        let (_lane, name) = (self.lane(), hex::encode(Sha256::digest(bytes)));
        let keep = || {
            let open = |name| self.walk(&self.folder.join(name), true);
            let originals = open(ORIGINALS)?;
            if statat(&originals, &name, AtFlags::SYMLINK_NOFOLLOW).is_ok() {
                return Ok(());
            }
            write(&open(STAGING)?, &originals, &name, &zstd::bulk::compress(bytes, 1)?)?;
            originals.sync_all()
        };
        keep().context(
            "keep a file's earlier contents in",
            &self.root.join(&self.folder).join(ORIGINALS),
        )
    }

    pub fn original(&self, digest: &str) -> Result<Vec<u8>, StorageError> {
        let read = || {
            let expected = hex::decode(digest).map_err(io::Error::other)?;
            let folder = self.walk(&self.folder.join(ORIGINALS), false)?;
            let file = File::from(openat(folder, digest, NO_LINKS, Mode::empty())?);
            let mut bytes = Vec::new();
            io::copy(&mut io::Read::take(zstd::Decoder::new(file)?, MAX_BYTES as u64), &mut bytes)?;
            let is_sound = Sha256::digest(&bytes)[..] == expected;
            is_sound.then_some(bytes).ok_or_else(|| io::Error::other("it is damaged"))
        };
        read().context("read", &self.root.join(&self.folder).join(ORIGINALS).join(digest))
    }
}
