//! A form, one field at a time.

use clat_protocol::{Choice, FieldKind, Form};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::text::Span;

use super::{Dialog, Outcome, backs_out, search_line, title};
use crate::draw::{Panel, Row, Size, text, theme};
use crate::editor::Editor;
use crate::list::List;

const MAX_DOTS: usize = 32;
const MAX_CHOICE_ROWS: usize = 14;
/// A list this short is not searched. What is typed is an answer of its own, or the start of a choice.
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
        let starts_so =
            |choice: &Choice| choice.label.to_lowercase().starts_with(&typed.to_lowercase());
        let meant =
            if own.is_some() { Some(choices.len()) } else { choices.iter().position(starts_so) };
        let mut list = List::new(items.chain(own).collect());
        match choices.len() {
            // No stray word may land on a choice that merely has its letters.
            ..=SHORT_LIST => match meant {
                Some(index) => list.select(index),
                None => list = List::default(),
            },
            _ => list.filter(typed),
        }
        self.list = list;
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
            Some(FieldKind::Choice { choices, allow_custom }) => {
                let picked = self.list.selected().and_then(|index| choices.get(index));
                let whole =
                    picked.map(|choice| format!("{}  {}", choice.label, choice.description));
                let widest =
                    choices.iter().map(|choice| text::cells(&choice.label)).max().unwrap_or(0);
                let is_cut = picked
                    .is_some_and(|choice| widest + text::cells(&choice.description) + 4 > width);
                let whole = text::paragraphs(
                    &whole.filter(|_| is_cut).unwrap_or_default(),
                    theme::DIM,
                    width,
                );
                let mut panel = match allow_custom {
                    true => self.editor.draw(width, 3),
                    false => search_line(&mut self.editor, width),
                };
                let room = room.saturating_sub(panel.rows.len() + 1).min(MAX_CHOICE_ROWS);
                panel.rows.extend(self.list.draw(&[], width, room));
                panel.rows.extend((!whole.is_empty()).then(Row::default).into_iter().chain(whole));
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
