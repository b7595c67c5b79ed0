//! Syntax highlighting, a line at a time. The grammars are loaded for the first code that is shown.

use std::sync::LazyLock;

use syntect::easy::HighlightLines;
use syntect::highlighting::{Color, Theme};
use syntect::parsing::SyntaxSet;
use two_face::theme::EmbeddedThemeName;

/// A grammar's patterns can take seconds on a minified line.
const MAX_LINE_BYTES: usize = 1000;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_no_newlines);
static THEME: LazyLock<Theme> =
    LazyLock::new(|| two_face::theme::extra().get(EmbeddedThemeName::Ansi).clone());

#[derive(Default)]
pub struct Highlighter(Option<HighlightLines<'static>>);

impl Highlighter {
    /// `language` is a name or an extension, and may be followed by more, as in `rust,ignore`.
    pub fn new(language: &str) -> Self {
        let name = language.split([' ', ',']).next().filter(|name| !name.is_empty());
        let grammar = name.and_then(|name| GRAMMARS.find_syntax_by_token(name));
        Self(grammar.map(|grammar| HighlightLines::new(grammar, &THEME)))
    }

    /// Each part with its colour, if it has one: a terminal's, from 1 (red) to 6 (cyan).
    pub fn line<'a>(&mut self, line: &'a str) -> Vec<(Option<u8>, &'a str)> {
        let lines = self.0.as_mut().filter(|_| line.len() <= MAX_LINE_BYTES);
        match lines.and_then(|lines| lines.highlight_line(line, &GRAMMARS).ok()) {
            Some(parts) => {
                parts.into_iter().map(|(look, part)| (index(look.foreground), part)).collect()
            }
            None => vec![(None, line)],
        }
    }
}

/// This theme marks a colour of the palette by a zero alpha, with its index as the red.
fn index(colour: Color) -> Option<u8> {
    (colour.a == 0 && (1..=6).contains(&colour.r)).then_some(colour.r)
}
