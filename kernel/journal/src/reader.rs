//! One pass over a journal's lines. It takes no lock and changes nothing, so it
//! is safe beside a writer: a frame that is being written looks like a torn tail.

use std::path::{Path, PathBuf};
use std::{io, mem};

use clat_storage::{IoContext, StorageError, private};
use rustix::fs::OFlags;

use crate::frame::Frames;
use crate::{JournalError, Place, SessionHeader};

const MAX_HEADER_BYTES: usize = 64 << 10;

pub(crate) struct Reader {
    /// With the version of the file that is being read.
    pub(crate) place: Place,
    pub(crate) path: PathBuf,
    frames: Frames,
    /// Where the frame that is being read starts, what it holds, and how much of that is read.
    frame: u64,
    text: String,
    used: usize,
}

impl Reader {
    /// Starts at a frame's first byte, in the very file that `place` means.
    pub(crate) fn at(place: &Place, offset: u64) -> Result<Self, JournalError> {
        let path = place.journal();
        let file =
            private::optional(private::open(&path, OFlags::RDONLY)).context("open", &path)?;
        let file = file.ok_or_else(|| JournalError::NotFound(place.id.clone()))?;
        let frames = Frames::new(file, place.encoding, offset).context("read", &path)?;
        Ok(Self { place: place.clone(), path, frames, frame: offset, text: String::new(), used: 0 })
    }

    /// Starts in the newest file, after the header, which is None if even that is torn.
    pub(crate) fn open(place: &Place) -> Result<(Self, Option<SessionHeader>), JournalError> {
        let mut reader = Self::at(&place.newest()?, 0)?;
        let path = reader.path.clone();
        let first = reader.advance().map_err(|error| match error {
            JournalError::Damaged { path, problem } => {
                JournalError::NothingToSalvage { path, problem }
            }
            other => other,
        });
        if !first? {
            return Ok((reader, None));
        }
        let text = mem::take(&mut reader.text);
        let damaged = |problem| JournalError::NothingToSalvage { path: path.clone(), problem };
        let header: SessionHeader =
            serde_json::from_str(&text[..text.floor_char_boundary(MAX_HEADER_BYTES)])
                .map_err(|error| damaged(format!("its header cannot be read ({error})")))?;
        if header.version != reader.place.version {
            let (found, named) = (header.version, reader.place.version);
            let format = format!("DSH version {found}, under the name of version {named}");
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
        let header = header.ok_or_else(|| reader.lacks_header())?;
        Ok((reader, header))
    }

    pub(crate) fn lacks_header(&self) -> JournalError {
        let problem = "its header is cut short".into();
        JournalError::NothingToSalvage { path: self.path.clone(), problem }
    }

    /// Hands over each remaining line, and returns the length of the whole frames.
    pub(crate) fn lines(
        mut self,
        mut each: impl FnMut(&str) -> Result<(), String>,
    ) -> Result<u64, JournalError> {
        while let Some((frame, line)) = self.line()? {
            each(line).map_err(|problem| damaged(&self.path, frame, &problem))?;
        }
        Ok(self.whole_length())
    }

    /// The offset of the next line's frame, and that line.
    pub(crate) fn line(&mut self) -> Result<Option<(u64, &str)>, JournalError> {
        while self.used == self.text.len() {
            if !self.advance()? {
                return Ok(None);
            }
            if !self.text.is_empty() && !self.text.ends_with('\n') {
                return Err(damaged(&self.path, self.frame, "a line has no end"));
            }
        }
        let rest = &self.text[self.used..];
        let line = &rest[..memchr::memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len())];
        self.used += line.len() + 1;
        Ok(Some((self.frame, line.strip_suffix('\r').unwrap_or(line))))
    }

    /// Where the last whole frame that has been read ends.
    pub(crate) fn whole_length(&self) -> u64 {
        self.frames.offset
    }

    /// Returns whether there was another frame.
    fn advance(&mut self) -> Result<bool, JournalError> {
        (self.frame, self.used) = (self.frames.offset, 0);
        let mut content = mem::take(&mut self.text).into_bytes();
        let read = self.frames.next(&mut content).and_then(|is_whole| {
            if is_whole {
                self.text = String::from_utf8(content).map_err(io::Error::other)?;
            }
            Ok(is_whole)
        });
        let (path, frame) = (&self.path, self.frame);
        read.map_err(|error| match error.raw_os_error() {
            // The disk's fault may pass, and says nothing of the journal.
            Some(_) => StorageError::Io { action: "read", path: path.clone(), error }.into(),
            None => JournalError::Damaged {
                path: path.clone(),
                problem: format!("the frame at byte {frame} cannot be decoded ({error})"),
            },
        })
    }
}

pub(crate) fn damaged(path: &Path, frame: u64, problem: &str) -> JournalError {
    let problem = format!("in the frame at byte {frame}, {problem}");
    JournalError::Damaged { path: path.into(), problem }
}
