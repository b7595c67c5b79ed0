//! The one writer of a session's journal.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use clat_storage::{Attachments, IoContext, StorageError, private};
use rustix::fs::OFlags;
use zstd::bulk::Compressor;

use crate::checkpoint::Checkpoint;
use crate::format::{Converted, Layout, Line, NEWEST_FORMAT, convert};
use crate::owner::Ownership;
use crate::{Entry, JournalError, Place, SessionHeader, Summary, frame};

/// Entries are gathered by [`Journal::append`] and reach the disk together in [`Journal::commit`].
pub struct Journal {
    place: Place,
    header: SessionHeader,
    frontend: String,
    /// None until the first commit of a new session.
    ownership: Option<Ownership>,
    file: Option<File>,
    /// The end of the last frame that is known to be on the disk.
    length: u64,
    /// Where the bytes past `length` go before the first commit, if there are any.
    remnant: Option<PathBuf>,
    /// The lines of each frame that is still to be written.
    pending: Vec<Vec<u8>>,
    /// Of all that was appended.
    summary: Summary,
    layout: Layout,
    compressor: Option<Compressor<'static>>,
    is_poisoned: bool,
}

/// With success, these are the three outcomes of a commit.
#[derive(Debug, thiserror::Error)]
pub enum CommitError {
    /// The file is as it was. The entries are still pending, and a later commit may succeed.
    #[error(transparent)]
    NotCommitted(JournalError),
    /// Nobody can say what the disk holds. Every commit fails until the session is opened again.
    #[error(transparent)]
    Unknown(JournalError),
}

impl CommitError {
    pub(crate) fn into_cause(self) -> JournalError {
        let (Self::NotCommitted(cause) | Self::Unknown(cause)) = self;
        cause
    }
}

impl From<StorageError> for CommitError {
    fn from(error: StorageError) -> Self {
        match error {
            StorageError::Unsynced { .. } => Self::Unknown(error.into()),
            _ => Self::NotCommitted(error.into()),
        }
    }
}

impl Journal {
    pub(crate) fn create(
        place: Place,
        header: SessionHeader,
        frontend: &str,
    ) -> Result<Self, JournalError> {
        Ok(Self {
            compressor: place.encoding.compressor().context("compress", &place.journal())?,
            layout: Layout::new(place.version),
            header: header.in_format(place.version),
            place,
            frontend: frontend.into(),
            ownership: None,
            file: None,
            length: 0,
            remnant: None,
            pending: Vec::new(),
            summary: Summary::default(),
            is_poisoned: false,
        })
    }

    /// Goes on from `length`, which `summary` and `layout` are the folds of.
    pub(crate) fn reopen(
        place: Place,
        header: SessionHeader,
        summary: Summary,
        layout: Layout,
        length: u64,
        ownership: Ownership,
    ) -> Result<Self, JournalError> {
        let (file, path) = (open(&place)?, place.journal());
        let is_torn = file.metadata().context("open", &path)?.len() > length;
        let remnant = is_torn.then(|| private::dated_name(&path, "torn"));
        let (file, ownership) = (Some(file), Some(ownership));
        Ok(Self {
            ownership,
            file,
            length,
            remnant,
            summary,
            layout,
            ..Self::create(place, header, "")?
        })
    }

    pub fn header(&self) -> &SessionHeader {
        &self.header
    }

    /// The session's own folder, which exists from the first commit on.
    pub fn folder(&self) -> &std::path::Path {
        &self.place.folder
    }

    pub fn attachments(&self) -> Attachments {
        self.place.attachments()
    }

    /// Whether a journal that is already on disk has something to commit.
    pub fn is_behind(&self) -> bool {
        self.file.is_some() && (!self.pending.is_empty() || self.remnant.is_some())
    }

    pub fn append(&mut self, entry: &Entry) -> Result<(), JournalError> {
        let line = serde_json::to_string(entry)
            .map_err(|error| JournalError::Inadmissible(error.to_string()))?;
        if !self.layout.is_translated() {
            return self.append_line(&line);
        }
        let lines = Line::for_entry(&line, &self.layout).map_err(JournalError::Inadmissible)?;
        lines.iter().try_for_each(|line| self.append_line(line))
    }

    /// Admits a line by the code that will read it, so nothing is written that could not be opened.
    pub(crate) fn append_line(&mut self, line: &str) -> Result<(), JournalError> {
        frame::check_length(line)
            .and_then(|()| self.layout.read_line(line, |entry| self.summary.apply(entry)))
            .and_then(|()| frame::add_line(&mut self.pending, line, frame::MAX_BYTES))
            .map_err(JournalError::Inadmissible)
    }

    /// Returns once everything appended is synced to the disk.
    pub fn commit(&mut self) -> Result<(), CommitError> {
        if self.is_poisoned {
            let refusal = "an earlier write left the journal in doubt".into();
            return Err(CommitError::Unknown(JournalError::Inadmissible(refusal)));
        }
        let committed = self.set_tail_aside().and_then(|()| self.write_pending());
        self.is_poisoned = matches!(committed, Err(CommitError::Unknown(_)));
        committed
    }

    /// Commits, publishes the session in the newest format beside its file, and goes on there.
    /// Returns the new file, or None if it has that format already or is not on the disk.
    ///
    /// The old file is left as it is, and the new one appears whole or not at all. Every entry
    /// keeps its seq, so a [`State`](crate::State) of the session stays true.
    pub fn update(&mut self) -> Result<Option<PathBuf>, CommitError> {
        if self.file.is_none() {
            return Ok(None);
        }
        self.commit()?;
        if self.place.version == NEWEST_FORMAT {
            return Ok(None);
        }
        let published = self.publish_newest();
        self.is_poisoned = matches!(published, Err(CommitError::Unknown(_)));
        published?;
        self.checkpoint();
        Ok(Some(self.place.journal()))
    }

