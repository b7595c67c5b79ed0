//! A form, one field at a time.

use clat_protocol::{FieldKind, Form};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::text::Span;

use super::{Dialog, Outcome, backs_out, search_line, title};
use crate::draw::{Panel, Row, Size, text, theme};
use crate::editor::Editor;
use crate::list::List;

const MAX_DOTS: usize = 32;
const MAX_CHOICE_ROWS: usize = 14;
/// A list this short is not searched, so a letter picks the choice that starts with it.
const SHORT_LIST: usize = 4;

pub(crate) struct FormDialog {
    form: Form,
    /// Of the fields before the present one.
    values: Vec<String>,
    editor: Editor,
    list: List,
}

impl FormDialog {
    pub(crate) fn new(form: Form) -> Self {
        let mut dialog =
            Self { form, values: Vec::new(), editor: Editor::default(), list: List::default() };
        dialog.enter_field(None);
        dialog
    }

    fn kind(&self) -> Option<&FieldKind> {
        Some(&self.form.fields.get(self.values.len())?.kind)
    }

    fn enter_field(&mut self, earlier: Option<String>) {
        self.editor = Editor::default();
        match self.kind() {
            Some(FieldKind::Text { initial }) => {
                self.editor.set(&earlier.unwrap_or(initial.clone()))
            }
            _ => self.list_choices(),
        }
    }

    /// What has been typed narrows the choices, and is the last of them where any text will do.
    fn list_choices(&mut self) {
        let Some(FieldKind::Choice { choices, allow_custom }) = self.kind() else { return };
        let typed = self.editor.text().trim();
        let own = (*allow_custom
            && !typed.is_empty()
            && choices.iter().all(|choice| choice.label != typed))
        .then(|| vec![format!("Use “{typed}”")]);
        let items =
            choices.iter().map(|choice| vec![choice.label.clone(), choice.description.clone()]);
        self.list = List::new(items.chain(own).collect());
        self.list.filter(typed);
    }

    fn accept(&mut self) -> Option<Outcome> {
        let typed = self.editor.text().to_owned();
        let value = match self.kind() {
            Some(FieldKind::Choice { choices, .. }) => Some(
                choices
                    .get(self.list.selected()?)
                    .map_or(typed.trim().into(), |choice| choice.value.clone()),
            ),
            other => other.map(|_| typed),
        };
        if self.values.len() + 1 >= self.form.fields.len() {
            return Some(self.reply(Some(self.values.iter().cloned().chain(value).collect())));
        }
        self.values.extend(value);
        self.enter_field(None);
        None
    }

    fn reply(&self, values: Option<Vec<String>>) -> Outcome {
        Outcome::Reply { id: self.form.id.clone(), values }
    }

    fn draw_field(&mut self, width: usize, room: usize) -> Panel {
        let mark = Span::styled("› ", theme::SELECTED);
        match self.kind() {
            Some(FieldKind::Choice { allow_custom, .. }) => {
                let mut panel = match allow_custom {
                    true => self.editor.draw(width, 1),
                    false => search_line(&mut self.editor, width),
                };
                let room = room.saturating_sub(panel.rows.len() + 1).min(MAX_CHOICE_ROWS);
                panel.rows.extend(self.list.draw(&[], width, room));
                panel
            }
            Some(FieldKind::Secret) => {
                let dots = dots(self.editor.text());
                Panel { caret: Some((0, dots.width())), rows: vec![dots] }.indented(&mark)
            }
            _ => {
                let Panel { rows, caret } = self.editor.draw(width.saturating_sub(2), 3);
                Panel {
                    rows: text::marked("› ", theme::SELECTED, rows),
                    caret: caret.map(|(row, cell)| (row, cell + 2)),
                }
            }
        }
    }
}

fn dots(secret: &str) -> Row {
    text::row(&"•".repeat(secret.chars().count().min(MAX_DOTS)), theme::PLAIN)
}

impl Dialog for FormDialog {
    fn id(&self) -> Option<&str> {
        Some(&self.form.id)
    }

    fn key(&mut self, key: KeyEvent) -> Option<Outcome> {
        match (key.code, self.kind()) {
            (code, _)
                if backs_out(key) || (code == KeyCode::BackTab && !self.values.is_empty()) =>
            {
                let Some(earlier) = self.values.pop() else { return Some(self.reply(None)) };
                self.enter_field(Some(earlier));
            }
            (KeyCode::Enter, _) => return self.accept(),
            (KeyCode::Char(typed), Some(FieldKind::Choice { choices, allow_custom: false }))
                if choices.len() <= SHORT_LIST =>
            {
                let index = choices.iter().position(|choice| {
                    choice.label.to_lowercase().starts_with(typed.to_ascii_lowercase())
                })?;
                self.list.select(index);
            }
            (_, Some(FieldKind::Choice { .. })) => {
                if !self.list.key(key) {
                    self.editor.key(key);
                    self.list_choices();
                }
            }
            _ => self.editor.key(key),
        }
        None
    }

    fn paste(&mut self, text: &str) {
        self.editor.insert(text.trim_end_matches('\n'));
        self.list_choices();
    }

    fn draw(&mut self, Size { width, height }: Size) -> Panel {
        let mut rows = title(&self.form.title, width);
        rows.extend(text::paragraphs(&self.form.text, theme::PLAIN, width));
        rows.push(Row::default());
        for (index, field) in self.form.fields.iter().enumerate().take(self.values.len() + 1) {
            let value = self.values.get(index);
            rows.extend(text::paragraphs(
                &field.label,
                value.map_or(theme::PLAIN, |_| theme::DIM),
                width,
            ));
            let shown = value.map(|value| match &field.kind {
                FieldKind::Secret => dots(value),
                _ => text::row(value, theme::PLAIN),
            });
            rows.extend(text::marked("  ", theme::PLAIN, shown.into_iter().collect()));
        }
        let room = height.saturating_sub(rows.len()).max(SHORT_LIST + 1);
        let mut panel = Panel::from(rows);
        panel.append(self.draw_field(width, room));
        panel
    }

    fn hint(&self) -> String {
        match self.kind() {
            Some(FieldKind::Choice { choices, .. }) if choices.len() > SHORT_LIST => {
                "Enter confirms · Esc backs out · type to find".into()
            }
            _ => "Enter confirms · Esc backs out".into(),
        }
    }
}
