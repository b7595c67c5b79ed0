//! Rows of cells to choose from, with one selected.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Span;

use crate::draw::{Row, text, theme};

const PAGE: usize = 10;

#[derive(Default)]
pub(crate) struct List {
    items: Vec<Vec<String>>,
    /// The items that the filter lets through.
    shown: Vec<usize>,
    selected: usize,
    top: usize,
    /// The column that names an item. The others are dim.
    pub(crate) main_column: usize,
}

impl List {
    pub(crate) fn new(items: Vec<Vec<String>>) -> Self {
        Self { shown: (0..items.len()).collect(), items, ..Self::default() }
    }

    /// Replaces the items. The caller filters them anew.
    pub(crate) fn set_items(&mut self, items: Vec<Vec<String>>) {
        (self.items, self.shown) = (items, Vec::new());
    }

    /// The index of the selected item.
    pub(crate) fn selected(&self) -> Option<usize> {
        self.shown.get(self.selected).copied()
    }

    pub(crate) fn select(&mut self, item: usize) {
        self.selected = self.shown.iter().position(|&shown| shown == item).unwrap_or(self.selected);
    }

    /// Keeps the items that have every word of `query`, the exact ones first, then those that start with it.
    pub(crate) fn filter(&mut self, query: &str) {
        let query = query.trim().to_lowercase();
        let has_words = |&index: &usize| {
            let cells = self.items[index].join(" ").to_lowercase();
            query.split_whitespace().all(|word| cells.contains(word))
        };
        self.shown = (0..self.items.len()).filter(has_words).collect();
        let distance = |cell: &String| match cell.to_lowercase().strip_prefix(&query) {
            Some("") if !query.is_empty() => 0,
            Some(_) => 1,
            None => 2,
        };
        self.shown.sort_by_key(|&index| self.items[index].iter().map(distance).min());
        self.selected = 0;
    }

    /// False if the key is not one that moves the selection.
    pub(crate) fn key(&mut self, key: KeyEvent) -> bool {
        let (count, control) =
            (self.shown.len().max(1), key.modifiers.contains(KeyModifiers::CONTROL));
        self.selected = match (key.code, control) {
            (KeyCode::Up, _) | (KeyCode::Char('p'), true) => (self.selected + count - 1) % count,
            (KeyCode::Down, _) | (KeyCode::Char('n' | 'r'), true) => (self.selected + 1) % count,
            (KeyCode::PageUp, _) => self.selected.saturating_sub(PAGE),
            (KeyCode::PageDown, _) => (self.selected + PAGE).min(count - 1),
            _ => return false,
        };
        true
    }

    /// At most `max_rows` items, below `header` if that has any text.
    pub(crate) fn draw(&mut self, header: &[String], width: usize, max_rows: usize) -> Vec<Row> {
        let max_rows = max_rows.max(1);
        self.top = self.top.clamp((self.selected + 1).saturating_sub(max_rows), self.selected);
        let visible =
            self.shown.iter().skip(self.top).take(max_rows).map(|&index| &self.items[index][..]);
        let all = || self.items.iter().map(Vec::as_slice).chain([header]);
        let widths: Vec<_> = (0..all().map(<[_]>::len).max().unwrap_or(0).saturating_sub(1))
            .map(|column| {
                all().filter_map(|cells| Some(text::cells(cells.get(column)?))).max().unwrap_or(0)
            })
            .collect();
        let draw = |cells: &[String], mark: &'static str, main, other| {
            let mut row = Row::from(Span::styled(mark, theme::SELECTED));
            let used =
                cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1);
            for (column, cell) in cells[..used].iter().enumerate() {
                row.push_span(text::span(
                    cell,
                    if column == self.main_column { main } else { other },
                ));
                if column + 1 < used {
                    let spare = widths[column].min(width / 2).saturating_sub(text::cells(cell));
                    row.push_span(Span::raw(" ".repeat(spare + 2)));
                }
            }
            text::clip(row, width)
        };
        let has_header = header.iter().any(|name| !name.is_empty());
        let mut rows =
            Vec::from_iter(has_header.then(|| draw(header, "  ", theme::BOLD, theme::BOLD)));
        rows.extend(visible.enumerate().map(|(row, cells)| {
            match self.top + row == self.selected {
                true => draw(cells, "› ", theme::SELECTED, theme::ACCENT),
                false => draw(cells, "  ", theme::PLAIN, theme::DIM),
            }
        }));
        if self.shown.len() > max_rows {
            rows.push(text::row(
                &format!("  {} of {}", self.selected + 1, self.shown.len()),
                theme::DIM,
            ));
        }
        rows
    }
}