    /// Saves what a listing needs, if all is committed. It can be rebuilt, so a failure is ignored.
    pub fn checkpoint(&self) {
        if self.file.is_some() && !self.is_behind() && !self.is_poisoned {
            let (header, summary) = (self.header.clone(), self.summary.clone());
            if let Err(error) =
                Checkpoint::at(&self.place, self.length, header, summary, &self.layout)
                    .and_then(|new| new.save(&self.place))
            {
                tracing::debug!(%error, "the checkpoint was not saved");
            }
        }
    }

    pub(crate) fn torn_tail_notice(&self) -> Option<String> {
        let bytes = self.file.as_ref()?.metadata().ok()?.len().saturating_sub(self.length);
        let remnant = self.remnant.as_ref()?.display();
        Some(format!(
            "The session's last write was cut short. Its {bytes} bytes were moved to {remnant}."
        ))
    }

    fn publish_newest(&mut self) -> Result<(), CommitError> {
        self.check_is_undisturbed()?;
        let Converted { header, batches, layout } =
            convert(&self.place).map_err(CommitError::NotCommitted)?;
        let place = Place { version: NEWEST_FORMAT, ..self.place.clone() };
        let path = place.journal();
        let frames =
            encode(&mut self.compressor, Some(&header), &batches).context("compress", &path)?;
        self.check_is_undisturbed()?;
        private::replace(&path, &frames)?;
        self.file = Some(open(&place).map_err(|error| CommitError::Unknown(error.into()))?);
        self.length = frames.len() as u64;
        (self.place, self.header, self.layout) = (place, header, layout);
        Ok(())
    }

    fn set_tail_aside(&mut self) -> Result<(), CommitError> {
        let (Some(file), Some(remnant)) = (&mut self.file, &self.remnant) else { return Ok(()) };
        let (mut tail, path) = (Vec::new(), self.place.journal());
        (file.seek(SeekFrom::Start(self.length)).and_then(|_| file.read_to_end(&mut tail)))
            .context("read", &path)?;
        private::replace(remnant, &tail)?;
        let cut = file.set_len(self.length).and_then(|()| file.sync_data());
        cut.context("mend", &path).map_err(|error| CommitError::Unknown(error.into()))?;
        self.remnant = None;
        Ok(())
    }

    fn write_pending(&mut self) -> Result<(), CommitError> {
        if self.pending.is_empty() {
            return Ok(());
        }
        self.check_is_undisturbed()?;
        let (path, header) = (self.place.journal(), (self.length == 0).then_some(&self.header));
        let frames =
            encode(&mut self.compressor, header, &self.pending).context("compress", &path)?;
        match &mut self.file {
            None => {
                private::create_folder_unsynced(&self.place.folder)?;
                if self.ownership.is_none() {
                    let taken = Ownership::take(&self.place, &self.frontend);
                    self.ownership = Some(taken.map_err(CommitError::NotCommitted)?);
                }
                private::replace(&path, &frames)?;
                // Last, since on most file systems the file's sync has then done its work.
                private::sync_entry(&self.place.folder)?;
                self.file =
                    Some(open(&self.place).map_err(|error| CommitError::Unknown(error.into()))?);
            }
            Some(file) => {
                let written = file.write_all(&frames).context("write", &path);
                if let Err(error) = written.and_then(|()| file.sync_data().context("sync", &path)) {
                    return Err(match file.set_len(self.length).and_then(|()| file.sync_data()) {
                        Ok(()) => CommitError::NotCommitted(error.into()),
                        Err(_) => CommitError::Unknown(error.into()),
                    });
                }
            }
        }
        self.length += frames.len() as u64;
        self.pending.clear();
        Ok(())
    }

    /// DSH takes no lock to write the file or to migrate it, and nothing stops a person from
    /// deleting it.
    fn check_is_undisturbed(&self) -> Result<(), CommitError> {
        let Some(file) = &self.file else { return Ok(()) };
        let path = self.place.journal();
        let expected = file.metadata().ok().map(|held| (held.dev(), held.ino(), self.length));
        let found = path.symlink_metadata().ok().map(|it| (it.dev(), it.ino(), it.len()));
        let is_stale = self.place.files().iter().any(|(version, _)| *version > self.place.version);
        if expected.is_none() || found != expected || is_stale {
            return Err(CommitError::Unknown(JournalError::Disturbed(path)));
        }
        Ok(())
    }
}

/// DSH wants the header in a frame of its own.
fn encode(
    compressor: &mut Option<Compressor<'static>>,
    header: Option<&SessionHeader>,
    batches: &[Vec<u8>],
) -> std::io::Result<Vec<u8>> {
    let header = header.map(|header| format!("{}\n", serde_json::json!(header)).into_bytes());
    let mut frames = Vec::new();
    for batch in header.iter().chain(batches) {
        match compressor {
            Some(compressor) => frames.extend(frame::compress(compressor, batch)?),
            None => frames.extend(batch),
        }
    }
    Ok(frames)
}

fn open(place: &Place) -> Result<File, StorageError> {
    let path = place.journal();
    private::open(&path, OFlags::RDWR | OFlags::APPEND).context("open", &path)
}
