//! Collects the lines asked for from a stream of text, in bounded memory.

use std::ops::RangeInclusive;

use clat_plugin::{Error, Reply, Result, json, survey};
use encoding_rs::Encoding;

use crate::seen::Reading;

/// Above any paragraph, and small enough that a minified file does not fill the page.
const MAX_LINE_BYTES: usize = 16 << 10;

pub(super) struct Page {
    lines: RangeInclusive<usize>,
    /// How much of the first line is passed over.
    start_byte: usize,
    max_bytes: usize,
    shown: Vec<String>,
    shown_bytes: usize,
    next_line: usize,
    line: Line,
    pub(super) has_more: bool,
    is_cut: bool,
    /// Bytes that are no text in its encoding have been replaced.
    pub(super) is_lossy: bool,
}

#[derive(Default)]
struct Line {
    /// The part to show, and where in the line that ends.
    text: String,
    end: usize,
    length: usize,
    ends_in_cr: bool,
    is_full: bool,
}

impl Page {
    pub(super) fn new(lines: RangeInclusive<usize>, start_byte: usize, max_bytes: usize) -> Self {
        Self {
            lines,
            start_byte,
            max_bytes,
            shown: Vec::new(),
            shown_bytes: 0,
            next_line: 1,
            line: Line::default(),
            has_more: false,
            is_cut: start_byte > 0,
            is_lossy: false,
        }
    }

    pub(super) fn feed(&mut self, chunk: &str, has_replacements: bool) {
        self.is_lossy |= has_replacements;
        for piece in chunk.split_inclusive('\n') {
            self.has_more |= self.next_line > *self.lines.end();
            if self.has_more {
                return;
            }
            let text = piece.strip_suffix('\n').unwrap_or(piece);
            if self.lines.contains(&self.next_line) {
                let skip = if self.shown.is_empty() { self.start_byte } else { 0 };
                let limit = self.line_limit();
                self.line.add(text, skip, limit);
            }
            self.line.length += text.len();
            if text.len() < piece.len() {
                self.line.drop_cr();
                self.end_line();
            }
        }
    }

    pub(super) fn finish(&mut self) {
        if self.line.length > 0 && !self.has_more {
            self.end_line();
        }
    }

    pub(super) fn as_reading(&self, revision: String) -> Reading {
        Reading {
            revision,
            first_line: *self.lines.start(),
            last_line: self.next_line - 1,
            reaches_end: !self.has_more,
            is_exact: !self.is_cut && !self.is_lossy,
        }
    }

    pub(super) fn into_reply(
        self,
        path: &str,
        notice: &str,
        encoding: &'static Encoding,
    ) -> Result<Reply> {
        let (start_line, last_line) = (*self.lines.start(), self.next_line - 1);
        if last_line == 0 {
            return Ok(Reply::text(format!("{path} is empty.")));
        }
        if self.shown.is_empty() {
            return Err(Error::Invalid(format!(
                "start_line {start_line} is past the end: {path} has {}.",
                survey::count(last_line, "line")
            )));
        }
        let mut text = self.shown.join("\n") + notice;
        if self.has_more {
            text += &format!("\n[The file goes on. Continue with start_line={}.]", self.next_line);
        }
        if self.is_lossy {
            text += &format!(
                "\n[This file is not {}. Its other bytes are shown as \u{fffd}, and edits keep them. \
                 To see them, pass its encoding, such as latin1 or gbk.]",
                encoding.name()
            );
        }
        let truncated = self.is_cut || (self.has_more && last_line < *self.lines.end());
        Ok(Reply::text(text).summary(survey::count(self.shown.len(), "line")).facts(json!({
            "path": path,
            "start_line": start_line,
            "end_line": last_line,
            "truncated": truncated,
        })))
    }

    /// A line that is asked for alone, or from its middle, may take the whole page.
    fn line_limit(&self) -> usize {
        let is_alone = self.lines.start() == self.lines.end() || self.start_byte > 0;
        if is_alone { self.max_bytes } else { self.max_bytes.min(MAX_LINE_BYTES) }
    }

    fn end_line(&mut self) {
        let (Line { text, end, length, .. }, number) =
            (std::mem::take(&mut self.line), self.next_line);
        if self.lines.contains(&number) {
            let mut shown = format!("{number}|{text}");
            if end < length {
                shown += &format!(
                    "… [line cut: {} more bytes. For them, pass start_line={number} and start_byte={end}.]",
                    length - end
                );
            }
            self.shown_bytes += shown.len() + 1;
            if self.shown_bytes > self.max_bytes && !self.shown.is_empty() {
                self.has_more = true;
                return;
            }
            self.is_cut |= end < length;
            self.shown.push(shown);
        }
        self.next_line += 1;
    }
}

impl Line {
    /// `piece` is its next part. Of the whole line, `skip` bytes are passed over and `limit` kept.
    fn add(&mut self, piece: &str, skip: usize, limit: usize) {
        if piece.is_empty() {
            return;
        }
        self.ends_in_cr = piece.ends_with('\r');
        if !self.is_full {
            let from = piece.ceil_char_boundary(skip.saturating_sub(self.length));
            let to = piece.floor_char_boundary(from + limit - self.text.len());
            self.text += &piece[from..to];
            (self.end, self.is_full) = (self.length + to, to < piece.len());
        }
    }

    fn drop_cr(&mut self) {
        if self.ends_in_cr {
            self.length -= 1;
            if self.end > self.length {
                self.text.pop();
                self.end = self.length;
            }
        }
    }
}
