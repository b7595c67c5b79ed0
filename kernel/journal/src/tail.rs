//! The end of a transcript, read from the end of its journal, so that showing it takes
//! no longer for a long session than for a short one.

use std::os::unix::fs::FileExt;

use clat_protocol::HistoryPage;
use clat_storage::private;
use rustix::fs::OFlags;

use crate::checkpoint::Checkpoint;
use crate::format::Layout;
use crate::reader::Reader;
use crate::{Event, JournalError, Place, State, Transcript};

/// How many of the last bytes are tried, before the whole journal is.
const SPANS: [u64; 4] = [48 << 10, 256 << 10, 2 << 20, 16 << 20];

impl Place {
    /// A page of a session that need not be open. In a damaged journal, the last page
    /// may come from past the damage, and the others never do.
    pub fn page(
        &self,
        before_seq: Option<u64>,
        messages: usize,
    ) -> Result<HistoryPage, JournalError> {
        // A journal of another version or session is refused by its header.
        let place = Reader::open_whole(self)?.0.place;
        if before_seq.is_none() {
            let ends = SPANS.into_iter().filter_map(|span| place.end(span));
            // With nothing before it, a page may have been cut short.
            if let Some(page) = ends.map(|end| end.page(None, messages)).find(|page| page.has_more)
            {
                return Ok(page);
            }
        }
        Ok(self.read_to_damage()?.1.transcript.page(before_seq, messages))
    }

    /// The turns that start in the last `span` bytes.
    fn end(&self, span: u64) -> Option<Transcript> {
        let file = private::open(&self.journal(), OFlags::RDONLY).ok()?;
        let offset = file.metadata().ok()?.len().checked_sub(span)?;
        let mut bytes = vec![0; span as usize];
        file.read_exact_at(&mut bytes, offset).ok()?;
        let reader = Reader::at(self, offset + self.encoding.likely_frame(&bytes)? as u64).ok()?;

        let mut state = None::<State>;
        let mut layout = Layout::from_middle(self.version, None, 0);
        let read = reader.entries(&mut layout, |entry| {
            if state.is_none() && matches!(entry.event, Event::TurnStart(_)) {
                state.insert(State::default()).summary.next_seq = entry.seq;
            }
            match &mut state {
                // What it replaces may lie before the span, and a transcript does not show it.
                Some(state) if entry.replaces() => state.summary.apply(entry),
                Some(state) => state.apply(entry),
                None => Ok(()),
            }
        });
        let State { mut transcript, summary, .. } = read.ok().and(state)?;
        if layout.is_translated() {
            // Its lines do not say how many entries came before them, and a checkpoint does.
            let whole = Checkpoint::refresh(self, &file.metadata().ok()?, None).ok();
            let whole = whole.filter(|whole| whole.next_line == layout.next_line())?;
            transcript.shift(whole.summary.next_seq.checked_sub(summary.next_seq)?);
        }
        Some(transcript)
    }
}
