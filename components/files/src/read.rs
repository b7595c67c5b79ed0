//! `read_file`.

use clat_plugin::{Error, Reply, Result, files, json, tool};

use crate::numbering::{MAX_LINE_BYTES, numbered_within};
use crate::{counted, seen, source};

/// A larger file is read in pieces of this size, and only as far as needed.
const CHUNK_BYTES: u32 = 1 << 20;
const MARK: &[u8] = "\u{feff}".as_bytes();
const SIGNATURES: [(&[u8], &str); 3] = [
    (b"\x89PNG", "a PNG image"),
    (b"\xff\xd8\xff", "a JPEG image"),
    (b"\x7fELF", "a program or shared library"),
];

/// Read a text file. Each line is shown as `NUMBER|text`.
#[tool(effect = Read)]
pub(crate) fn read_file(
    /// Relative to the project, such as README.md
    #[arg(alias = "file_path", alias = "filePath", alias = "file")]
    path: String,
    #[arg(default = 1)] start_line: usize,
    /// Inclusive.
    end_line: Option<i64>,
    #[arg(default = 65536, min = 1, max = 1048576)] max_bytes: usize,
) -> Result<Reply> {
    let start_line = start_line.max(1);
    // Other agents take -1 for the last line.
    let end_line =
        end_line.filter(|&line| line != -1).map_or(usize::MAX, |line| line.try_into().unwrap_or(0));
    if end_line < start_line {
        return Err(Error::Invalid(format!(
            "end_line {end_line} is before start_line {start_line}. Both are line numbers from 1."
        )));
    }
    let (named, path) = (path.clone(), source::with_real_root(path)?);
    let notice =
        if path == named { String::new() } else { format!("\n[That was the project's {path}.]") };
    let info = source::regular_file(&path)?;
    let (mut chunk, revision) = if info.size <= CHUNK_BYTES.into() {
        let contents = files::read(&path)?;
        (contents.bytes, Some(contents.revision))
    } else {
        (files::read_range(&path, 0, CHUNK_BYTES)?, None)
    };
    if let Some((_, kind)) = SIGNATURES.iter().find(|(start, _)| chunk.starts_with(start)) {
        return Ok(Reply::text(format!("{path} is a binary file of {} bytes: {kind}.", info.size)));
    }
    if chunk.iter().take(8192).any(|&byte| byte == 0) {
        return Ok(Reply::text(format!(
            "{path} is a binary file of {} bytes, or text that is not UTF-8.",
            info.size
        )));
    }

    let mut page = Page { start_line, end_line, max_bytes, next_line: 1, ..Page::default() };
    page.feed(chunk.strip_prefix(MARK).unwrap_or(&chunk));
    let mut offset = chunk.len() as u64;
    while revision.is_none() && !page.has_more && !chunk.is_empty() {
        chunk = files::read_range(&path, offset, CHUNK_BYTES)?;
        offset += chunk.len() as u64;
        page.feed(&chunk);
    }
    page.finish();

    if let Some(revision) = revision {
        let reading = seen::Reading {
            revision,
            first_line: start_line,
            last_line: page.next_line - 1,
            reaches_end: !page.has_more,
            is_exact: !page.cut && !page.lossy,
        };
        seen::read(&info.path, reading)?;
    }
    page.into_reply(&info.path, &notice)
}

/// Collects the lines asked for from a stream of chunks, in bounded memory.
#[derive(Default)]
struct Page {
    start_line: usize,
    end_line: usize,
    max_bytes: usize,
    shown: Vec<String>,
    shown_bytes: usize,
    next_line: usize,
    line: Vec<u8>,
    line_length: usize,
    has_more: bool,
    cut: bool,
    lossy: bool,
}

impl Page {
    fn feed(&mut self, chunk: &[u8]) {
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            self.has_more |= self.next_line > self.end_line;
            if self.has_more {
                return;
            }
            let text = piece.strip_suffix(b"\n").unwrap_or(piece);
            if self.next_line >= self.start_line {
                let room = (MAX_LINE_BYTES + 4).saturating_sub(self.line.len());
                self.line.extend(&text[..text.len().min(room)]);
            }
            self.line_length += text.len();
            if text.len() < piece.len() {
                self.line_length -= usize::from(self.line.pop_if(|last| *last == b'\r').is_some());
                self.end_line();
            }
        }
    }

    fn finish(&mut self) {
        if self.line_length > 0 && !self.has_more {
            self.end_line();
        }
    }

    fn end_line(&mut self) {
        let (line, length) =
            (std::mem::take(&mut self.line), std::mem::take(&mut self.line_length));
        if self.next_line >= self.start_line {
            let limit = MAX_LINE_BYTES.min(self.max_bytes);
            let shown = numbered_within(limit, self.next_line, &line, length);
            self.shown_bytes += shown.len() + 1;
            if self.shown_bytes > self.max_bytes && !self.shown.is_empty() {
                self.has_more = true;
                return;
            }
            self.cut |= length > limit;
            self.lossy |= length <= limit && std::str::from_utf8(&line).is_err();
            self.shown.push(shown);
        }
        self.next_line += 1;
    }

    fn into_reply(self, path: &str, notice: &str) -> Result<Reply> {
        let last_line = self.next_line - 1;
        if last_line == 0 {
            return Ok(Reply::text(format!("{path} is empty.")));
        }
        if self.shown.is_empty() {
            return Err(Error::Invalid(format!(
                "start_line {} is past the end: {path} has {}.",
                self.start_line,
                counted(last_line, "line")
            )));
        }
        let mut text = self.shown.join("\n") + notice;
        if self.has_more {
            text += &format!("\n[The file goes on. Continue with start_line={}.]", self.next_line);
        }
        if self.lossy {
            text += "\n[This file is not UTF-8. Its other bytes are shown as \u{fffd}.]";
        }
        let truncated = self.cut || (self.has_more && last_line < self.end_line);
        Ok(Reply::text(text).summary(counted(self.shown.len(), "line")).facts(json!({
            "path": path,
            "start_line": self.start_line,
            "end_line": last_line,
            "truncated": truncated,
        })))
    }
}
