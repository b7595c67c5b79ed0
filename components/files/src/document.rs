//! A text file as the model thinks of it: LF line ends and no byte-order mark.
//!
//! The file's own form is kept aside and put back by [`Document::encode`], so
//! that lines which an edit leaves alone keep their bytes.

use std::borrow::Cow;
use std::ops::Range;

use clat_plugin::{Error, Result};
use encoding_rs::{Encoding, UTF_8, X_USER_DEFINED};
use similar::{Algorithm, DiffTag};

use crate::{encoding, look_alikes};

const MARK: char = '\u{feff}';
const NAME_IT: &str = "Read it with an encoding, such as latin1 or gbk, and edit it then.";

pub(crate) struct Document {
    path: String,
    /// With an unknown one, each byte past ASCII is a private character, and so stays as it is.
    encoding: &'static Encoding,
    text: String,
    has_mark: bool,
    /// For each newline in `text`, whether the file has a CR before it.
    crlf: Vec<bool>,
}

impl Document {
    pub(crate) fn decode(
        path: &str,
        bytes: &[u8],
        named: Option<&'static Encoding>,
    ) -> Result<Self> {
        let unnamed = || if std::str::from_utf8(bytes).is_ok() { UTF_8 } else { X_USER_DEFINED };
        let marked = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
        let encoding = marked.or(named).unwrap_or_else(unnamed);
        // Some encodings have two spellings for a character, and would not give every byte back.
        let is_kept = |raw: &str| {
            encoding == UTF_8 || encoding::encode(encoding, raw).as_deref() == Some(bytes)
        };
        let raw = encoding.decode_without_bom_handling_and_without_replacement(bytes);
        let raw = &*raw.filter(|raw| is_kept(raw)).ok_or_else(|| {
            Error::Invalid(format!(
                "{path} is not all {}, so editing it as that would damage it. Name another \
                 encoding, or change it with a shell command that keeps its bytes.",
                encoding.name()
            ))
        })?;
        if raw.contains('\0') {
            return Err(Error::Invalid(format!(
                "{path} has NUL bytes, so it is binary and is not edited. If it is UTF-16 with no \
                 mark, read it with that encoding first."
            )));
        }
        Ok(Self {
            path: path.into(),
            encoding,
            text: normalize(raw),
            has_mark: raw.starts_with(MARK),
            crlf: line_endings(raw),
        })
    }

    /// The same file with another text, which has its own line endings.
    pub(crate) fn with_raw_text(self, raw: &str) -> Self {
        let has_mark = raw.starts_with(MARK) || (self.has_mark && self.encoding != UTF_8);
        Self { text: normalize(raw), has_mark, crlf: line_endings(raw), ..self }
    }

    /// The text with the file's line endings, and without its mark.
    pub(crate) fn raw_text(&self) -> String {
        let mut raw = String::with_capacity(self.text.len() + self.crlf.len() + MARK.len_utf8());
        for (index, line) in self.text.split('\n').enumerate() {
            raw.push_str(line);
            raw.push_str(self.crlf.get(index).map_or("", |&crlf| if crlf { "\r\n" } else { "\n" }));
        }
        raw
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        let mut raw = self.raw_text();
        if self.has_mark {
            raw.insert(0, MARK);
        }
        encoding::encode(self.encoding, &raw).ok_or_else(|| {
            let (path, name) = (&self.path, self.encoding.name());
            Error::Invalid(match self.is_opaque() {
                true => format!("{path} is not UTF-8, so it takes only ASCII as it is. {NAME_IT}"),
                false => format!("{path} was not changed: {name} lacks a character of your text."),
            })
        })
    }

    /// Whether its encoding is unknown.
    pub(crate) fn is_opaque(&self) -> bool {
        self.encoding == X_USER_DEFINED
    }

    /// In a file whose encoding is unknown, why `old` cannot be trusted to match where it does.
    pub(crate) fn doubt_about(&self, old: &str, offsets: &[usize]) -> Option<String> {
        // In GBK and its like, a character's second byte can be a letter or a digit.
        let may_be_second = old.starts_with(|first| matches!(first, '0'..='9' | '@'..='~'));
        let follows_first =
            |&offset: &usize| self.text[..offset].ends_with(|it: char| !it.is_ascii());
        let is_doubtful = !old.is_ascii() || (may_be_second && offsets.iter().any(follows_first));
        (self.is_opaque() && is_doubtful).then(|| {
            format!("it is not UTF-8, and old_str has or touches its other bytes. {NAME_IT}")
        })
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

    /// Where, `within` some lines, each run equal to `wanted` starts. Trailing whitespace and
    /// look-alikes, which nobody can see, count only to tell such runs apart.
    pub(crate) fn find_lines(&self, wanted: &[&str], within: Range<usize>) -> Vec<usize> {
        let lines = self.lines();
        let starts = |form: fn(&str) -> Cow<'_, str>| {
            let wanted: Vec<_> = wanted.iter().map(|line| form(line)).collect();
            let mut starts = runs(lines.iter().map(|line| form(line)), &wanted);
            starts.retain(|start| within.contains(start));
            Some(starts).filter(|starts| !starts.is_empty())
        };
        starts(|line| line.into())
            .or_else(|| starts(|line| line.trim_end().into()))
            .or_else(|| starts(|line| look_alikes::plain(line.trim_end()).into()))
            .unwrap_or_default()
    }
}

/// Where each run equal to `wanted` starts. This is Knuth, Morris and Pratt's search, as a file of
/// equal lines would take any simpler one quadratic time.
fn runs<T: PartialEq>(items: impl Iterator<Item = T>, wanted: &[T]) -> Vec<usize> {
    let advance = |fallbacks: &[usize], mut matched: usize, item: &T| {
        while matched > 0 && wanted.get(matched) != Some(item) {
            matched = fallbacks[matched - 1];
        }
        matched + usize::from(wanted.get(matched) == Some(item))
    };
    let mut fallbacks = vec![0];
    for item in wanted.iter().skip(1) {
        fallbacks.push(advance(&fallbacks, fallbacks[fallbacks.len() - 1], item));
    }
    let (mut starts, mut matched) = (Vec::new(), 0);
    for (index, item) in items.enumerate() {
        matched = advance(&fallbacks, matched, &item);
        starts.extend((matched == wanted.len()).then(|| index + 1 - matched.max(1)));
    }
    starts
}

/// Text in the form that a [`Document`] holds.
pub(crate) fn normalize(text: &str) -> String {
    text.strip_prefix(MARK).unwrap_or(text).replace("\r\n", "\n")
}

fn line_endings(raw: &str) -> Vec<bool> {
    raw.match_indices('\n').map(|(at, _)| raw[..at].ends_with('\r')).collect()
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn every_run_is_found(items in "[ab]{0,30}", wanted in "[ab]{1,5}") {
            let expected: Vec<_> =
                (0..items.len()).filter(|&start| items[start..].starts_with(&wanted)).collect();
            prop_assert_eq!(super::runs(items.bytes(), wanted.as_bytes()), expected);
        }
    }
}
