//! Markdown that is still arriving. A row is handed out once, as soon as no later text can
//! change it. Progress is counted in bytes and not in rows, so the width may change at any time.

use ratatui::style::Style;
use ratatui::text::Span;

use super::code::Highlighter;
use super::markdown::{self, Body, Line};
use super::{Row, text, theme};

pub(crate) struct Stream {
    /// From the start of the last block on. What came before is dropped, and never parsed again.
    source: String,
    style: Style,
    /// The lines that start before this have been handed out.
    settled: usize,
    /// So have this many bytes of the next line's text.
    taken: usize,
    has_begun: bool,
    highlighter: Highlighter,
}

impl Stream {
    pub(crate) fn new(style: Style) -> Self {
        let (source, highlighter) = Default::default();
        Self { source, style, settled: 0, taken: 0, has_begun: false, highlighter }
    }

    pub(crate) fn whole(source: &str, style: Style, width: usize) -> Vec<Row> {
        let mut stream = Self::new(style);
        stream.push(source);
        stream.finish(width)
    }

    pub(crate) fn push(&mut self, delta: &str) {
        self.source.push_str(delta);
    }

    /// The rows that have become final. Those of code may be wider than `width`.
    pub(crate) fn settle(&mut self, width: usize) -> Vec<Row> {
        let mut rows = self.settle_whole_lines(width);
        if let [line] = &self.unsettled(self.source.len()).0[..]
            && let Body::Prose(prose) = &line.body
        {
            let taken = self.taken + certain_bytes(&self.untaken(prose), room(line, width));
            if taken > self.taken {
                rows.extend(
                    self.frame(line, self.prose(&text::slice(prose, 0..taken), line, width)),
                );
                (self.taken, self.has_begun) = (taken, true);
            }
        }
        rows
    }

    /// The rows that may still change.
    pub(crate) fn pending(&self, width: usize) -> Vec<Row> {
        let (style, settled, taken, has_begun) =
            (self.style, self.settled, self.taken, self.has_begun);
        let mut scratch = Self { settled, taken, has_begun, ..Self::new(style) };
        let mut lines = self.unsettled(self.source.len()).0;
        // The start of a closing fence reads as code for a moment.
        lines.pop_if(|line| matches!(&line.body, Body::Code { text, .. } if text.trim_matches('`').is_empty()));
        scratch.hand_out(&lines, width)
    }

    pub(crate) fn finish(mut self, width: usize) -> Vec<Row> {
        let (lines, _) = self.unsettled(self.source.len());
        self.hand_out(&lines, width)
    }

    fn settle_whole_lines(&mut self, width: usize) -> Vec<Row> {
        let whole = self.source.rfind('\n').map_or(0, |at| at + 1);
        if whole <= self.settled {
            return Vec::new();
        }
        let (mut lines, last_block) = self.unsettled(whole);
        let may_change = |line: &mut Line| {
            let is_last = self.source[line.source.end..whole].matches('\n').count()
                <= usize::from(!self.source[..line.source.end].ends_with('\n'));
            let may_head_table = || self.source[line.source.clone()].contains('|');
            is_last
                && (matches!(line.body, Body::Table(_))
                    || matches!(line.body, Body::Prose(_)) && may_head_table())
        };
        let settled =
            lines.pop_if(may_change).map_or(whole, |held| self.line_start(held.source.start));
        let rows = self.hand_out(&lines, width);
        let dropped = self.line_start(last_block).min(settled);
        self.source.drain(..dropped);
        self.settled = settled - dropped;
        rows
    }

    /// The lines up to `end` that have not been handed out, and where the last block starts.
    fn unsettled(&self, end: usize) -> (Vec<Line>, usize) {
        let mut document = markdown::parse(&self.source[..end], self.style);
        document.lines.retain(|line| line.source.end > self.settled);
        // A code span that closes late can join a line to one that is out already.
        for line in document.lines.iter_mut().filter(|line| line.source.start < self.settled) {
            line.source.start = self.settled;
            line.body = Body::Prose(text::row(self.source[line.source.clone()].trim(), self.style));
            (line.has_gap_above, line.margins.0) = (false, line.margins.1.clone());
        }
        (document.lines, document.last_block)
    }

    fn hand_out(&mut self, lines: &[Line], width: usize) -> Vec<Row> {
        let mut rows = Vec::new();
        for line in lines {
            let body = match &line.body {
                Body::Prose(prose) => self.prose(prose, line, width),
                Body::Code { language, text } => {
                    if let Some(language) = language {
                        self.highlighter = Highlighter::new(language);
                    }
                    text::indent(vec![self.highlighter.line(text)], &Span::raw("  "))
                }
                Body::Table(table) => table.draw(room(line, width)),
                Body::Rule => vec![text::row(&"─".repeat(room(line, width).min(40)), theme::DIM)],
            };
            rows.extend(self.frame(line, body));
            (self.taken, self.has_begun) = (0, true);
        }
        rows
    }

    fn prose(&self, prose: &Row, line: &Line, width: usize) -> Vec<Row> {
        text::wrap(&self.untaken(prose), room(line, width))
    }

    fn untaken(&self, prose: &Row) -> Row {
        text::slice(prose, prose.to_string().floor_char_boundary(self.taken)..usize::MAX)
    }

    fn frame(&self, line: &Line, body: Vec<Row>) -> Vec<Row> {
        let ((first, rest), is_start) = (&line.margins, self.taken == 0);
        let gap = (is_start && self.has_begun && line.has_gap_above).then(Row::default);
        gap.into_iter().chain(text::hang(body, if is_start { first } else { rest }, rest)).collect()
    }

    fn line_start(&self, at: usize) -> usize {
        self.source[..at].rfind('\n').map_or(0, |at| at + 1)
    }
}

fn room(line: &Line, width: usize) -> usize {
    width.saturating_sub(line.margins.1.width())
}

/// How much of an unfinished line fills whole rows, short of any mark that may yet be closed.
fn certain_bytes(prose: &Row, width: usize) -> usize {
    let (words, mut offset) = (prose.to_string(), 0);
    let opens = |at: usize, mark: &str| match mark {
        "*" | "_" | "~" => {
            let starts_word = !words[..at].ends_with(char::is_alphanumeric);
            (starts_word || mark == "*") && !words[at + 1..].starts_with(' ')
        }
        _ => true,
    };
    let open_mark = prose.spans.iter().find_map(|span| {
        let start = offset;
        offset += span.content.len();
        let marks = span.content.match_indices(['*', '_', '~', '`', '[', '<', '|']);
        let mut marks =
            marks.filter(|_| span.style.fg.is_none()).map(|(at, mark)| (start + at, mark));
        Some(marks.find(|&(at, mark)| opens(at, mark))?.0)
    });
    let starts = text::between_words(&words, width).into_iter().map(|row| row.start);
    starts.take_while(|&start| open_mark.is_none_or(|mark| start <= mark)).last().unwrap_or(0)
}
