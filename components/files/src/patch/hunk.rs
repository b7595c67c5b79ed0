//! Placing a hunk in a file: in exactly one place, or nowhere.

use std::ops::Range;

use crate::document::Document;
use crate::nearest;

#[derive(Default)]
pub(super) struct Hunk<'a> {
    /// Lines named after `@@`, each somewhere below the one before.
    pub(super) anchors: Vec<&'a str>,
    pub(super) lines: Vec<Line<'a>>,
    pub(super) at_end: bool,
    /// It came with line numbers, which models get wrong too often to be used.
    pub(super) is_numbered: bool,
    /// Whether the file ends in a newline afterwards, if the hunk says so.
    pub(super) final_newline: Option<bool>,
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
        let follows_context =
            hunks[..index].last().is_some_and(|previous| !previous.changes_something());
        let start = hunk
            .locate(document, cursor, follows_context)
            .map_err(|problem| format!("hunk {} {problem}", index + 1))?;
        cursor = hunk.apply(document, start);
        hunk.final_newline.inspect(|&wanted| document.set_final_newline(wanted));
    }
    Ok(())
}

impl Hunk<'_> {
    pub(super) fn changes_something(&self) -> bool {
        self.lines.iter().any(|line| !matches!(line, Line::Context(_)))
    }

    /// The line where the hunk starts. `cursor` is where the one before it ended.
    fn locate(
        &self,
        document: &Document,
        cursor: usize,
        follows_context: bool,
    ) -> Result<usize, String> {
        let lines = document.lines();
        let wanted: Vec<&str> = (self.lines.iter())
            .filter_map(|line| match *line {
                Line::Context(text) | Line::Removed(text) => Some(text),
                Line::Added(_) => None,
            })
            .collect();
        let (scope, is_one_place) = self.scope(&lines)?;
        if wanted.is_empty() {
            return match () {
                () if self.at_end || lines.is_empty() => Ok(lines.len()),
                () if is_one_place => Ok(scope.start + 1),
                () if self.anchors.is_empty() && follows_context => Ok(cursor),
                () if self.anchors.is_empty() && !self.is_numbered => Ok(lines.len()),
                () => {
                    Err("only adds lines, and nothing says where. Give it a context line.".into())
                }
            };
        }

        let last_start = lines.len().saturating_sub(wanted.len());
        let within = if self.at_end { last_start..last_start + 1 } else { scope };
        let mut starts = document.find_lines(&wanted, within);
        if starts.is_empty() && !document.find_lines(&wanted, 0..usize::MAX).is_empty() {
            return Err("matches, but not under its @@ line, or not at the end as it says.".into());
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

    /// The lines where the anchors let the hunk start, and whether they name one place.
    fn scope(&self, lines: &[&str]) -> Result<(Range<usize>, bool), String> {
        self.anchors.iter().try_fold((0..lines.len(), false), |(scope, _), anchor| {
            let mut found: Vec<_> =
                scope.clone().filter(|&index| lines[index].contains(anchor)).collect();
            narrow(&mut found, |index| lines[index].trim() == *anchor);
            match found[..] {
                [] => Err(format!(
                    "names the line `{anchor}` after its @@, and the file has none like it."
                )),
                [line] => Ok((line..block_end(lines, line).unwrap_or(scope.end), true)),
                [first, ..] => Ok((first..scope.end, false)),
            }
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

/// If the line opens an indented block, the line after the one that closes it.
fn block_end(lines: &[&str], opening: usize) -> Option<usize> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    // A signature may be wrapped, with its `)` as far out as its name.
    let counts = |index: &usize| {
        !lines[*index].trim().is_empty() && !lines[*index].trim_start().starts_with([')', '#'])
    };
    let is_outside = |index: &usize| indent(lines[*index]) <= indent(lines[opening]);
    let mut below = (opening + 1..lines.len()).filter(counts);
    below.next().filter(|first| !is_outside(first))?;
    Some(below.find(is_outside).map_or(lines.len(), |closing| closing + 1))
}

/// Keeps the candidates that pass, unless none does.
fn narrow(candidates: &mut Vec<usize>, keep: impl Fn(usize) -> bool) {
    if candidates.iter().any(|&candidate| keep(candidate)) {
        candidates.retain(|&candidate| keep(candidate));
    }
}
