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

/// The lines of a hunk, each with whether the old and the new version have it. The versions are
/// followed apart, so that a quote which is opened in one does not colour the other.
pub fn changed_lines<'a>(
    language: &str,
    lines: impl Iterator<Item = (bool, bool, &'a str)>,
) -> Vec<Vec<(Option<u8>, &'a str)>> {
    let [mut old, mut new] = [language; 2].map(Highlighter::new);
    let colour = |(is_in_old, is_in_new, text): (bool, bool, &'a str)| {
        let as_old = is_in_old.then(|| old.line(text));
        if is_in_new { new.line(text) } else { as_old.unwrap_or_default() }
    };
    lines.map(colour).collect()
}

/// This theme marks a colour of the palette by a zero alpha, with its index as the red.
fn index(colour: Color) -> Option<u8> {
    (colour.a == 0 && (1..=6).contains(&colour.r)).then_some(colour.r)
}
