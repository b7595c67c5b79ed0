//! A text file as the model thinks of it: LF line ends and no byte-order mark.
//!
//! The file's own form is kept aside and put back by [`Document::encode`], so
//! that lines which an edit leaves alone keep their bytes.

use std::ops::Range;

use clat_plugin::{Error, Result};
use similar::{Algorithm, DiffTag};

const MARK: char = '\u{feff}';

pub(crate) struct Document {
    text: String,
    has_mark: bool,
    /// For each newline in `text`, whether the file has a CR before it.
    crlf: Vec<bool>,
}

impl Document {
    pub(crate) fn decode(path: &str, bytes: &[u8]) -> Result<Self> {
        let raw = std::str::from_utf8(bytes).map_err(|error| {
            let (valid, rest) = bytes.split_at(error.valid_up_to());
            let line = valid.iter().filter(|&&byte| byte == b'\n').count() + 1;
            Error::Invalid(format!(
                "{path} is not UTF-8 (line {line} has the byte {:02X}), so editing it as text \
                 would damage it. Change it with a shell command that keeps its bytes.",
                rest[0]
            ))
        })?;
        if raw.contains('\0') {
            return Err(Error::Invalid(format!(
                "{path} has NUL bytes, so it is binary or not UTF-8, and is not edited."
            )));
        }
        Ok(Self {
            text: normalize(raw),
            has_mark: raw.starts_with(MARK),
            crlf: raw.match_indices('\n').map(|(at, _)| raw[..at].ends_with('\r')).collect(),
        })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut raw = String::with_capacity(self.text.len() + self.crlf.len() + MARK.len_utf8());
        raw.extend(self.has_mark.then_some(MARK));
        for (index, line) in self.text.split('\n').enumerate() {
            raw.push_str(line);
            raw.push_str(self.crlf.get(index).map_or("", |&crlf| if crlf { "\r\n" } else { "\n" }));
        }
        raw.into_bytes()
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn has_crlf(&self) -> bool {
        self.crlf.contains(&true)
    }

    pub(crate) fn set_final_newline(&mut self, wanted: bool) {
        let end = self.text.len();
        match (self.text.ends_with('\n'), wanted) {
            (true, false) => self.replace(end - 1..end, ""),
            (false, true) if end > 0 => self.replace(end..end, "\n"),
            _ => {}
        }
    }

    pub(crate) fn lines(&self) -> Vec<&str> {
        self.text.split_terminator('\n').collect()
    }

    /// The number, from 1, of the line that holds `offset`.
    pub(crate) fn line_at(&self, offset: usize) -> usize {
        newlines(&self.text[..offset]) + 1
    }

    /// Puts `new`, which is normalized, in place of a range of the text.
    pub(crate) fn replace(&mut self, range: Range<usize>, new: &str) {
        let first = newlines(&self.text[..range.start]);
        let old = &self.text[range.clone()];
        let replaced = first..first + newlines(old);
        let nearby = self.crlf.get(first).or(self.crlf.last()).copied().unwrap_or(false);
        let endings = carry_endings(old, &self.crlf[replaced.clone()], new, nearby);
        self.crlf.splice(replaced, endings);
        self.text.replace_range(range, new);
    }

    /// Replaces whole lines. A file that had no final newline gains none.
    pub(crate) fn replace_lines(&mut self, lines: Range<usize>, new: &[&str]) {
        let open_ended = !self.text.is_empty() && !self.text.ends_with('\n');
        self.set_final_newline(true);
        let offset = |line| self.text.split_inclusive('\n').take(line).map(str::len).sum();
        let range = offset(lines.start)..offset(lines.end);
        self.replace(range, &new.iter().flat_map(|line| [line, "\n"]).collect::<String>());
        self.set_final_newline(!open_ended);
    }

    /// Where, `within` some lines, each run equal to `wanted` starts. Trailing
    /// whitespace, which nobody can see, counts only to tell such runs apart.
    pub(crate) fn find_lines(&self, wanted: &[&str], within: Range<usize>) -> Vec<usize> {
        let lines = self.lines();
        let starts = |same: fn(&str, &str) -> bool| -> Vec<usize> {
            let fits = |run: &[&str]| run.iter().zip(wanted).all(|(a, b)| same(a, b));
            let runs = lines.windows(wanted.len().max(1)).enumerate();
            runs.filter(|(start, run)| within.contains(start) && fits(run))
                .map(|(start, _)| start)
                .collect()
        };
        let exact = starts(|a, b| a == b);
        if exact.is_empty() { starts(|a, b| a.trim_end() == b.trim_end()) } else { exact }
    }
}

/// Text in the form that a [`Document`] holds.
pub(crate) fn normalize(text: &str) -> String {
    text.strip_prefix(MARK).unwrap_or(text).replace("\r\n", "\n")
}

fn newlines(text: &str) -> usize {
    text.matches('\n').count()
}

/// A line of `new` that is also in `old` keeps its ending, a changed line takes
/// that of the line it replaces, and an added one ends like its neighbours.
fn carry_endings(old: &str, old_endings: &[bool], new: &str, nearby: bool) -> Vec<bool> {
    let mut endings = vec![nearby; newlines(new)];
    if old_endings.iter().all(|&ending| ending == nearby) {
        return endings;
    }
    let old: Vec<_> = old.split('\n').take(old_endings.len()).collect();
    let new: Vec<_> = new.split('\n').take(endings.len()).collect();
    for operation in similar::capture_diff_slices(Algorithm::Myers, &old, &new) {
        let (tag, from, to) = operation.as_tag_tuple();
        let last = if tag == DiffTag::Insert { from.start } else { from.end }.saturating_sub(1);
        for (step, index) in to.enumerate() {
            endings[index] = old_endings[(from.start + step).min(last)];
        }
    }
    endings
}
