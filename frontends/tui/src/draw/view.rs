//! Every kind of view.

use anstream::adapter::strip_str;
use clat_protocol::{Progress, Task, View};

use super::code::Highlighter;
use super::table::Table;
use super::{Row, Stream, diff, text, theme};

const BRIEF_LINES: usize = 24;
const BRIEF_OUTPUT_LINES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    /// Its start, or the end of a program's output.
    Brief,
    Whole,
    /// Whole, and with every byte in sight, since a person is about to vouch for it.
    Exact,
}

impl Extent {
    pub(super) fn max_lines(self) -> usize {
        if self == Self::Brief { BRIEF_LINES } else { usize::MAX }
    }
}

pub(crate) fn draw(view: &View, extent: Extent, width: usize) -> Vec<Row> {
    let max_lines = extent.max_lines();
    let (mut rows, left) = match view {
        View::Diff { title, hunks, .. } => {
            return [
                text::wrap(&diff::heading(title, hunks), width),
                diff::draw(hunks, extent, width),
            ]
            .concat();
        }
        View::Code { language, text } => code(language, text, max_lines, width),
        View::Text { text } | View::Markdown { text } | View::Terminal { text }
            if extent == Extent::Exact =>
        {
            code("", text, max_lines, width)
        }
        View::Terminal { text } if extent == Extent::Brief => {
            return output(text, BRIEF_OUTPUT_LINES, width);
        }
        View::Terminal { text } => return output(text, usize::MAX, width),
        View::Text { text } => first(text::paragraphs(text, theme::PLAIN, width), max_lines),
        View::Markdown { text } => {
            let rows = Stream::whole(text, theme::PLAIN, width);
            first(rows.iter().flat_map(|row| text::fold(row, width)).collect(), max_lines)
        }
        View::Table { columns, rows } => first(table(columns, rows).draw(width), max_lines),
        View::Checklist { tasks } => {
            first(tasks.iter().flat_map(|each| task(each, width)).collect(), max_lines)
        }
    };
    rows.extend((left > 0).then(|| text::left_out(left, width)));
    rows
}

/// The last lines that a program printed, as a terminal would have left them, without its colours.
pub(crate) fn output(printed: &str, max_lines: usize, width: usize) -> Vec<Row> {
    let mut lines: Vec<_> = printed.trim_end().lines().collect();
    let total = lines.len();
    // To say that one line is left out would take as much room as the line.
    if total.saturating_sub(1) > max_lines {
        lines.retain(|line| line.contains(char::is_alphanumeric));
        lines.drain(..lines.len().saturating_sub(max_lines));
    }
    let hidden = total - lines.len();
    let line = |line: &&str| {
        let latest = line.trim_end().rsplit('\r').next().unwrap_or_default();
        let row = text::row(&strip_str(latest).to_string(), theme::DIM);
        if max_lines == usize::MAX { text::fold(&row, width) } else { vec![text::clip(row, width)] }
    };
    let gap = (hidden > 0).then(|| text::left_out(hidden, width));
    gap.into_iter().chain(lines.iter().flat_map(line)).collect()
}

fn first(mut rows: Vec<Row>, count: usize) -> (Vec<Row>, usize) {
    let left = rows.len().saturating_sub(count);
    rows.truncate(count);
    (rows, left)
}

fn code(language: &str, code: &str, max_lines: usize, width: usize) -> (Vec<Row>, usize) {
    let (mut highlighter, mut lines) = (Highlighter::new(language), code.split_terminator('\n'));
    let shown = lines.by_ref().take(max_lines);
    (shown.flat_map(|line| text::fold(&highlighter.line(line), width)).collect(), lines.count())
}

/// Here a row cannot be picked, so its actions are shown as the commands to type.
fn table(columns: &[String], rows: &[clat_protocol::Row]) -> Table {
    let plain = |cell: &String| text::row(cell, theme::PLAIN);
    let has_actions = rows.iter().any(|row| !row.actions.is_empty());
    let record = |row: &clat_protocol::Row| {
        let commands: Vec<_> = row.actions.iter().map(|action| action.command.as_str()).collect();
        let commands = has_actions.then(|| text::row(&commands.join(", "), theme::ACCENT));
        row.cells.iter().map(plain).chain(commands).collect()
    };
    let header = columns.iter().map(plain).chain(has_actions.then(|| "Actions".into())).collect();
    Table {
        alignments: Vec::new(),
        records: [header].into_iter().chain(rows.iter().map(record)).collect(),
    }
}

fn task(task: &Task, width: usize) -> Vec<Row> {
    let (mark, mark_style, style) = match task.progress {
        Progress::Pending => ("○ ", theme::PLAIN, theme::PLAIN),
        Progress::InProgress => ("▸ ", theme::ACCENT, theme::BOLD),
        Progress::Completed => ("✓ ", theme::GOOD, theme::DIM),
    };
    text::marked(mark, mark_style, text::paragraphs(&task.text, style, width.saturating_sub(2)))
}
