//! The diffs as entries that a cursor can stand on. A hunk is coloured only once it comes into view.

use std::collections::HashMap;

use clat_commands::review::{Comment, FileDiff, Line, LineKind, Side};
use ratatui::text::Span;

use crate::draw::{Row, code, text, theme};

/// From this width on, the two versions stand side by side.
const WIDE: usize = 140;
/// The cursor, a line's number and its sign.
const GUTTER: usize = 8;
/// A line of minified code must not fill the screen.
const MAX_ROWS_OF_LINE: usize = 8;
const MAX_COLOURED_LINES: usize = 2000;

#[derive(Default)]
pub(super) struct Layout {
    /// By path.
    pub(super) files: Vec<FileDiff>,
    pub(super) entries: Vec<Entry>,
    is_wide: bool,
    /// The lines of a hunk, by the indexes of its file and of itself.
    coloured: HashMap<(usize, usize), Vec<Row>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Entry {
    pub(super) file: usize,
    pub(super) place: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Heading,
    Hunk(usize),
    /// In a hunk, the index of the line on the left and of that on the right.
    Lines(usize, [Option<usize>; 2]),
}

impl Place {
    pub(super) fn hunk(self) -> Option<usize> {
        match self {
            Self::Heading => None,
            Self::Hunk(hunk) | Self::Lines(hunk, _) => Some(hunk),
        }
    }
}

impl Layout {
    pub(super) fn new(files: Vec<FileDiff>) -> Self {
        let mut layout = Self::default();
        layout.change(|held| *held = files);
        layout
    }

    pub(super) fn change(&mut self, change: impl FnOnce(&mut Vec<FileDiff>)) {
        change(&mut self.files);
        self.coloured.clear();
        self.entries.clear();
        for (file, diff) in self.files.iter().enumerate() {
            self.entries.push(Entry { file, place: Place::Heading });
            for (index, hunk) in diff.hunks.iter().enumerate() {
                let lines =
                    pairs(&hunk.lines, self.is_wide).into_iter().map(|it| Place::Lines(index, it));
                let places = [Place::Hunk(index)].into_iter().chain(lines);
                self.entries.extend(places.map(|place| Entry { file, place }));
            }
        }
    }

    /// Lays the entries out for this width. Returns where the hunk of `cursor` has gone, if it has moved.
    pub(super) fn fit(&mut self, width: usize, cursor: usize) -> usize {
        if self.is_wide == (width >= WIDE) {
            return cursor;
        }
        let spot = |entry: &Entry| (entry.file, entry.place.hunk());
        let before = self.entries.get(cursor).map(spot);
        self.is_wide = width >= WIDE;
        self.change(|_| {});
        self.entries.iter().position(|entry| Some(spot(entry)) == before).unwrap_or(0)
    }

    /// Of two that face each other, the new one.
    pub(super) fn line_at(&self, entry: usize) -> Option<(&FileDiff, &Line)> {
        let Entry { file, place: Place::Lines(hunk, [left, right]) } = *self.entries.get(entry)?
        else {
            return None;
        };
        Some((&self.files[file], &self.files[file].hunks[hunk].lines[right.or(left)?]))
    }

    /// No rows past the last entry.
    pub(super) fn draw(
        &mut self,
        entry: usize,
        width: usize,
        is_selected: bool,
        comments: &[Comment],
    ) -> Vec<Row> {
        let Some(&Entry { file, place }) = self.entries.get(entry) else { return Vec::new() };
        let rows = match place {
            Place::Heading => text::wrap(&heading(&self.files[file]), width.saturating_sub(2)),
            Place::Hunk(hunk) => {
                let count = self.files[file].hunks.len();
                let lines = &self.files[file].hunks[hunk].lines;
                let texts =
                    |kind| lines.iter().filter(move |it| it.kind == kind).map(|it| &it.text);
                let is_alike = texts(LineKind::Removed).eq(texts(LineKind::Added));
                let remark =
                    if is_alike { ", where only the lines' endings or places differ" } else { "" };
                vec![text::row(&format!("⋮ hunk {} of {count}{remark}", hunk + 1), theme::DIM)]
            }
            Place::Lines(hunk, pair) => {
                self.draw_lines((file, hunk), pair, width.saturating_sub(2), comments)
            }
        };
        let mut rows = text::marked(if is_selected { "› " } else { "  " }, theme::SELECTED, rows);
        if place == Place::Heading {
            rows.insert(0, Row::default());
        }
        rows
    }

