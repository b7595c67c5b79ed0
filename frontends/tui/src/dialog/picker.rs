//! A list to search and pick from: a table whose rows have actions, or past inputs.

use clat_protocol::{Action, Row, one_line};
use crossterm::event::{KeyCode, KeyEvent};

use super::{Dialog, Outcome, backs_out, search_line};
use crate::draw::{Panel, Size, text, theme};
use crate::editor::Editor;
use crate::list::List;

const MAX_ROWS: usize = 12;
const MAX_INPUT_CHARS: usize = 1000;

pub(crate) struct Picker {
    columns: Vec<String>,
    /// Of each row.
    actions: Vec<Vec<Action>>,
    /// What becomes of the picked action's text.
    outcome: fn(String) -> Outcome,
    list: List,
    query: Editor,
    /// Among the selected row's.
    action: usize,
    /// The command that gives its rows anew, if they change by themselves.
    pub(crate) refresh: Option<String>,
}

impl Picker {
    pub(crate) fn of_table(columns: Vec<String>, rows: Vec<Row>) -> Self {
        let main_column = columns.iter().position(|name| !name.is_empty()).unwrap_or(0);
        // A first column with no name marks the row that is in use.
        let is_marked = |row: &Row| {
            main_column > 0 && row.cells.first().is_some_and(|mark| !mark.trim().is_empty())
        };
        let marked = rows.iter().position(is_marked);
        let (cells, actions) = rows.into_iter().map(|row| (row.cells, row.actions)).unzip();
        let mut list = List::new(cells);
        list.main_column = main_column;
        list.select(marked.unwrap_or(0));
        let (outcome, query) = (Outcome::Run, Editor::default());
        Self { columns, actions, outcome, list, query, action: 0, refresh: None }
    }

    /// The selection stays on its row, wherever that has moved.
    pub(crate) fn set_rows(&mut self, rows: Vec<Row>) {
        let command = |actions: &[Action]| actions.first().map(|action| action.command.clone());
        let selected = command(self.offered());
        let place = rows.iter().position(|row| command(&row.actions) == selected);
        let cells;
        (cells, self.actions) = rows.into_iter().map(|row| (row.cells, row.actions)).unzip();
        self.list.set_items(cells);
        self.list.filter(self.query.text());
        self.list.select(place.unwrap_or(0));
    }

    pub(crate) fn of_inputs(inputs: Vec<String>) -> Self {
        let row = |input: String| Row {
            cells: vec![one_line(&input, MAX_INPUT_CHARS)],
            actions: vec![Action { label: "Use".into(), command: input }],
        };
        let rows = inputs.into_iter().map(row).collect();
        Self { outcome: Outcome::Compose, ..Self::of_table(vec!["History".into()], rows) }
    }

    fn offered(&self) -> &[Action] {
        self.list.selected().map_or(&[], |row| &self.actions[row])
    }
}

impl Dialog for Picker {
    fn id(&self) -> Option<&str> {
        None
    }

    fn as_picker(&mut self) -> Option<&mut Picker> {
        Some(self)
    }

    fn key(&mut self, key: KeyEvent) -> Option<Outcome> {
        let action = std::mem::take(&mut self.action);
        match key.code {
            _ if backs_out(key) => return Some(Outcome::Dismissed),
            KeyCode::Enter => {
                return Some((self.outcome)(self.offered().get(action)?.command.clone()));
            }
            KeyCode::Tab => self.action = (action + 1) % self.offered().len().max(1),
            _ if self.list.key(key) => {}
            _ => {
                self.query.key(key);
                self.list.filter(self.query.text());
            }
        }
        None
    }

    fn paste(&mut self, text: &str) {
        self.query.insert(text.trim());
        self.list.filter(self.query.text());
    }

    fn draw(&mut self, Size { width, height }: Size) -> Panel {
        let mut panel = Panel::from(self.list.draw(
            &self.columns,
            width,
            MAX_ROWS.min(height.saturating_sub(4)),
        ));
        panel.rows.extend(
            self.list.selected().is_none().then(|| text::row("  Nothing matches.", theme::DIM)),
        );
        panel.append(search_line(&mut self.query, width));
        panel
    }

    fn hint(&self) -> String {
        let label =
            |index: usize| self.offered()[index % self.offered().len()].label.to_lowercase();
        let keys = match self.offered().len() {
            0 => String::new(),
            1 => format!("Enter: {} · ", label(0)),
            _ => format!(
                "Enter: {} · Tab: {} instead · ",
                label(self.action),
                label(self.action + 1)
            ),
        };
        format!("{keys}Esc closes · type to find")
    }
}
