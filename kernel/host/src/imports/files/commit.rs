//! Applies several changes as one.
//!
//! All new contents are written aside first, so a full disk changes nothing.
//! Then the files are checked once more and swapped in; if one swap fails, the
//! earlier ones are taken back.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use clat_permission::{Change, Place};

use super::folder::{Folder, Likeness, Staged};
use super::{changed, failure};
use crate::bindings::Error;

pub(super) fn apply(changes: &[Change]) -> Result<(), Error> {
    let mut created = Vec::new();
    let outcome = swaps(changes, &mut created).and_then(|swaps| swap_all(&swaps));
    if outcome.is_err() {
        for path in created.iter().rev() {
            let _ = Folder::holding(path).and_then(|(parent, name)| parent.remove_folder(name));
        }
    }
    outcome
}

/// One name going from `before` to `after`, where None is no file.
struct Swap<'a> {
    place: &'a Place,
    folder: Folder,
    name: &'a OsStr,
    before: Option<&'a [u8]>,
    after: Option<&'a [u8]>,
    like: Option<Likeness>,
}

fn swaps<'a>(changes: &'a [Change], created: &mut Vec<PathBuf>) -> Result<Vec<Swap<'a>>, Error> {
    let mut swap = |place: &'a Place, before: Option<&'a [u8]>, after| {
        let opened = Folder::creating(&place.path, created).and_then(|(folder, name)| {
            let like = before.map(|_| folder.stat(name).map(Likeness::from)).transpose()?;
            Ok(Swap { place, folder, name, before, after, like })
        });
        opened.map_err(|error| failure("write", place, &error))
    };
    let mut swaps = Vec::new();
    for change in changes {
        let (before, after) = (change.before.as_deref(), change.after.as_deref());
        match &change.moved_from {
            None => {
                let new = swap(&change.place, before, after)?;
                let former = after.and(change.mode).map(|bits| Likeness::with_mode(new.like, bits));
                swaps.push(Swap { like: former.or(new.like), ..new });
            }
            Some(from) => {
                let removal = swap(from, before, None)?;
                swaps.push(Swap { like: removal.like, ..swap(&change.place, None, after)? });
                swaps.push(removal);
            }
        }
    }
    Ok(swaps)
}

fn swap_all(swaps: &[Swap<'_>]) -> Result<(), Error> {
    let staged = (swaps.iter())
        .map(|swap| swap.stage(swap.after).map_err(|error| failure("write", swap.place, &error)))
        .collect::<Result<Vec<_>, _>>()?;
    if let Some(swap) = swaps.iter().find(|swap| !swap.is_as_before()) {
        return Err(changed(swap.place));
    }
    for (done, (swap, staged)) in swaps.iter().zip(staged).enumerate() {
        let landed = swap.land(staged);
        let undone = done + usize::from(landed.is_ok());
        let Err(error) = landed.and_then(|()| swap.folder.sync()) else { continue };
        let stuck: Vec<_> = (swaps[..undone].iter().rev())
            .filter(|swap| swap.stage(swap.before).and_then(|old| swap.land(old)).is_err())
            .map(|swap| swap.place.shown.as_str())
            .collect();
        let state = match &stuck[..] {
            [] => "No file was changed".into(),
            _ => format!("These were changed and could not be restored: {}", stuck.join(", ")),
        };
        return Err(Error::Failed(format!("Cannot write {}: {error}. {state}.", swap.place.shown)));
    }
    Ok(())
}

impl Swap<'_> {
    fn stage(&self, bytes: Option<&[u8]>) -> io::Result<Option<Staged<'_>>> {
        bytes.map(|bytes| self.folder.stage(bytes, self.like)).transpose()
    }

    fn land(&self, staged: Option<Staged<'_>>) -> io::Result<()> {
        staged.map_or_else(|| self.folder.remove_file(self.name), |staged| staged.land(self.name))
    }

    fn is_as_before(&self) -> bool {
        let length = self.before.map_or(0, <[u8]>::len) as u64;
        match self.folder.read(self.name, 0, length + 1) {
            Ok(bytes) => self.before == Some(&bytes),
            Err(error) => self.before.is_none() && error.kind() == ErrorKind::NotFound,
        }
    }
}
