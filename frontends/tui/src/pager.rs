//! The whole transcript, with nothing left out. A cell is laid out only once it comes into view.

use std::collections::HashMap;
use std::rc::Rc;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Span;

use crate::draw::view::Extent;
use crate::draw::{Panel, Row, Size, text, theme};
use crate::editor::Editor;
use crate::transcript::{Cell, Look};

/// A cell's index, and a row in it.
type Position = (usize, usize);

pub(crate) struct Pager {
    /// Never empty.
    cells: Vec<Rc<Cell>>,
    laid_out: HashMap<usize, Rc<[Row]>>,
    look: Look,
    page: usize,
    top: Position,
    /// What is being typed after `/`.
    typing: Option<Editor>,
    /// In lower case.
    query: String,
    found: Option<Position>,
    is_missing: bool,
}

impl Pager {
    /// It opens at the end. None if there is nothing to show.
    pub(crate) fn open(cells: Vec<Rc<Cell>>, size: Size, searches: bool) -> Option<Self> {
        let mut pager = Self {
            top: (cells.len().checked_sub(1)?, 0),
            cells,
            laid_out: HashMap::new(),
            look: Look { width: size.width, extent: Extent::Whole, shows_reasoning: true },
            page: size.height.saturating_sub(1).max(1),
            typing: searches.then(Editor::default),
            query: String::new(),
            found: None,
            is_missing: false,
        };
        pager.top = pager.last_top();
        Some(pager)
    }

    /// False once it is to close.
    pub(crate) fn key(&mut self, key: KeyEvent) -> bool {
        use KeyCode::{Char, Down, End, Enter, Esc, Home, PageDown, PageUp, Up};
        let (control, page) = (key.modifiers.contains(KeyModifiers::CONTROL), self.page as isize);
        self.is_missing = false;
        match (key.code, control, &mut self.typing) {
            (Esc, _, Some(_)) | (Char('c'), true, Some(_)) => self.typing = None,
            (Enter, _, Some(editor)) => {
                (self.query, self.found) = (editor.text().to_lowercase(), None);
                self.typing = None;
                self.find(-1);
            }
            (_, _, Some(editor)) => editor.key(key),
            (Esc | Char('q'), ..) | (Char('o' | 'c'), true, _) => return false,
            (Char('/' | '?'), ..) | (Char('f'), true, _) => self.typing = Some(Editor::default()),
            (Char('t'), true, _) => {
                self.set_look(Look { shows_reasoning: !self.look.shows_reasoning, ..self.look })
            }
            (Up | Char('k'), ..) => self.scroll(-1),
            (Down | Char('j') | Enter, ..) => self.scroll(1),
            (PageUp | Char('b'), ..) => self.scroll(-page),
            (PageDown | Char(' '), ..) => self.scroll(page),
            (Char('u'), ..) => self.scroll(-page / 2),
            (Char('d'), ..) => self.scroll(page / 2),
            (Home | Char('g'), ..) => self.top = (0, 0),
            (End | Char('G'), ..) => self.top = self.last_top(),
            (Char('n'), ..) => self.find(-1),
            (Char('N'), ..) => self.find(1),
            _ => {}
        }
        true
    }

    pub(crate) fn paste(&mut self, text: &str) {
        self.typing.iter_mut().for_each(|editor| editor.insert(text.trim()));
    }

    pub(crate) fn draw(&mut self, size: Size, is_wanted: bool) -> Panel {
        self.page = size.height.saturating_sub(1).max(1);
        self.set_look(Look { width: size.width, ..self.look });
        let (mut rows, mut at) = (Vec::new(), Some(self.top));
        while let Some(position) = at.filter(|_| rows.len() < self.page) {
            rows.push(highlighted(&self.rows(position.0)[position.1], &self.query));
            at = self.step(position, 1);
        }
        rows.resize(self.page, Row::default());
        let words = match () {
            () if is_wanted => "CLAT is waiting for you · q closes".into(),
            () if self.is_missing => "No more matches · q closes".into(),
            () => {
                let place = if at.is_none() { 100 } else { self.top.0 * 100 / self.cells.len() };
                let keys = if self.query.is_empty() {
                    "/ finds · ↑↓ PgUp PgDn"
                } else {
                    "n older · N newer"
                };
                format!("Transcript {place}% · q closes · {keys}")
            }
        };
        let mut panel = Panel::from(rows);
        panel.append(match &mut self.typing {
            Some(editor) => editor
                .draw(size.width.saturating_sub(6), 1)
                .indented(&Span::styled("Find: ", theme::SELECTED)),
            None => vec![text::row(&format!(" {words} "), theme::PLAIN.reversed())].into(),
        });
        panel
    }