    fn draw_lines(
        &mut self,
        at: (usize, usize),
        pair: [Option<usize>; 2],
        width: usize,
        comments: &[Comment],
    ) -> Vec<Row> {
        let file = &self.files[at.0];
        let lines = &file.hunks[at.1].lines;
        let coloured = self.coloured.entry(at).or_insert_with(|| colour(lines, file.language()));
        let column = if self.is_wide { width.saturating_sub(3) / 2 } else { width };
        let side = |index: Option<usize>, is_left: bool| match index {
            Some(index) => numbered(&lines[index], &coloured[index], is_left, column),
            None => Vec::new(),
        };
        let mut rows = match self.is_wide {
            true => beside(side(pair[0], true), side(pair[1], false), column),
            false => side(pair[1].or(pair[0]), pair[1].is_none()),
        };
        let is_here = |comment: &&Comment| {
            let number = |line: &Line| if comment.side == Side::Old { line.old } else { line.new };
            comment.path == file.path
                && pair.iter().flatten().any(|it| number(&lines[*it]) == Some(comment.line))
        };
        for comment in comments.iter().filter(is_here) {
            let words =
                text::paragraphs(&comment.text, theme::ACCENT, width.saturating_sub(GUTTER));
            rows.extend(text::indent(words, &Span::styled("      ┃ ", theme::ACCENT)));
        }
        rows
    }
}

/// Side by side, the lines that were removed face those that took their place.
fn pairs(lines: &[Line], is_wide: bool) -> Vec<[Option<usize>; 2]> {
    let (mut pairs, mut unfaced) = (Vec::<[Option<usize>; 2]>::new(), 0);
    for (index, line) in lines.iter().enumerate() {
        match line.kind {
            LineKind::Removed => {
                pairs.push([Some(index), None]);
                unfaced += usize::from(is_wide);
            }
            LineKind::Added if unfaced > 0 => {
                let facing = pairs.len() - unfaced;
                pairs[facing][1] = Some(index);
                unfaced -= 1;
            }
            LineKind::Added => pairs.push([None, Some(index)]),
            LineKind::Context => {
                pairs.push([Some(index); 2]);
                unfaced = 0;
            }
        }
    }
    pairs
}

fn heading(file: &FileDiff) -> Row {
    let remarks = if file.remarks.is_empty() {
        String::new()
    } else {
        format!(" ({})", file.remarks.join("; "))
    };
    Row::from(vec![
        text::span(&file.path, theme::BOLD),
        text::span(&remarks, theme::PLAIN),
        text::span(&format!(" +{}", file.count(LineKind::Added)), theme::GOOD),
        text::span(&format!(" -{}", file.count(LineKind::Removed)), theme::BAD),
    ])
}

/// Lines that have not changed are dim, since the colours are the language's.
fn colour(lines: &[Line], language: &str) -> Vec<Row> {
    let language = if lines.len() > MAX_COLOURED_LINES { "" } else { language };
    let texts = lines.iter().map(|line| (line.old.is_some(), line.new.is_some(), &*line.text));
    let row = |(line, parts): (&Line, Vec<(Option<u8>, &str)>)| {
        let shade = if line.kind == LineKind::Context { theme::DIM } else { theme::PLAIN };
        parts
            .into_iter()
            .map(|(colour, part)| text::span(part, code::style(colour).patch(shade)))
            .collect()
    };
    lines.iter().zip(clat_highlight::changed_lines(language, texts)).map(row).collect()
}

fn numbered(line: &Line, words: &Row, is_left: bool, width: usize) -> Vec<Row> {
    let (sign, style) = match line.kind {
        LineKind::Context => (' ', theme::DIM),
        LineKind::Removed => ('-', theme::BAD.reversed()),
        LineKind::Added => ('+', theme::GOOD.reversed()),
    };
    let number = if is_left { line.old } else { line.new }.unwrap_or_default();
    let gutter = |number: &str| {
        Row::from(vec![Span::styled(format!("{number:>5} {sign}"), style), Span::raw(" ")])
    };
    let room = width.saturating_sub(GUTTER);
    let mut rows = text::fold(&text::clip(words.clone(), room * MAX_ROWS_OF_LINE), room);
    rows.resize(rows.len().max(1), Row::default());
    text::hang(rows, &gutter(&number.to_string()), &gutter(""))
}

fn beside(left: Vec<Row>, right: Vec<Row>, column: usize) -> Vec<Row> {
    let join = |index: usize| {
        let mut row = left.get(index).cloned().unwrap_or_default();
        let gap = " ".repeat(column.saturating_sub(row.width()));
        row.push_span(Span::styled(gap + " │ ", theme::DIM));
        row.extend(right.get(index).cloned().unwrap_or_default());
        row
    };
    (0..left.len().max(right.len())).map(join).collect()
}
