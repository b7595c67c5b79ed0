//! Reads a long journal on several threads, and still hands over its entries in order.
//!
//! Each thread takes a batch of lines, parses it, and waits for the thread before it to pass on
//! the fold. No entry leaves its thread, as freeing another's memory would cost half of the gain.

use std::num::NonZero;
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, PoisonError};
use std::thread;

use crate::reader::{Reader, damaged};
use crate::{Entry, JournalError};

/// With a batch for each thread, this bounds the parsed entries that wait in memory.
const BATCH_BYTES: usize = 64 << 10;
/// Decompressing and folding take turns, so more would only wait.
const MAX_THREADS: usize = 4;

struct Relay<'a, F> {
    path: &'a Path,
    /// None after the last line. The receiver gets the fold once all earlier lines are in it.
    source: Mutex<(&'a mut Reader, Option<Receiver<F>>)>,
}

#[derive(Default)]
struct Batch {
    text: String,
    /// Each after the place of its frame.
    lines: Vec<(u64, Range<usize>)>,
}

impl Reader {
    /// Hands over each entry up to any damage, and returns the length of the whole frames.
    pub(crate) fn entries(
        mut self,
        fold: impl FnMut(&Entry) -> Result<(), String> + Send,
    ) -> Result<u64, JournalError> {
        let (path, (start, first_turn)) = (self.path.clone(), mpsc::channel());
        let _ = start.send(fold);
        let relay = Relay { path: &path, source: Mutex::new((&mut self, Some(first_turn))) };
        if relay.leg()? {
            relay.run_on_all_cores()?;
        }
        drop(relay);
        Ok(self.length())
    }
}

impl<F: FnMut(&Entry) -> Result<(), String> + Send> Relay<'_, F> {
    fn run_on_all_cores(&self) -> Result<(), JournalError> {
        let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
        let run = || {
            while self.leg()? {}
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
    fn leg(&self) -> Result<bool, JournalError> {
        let mut source = self.source.lock().unwrap_or_else(PoisonError::into_inner);
        let (reader, next_turn) = &mut *source;
        let Some(turn) = next_turn.take() else { return Ok(false) };
        let ((pass_on, later), mut batch) = (mpsc::channel(), Batch::default());
        let filled = batch.fill(reader);
        let has_more = matches!(filled, Ok(true));
        *next_turn = has_more.then_some(later);

        // A very long line is read alone, and its entries one at a time.
        let early = (batch.text.len() <= 4 * BATCH_BYTES).then(|| {
            drop(source);
            let mut entries = Vec::with_capacity(batch.lines.len());
            let parsed = self.parse(&batch, |frame, entry| {
                entries.push((frame, entry));
                Ok(())
            });
            (entries, parsed)
        });
        let Ok(mut fold) = turn.recv() else { return Ok(false) };
        match early {
            Some((entries, parsed)) => {
                for (frame, entry) in &entries {
                    fold(entry).map_err(|problem| damaged(self.path, *frame, &problem))?;
                }
                parsed?;
                let _ = pass_on.send(fold);
            }
            None => {
                self.parse(&batch, |_, entry| fold(&entry))?;
                let _ = pass_on.send(fold);
            }
        }
        filled
    }

    fn parse(
        &self,
        batch: &Batch,
        mut each: impl FnMut(u64, Entry) -> Result<(), String>,
    ) -> Result<(), JournalError> {
        batch.lines.iter().try_for_each(|(frame, line)| {
            Entry::decode(&batch.text[line.clone()], |entry| each(*frame, entry))
                .map_err(|problem| damaged(self.path, *frame, &problem))
        })
    }
}

impl Batch {
    /// Returns whether the journal may have more.
    fn fill(&mut self, reader: &mut Reader) -> Result<bool, JournalError> {
        while self.text.len() < BATCH_BYTES {
            let Some((frame, line)) = reader.line()? else { return Ok(false) };
            let start = self.text.len();
            self.text.push_str(line);
            self.text.push('\n');
            self.lines.push((frame, start..self.text.len()));
        }
        Ok(true)
    }
}
