//! Syntax highlighting, a line at a time. The grammars are loaded for the first code that is shown.

use std::sync::LazyLock;

use ratatui::style::{Color, Style};
use syntect::easy::HighlightLines;
use syntect::highlighting::{self, Theme};
use syntect::parsing::SyntaxSet;
use two_face::theme::EmbeddedThemeName;

use super::{Row, text, theme};

/// A grammar's patterns can take seconds on a minified line.
const MAX_LINE_BYTES: usize = 1000;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_no_newlines);
static THEME: LazyLock<Theme> =
    LazyLock::new(|| two_face::theme::extra().get(EmbeddedThemeName::Ansi).clone());

#[derive(Default)]
pub(super) struct Highlighter(Option<HighlightLines<'static>>);

impl Highlighter {
    /// `language` is a name or an extension, and may be followed by more, as in `rust,ignore`.
    pub(super) fn new(language: &str) -> Self {
        let name = language.split([' ', ',']).next().filter(|name| !name.is_empty());
        let grammar = name.and_then(|name| GRAMMARS.find_syntax_by_token(name));
        Self(grammar.map(|grammar| HighlightLines::new(grammar, &THEME)))
    }

    pub(super) fn line(&mut self, line: &str) -> Row {
        let lines = self.0.as_mut().filter(|_| line.len() <= MAX_LINE_BYTES);
        match lines.and_then(|lines| lines.highlight_line(line, &GRAMMARS).ok()) {
            Some(parts) => {
                parts.into_iter().map(|(look, part)| text::span(part, style(look))).collect()
            }
            None => text::row(line, theme::PLAIN),
        }
    }
}

/// This theme marks a colour of the terminal's palette by a zero alpha, with its index as the red.
fn style(look: highlighting::Style) -> Style {
    match (look.foreground.a, look.foreground.r) {
        (0, 3) => theme::ACCENT,
        (0, index @ 1..=6) => theme::PLAIN.fg(Color::Indexed(index)),
        _ => theme::PLAIN,
    }
}
