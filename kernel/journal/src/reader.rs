//! One pass over a journal's lines. It takes no lock and changes nothing, so it
//! is safe beside a writer: a frame that is being written looks like a torn tail.

use std::fs;
use std::path::PathBuf;

use clat_storage::{IoContext, StorageError, private};
use rustix::fs::OFlags;

use crate::frame::Frames;
use crate::{JournalError, Place, SessionHeader};

const MAX_HEADER_BYTES: usize = 64 << 10;

pub(crate) struct Reader {
    path: PathBuf,
    frames: Frames,
}

impl Reader {
    /// Starts at a frame's first byte.
    pub(crate) fn at(place: &Place, offset: u64) -> Result<Self, JournalError> {
        refuse_later_versions(place)?;
        let path = place.journal();
        let file =
            private::optional(private::open(&path, OFlags::RDONLY)).context("open", &path)?;
        let file = file.ok_or_else(|| JournalError::NotFound(place.id.clone()))?;
        let frames = Frames::new(file, place.encoding, offset).context("read", &path)?;
        Ok(Self { path, frames })
    }

    /// Starts after the header, which is None if even that is torn.
    pub(crate) fn open(place: &Place) -> Result<(Self, Option<SessionHeader>), JournalError> {
        let mut reader = Self::at(place, 0)?;
        let path = reader.path.clone();
        let first = reader.frame().map_err(|error| match error {
            JournalError::Damaged { path, problem } => {
                JournalError::NothingToSalvage { path, problem }
            }
            other => other,
        });
        let Some(text) = first? else { return Ok((reader, None)) };
        let damaged = |problem| JournalError::NothingToSalvage { path: path.clone(), problem };
        let header: SessionHeader =
            serde_json::from_str(&text[..text.floor_char_boundary(MAX_HEADER_BYTES)])
                .map_err(|error| damaged(format!("its header cannot be read ({error})")))?;
        if header.version != 0 {
            let format = format!("DSH version {}", header.version);
            return Err(JournalError::Unsupported { path, format });
        }
        if header.id != place.id {
            return Err(damaged(format!(
                "it is in the wrong folder for the session {:?}",
                header.id
            )));
        }
        Ok((reader, Some(header)))
    }

    /// The same, for a reader that has no use for a journal without a header.
    pub(crate) fn open_whole(place: &Place) -> Result<(Self, SessionHeader), JournalError> {
        let (reader, header) = Self::open(place)?;
        let header = header.ok_or_else(|| JournalError::NothingToSalvage {
            path: place.journal(),
            problem: "its header is cut short".into(),
        })?;
        Ok((reader, header))
    }

    /// Hands over each remaining line, and returns the length of the whole frames.
    pub(crate) fn lines(
        mut self,
        mut each: impl FnMut(&str) -> Result<(), String>,
    ) -> Result<u64, JournalError> {
        loop {
            let start = self.frames.offset;
            let Some(text) = self.frame()? else { return Ok(start) };
            let ended = text.is_empty() || text.ends_with('\n');
            let read = if ended {
                text.lines().try_for_each(&mut each)
            } else {
                Err("a line has no end".into())
            };
            read.map_err(|problem| {
                self.damaged(format!("in the frame at byte {start}, {problem}"))
            })?;
        }
    }

    fn frame(&mut self) -> Result<Option<&str>, JournalError> {
        let (path, start) = (&self.path, self.frames.offset);
        let text = self
            .frames
            .next()
            .and_then(|frame| frame.map(str::from_utf8).transpose().map_err(std::io::Error::other));
        text.map_err(|error| match error.raw_os_error() {
            // The disk's fault may pass, and says nothing of the journal.
            Some(_) => StorageError::Io { action: "read", path: path.clone(), error }.into(),
            None => JournalError::Damaged {
                path: path.clone(),
                problem: format!("the frame at byte {start} cannot be decoded ({error})"),
            },
        })
    }

    fn damaged(&self, problem: String) -> JournalError {
        JournalError::Damaged { path: self.path.clone(), problem }
    }
}

/// DSH migrates a journal into a sibling file, after which the old one is stale.
fn refuse_later_versions(place: &Place) -> Result<(), JournalError> {
    for entry in fs::read_dir(&place.folder).into_iter().flatten().flatten() {
        if let Some(version) = later_version(&entry.file_name().to_string_lossy()) {
            let format = format!("DSH version {version}");
            return Err(JournalError::Unsupported { path: entry.path(), format });
        }
    }
    Ok(())
}

pub(crate) fn later_version(file_name: &str) -> Option<&str> {
    Some(file_name.strip_prefix("session.v")?.split_once(".jsonl")?.0)
}
