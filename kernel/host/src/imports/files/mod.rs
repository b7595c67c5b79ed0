//! The `files` import.

mod commit;
mod record;

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;

use clat_permission::{Change, Intent, Place};
use clat_protocol::{Effect, FileChange};
use sha2::{Digest, Sha256};

pub use self::record::{LandedCommit, finish_commits};
use super::Imports;
use crate::bindings::{Error, files};
use crate::capabilities::lacking;

const MAX_READ_BYTES: u64 = 16 << 20;
const MAX_CHANGES: usize = 256;
const MAX_COMMIT_BYTES: usize = 64 << 20;

impl files::Host for Imports {
    fn project(&mut self) -> String {
        self.services.fence.project().to_string_lossy().into()
    }

    fn storage_root(&mut self) -> String {
        self.services.root.path().to_string_lossy().into()
    }

    fn stat(&mut self, path: String) -> Result<files::Info, Error> {
        self.admit(Effect::Read)?;
        let place = self.resolve(&path)?;
        let (kind, size) = match place.path.symlink_metadata() {
            Ok(metadata) => (Some(metadata.file_type().into()), metadata.len()),
            Err(error) if error.kind() == ErrorKind::NotFound => (None, 0),
            Err(error) => return Err(failure("read", &place, &error)),
        };
        Ok(files::Info { path: place.shown, kind, size })
    }

    fn read(&mut self, path: String) -> Result<files::Contents, Error> {
        self.admit(Effect::Read)?;
        let bytes = self.read_whole(&self.resolve(&path)?)?;
        Ok(files::Contents { revision: revision_of(&bytes), bytes })
    }

    fn read_range(&mut self, path: String, offset: u64, length: u32) -> Result<Vec<u8>, Error> {
        self.admit(Effect::Read)?;
        self.read_part(&self.resolve(&path)?, offset, MAX_READ_BYTES.min(length.into()))
    }

    fn propose(&mut self, changes: Vec<files::Change>) -> Result<(), Error> {
        let changes = self.plan(changes)?;
        Self::propose(self, Intent::Commit(changes))
    }

    fn commit(&mut self, changes: Vec<files::Change>) -> Result<Vec<Option<String>>, Error> {
        let changes = self.plan(changes)?;
        self.spend(|grant| grant.use_commit(&changes))?;
        let open = changes.iter().filter(|change| change.places().all(|place| !place.secret));
        let versions = open.flat_map(|change| change.before.iter().chain(&change.after));
        let versions: Vec<_> = versions.map(Vec::as_slice).collect();
        let refused = |error: String| Error::Failed(format!("No file was changed: {error}."));
        self.clock.pause(|| self.services.session.before_commit(&versions)).map_err(refused)?;
        let places: Vec<_> = changes.iter().flat_map(Change::places).collect();
        self.tell_running_jobs(&places).map_err(|error| refused(error.to_string()))?;
        let by_file: Vec<_> = changes.iter().flat_map(by_file).collect();
        let (services, package) = (&self.services, &self.component.manifest.id);
        let landed = self.clock.pause(|| commit::apply(&changes, &by_file, package, services))?;
        self.services.session.snapshots().claim(&landed.changes);
        self.effects.changes.extend_from_slice(&landed.changes);
        self.effects.landed.push(landed);
        // Again, for a job that has started meanwhile.
        if let Err(error) = self.tell_running_jobs(&places) {
            tracing::warn!(%error, "an approved change was not noted");
        }
        let revisions =
            changes.iter().map(|change| change.after.as_deref().map(revision_of)).collect();
        places.iter().for_each(|place| self.note_visit(place));
        self.effects.committed.extend(changes);
        Ok(revisions)
    }
}

impl Imports {
    /// So that none takes an approved change to a protected path for its own, and undoes it.
    pub(super) fn tell_running_jobs(&self, places: &[&Place]) -> std::io::Result<()> {
        for place in self.services.fence.protected_among(places) {
            self.services.processes.service.approve_change(&place.path)?;
        }
        Ok(())
    }

    fn read_part(&mut self, place: &Place, offset: u64, length: u64) -> Result<Vec<u8>, Error> {
        self.authorize_read(place)?;
        self.note_visit(place);
        (clat_storage::Folder::holding(&place.path))
            .and_then(|(folder, name)| folder.read(name, offset, length))
            .map_err(|error| failure("read", place, &error))
    }

    fn note_visit(&mut self, place: &Place) {
        self.effects.files.extend(place.in_project.then(|| place.shown.clone()));
    }

    fn read_whole(&mut self, place: &Place) -> Result<Vec<u8>, Error> {
        let bytes = self.read_part(place, 0, MAX_READ_BYTES + 1)?;
        if bytes.len() as u64 > MAX_READ_BYTES {
            let message = format!("{} is over 16 MiB. Read it in parts.", place.shown);
            return Err(Error::TooLarge(message));
        }
        Ok(bytes)
    }