    fn set_look(&mut self, look: Look) {
        if std::mem::replace(&mut self.look, look) != look {
            self.laid_out.clear();
            let row = self.top.1.min(self.rows(self.top.0).len() - 1);
            (self.top, self.found) = ((self.top.0, row).min(self.last_top()), None);
        }
    }

    /// With the gap above it, so never empty.
    fn rows(&mut self, cell: usize) -> Rc<[Row]> {
        let lay_out = || {
            let drawn = self.cells[cell].draw(self.look);
            [Row::default()]
                .into_iter()
                .chain(drawn.iter().flat_map(|row| text::fold(row, self.look.width)))
                .collect()
        };
        Rc::clone(self.laid_out.entry(cell).or_insert_with(lay_out))
    }

    fn step(&mut self, (cell, row): Position, direction: isize) -> Option<Position> {
        if let Some(row) =
            row.checked_add_signed(direction).filter(|&row| row < self.rows(cell).len())
        {
            return Some((cell, row));
        }
        let cell = cell.checked_add_signed(direction).filter(|&cell| cell < self.cells.len())?;
        Some(self.edge(cell, direction))
    }

    /// The row at which a cell is entered from that direction.
    fn edge(&mut self, cell: usize, direction: isize) -> Position {
        (cell, if direction > 0 { 0 } else { self.rows(cell).len() - 1 })
    }

    fn moved(&mut self, from: Position, rows: isize) -> Position {
        (0..rows.abs()).fold(from, |at, _| self.step(at, rows.signum()).unwrap_or(at))
    }

    fn scroll(&mut self, rows: isize) {
        self.top = self.moved(self.top, rows).min(self.last_top());
    }

    fn last_top(&mut self) -> Position {
        let last = self.edge(self.cells.len() - 1, -1);
        self.moved(last, 1 - self.page as isize)
    }

    fn find(&mut self, direction: isize) {
        let mut at = match self.found {
            Some(found) => self.step(found, direction),
            None => Some(self.moved(self.top, self.page as isize - 1)),
        };
        while let Some((cell, row)) = at.filter(|_| !self.query.is_empty()) {
            if self.rows(cell)[row].to_string().to_lowercase().contains(&self.query) {
                (self.top, self.found) = ((cell, row), at);
                return self.scroll(-(self.page as isize) / 2);
            }
            let next = row.checked_add_signed(direction).filter(|&row| row < self.rows(cell).len());
            at = next.map(|row| (cell, row)).or_else(|| self.next_candidate(cell, direction));
        }
        self.is_missing = true;
    }

    /// Laying out and highlighting every answer of a long session would take seconds.
    fn next_candidate(&mut self, from: usize, direction: isize) -> Option<Position> {
        let next = |cell: &usize| {
            cell.checked_add_signed(direction).filter(|&cell| cell < self.cells.len())
        };
        let cell = std::iter::successors(next(&from), next)
            .find(|&cell| self.cells[cell].may_mention(&self.query))?;
        Some(self.edge(cell, direction))
    }
}

fn highlighted(row: &Row, query: &str) -> Row {
    // Unlike full case folding, this leaves every offset as it is.
    let (lowered, mut marked, mut at) = (row.to_string().to_ascii_lowercase(), Row::default(), 0);
    for (start, found) in lowered.match_indices(query).filter(|_| !query.is_empty()) {
        marked.extend(text::slice(row, at..start));
        at = start + found.len();
        marked.extend(
            text::slice(row, start..at)
                .into_iter()
                .map(|span| span.style(theme::SELECTED.reversed())),
        );
    }
    marked.extend(text::slice(row, at..usize::MAX));
    marked
}
