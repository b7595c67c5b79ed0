//! Measuring, cleaning and wrapping, by graphemes and display cells.

use std::ops::Range;

use clat_protocol::printable;
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Row, theme};

/// The way in for all text from outside: what a terminal would obey is spelt out.
pub(crate) fn span(text: &str, style: Style) -> Span<'static> {
    Span::styled(clean(text), style)
}

pub(crate) fn row(text: &str, style: Style) -> Row {
    span(text, style).into()
}

pub(crate) fn clean(text: &str) -> String {
    printable(text).replace('\t', "    ").replace('\n', "\\n")
}

/// The cells that `text` takes once it is clean.
pub(crate) fn cells(text: &str) -> usize {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    if is_plain { text.len() } else { clean(text).width() }
}

/// Some terminals draw each part of a joined emoji, which would push the rest off the row.
fn cells_at_most(grapheme: &str) -> usize {
    cells(grapheme).max(grapheme.chars().filter_map(char::width).sum())
}

/// Cuts a line into pieces of `width` cells, between words where it can. A space that
/// ends a piece may hang over.
pub(crate) fn between_words(line: &str, width: usize) -> Vec<Range<usize>> {
    cut(line, width, true)
}

fn cut(line: &str, width: usize, keeps_words: bool) -> Vec<Range<usize>> {
    let (mut pieces, mut start, mut used) = (Vec::new(), 0, 0);
    // Where the piece could end, and the cells up to there.
    let mut opening = (0, 0);
    for (at, grapheme) in line.grapheme_indices(true) {
        let size = if keeps_words { cells(grapheme) } else { cells_at_most(grapheme) };
        let is_space = grapheme == " ";
        if keeps_words && size == 2 {
            opening = (at, used);
        }
        while used + size > width + usize::from(keeps_words && is_space) && at > start {
            let (end, before) = if opening.0 > start { opening } else { (at, used) };
            pieces.push(start..end);
            (start, used) = (end, used - before);
        }
        used += size;
        if keeps_words && (is_space || size == 2) {
            opening = (at + grapheme.len(), used);
        }
    }
    pieces.push(start..line.len());
    pieces
}

/// Prose, between words.
pub(crate) fn wrap(line: &Row, width: usize) -> Vec<Row> {
    let text = line.to_string();
    let trimmed = |piece: Range<usize>| piece.start..piece.start + text[piece].trim_end().len();
    between_words(&text, width).into_iter().map(|piece| slice(line, trimmed(piece))).collect()
}

/// Code, at the edge, with every character kept.
pub(crate) fn fold(line: &Row, width: usize) -> Vec<Row> {
    cut(&line.to_string(), width, false).into_iter().map(|piece| slice(line, piece)).collect()
}

pub(crate) fn paragraphs(text: &str, style: Style, width: usize) -> Vec<Row> {
    text.lines().flat_map(|line| wrap(&row(line, style), width)).collect()
}

/// One row, with an ellipsis if there was more.
pub(crate) fn clip(line: Row, width: usize) -> Row {
    if line.width() <= width {
        return line;
    }
    let text = line.to_string();
    // No cell takes more bytes than this, short of a flood of combining marks.
    let start = &text[..text.floor_char_boundary(width * 32)];
    let mut clipped = slice(&line, cut(start, width.saturating_sub(1), false).remove(0));
    clipped.push_span(Span::styled("…", theme::DIM));
    clipped
}

/// The part of a row between two byte offsets of its text.
pub(crate) fn slice(line: &Row, bytes: Range<usize>) -> Row {
    let mut offset = 0;
    let part = |span: &Span<'_>| {
        let (from, length) = (offset, span.content.len());
        offset += length;
        let within = |at: usize| at.saturating_sub(from).min(length);
        let text = span.content.get(within(bytes.start)..within(bytes.end))?;
        (!text.is_empty()).then(|| Span::styled(text.to_owned(), span.style))
    };
    line.spans.iter().filter_map(part).collect()
}

pub(crate) fn indent(rows: Vec<Row>, prefix: &Span<'static>) -> Vec<Row> {
    hang(rows, &prefix.clone().into(), &prefix.clone().into())
}

/// Puts `first` before the first row and `rest` before the others.
pub(crate) fn hang(mut rows: Vec<Row>, first: &Row, rest: &Row) -> Vec<Row> {
    for (index, row) in rows.iter_mut().enumerate() {
        let prefix = if index == 0 { first } else { rest };
        let is_blank =
            row.width() == 0 && prefix.spans.iter().all(|span| span.content.trim().is_empty());
        if !is_blank {
            row.spans.splice(..0, prefix.spans.iter().cloned());
        }
    }
    rows
}

/// Rows under a mark of two cells.
pub(crate) fn marked(mark: &'static str, style: Style, rows: Vec<Row>) -> Vec<Row> {
    hang(rows, &Span::styled(mark, style).into(), &"  ".into())
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Stands for lines that only the pager shows.
pub(crate) fn left_out(lines: usize, width: usize) -> Row {
    clip(row(&format!("… {} (Ctrl+O)", counted(lines, "more line")), theme::DIM), width)
}
