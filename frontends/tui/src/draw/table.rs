//! Tables that fit the width: by wrapping their widest columns, or else as a list of records.

use pulldown_cmark::Alignment;
use ratatui::style::Style;
use ratatui::text::Span;

use super::{Row, text, theme};

const GAP: usize = 2;
/// A column that would have to wrap in fewer cells cannot be read.
const MIN_WRAPPED: usize = 12;

#[derive(Default)]
pub(super) struct Table {
    pub(super) alignments: Vec<Alignment>,
    /// The first is the header.
    pub(super) records: Vec<Vec<Row>>,
}

impl Table {
    pub(super) fn draw(&self, width: usize) -> Vec<Row> {
        let Some((header, body)) = self.records.split_first() else { return Vec::new() };
        let Some(widths) = self.column_widths(width) else {
            return as_records(header, body, width);
        };
        let rule = widths.iter().map(|&width| "─".repeat(width)).collect::<Vec<_>>().join("  ");
        let mut rows = self.record(header, &widths, theme::BOLD);
        rows.push(text::row(&rule, theme::DIM));
        rows.extend(body.iter().flat_map(|record| self.record(record, &widths, theme::PLAIN)));
        rows
    }

    fn column_widths(&self, width: usize) -> Option<Vec<usize>> {
        let columns = self.records.iter().map(Vec::len).max()?;
        let widest = |column| {
            let cells = self.records.iter().filter_map(|record| record.get(column));
            cells.map(Row::width).max().unwrap_or(0)
        };
        let natural: Vec<usize> = (0..columns).map(widest).collect();
        let room = (width + GAP).checked_sub(columns * GAP)?;
        let capped = |cap: usize| natural.iter().map(move |&width| width.min(cap));
        let cap = (MIN_WRAPPED..=width).rfind(|&cap| capped(cap).sum::<usize>() <= room)?;
        Some(capped(cap).collect())
    }

    fn record(&self, record: &[Row], widths: &[usize], style: Style) -> Vec<Row> {
        let wrapped: Vec<_> =
            record.iter().zip(widths).map(|(cell, &width)| text::wrap(cell, width)).collect();
        let row = |index: usize| {
            let (mut row, mut owed) = (Row::default(), 0);
            for (column, (cell, &width)) in wrapped.iter().zip(widths).enumerate() {
                let part = cell.get(index).cloned().unwrap_or_default();
                let spare = width.saturating_sub(part.width());
                let before = match self.alignments.get(column) {
                    Some(Alignment::Right) => spare,
                    Some(Alignment::Center) => spare / 2,
                    _ => 0,
                };
                owed += before;
                if part.width() > 0 {
                    row.push_span(Span::raw(" ".repeat(std::mem::take(&mut owed))));
                    row.extend(part.spans.into_iter().map(|span| span.patch_style(style)));
                }
                owed += spare - before + GAP;
            }
            row
        };
        (0..wrapped.iter().map(Vec::len).max().unwrap_or(0)).map(row).collect()
    }
}

fn as_records(header: &[Row], body: &[Vec<Row>], width: usize) -> Vec<Row> {
    if body.is_empty() {
        return header.iter().flat_map(|name| text::wrap(name, width)).collect();
    }
    let field = |(name, value): (&Row, &Row)| {
        let name = text::span(&format!("{name}: "), theme::BOLD);
        text::wrap(&[name].into_iter().chain(value.spans.clone()).collect(), width)
    };
    let records = body.iter().map(|record| header.iter().zip(record).flat_map(field).collect());
    records.collect::<Vec<Vec<Row>>>().join(&Row::default())
}
