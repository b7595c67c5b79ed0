//! A unified diff, with line numbers and the changed words marked.

use clat_protocol::{DiffLine, diff_lines};
use ratatui::style::Style;
use ratatui::text::Span;
use similar::{ChangeTag, TextDiff};
use unicode_segmentation::UnicodeSegmentation;

use super::view::Extent;
use super::{Row, text, theme};

const MAX_COMPARED_BYTES: usize = 1000;

const GAP: Line<'_> = Line { sign: '@', number: 0, text: "" };

#[derive(Clone, Copy)]
struct Line<'a> {
    /// `+`, `-` or a space; `@` between hunks; `\` for a remark.
    sign: char,
    /// In the new file, unless it was removed.
    number: usize,
    text: &'a str,
}

/// The title, with the lines that were added and removed.
pub(crate) fn heading(title: &str, hunks: &str) -> Row {
    let count = |sign| hunks.split('\n').filter(|line| line.starts_with(sign)).count();
    Row::from(vec![
        text::span(title, theme::PLAIN),
        text::span(&format!(" +{}", count('+')), theme::GOOD),
        text::span(&format!(" -{}", count('-')), theme::BAD),
    ])
}

pub(crate) fn draw(hunks: &str, extent: Extent, width: usize) -> Vec<Row> {
    let hunks = if extent == Extent::Exact { hunks.into() } else { hunks.replace("\r\n", "\n") };
    let (mut all, mut rows) = (parse(&hunks), Vec::new());
    if extent == Extent::Brief {
        all = near_changes(&all);
    }
    let digits = all.iter().map(|line| line.number).max().unwrap_or(0).to_string().len();
    let shown = &all[..all.len().min(extent.max_lines())];
    for (line, partner) in shown.iter().zip(partners(&all)) {
        let style = match line.sign {
            '+' => theme::GOOD,
            '-' => theme::BAD,
            ' ' => theme::PLAIN,
            _ => theme::DIM,
        };
        let number = match line.sign {
            '@' => "⋮".into(),
            '\\' => String::new(),
            _ => line.number.to_string(),
        };
        let gutter = |number: &str| {
            let sign = if line.sign == '@' { ' ' } else { line.sign };
            Row::from(vec![
                Span::styled(format!("{number:>digits$} "), theme::DIM),
                Span::styled(format!("{sign} "), style),
            ])
        };
        let words = with_changes(line.text, partner, style);
        let body = text::fold(&words, width.saturating_sub(digits + 3));
        rows.extend(text::hang(body, &gutter(&number), &gutter("")));
    }
    rows.extend((shown.len() < all.len()).then(|| text::left_out(all.len() - shown.len(), width)));
    rows
}

/// Of the unchanged lines, only those that touch a change and have something to say.
fn near_changes<'a>(lines: &[Line<'a>]) -> Vec<Line<'a>> {
    let is_change =
        |index: usize| lines.get(index).is_some_and(|line| matches!(line.sign, '+' | '-'));
    let is_kept = |&index: &usize| {
        let touches = [is_change(index.wrapping_sub(1)), is_change(index + 1)];
        let has_text = !lines[index].text.trim().is_empty();
        is_change(index) || touches == [true; 2] || (has_text && touches.contains(&true))
    };
    let kept: Vec<usize> = (0..lines.len()).filter(is_kept).collect();
    let runs = kept.chunk_by(|a, b| a + 1 == *b).map(|run| &lines[run[0]..][..run.len()]);
    runs.collect::<Vec<_>>().join(&GAP)
}

fn parse(hunks: &str) -> Vec<Line<'_>> {
    let line = |DiffLine { sign, old, new, text }| match sign {
        '@' => GAP,
        '-' => Line { sign, number: old, text },
        _ => Line { sign, number: new, text },
    };
    diff_lines(hunks).into_iter().skip_while(|line| line.sign == '@').map(line).collect()
}

/// For each line, the one that it replaces or is replaced by.
fn partners<'a>(lines: &[Line<'a>]) -> Vec<Option<&'a str>> {
    let changes = lines.chunk_by(|a, b| matches!((a.sign, b.sign), ('-', '-' | '+') | ('+', '+')));
    let pair = |change: &[Line<'a>]| {
        let (old, new) = change.split_at(change.partition_point(|line| line.sign == '-'));
        let facing = |side: &[Line<'a>], other: &[Line<'a>]| {
            (0..side.len()).map(|index| Some(other.get(index)?.text)).collect::<Vec<_>>()
        };
        [facing(old, new), facing(new, old)].concat()
    };
    changes.flat_map(pair).collect()
}

fn with_changes(line: &str, partner: Option<&str>, style: Style) -> Row {
    let Some(partner) = partner.filter(|other| line.len().max(other.len()) <= MAX_COMPARED_BYTES)
    else {
        return text::row(line, style);
    };
    let [ours, theirs] = [line, partner].map(|line| line.split_word_bounds().collect::<Vec<_>>());
    let diff = TextDiff::configure().diff_slices(&ours, &theirs);
    let shared = diff.iter_all_changes().filter(|change| change.tag() == ChangeTag::Equal);
    let shared: usize = shared.map(|change| change.value().trim().len()).sum();
    let letters = |words: &[&str]| words.iter().map(|word| word.trim().len()).sum::<usize>();
    // Lines that share less than half of the shorter are different lines, not one that was changed.
    if shared * 2 < letters(&ours).min(letters(&theirs)).max(1) {
        return text::row(line, style);
    }
    let word = |change: similar::Change<&str>| match change.tag() {
        ChangeTag::Equal => Some(text::span(change.value(), style)),
        ChangeTag::Delete => Some(text::span(change.value(), style.reversed())),
        ChangeTag::Insert => None,
    };
    diff.iter_all_changes().filter_map(word).collect()
}
