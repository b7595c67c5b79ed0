//! Where a file has each entry. It is the fold of the file's lines, and turns them into entries.

use std::ops::RangeInclusive;

use super::stored::{Kind, Stored};
use super::{WITH_STREAMS, WITH_SYSTEM_MESSAGES};
use crate::entry::SurfaceOp;
use crate::{Entry, Event, Position};

/// In the formats where each line's seq is its entry's, it stays empty.
#[derive(Default)]
pub(crate) struct Layout {
    pub(super) version: u32,
    /// None before the first line, when reading starts at an unknown place.
    next_line: Option<u64>,
    next_entry: u64,
    /// Reading has not started at the first line, so what a line replaces may be unknown.
    is_partial: bool,
    /// The seq of each entry's line, by the entry's seq.
    pub(super) lines: Vec<u64>,
    /// The model's context as DSH sees it.
    surface: Vec<Node>,
    pub(super) prompt: String,
    pub(super) open_step: Option<Position>,
}

struct Node {
    line: u64,
    /// A system message has none.
    entry: Option<u64>,
}

impl Layout {
    pub(crate) fn new(version: u32) -> Self {
        Self { version, next_line: Some(0), ..Self::default() }
    }

    /// For reading on from the middle of a file, which is enough for a summary or a transcript.
    pub(crate) fn from_middle(version: u32, next_line: Option<u64>, next_entry: u64) -> Self {
        Self { version, next_line, next_entry, is_partial: true, ..Self::default() }
    }

    pub(crate) fn is_translated(&self) -> bool {
        self.version >= WITH_STREAMS
    }

    pub(crate) fn next_line(&self) -> u64 {
        self.next_line.unwrap_or(0)
    }

    /// Parses a line, and hands over its entries.
    pub(crate) fn read_line(
        &mut self,
        line: &str,
        mut fold: impl FnMut(&Entry) -> Result<(), String>,
    ) -> Result<(), String> {
        Stored::decode(self.version, line, |mut stored| self.read(&mut stored, &mut fold))
    }

    /// Of the seqs that an entry cites, only those that it replaces are translated, as no fold
    /// reads the others.
    pub(crate) fn read(
        &mut self,
        stored: &mut Stored,
        fold: &mut impl FnMut(&Entry) -> Result<(), String>,
    ) -> Result<(), String> {
        let Stored { entry, kind } = stored;
        if !self.is_translated() {
            return fold(entry);
        }
        let line = entry.seq;
        if let Some(expected) = self.next_line.filter(|&expected| expected != line) {
            return Err(format!("seq {line} stands where {expected} should"));
        }
        self.next_line = Some(line.saturating_add(1));
        match kind {
            Kind::Prompt(text) => {
                self.prompt = std::mem::take(text);
                self.add_to_surface(entry, Node { line, entry: None })
            }
            Kind::Attempt { chunks } => self.pass_chunks(*chunks, entry, fold),
            Kind::Entry { chunks } => {
                self.pass_chunks(*chunks, entry, fold)?;
                entry.seq = self.number(line);
                self.add_to_surface(entry, Node { line, entry: Some(entry.seq) })?;
                self.follow(&mut entry.event);
                fold(entry)
            }
        }
    }

    /// The line of the system message that opens the model's context.
    pub(super) fn head(&self) -> Option<u64> {
        self.surface.first().filter(|node| node.entry.is_none()).map(|node| node.line)
    }

    pub(super) fn has_messages(&self) -> bool {
        !self.surface.is_empty()
    }

    /// The lines of the messages from one line to another, with any system messages among them.
    pub(super) fn span(&self, start: u64, end: u64) -> Result<Vec<u64>, String> {
        let places = self.places(start, end).ok_or_else(|| not_in_use(start, end))?;
        Ok(self.surface[places].iter().map(|node| node.line).collect())
    }

    fn places(&self, start: u64, end: u64) -> Option<RangeInclusive<usize>> {
        let place = |line| self.surface.iter().position(|node| node.line == line);
        Some(place(start)?..=place(end)?).filter(|places| !places.is_empty())
    }

    fn number(&mut self, line: u64) -> u64 {
        let seq = self.next_entry;
        self.next_entry = seq.saturating_add(1);
        self.lines.push(line);
        seq
    }

    /// Chunks that a line holds are settled, so they only take their places in the sequence.
    fn pass_chunks(
        &mut self,
        count: u64,
        holder: &Entry,
        fold: &mut impl FnMut(&Entry) -> Result<(), String>,
    ) -> Result<(), String> {
        for _ in 0..count {
            fold(&Entry::new(Event::Foreign.into(), self.number(holder.seq), holder.time))?;
        }
        Ok(())
    }

    fn add_to_surface(&mut self, entry: &mut Entry, node: Node) -> Result<(), String> {
        let Some(SurfaceOp::Replace { start, end, .. }) = &mut entry.surface_op else {
            self.surface.extend(entry.surface_op.is_some().then_some(node));
            return Ok(());
        };
        let Some(places) = self.places(*start, *end) else {
            return if self.is_partial { Ok(()) } else { Err(not_in_use(*start, *end)) };
        };
        let replaced: Vec<_> =
            self.surface.splice(places, [node]).filter_map(|node| node.entry).collect();
        match replaced.first().zip(replaced.last()) {
            Some((&first, &last)) => (*start, *end) = (first, last),
            None => entry.surface_op = Some(SurfaceOp::Append),
        }
        Ok(())
    }

    fn follow(&mut self, event: &mut Event) {
        match event {
            Event::StepStart(at) => self.open_step = Some(*at),
            Event::StepEnd(_) | Event::TurnEnd(_) => self.open_step = None,
            Event::RequestHeader(request) if self.version >= WITH_SYSTEM_MESSAGES => {
                request.header.system.clone_from(&self.prompt);
            }
            _ => {}
        }
    }
}

fn not_in_use(start: u64, end: u64) -> String {
    format!("it replaces seqs {start} to {end}, which are not in use")
}
