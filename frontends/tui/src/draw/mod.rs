//! From text and views to styled rows. Nothing here knows the terminal or the conversation.

pub(crate) mod code;
pub(crate) mod diff;
mod markdown;
mod stream;
mod table;
pub(crate) mod text;
pub(crate) mod theme;
pub(crate) mod view;

pub(crate) use self::stream::Stream;

/// One row of the screen, with no control character in it.
pub(crate) type Row = ratatui::text::Line<'static>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Size {
    pub(crate) width: usize,
    pub(crate) height: usize,
}

/// Rows that are drawn again whenever they change.
#[derive(Default)]
pub(crate) struct Panel {
    pub(crate) rows: Vec<Row>,
    /// The row and the cell where typing goes.
    pub(crate) caret: Option<(usize, usize)>,
}

impl Panel {
    pub(crate) fn append(&mut self, below: Self) {
        let caret = below.caret.map(|(row, cell)| (self.rows.len() + row, cell));
        self.caret = caret.or(self.caret);
        self.rows.extend(below.rows);
    }

    pub(crate) fn indented(self, prefix: &ratatui::text::Span<'static>) -> Self {
        Self {
            caret: self.caret.map(|(row, cell)| (row, cell + prefix.width())),
            rows: text::indent(self.rows, prefix),
        }
    }
}

impl From<Vec<Row>> for Panel {
    fn from(rows: Vec<Row>) -> Self {
        Self { rows, caret: None }
    }
}
