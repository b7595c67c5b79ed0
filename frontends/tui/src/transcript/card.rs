//! A tool's call: what it is about, what it has to show, and how it ended.

use clat_protocol::{Caption, ContentBlock, ToolCall, ToolResult, View, one_line};
use ratatui::style::Style;
use ratatui::text::Span;
use serde_json::Value;

use super::cell::{Look, image_row};
use crate::draw::view::{self, Extent};
use crate::draw::{Row, diff, text, theme};

const LIVE_LINES: usize = 5;
const LIVE_BYTES: usize = 16 << 10;
const BRIEF_HEADLINE_ROWS: usize = 4;
/// Further files get only their heading.
const BRIEF_DIFFS: usize = 3;
const BRIEF_LOOKUP_ROWS: usize = 8;
/// The user asked for this output, so more of it is shown.
const OWN_COMMAND_LINES: usize = 40;

pub(crate) struct Card {
    pub(super) call: ToolCall,
    pub(super) caption: Caption,
    pub(super) result: Option<ToolResult>,
    /// The end of what it has printed so far.
    printed: String,
    pub(super) verdict: Option<Verdict>,
}

/// What the user said, if the call asked.
pub(super) enum Verdict {
    Allowed,
    Denied(Option<String>),
}

impl Card {
    pub(super) fn new(call: ToolCall, caption: Caption) -> Self {
        Self { call, caption, result: None, printed: String::new(), verdict: None }
    }

    pub(super) fn add_output(&mut self, text: &str) {
        self.printed += text;
        self.printed.drain(
            ..self.printed.floor_char_boundary(self.printed.len().saturating_sub(LIVE_BYTES)),
        );
    }

    pub(super) fn draw(&self, look: Look) -> Vec<Row> {
        let (width, bar) = (look.width.saturating_sub(4), Span::styled("  │ ", theme::DIM));
        let Some(result) = &self.result else {
            let mut output = view::output(&self.printed, LIVE_LINES, width);
            output.drain(..output.len().saturating_sub(LIVE_LINES));
            return [self.headline(("○ ", theme::DIM), look), text::indent(output, &bar)].concat();
        };
        let has_failed = result.has_failed();
        let (mark, style) = if has_failed {
            (("✗ ", theme::BAD), theme::BAD)
        } else {
            (("● ", theme::GOOD), theme::DIM)
        };
        // A diff says all that its call's arguments and summary would.
        if let ([View::Diff { title, hunks, .. }, more @ ..], false) =
            (&result.views[..], has_failed)
            && !more.iter().any(|each| matches!(each, View::Diff { .. }))
        {
            let mut heading = diff::heading(title, hunks);
            heading.spans.insert(0, text::span(&format!("{} ", self.caption.done), theme::BOLD));
            let heading = text::marked(mark.0, mark.1, text::wrap(&heading, width + 2));
            let mut body = diff::draw(hunks, look.extent, width);
            body.extend(more.iter().flat_map(|each| view::draw(each, look.extent, width)));
            return [heading, text::indent(body, &bar)].concat();
        }
        let (mut rows, body) = (self.headline(mark, look), self.body(result, look.extent, width));
        let summary = &match &self.verdict {
            None => result.summary.clone(),
            Some(Verdict::Allowed) => format!("{} · you allowed it", result.summary),
            // The summary's words are for the model.
            Some(Verdict::Denied(None)) => "Denied".into(),
            Some(Verdict::Denied(Some(words))) => format!("Denied: {words}"),
        };
        match &mut rows[..] {
            [only] if body.is_empty() && only.width() + 3 + text::cells(summary) <= look.width => {
                only.extend([text::span(" · ", theme::DIM), text::span(summary, style)]);
            }
            _ => {
                rows.extend(text::indent(body, &bar));
                let corner = Span::styled("  └ ", theme::DIM).into();
                rows.extend(text::hang(
                    text::paragraphs(summary, style, width),
                    &corner,
                    &"    ".into(),
                ));
            }
        }
        rows
    }