    /// Resolves what the guest asks for, and checks it against the disk.
    fn plan(&mut self, requested: Vec<files::Change>) -> Result<Vec<Change>, Error> {
        self.admit(Effect::Write)?;
        if !self.granted().write_files {
            return Err(self.violate(lacking("it tried to write", r#""writeFiles": true"#)));
        }
        if !(1..=MAX_CHANGES).contains(&requested.len()) {
            return Err(Error::Invalid(format!("One call can change 1 to {MAX_CHANGES} files.")));
        }
        let (mut changes, mut bytes) = (Vec::<Change>::new(), 0);
        for change in requested {
            let change = self.plan_one(change)?;
            bytes += change.before.iter().chain(&change.after).map(Vec::len).sum::<usize>();
            if bytes > MAX_COMMIT_BYTES {
                return Err(Error::TooLarge("One call can change at most 64 MiB of files.".into()));
            }
            for place in change.places() {
                let overlaps = |held: &Place| {
                    held.path.starts_with(&place.path) || place.path.starts_with(&held.path)
                };
                if changes.iter().flat_map(Change::places).any(overlaps) {
                    return Err(Error::Invalid(format!(
                        "{} is changed twice in one call.",
                        place.shown
                    )));
                }
            }
            changes.push(change);
        }
        Ok(changes)
    }

    fn plan_one(&mut self, change: files::Change) -> Result<Change, Error> {
        let (place, moved_from, before, after) = match change {
            files::Change::Write(files::Write { path, base: None, bytes }) => {
                (self.vacant(&path)?, None, None, Some(bytes))
            }
            files::Change::Write(files::Write { path, base: Some(base), bytes }) => {
                let (place, before) = self.existing(&path, &base)?;
                (place, None, Some(before), Some(bytes))
            }
            files::Change::Delete(files::Delete { path, base }) => {
                let (place, before) = self.removable(&path, &base)?;
                (place, None, Some(before), None)
            }
            files::Change::Move(files::Move { path, base, to, bytes }) => {
                let (from, before) = self.removable(&path, &base)?;
                (self.vacant(&to)?, Some(from), Some(before), Some(bytes))
            }
        };
        let masks = self.services.fence.masks();
        let [old, new] = [&before, &after].map(|bytes| bytes.as_deref().unwrap_or_default());
        if let Some(mask) = masks.newly_in(old, new) {
            return Err(Error::Invalid(format!(
                "{mask} only stands for a secret that you were not shown, so writing it to {} \
                 would not put the secret there. Nothing was written. Edit around that text.",
                place.shown
            )));
        }
        let mode = match (&moved_from, &after) {
            (None, Some(bytes)) => {
                self.services.session.former_mode(&place.shown, &revision_of(bytes))
            }
            _ => {
                let removed = moved_from.as_ref().unwrap_or(&place);
                removed.path.metadata().ok().map(|file| file.mode() & 0o777)
            }
        };
        Ok(Change { place, moved_from, before, after, mode })
    }

    fn existing(&mut self, path: &str, base: &str) -> Result<(Place, Vec<u8>), Error> {
        let place = self.resolve(path)?;
        let bytes = self.read_whole(&place)?;
        if revision_of(&bytes) != base {
            return Err(changed(&place));
        }
        // A rename would replace it regardless, and someone meant it to stay.
        if place.path.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
            let message = format!("{} is marked read-only, so it was not changed.", place.shown);
            return Err(Error::Denied(message));
        }
        Ok((place, bytes))
    }

    fn removable(&mut self, path: &str, base: &str) -> Result<(Place, Vec<u8>), Error> {
        let (place, bytes) = self.existing(path, base)?;
        if place.named.is_symlink() {
            return Err(Error::Invalid(format!(
                "{path} is a link to {}. To move or delete the link, use a shell command.",
                place.shown
            )));
        }
        Ok((place, bytes))
    }

    fn vacant(&self, path: &str) -> Result<Place, Error> {
        let place = self.resolve(path)?;
        match place.path.symlink_metadata() {
            Ok(_) => Err(Error::Stale(format!("{path} already exists, so nothing was written."))),
            Err(_) if path.ends_with('/') => Err(Error::Invalid(format!("{path} names a folder."))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(place),
            Err(error) => Err(failure("create", &place, &error)),
        }
    }
}

impl From<std::fs::FileType> for files::Kind {
    fn from(kind: std::fs::FileType) -> Self {
        match () {
            () if kind.is_file() => Self::File,
            () if kind.is_dir() => Self::Directory,
            () if kind.is_symlink() => Self::Symlink,
            () => Self::Special,
        }
    }
}

pub(super) fn revision_of(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn by_file(change: &Change) -> Vec<FileChange> {
    let secret = change.places().any(|place| place.secret);
    let digest = |bytes: &Option<Vec<u8>>| bytes.as_deref().filter(|_| !secret).map(revision_of);
    let one = |place: &Place, before, after: Option<String>| FileChange {
        path: place.shown.clone(),
        mode: change.mode.filter(|_| after.is_none() && !secret),
        before,
        after,
        secret,
        ..FileChange::default()
    };
    let (before, after) = (digest(&change.before), digest(&change.after));
    match &change.moved_from {
        None => vec![one(&change.place, before, after)],
        Some(from) => vec![one(from, before, None), one(&change.place, None, after)],
    }
}

fn changed(place: &Place) -> Error {
    Error::Stale(format!(
        "{} changed after it was read, so nothing was written. Read it again.",
        place.shown
    ))
}

pub(super) fn failure(action: &str, place: &Place, error: &io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => Error::NotFound(format!("{} does not exist.", place.shown)),
        _ => Error::Failed(format!("Cannot {action} {}: {error}.", place.shown)),
    }
}
