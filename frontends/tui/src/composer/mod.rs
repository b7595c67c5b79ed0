//! The message that is being written, with its pastes and images.

mod completion;
mod recall;

use clat_protocol::{CommandSpec, ImageDraft};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Span;

use self::completion::{Completion, mention};
use self::recall::Recall;
use crate::draw::{Panel, Row, Size, text, theme};
use crate::editor::Editor;
use crate::transcript::image_row;

/// A paste with more than this is shown as a marker.
const INLINE_LINES: usize = 10;
const INLINE_BYTES: usize = 1000;
const COMPLETION_ROWS: usize = 8;

#[derive(Default)]
pub(crate) struct Composer {
    pub(crate) editor: Editor,
    pub(crate) images: Vec<ImageDraft>,
    pub(crate) recall: Recall,
    pub(crate) commands: Vec<CommandSpec>,
    paths: Vec<String>,
    /// What each of the editor's markers stands for.
    pastes: Vec<String>,
    completion: Option<Completion>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Draft {
    pub(crate) text: String,
    pub(crate) images: Vec<ImageDraft>,
    /// More were being attached as it was entered.
    pub(crate) awaits_images: bool,
}

impl Composer {
    pub(crate) fn is_empty(&self) -> bool {
        self.editor.text().is_empty() && self.images.is_empty()
    }

    /// With the pastes in place of their markers.
    pub(crate) fn text(&self) -> String {
        let mut text = self.editor.text().to_owned();
        for range in self.editor.marker_ranges().into_iter().rev() {
            let index =
                self.editor.markers.iter().position(|marker| *marker == text[range.clone()]);
            text.replace_range(range, index.map_or("", |index| &self.pastes[index]));
        }
        // A paste that is out of sight must not make the line a command.
        let is_hidden = |sign| text.starts_with(sign) && !self.editor.text().starts_with(sign);
        if ['!', '/', '@'].into_iter().any(is_hidden) { format!(" {text}") } else { text }
    }

    pub(crate) fn set_text(&mut self, text: &str) {
        // Past this, every key would have a lot of text to lay out.
        let shown =
            if text.len() > 20 * INLINE_BYTES || self.pastes.iter().any(|paste| paste == text) {
                self.marker_for(text)
            } else {
                text.into()
            };
        self.editor.set(&shown);
        self.completion = None;
    }

    /// Leaves the images, which a command may be about.
    pub(crate) fn take_text(&mut self) -> String {
        let text = self.text();
        self.set_text("");
        text
    }

    /// Puts a message that was not sent before whatever has been typed since.
    pub(crate) fn restore(&mut self, draft: Draft) {
        let texts = [draft.text, self.text()].into_iter().filter(|text| !text.is_empty());
        self.set_text(&texts.collect::<Vec<_>>().join("\n"));
        self.images.splice(..0, draft.images);
    }

    pub(crate) fn paste(&mut self, text: &str) {
        let is_large = text.len() > INLINE_BYTES || text.lines().count() > INLINE_LINES;
        let shown = if is_large { self.marker_for(text) } else { text.into() };
        self.editor.insert(&shown);
        self.completion = None;
    }

    pub(crate) fn is_at_mention(&self) -> bool {
        mention(self.editor.before_caret()).is_some()
    }

    pub(crate) fn set_commands(&mut self, commands: Vec<CommandSpec>) {
        if commands != self.commands {
            self.commands = commands;
            if self.editor.text().starts_with('/') {
                self.complete();
            }
        }
    }

    pub(crate) fn set_paths(&mut self, paths: Vec<String>) {
        self.paths = paths;
        if self.is_at_mention() {
            self.complete();
        }
    }

    /// Gives an open list of completions its keys. False if the key is still to be
    /// dealt with, as Enter is once it has picked a command.
    pub(crate) fn completion_key(&mut self, key: KeyEvent) -> bool {
        let Some(completion) = &mut self.completion else { return false };
        let is_enter = key.code == KeyCode::Enter && key.modifiers.is_empty();
        if key.code == KeyCode::Esc {
            self.completion = None;
            return true;
        }
        if key.code != KeyCode::Tab && !is_enter {
            return completion.list.key(key);
        }
        let (value, is_command) = (completion.value(), completion.is_command);
        let caret = self.editor.before_caret().len();
        let (end, word) = match value {
            _ if is_command => (self.editor.text().len(), format!("{value} ")),
            _ if value.contains(' ') => (caret, format!("@\"{value}\" ")),
            _ if value.ends_with('/') && !is_enter => (caret, format!("@{value}")),
            _ => (caret, format!("@{value} ")),
        };
        self.editor.replace(completion.start..end, &word);
        self.complete();
        !(is_command && is_enter)
    }

    pub(crate) fn key(&mut self, key: KeyEvent) {
        let recalled = match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Up, _) | (KeyCode::Char('p'), true) => (!self.editor.move_by_row(-1))
                .then(|| self.text())
                .and_then(|text| self.recall.older(text)),
            (KeyCode::Down, _) | (KeyCode::Char('n'), true) => {
                (!self.editor.move_by_row(1)).then(|| self.recall.newer()).flatten()
            }
            _ => {
                self.editor.key(key);
                return self.complete();
            }
        };
        recalled.inspect(|text| self.set_text(text));
    }

    pub(crate) fn draw(&mut self, size: Size, placeholder: &str) -> Panel {
        let width = size.width.saturating_sub(2);
        let images = self
            .images
            .iter()
            .enumerate()
            .map(|(index, draft)| image_row(index, &draft.image, width));
        let mut panel = Panel::from(images.collect::<Vec<_>>());
        let mut typed = self.editor.draw(width, (size.height / 3).max(1));
        if self.editor.text().is_empty() {
            typed.rows = vec![text::clip(text::row(placeholder, theme::DIM), width)];
        }
        panel.append(typed);
        let style = if self.editor.text().starts_with('!') { theme::SHELL } else { theme::ACCENT };
        panel.indented(&Span::styled("┃ ", style))
    }

    pub(crate) fn draw_completions(&mut self, size: Size) -> Option<Vec<Row>> {
        Some(self.completion.as_mut()?.list.draw(
            &[],
            size.width,
            COMPLETION_ROWS.min(size.height / 3),
        ))
    }

    fn complete(&mut self) {
        self.completion = Completion::of_command(self.editor.text(), &self.commands)
            .or_else(|| Completion::of_path(self.editor.before_caret(), &self.paths));
    }

    fn marker_for(&mut self, pasted: &str) -> String {
        if let Some(index) = self.pastes.iter().position(|earlier| earlier == pasted) {
            return self.editor.markers[index].clone();
        }
        let amount = match pasted.lines().count() {
            ..=1 => text::counted(pasted.chars().count(), "character"),
            lines => text::counted(lines, "line"),
        };
        self.pastes.push(pasted.into());
        let marker = format!("[Pasted #{}: {amount}]", self.pastes.len());
        self.editor.markers.push(marker.clone());
        marker
    }
}
