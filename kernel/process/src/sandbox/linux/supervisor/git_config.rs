//! Lets git make everyday changes to a configuration that is mounted read-only.
//!
//! Git writes `config.lock` and renames it to `config`. That rename is made here, if the change is
//! harmless. So no program of the user's ever sees a key that a person has not approved.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use clat_permission::is_everyday_change;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::call::Call;
use crate::Refusal;
use crate::connections::Connections;
use crate::restore::{has_config_name, is_git_config};

const MAX_BYTES: u64 = 4 << 20;

/// None for any other rename.
pub(super) async fn rename(
    call: &Call,
    configs: &[PathBuf],
    job: &Connections,
) -> Option<Result<()>> {
    if configs.is_empty() {
        return None;
    }
    let has_folders = [libc::SYS_renameat, libc::SYS_renameat2].contains(&call.number());
    let (from, folder, to) =
        if has_folders { (1, call.argument(2) as i32, 3) } else { (0, libc::AT_FDCWD, 1) };
    let to = call.path(to).ok().filter(|to| has_config_name(to))?;
    call.path(from).ok().filter(|from| *from == to.with_added_extension("lock"))?;
    let target = rustix::fs::fstat(call.open(folder, &to).ok()?).ok()?;
    let is_it = |it: fs::Metadata| (it.dev(), it.ino()) == (target.st_dev, target.st_ino);
    let config = configs.iter().find(|it| it.symlink_metadata().is_ok_and(is_it))?.clone();
    let refusal = Refusal::Write(config.clone());
    let outcome = tokio::task::spawn_blocking(move || commit(&config)).await.ok()?;
    if outcome.is_err() {
        job.tell(refusal);
    }
    Some(outcome.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO)))
}

fn commit(config: &Path) -> io::Result<()> {
    let lock = config.with_added_extension("lock");
    let file = open(config, OFlags::RDWR)?;
    let (before, after) = (read(&file)?, read(&open(&lock, OFlags::RDONLY)?)?);
    if !is_git_config(config) || !is_everyday_change(&before, &after) {
        return Err(Errno::PERM.into());
    }
    // A rename would take the file's guard off in every sandbox. With blank lines over the old
    // end, a reader or a crash finds a whole text before the cut as after it.
    let mut padded = after.clone();
    padded.resize(after.len().max(before.len()), b'\n');
    if let Err(error) = file.write_all_at(&padded, 0) {
        file.write_all_at(&before, 0)?;
        return file.set_len(before.len() as u64).and(Err(error));
    }
    file.set_len(after.len() as u64)?;
    file.sync_data()?;
    fs::remove_file(lock)
}

fn open(path: &Path, access: OFlags) -> io::Result<File> {
    let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?.into())
}

fn read(mut file: &File) -> io::Result<Vec<u8>> {
    let (metadata, mut bytes) = (file.metadata()?, Vec::new());
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(Errno::PERM.into());
    }
    file.by_ref().take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
