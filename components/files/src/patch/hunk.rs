//! Placing a hunk in a file: in exactly one place, or nowhere.

use crate::document::Document;
use crate::nearest;

#[derive(Default)]
pub(super) struct Hunk<'a> {
    /// Lines named after `@@`, each somewhere below the one before.
    pub(super) anchors: Vec<&'a str>,
    pub(super) lines: Vec<Line<'a>>,
    pub(super) at_end: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Line<'a> {
    Context(&'a str),
    Removed(&'a str),
    Added(&'a str),
}

pub(super) fn apply_all(document: &mut Document, hunks: &[Hunk<'_>]) -> Result<(), String> {
    let mut cursor = 0;
    for (index, hunk) in hunks.iter().enumerate() {
        let start = hunk
            .locate(document, cursor)
            .map_err(|problem| format!("hunk {} {problem}", index + 1))?;
        cursor = hunk.apply(document, start);
    }
    Ok(())
}

impl Hunk<'_> {
    pub(super) fn changes_something(&self) -> bool {
        self.lines.iter().any(|line| !matches!(line, Line::Context(_)))
    }

    /// The line where the hunk starts. `cursor` is where the one before it ended.
    fn locate(&self, document: &Document, cursor: usize) -> Result<usize, String> {
        let lines = document.lines();
        let wanted: Vec<&str> = (self.lines.iter())
            .filter_map(|line| match *line {
                Line::Context(text) | Line::Removed(text) => Some(text),
                Line::Added(_) => None,
            })
            .collect();
        let anchor = self.anchor(&lines);
        if wanted.is_empty() {
            return match anchor {
                _ if self.at_end || self.anchors.is_empty() => Ok(lines.len()),
                Some(line) => Ok(line + 1),
                None => {
                    Err("has no context lines, and its @@ line does not name one place.".into())
                }
            };
        }

        let mut starts = document.find_lines(&wanted);
        if self.at_end {
            narrow(&mut starts, |start| start + wanted.len() == lines.len());
        }
        if let Some(anchor) = anchor
            && let Some(&start) = starts.iter().find(|&&start| start >= anchor.max(cursor))
        {
            return Ok(start);
        }
        narrow(&mut starts, |start| start >= cursor);
        match starts[..] {
            [start] => Ok(start),
            [] => Err(format!("does not match. {}", nearest::explain(&lines, &wanted))),
            [first, second, ..] => Err(format!(
                "matches more than one place (lines {} and {}). Add context lines, \
                 or put a unique line from above it after the @@.",
                first + 1,
                second + 1
            )),
        }
    }

    /// The line of the last anchor, if the first names exactly one line.
    fn anchor(&self, lines: &[&str]) -> Option<usize> {
        let (outer, inner) = self.anchors.split_first()?;
        let mut candidates: Vec<_> =
            (0..lines.len()).filter(|&i| lines[i].contains(outer)).collect();
        narrow(&mut candidates, |index| lines[index].trim() == *outer);
        let [start] = candidates[..] else { return None };
        inner.iter().try_fold(start, |above, anchor| {
            (above + 1..lines.len()).find(|&index| lines[index].contains(anchor))
        })
    }

    /// Returns the line after the hunk. Context lines keep the file's own text.
    fn apply(&self, document: &mut Document, start: usize) -> usize {
        let mut position = start;
        let is_context = |line: &Line<'_>| matches!(line, Line::Context(_));
        for run in self.lines.chunk_by(|a, b| is_context(a) == is_context(b)) {
            if is_context(&run[0]) {
                position += run.len();
                continue;
            }
            let added: Vec<&str> = (run.iter())
                .filter_map(|line| if let Line::Added(text) = *line { Some(text) } else { None })
                .collect();
            document.replace_lines(position..position + run.len() - added.len(), &added);
            position += added.len();
        }
        position
    }
}

/// Keeps the candidates that pass, unless none does.
fn narrow(candidates: &mut Vec<usize>, keep: impl Fn(usize) -> bool) {
    if candidates.iter().any(|&candidate| keep(candidate)) {
        candidates.retain(|&candidate| keep(candidate));
    }
}
