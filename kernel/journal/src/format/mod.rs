//! DSH's formats, and which of a session's files counts.
//!
//! The rest of CLAT knows one set of entries, numbered as version 0 numbers them. Version 1 has
//! the same lines. Version 2 moves streamed chunks into their reply, and version 3 gives the system
//! prompt lines of its own, so there a line's seq is not its entry's. Those files are translated
//! here, at the edge. An entry thus keeps its seq in every format, and whatever has kept one, be it
//! a client, a component or the model, stays right.
//!
//! [`Stored`] parses a line, [`Layout`] turns it into entries, and [`Line`] goes the other way.

mod cited;
mod convert;
mod layout;
mod line;
mod stored;
#[cfg(test)]
mod tests;

use std::fs;

pub(crate) use self::cited::Cited;
pub(crate) use self::convert::{Converted, convert};
pub(crate) use self::layout::Layout;
pub(crate) use self::line::Line;
pub(crate) use self::stored::Stored;
use crate::frame::Encoding;
use crate::{JournalError, Place};

/// The newest version that this CLAT reads and writes.
pub const NEWEST_FORMAT: u32 = 3;
/// From here on a reply holds its chunks, and an entry marks the end of what a fork inherited.
pub(crate) const WITH_STREAMS: u32 = 2;
/// From here on the system prompt is a message, and the first in the model's context.
const WITH_SYSTEM_MESSAGES: u32 = 3;

const SYSTEM_MESSAGE: &str = "system/message";
/// Chunks that led to no reply.
const ATTEMPT: &str = "assistant/attempt";
/// Text that is saved while it streams, for which DSH no longer has an event.
const OWN_CHUNK: &str = "clat/chunk";
/// A system prompt at a place where DSH allows no message for it.
const OWN_PROMPT: &str = "clat/system";

pub(crate) fn file_name(version: u32, encoding: Encoding) -> String {
    match version {
        0 => format!("session{}", encoding.extension()),
        _ => format!("session.v{version}{}", encoding.extension()),
    }
}

/// None for any name that [`file_name`] does not give, such as that of a torn tail.
pub(crate) fn parse_file_name(name: &str) -> Option<(u32, Encoding)> {
    let rest = name.strip_prefix("session")?;
    let split = |encoding: Encoding| Some((rest.strip_suffix(encoding.extension())?, encoding));
    match Encoding::ALL.into_iter().find_map(split)? {
        ("", encoding) => Some((0, encoding)),
        (mark, encoding) => {
            let digits = mark.strip_prefix(".v").filter(|it| !it.starts_with(['0', '+']))?;
            Some((digits.parse().ok()?, encoding))
        }
    }
}

impl Place {
    /// The same session at its file of the highest version, beside which the others are stale.
    pub(crate) fn newest(&self) -> Result<Self, JournalError> {
        let later = self.files().into_iter().rfind(|(version, _)| *version > 0);
        let (version, encoding) = later.unwrap_or((0, self.encoding));
        let newest = Self { version, encoding, ..self.clone() };
        if version > NEWEST_FORMAT {
            let format = format!("DSH version {version}");
            return Err(JournalError::Unsupported { path: newest.journal(), format });
        }
        Ok(newest)
    }

    /// Its journals, oldest first. An unpacked copy comes before the journal that it is of.
    pub(crate) fn files(&self) -> Vec<(u32, Encoding)> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files: Vec<_> =
            entries.filter_map(|entry| parse_file_name(entry.file_name().to_str()?)).collect();
        files.sort_by_key(|&(version, encoding)| (version, encoding == Encoding::Zstd));
        files
    }
}
