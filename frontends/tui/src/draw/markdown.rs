//! Markdown as lines that are styled but not yet wrapped, each with its place in the source.
//! A line break in the source stays one, as it does in any chat.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::Span;

use super::table::Table;
use super::{Row, text, theme};

/// Anything deeper is indented no further, so that there is still room for text.
const MAX_DEPTH: usize = 6;

#[derive(Default)]
pub(super) struct Document {
    pub(super) lines: Vec<Line>,
    /// Where the last outermost block starts. No later text can change what is before it.
    pub(super) last_block: usize,
}

pub(super) struct Line {
    pub(super) source: Range<usize>,
    pub(super) has_gap_above: bool,
    /// The bullets and bars before its first row, and before the others.
    pub(super) margins: (Row, Row),
    pub(super) body: Body,
}

pub(super) enum Body {
    Prose(Row),
    /// A block's first line has its language.
    Code {
        language: Option<String>,
        text: String,
    },
    Table(Table),
    Rule,
}

pub(super) fn parse(source: &str, style: Style) -> Document {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut events = Parser::new_ext(source, options).into_offset_iter();
    let mut reader = Reader { source, styles: vec![style], ..Reader::default() };
    events.by_ref().for_each(|(event, range)| reader.read(event, range));
    // The link that uses one may be on screen already, so the address has to be seen too.
    for (_, definition) in events.reference_definitions().iter() {
        let line = definition.span.clone();
        reader.start_block(line.start);
        reader.push(line.clone(), Body::Prose(text::row(&source[line], theme::DIM)));
    }
    reader.document.lines.sort_by_key(|line| line.source.start);
    reader.document
}

#[derive(Default)]
struct Reader<'a> {
    source: &'a str,
    document: Document,
    depth: usize,
    /// For each open quote and item: its mark until that has been used, and its indent.
    margins: Vec<(Option<Span<'static>>, Span<'static>)>,
    /// The next number of each open list that has numbers.
    numbers: Vec<Option<u64>>,
    styles: Vec<Style>,
    /// The line so far, and where it is from.
    prose: Row,
    extent: Option<Range<usize>>,
    has_gap: bool,
    /// Each open link's address, and the spans before its text.
    links: Vec<(String, usize)>,
    /// Within a code block, its language until the first line has taken that.
    code: Option<Option<String>>,
    table: Option<Table>,
}

