//! A session's [`Summary`] as of some length of its journal, so that a listing reads
//! only what came after. It is derived: one that does not fit the journal is ignored.
//!
//! It holds no more than the summary, since a resume needs the whole context and reads the journal
//! in any case.

use std::fs::Metadata;
use std::os::unix::fs::{FileExt, MetadataExt};

use clat_storage::{IoContext, private};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use crate::format::Layout;
use crate::reader::Reader;
use crate::{JournalError, Place, SessionHeader, Summary};

pub(crate) const FILE: &str = "clat-checkpoint.json";
pub(crate) const VERSION: u32 = 1;
const MAX_BYTES: u64 = 8 << 20;
const ENDING_BYTES: u64 = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    version: u32,
    pub(crate) header: SessionHeader,
    pub(crate) summary: Summary,
    /// The seq of the next line, in a format where that is not the next entry's.
    #[serde(default)]
    pub(crate) next_line: u64,
    length: u64,
    /// The last bytes up to `length`, which hold a frame's checksum.
    ending: String,
    stamp: Stamp,
}

/// The file's size, mode and time of change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Stamp(u64, u32, i64, i64);

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self(file.len(), file.mode(), file.mtime(), file.mtime_nsec())
    }
}

impl Checkpoint {
    pub(crate) fn at(
        place: &Place,
        length: u64,
        header: SessionHeader,
        summary: Summary,
        layout: &Layout,
    ) -> Result<Self, JournalError> {
        let (ending, stamp) = probe(place, length)?;
        let next_line = layout.next_line();
        Ok(Self { version: VERSION, header, summary, next_line, length, ending, stamp })
    }

    pub(crate) fn save(&self, place: &Place) -> Result<(), JournalError> {
        let json = serde_json::json!(self).to_string();
        Ok(private::replace_derived(&place.folder.join(FILE), json.as_bytes())?)
    }

    /// What the session was when it was last closed, whatever has become of its journal.
    pub(crate) fn saved(place: &Place) -> Option<Self> {
        serde_json::from_slice(&private::read(&place.folder.join(FILE), MAX_BYTES).ok()??).ok()
    }

    /// Whether the journal has not been touched since.
    pub(crate) fn is_current(&self, place: &Place, journal: &Metadata) -> bool {
        self.header.version == place.version && self.stamp == journal.into()
    }

    /// Goes on from the later of `cached` and the saved one, or else reads the whole journal.
    pub(crate) fn refresh(
        place: &Place,
        journal: &Metadata,
        cached: Option<Self>,
    ) -> Result<Self, JournalError> {
        let fitting =
            cached.into_iter().chain(Self::saved(place)).filter(|old| old.fits(place, journal));
        let (reader, mut layout, header, mut summary) = match fitting.max_by_key(|old| old.length) {
            Some(old) if old.is_current(place, journal) => return Ok(old),
            Some(Self { header, summary, next_line, length, .. }) => {
                let layout = Layout::from_middle(place.version, Some(next_line), summary.next_seq);
                (Reader::at(place, length)?, layout, header, summary)
            }
            None => {
                let (reader, header) = Reader::open_whole(place)?;
                (reader, Layout::new(header.version), header, Summary::default())
            }
        };
        let length = reader.entries(&mut layout, |entry| summary.apply(entry))?;
        // The stamp is from before the read, so what was appended meanwhile is not missed.
        Ok(Self { stamp: journal.into(), ..Self::at(place, length, header, summary, &layout)? })
    }

    /// A journal that has changed without growing was not appended to.
    fn fits(&self, place: &Place, journal: &Metadata) -> bool {
        let has_grown = || {
            journal.len() > self.length
                && probe(place, self.length).is_ok_and(|(ending, _)| ending == self.ending)
        };
        self.version == VERSION
            && self.header.id == place.id
            && self.header.version == place.version
            && (self.is_current(place, journal) || has_grown())
    }
}

fn probe(place: &Place, length: u64) -> Result<(String, Stamp), JournalError> {
    let (path, start) = (place.journal(), length.saturating_sub(ENDING_BYTES));
    let read = || {
        let (file, mut ending) =
            (private::open(&path, OFlags::RDONLY)?, vec![0; (length - start) as usize]);
        file.read_exact_at(&mut ending, start)?;
        Ok((hex::encode(ending), (&file.metadata()?).into()))
    };
    Ok(read().context("read", &path)?)
}
