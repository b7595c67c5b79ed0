//! Reads a long journal on several threads, and still hands over its entries in order.
//!
//! Each thread takes a batch of lines, parses it, and waits for the thread before it to pass on
//! the fold. No entry leaves its thread, as freeing another's memory would cost most of the gain.

use std::num::NonZero;
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, PoisonError};
use std::thread;

use crate::format::{Layout, Stored};
use crate::reader::{Reader, damaged};
use crate::{Entry, JournalError};

const BATCH_BYTES: usize = 64 << 10;
/// A batch that one long line takes past this is read alone, an entry at a time, to bound memory.
const MAX_SHARED_BYTES: usize = 2 * BATCH_BYTES;
/// Only one thread can decompress and only one can fold, so more would only wait.
const MAX_THREADS: usize = 4;

struct Relay<'a, F> {
    path: &'a Path,
    version: u32,
    source: Mutex<Source<'a, F>>,
}

struct Source<'a, F> {
    reader: &'a mut Reader,
    /// Yields the fold once it has had all the lines taken so far. None after the last line.
    baton: Option<Receiver<F>>,
}

#[derive(Default)]
struct Batch {
    text: String,
    /// The offset of each line's frame in the file, and the line's range in `text`.
    lines: Vec<(u64, Range<usize>)>,
}

impl Reader {
    /// Hands over each entry up to any damage, and returns the length of the whole frames.
    pub(crate) fn entries(
        mut self,
        layout: &mut Layout,
        mut fold: impl FnMut(&Entry) -> Result<(), String> + Send,
    ) -> Result<u64, JournalError> {
        let (path, (start, baton)) = (self.path.clone(), mpsc::channel());
        let version = self.place.version;
        let _ = start.send(move |stored: &mut Stored| layout.read(stored, &mut fold));
        let source = Mutex::new(Source { reader: &mut self, baton: Some(baton) });
        let relay = Relay { path: &path, version, source };
        if relay.take_batch()? {
            relay.finish_with_helpers()?;
        }
        drop(relay);
        Ok(self.whole_length())
    }
}

impl<F: FnMut(&mut Stored) -> Result<(), String> + Send> Relay<'_, F> {
    fn finish_with_helpers(&self) -> Result<(), JournalError> {
        let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
        let run = || {
            while self.take_batch()? {}
            Ok(())
        };
        thread::scope(|scope| {
            let helper = |_| thread::Builder::new().spawn_scoped(scope, run).ok();
            let helpers: Vec<_> = (1..threads).filter_map(helper).collect();
            run()?;
            helpers.into_iter().try_for_each(|helper| {
                helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    /// Returns whether to go on. A thread that fails drops the fold, which stops the others,
    /// so the one error is the first in the journal.
    fn take_batch(&self) -> Result<bool, JournalError> {
        let mut source = self.source.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(baton) = source.baton.take() else { return Ok(false) };
        let ((pass_on, next_baton), mut batch) = (mpsc::channel(), Batch::default());
        let has_more = batch.fill(source.reader);
        source.baton = matches!(has_more, Ok(true)).then_some(next_baton);

        if batch.text.len() > MAX_SHARED_BYTES {
            let Ok(mut fold) = baton.recv() else { return Ok(false) };
            self.parse(&batch, |_, mut entry| fold(&mut entry))?;
            let _ = pass_on.send(fold);
            return has_more;
        }
        drop(source);
        let mut entries = Vec::with_capacity(batch.lines.len());
        let parsed = self.parse(&batch, |frame, entry| {
            entries.push((frame, entry));
            Ok(())
        });
        let Ok(mut fold) = baton.recv() else { return Ok(false) };
        for (frame, entry) in &mut entries {
            fold(entry).map_err(|problem| damaged(self.path, *frame, &problem))?;
        }
        parsed?;
        let _ = pass_on.send(fold);
        has_more
    }

    fn parse(
        &self,
        batch: &Batch,
        mut each: impl FnMut(u64, Stored) -> Result<(), String>,
    ) -> Result<(), JournalError> {
        batch.lines.iter().try_for_each(|(frame, line)| {
            Stored::decode(self.version, &batch.text[line.clone()], |entry| each(*frame, entry))
                .map_err(|problem| damaged(self.path, *frame, &problem))
        })
    }
}

impl Batch {
    /// Returns whether the journal may have more.
    fn fill(&mut self, reader: &mut Reader) -> Result<bool, JournalError> {
        // Counting the line ends bounds a batch of empty lines too.
        while self.text.len() + self.lines.len() < BATCH_BYTES {
            let Some((frame, line)) = reader.line()? else { return Ok(false) };
            let start = self.text.len();
            self.text.push_str(line);
            self.lines.push((frame, start..self.text.len()));
        }
        Ok(true)
    }
}