impl Reader<'_> {
    fn read(&mut self, event: Event<'_>, range: Range<usize>) {
        match event {
            Event::Start(tag) => self.open(tag, range),
            Event::End(tag) => self.close(tag, range),
            Event::Text(code) if self.code.is_some() => self.add_code(&code, range),
            Event::Code(code) => self.add(&code, theme::ACCENT, range),
            Event::InlineHtml(tag) if self.table.is_some() && tag.starts_with("<br") => {
                self.add(" ", theme::PLAIN, range);
            }
            Event::Text(words) | Event::InlineHtml(words) => self.add(&words, theme::PLAIN, range),
            Event::Html(line) => {
                self.add(line.trim_end(), theme::PLAIN, range);
                self.end_line();
            }
            Event::TaskListMarker(is_done) => {
                self.add(if is_done { "[x] " } else { "[ ] " }, theme::PLAIN, range);
            }
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.start_block(range.start);
                self.push(range, Body::Rule);
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag<'_>, range: Range<usize>) {
        let is_inline = matches!(
            tag,
            Tag::Emphasis | Tag::Strong | Tag::Strikethrough | Tag::Link { .. } | Tag::Image { .. }
        );
        if !is_inline && self.table.is_none() {
            self.start_block(range.start);
        }
        if self.depth == 0 {
            self.document.last_block = range.start;
            self.has_gap |= matches!(tag, Tag::Heading { .. } | Tag::CodeBlock(_) | Tag::Table(_));
        }
        self.depth += 1;
        let mut style = theme::PLAIN;
        match tag {
            Tag::Heading { level: HeadingLevel::H1, .. } => style = theme::BOLD.underlined(),
            Tag::Heading { .. } | Tag::Strong => style = theme::BOLD,
            Tag::Emphasis => style = style.italic(),
            Tag::Strikethrough => style = style.crossed_out(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                style = style.underlined();
                self.links.push((dest_url.into_string(), self.prose.spans.len()));
            }
            Tag::BlockQuote(_) => self.margins.push((None, Span::styled("│ ", theme::DIM))),
            Tag::List(first) => self.numbers.push(first),
            Tag::Item => {
                let number = self.numbers.last_mut().and_then(Option::as_mut);
                let mark = number.map_or("• ".into(), |number| {
                    *number += 1;
                    format!("{}. ", *number - 1)
                });
                let indent = Span::raw(" ".repeat(text::cells(&mark)));
                self.margins.push((Some(Span::styled(mark, self.style())), indent));
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(name)) => {
                self.code = Some(Some(name.into_string()))
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => self.code = Some(Some(String::new())),
            Tag::Table(alignments) => self.table = Some(Table { alignments, records: Vec::new() }),
            Tag::TableHead | Tag::TableRow => {
                self.table.iter_mut().for_each(|table| table.records.push(Vec::new()));
            }
            _ => {}
        }
        self.styles.push(self.style().patch(style));
    }

    fn close(&mut self, tag: TagEnd, range: Range<usize>) {
        self.styles.pop();
        self.depth -= 1;
        match tag {
            TagEnd::Link | TagEnd::Image => {
                let (address, before) = self.links.pop().unwrap_or_default();
                let label = self.prose.spans.iter().skip(before);
                if label.map(|span| &*span.content).collect::<String>() != address {
                    self.add(&format!(" ({address})"), theme::DIM, range);
                }
            }
            TagEnd::Paragraph | TagEnd::Heading(_) => self.end_line(),
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.end_line();
                if let Some((Some(_), _)) = self.margins.last() {
                    self.push(range, Body::Prose(Row::default()));
                }
                self.margins.pop();
            }
            TagEnd::List(_) => _ = self.numbers.pop(),
            TagEnd::CodeBlock => (self.code, self.has_gap) = (None, self.depth == 0),
            TagEnd::TableCell => {
                let record = self.table.as_mut().and_then(|table| table.records.last_mut());
                record.into_iter().for_each(|record| record.push(std::mem::take(&mut self.prose)));
                self.extent = None;
            }
            TagEnd::Table => {
                let table = self.table.take().unwrap_or_default();
                self.push(range, Body::Table(table));
            }
            _ => {}
        }
    }

    fn start_block(&mut self, at: usize) {
        self.end_line();
        let line_above = self.source[..at].rsplit('\n').nth(1);
        self.has_gap |= at == 0
            || line_above.is_some_and(|line| line.trim_matches([' ', '\r', '>']).is_empty());
    }

    fn add(&mut self, words: &str, style: Style, range: Range<usize>) {
        self.prose.push_span(text::span(words, self.style().patch(style)));
        self.extent.get_or_insert(range.clone()).end = range.end;
    }

    /// The parser may hand over several lines at once, or one line in parts.
    fn add_code(&mut self, code: &str, range: Range<usize>) {
        let mut start = range.start;
        for part in code.split_inclusive('\n') {
            let end = (start + part.len()).min(range.end);
            let source = self.source;
            let line_start =
                source[..source.floor_char_boundary(start)].rfind('\n').map_or(0, |at| at + 1);
            let words = part.trim_end_matches(['\n', '\r']);
            match self.document.lines.last_mut() {
                Some(Line { source, body: Body::Code { text, .. }, .. })
                    if source.start == line_start =>
                {
                    text.push_str(words);
                    source.end = end;
                }
                _ => {
                    let language = self.code.as_mut().and_then(Option::take);
                    self.push(line_start..end, Body::Code { language, text: words.into() });
                }
            }
            start = end;
        }
    }

    fn end_line(&mut self) {
        if let Some(source) = self.extent.take() {
            let prose = std::mem::take(&mut self.prose);
            self.push(source, Body::Prose(prose));
        }
    }

    fn push(&mut self, source: Range<usize>, body: Body) {
        let outermost = self.margins.len().saturating_sub(MAX_DEPTH);
        let margins = &mut self.margins[outermost..];
        let first = margins
            .iter_mut()
            .map(|(mark, indent)| mark.take().unwrap_or(indent.clone()))
            .collect();
        let margins = (first, margins.iter().map(|(_, indent)| indent.clone()).collect());
        let has_gap_above = std::mem::take(&mut self.has_gap);
        self.document.lines.push(Line { source, has_gap_above, margins, body });
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }
}
