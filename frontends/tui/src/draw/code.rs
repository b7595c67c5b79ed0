//! Code in the terminal's own colours.

use ratatui::style::{Color, Style};

use super::{Row, text, theme};

#[derive(Default)]
pub(super) struct Highlighter(clat_highlight::Highlighter);

impl Highlighter {
    pub(super) fn new(language: &str) -> Self {
        Self(clat_highlight::Highlighter::new(language))
    }

    pub(super) fn line(&mut self, line: &str) -> Row {
        self.0
            .line(line)
            .into_iter()
            .map(|(colour, part)| text::span(part, style(colour)))
            .collect()
    }
}

pub(crate) fn style(colour: Option<u8>) -> Style {
    match colour {
        Some(3) => theme::ACCENT,
        Some(index) => theme::PLAIN.fg(Color::Indexed(index)),
        None => theme::PLAIN,
    }
}
