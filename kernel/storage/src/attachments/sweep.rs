//! Reclaims what a crash or a failed message left, a bounded amount at a time.

use std::fs::File;
use std::io::{self, Read};

use rustix::fs::{AtFlags, Dir, Mode, openat, statat, unlinkat};

use super::{Attachments, BLOBS, NO_LINKS, STAGING, write};

/// How many entries, staged ones first, have been passed in this round.
const CURSOR: &str = ".orphan-sweep-cursor-v1";
const MAX_ENTRIES: usize = 256;
const MIN_AGE_SECONDS: i64 = 24 * 3600;

impl Attachments {
    /// Only the session's writer may call it. `is_used` takes an attachment's id.
    /// A failure loses nothing, and the next sweep does the work.
    pub fn sweep(&self, is_used: impl Fn(&str) -> bool) -> io::Result<()> {
        let _lane = self.lane();
        let open = |name| self.walk(&self.folder.join(name), false);
        let (top, staging, blobs) = (open("")?, open(STAGING)?, open(BLOBS)?);
        let start = cursor(&top).unwrap_or(0);
        let staged = names(&staging)?.map(|name| (&staging, name, false));
        let published = names(&blobs)?.map(|name| (&blobs, name, true));
        let batch: Vec<_> = staged.chain(published).skip(start).take(MAX_ENTRIES).collect();

        let (now, mut kept) = ((crate::now_ms() / 1000).cast_signed(), 0);
        for (folder, name, is_blob) in &batch {
            let status = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW);
            let is_old = status.is_ok_and(|status| now - status.st_mtime > MIN_AGE_SECONDS);
            let is_orphan = is_old && !(*is_blob && is_used(&format!("sha256:{name}")));
            kept += usize::from(!(is_orphan && unlinkat(folder, name, AtFlags::empty()).is_ok()));
        }
        let next = if batch.len() < MAX_ENTRIES { 0 } else { start + kept };
        if next == start {
            Ok(())
        } else {
            write(&staging, &top, CURSOR, next.to_string().as_bytes())
        }
    }
}

fn cursor(folder: &File) -> Option<usize> {
    let file = File::from(openat(folder, CURSOR, NO_LINKS, Mode::empty()).ok()?);
    io::read_to_string(file.take(10)).ok()?.parse().ok()
}

fn names(folder: &File) -> io::Result<impl Iterator<Item = String>> {
    let names = Dir::read_from(folder)?.map_while(Result::ok);
    let names = names.map(|entry| entry.file_name().to_string_lossy().into_owned());
    Ok(names.filter(|name| name != "." && name != ".."))
}