    fn headline(&self, (mark, style): (&'static str, Style), look: Look) -> Vec<Row> {
        let width = look.width.saturating_sub(2);
        let Caption { doing, done, subject, .. } = &self.caption;
        let verb = if self.result.as_ref().is_some_and(|it| !it.is_error) { done } else { doing };
        let max_chars =
            if look.extent == Extent::Brief { width * BRIEF_HEADLINE_ROWS } else { usize::MAX };
        let verb_style = if self.is_users_own() { theme::SHELL.bold() } else { theme::BOLD };
        let words = [
            text::span(verb, verb_style),
            text::span(format!(" {}", one_line(subject, max_chars)).trim_end(), theme::PLAIN),
        ];
        text::marked(mark, style, text::wrap(&words.into_iter().collect(), width))
    }

    fn body(&self, result: &ToolResult, extent: Extent, width: usize) -> Vec<Row> {
        let draw = |each: &View| match each {
            View::Terminal { text } if self.is_users_own() && extent == Extent::Brief => {
                view::output(text, OWN_COMMAND_LINES, width)
            }
            _ => view::draw(each, extent, width),
        };
        let code = |text: &str| {
            draw(&View::Code { language: String::new(), text: text.replace("\r\n", "\n") })
        };
        let mut rows = Vec::new();
        if extent != Extent::Brief && !is_edit(result) {
            rows.extend(self.texts().filter(|text| text.contains('\n')).flat_map(code));
        }
        let mut diffs = 0;
        for each in &result.views {
            diffs += usize::from(matches!(each, View::Diff { .. }));
            match each {
                View::Diff { title, hunks, .. }
                    if extent == Extent::Brief && diffs > BRIEF_DIFFS =>
                {
                    rows.push(text::clip(diff::heading(title, hunks), width));
                }
                _ => rows.extend(draw(each)),
            }
        }
        if extent != Extent::Brief && result.views.is_empty() && result.output != result.summary {
            rows.extend(code(&result.output));
        }
        let images = result.content_blocks.iter().filter_map(ContentBlock::image).enumerate();
        rows.extend(images.map(|(index, image)| image_row(index, image, width)));
        rows
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.call
            .arguments
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.values())
            .filter_map(Value::as_str)
    }

    /// It has looked something up, with nothing to it that the user has to see.
    pub(super) fn is_foldable(&self) -> bool {
        let is_plain = |it: &ToolResult| !it.has_failed() && it.content_blocks.is_empty();
        self.caption.is_lookup
            && self.verdict.is_none()
            && self.result.as_ref().is_some_and(is_plain)
    }

    pub(super) fn is_users_own(&self) -> bool {
        self.call.is_users_own()
    }
}

/// Several lookups in a row as one card, with a line for each kind of them.
pub(super) fn draw_lookups(cards: &[&Card], look: Look) -> Vec<Row> {
    if let [only] = cards {
        return only.draw(look);
    }
    let (width, mut lines) = (look.width.saturating_sub(4), Vec::new());
    for run in cards.chunk_by(|a, b| a.caption.done == b.caption.done) {
        let mut subjects = Vec::from_iter(run.iter().map(|card| card.caption.subject.as_str()));
        subjects.dedup();
        let words = [
            text::span(&run[0].caption.done, theme::ACCENT),
            text::span(&format!(" {}", subjects.join(", ")), theme::PLAIN),
        ];
        lines.extend(text::wrap(&words.into_iter().collect(), width));
    }
    if lines.len() > BRIEF_LOOKUP_ROWS {
        let hidden = lines.split_off(BRIEF_LOOKUP_ROWS - 1).len();
        lines.push(text::left_out(hidden, width));
    }
    let heading = text::marked("● ", theme::GOOD, vec![text::row("Explored", theme::BOLD)]);
    [heading, text::hang(lines, &Span::styled("  └ ", theme::DIM).into(), &"    ".into())].concat()
}

/// An edit's diffs come first. What a command has changed follows its output.
fn is_edit(result: &ToolResult) -> bool {
    matches!(result.views.first(), Some(View::Diff { .. }))
}
