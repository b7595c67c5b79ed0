//! Status and tool activity on standard error.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};

use clat_protocol::{
    ContentBlock, Decision, RunEvent, StreamEvent, ToolResult, View, grouped, printable,
};

const MAX_HEADLINE_CHARS: usize = 100;
const MAX_DIFF_LINES: usize = 24;
const MAX_OUTPUT_LINES: usize = 6;
const MAX_LIVE_LINES: usize = 40;

#[derive(Default)]
pub(crate) struct Activity {
    session_id: String,
    /// The headlines of the calls under way, by id.
    calls: HashMap<String, String>,
    /// The call whose headline is the last thing on screen.
    latest_call: String,
    /// The person has just read this call's preview.
    previewed: String,
    /// What a running command has printed since its last whole line.
    partial_line: String,
    live_lines: usize,
    /// What to suggest when an approval is unavailable, until it has been said.
    remedy: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub(crate) enum Style {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

impl Activity {
    pub(crate) fn new(assume_yes: bool) -> Self {
        let remedy = if assume_yes {
            "--yes does not cover secret files, protected paths, private addresses, a hook's question or a hook that is not yet approved. Run from a terminal to be asked."
        } else {
            "There is no terminal to ask on. Pass --yes. For work inside the project, --mode workspace-write is enough. Neither covers a secret file or an ask rule."
        };
        Self { remedy: Some(remedy), ..Self::default() }
    }

    pub(crate) fn show(&mut self, event: &RunEvent) {
        match event {
            RunEvent::RunStarted { session_id, content_blocks, .. } => {
                self.session_id.clone_from(session_id);
                for image in content_blocks.iter().filter_map(ContentBlock::image) {
                    styled(Style::Dim, &format!("Attached {image}"));
                }
            }
            RunEvent::ContextPruned { results } => {
                styled(Style::Dim, &format!("Old results shortened to make room: {results}"));
            }
            RunEvent::CompactionStarted { tokens } => {
                styled(Style::Bold, &format!("● Compacting about {} tokens", grouped(*tokens)));
            }
            RunEvent::CompactionFinished { tokens_after, .. } => {
                styled(Style::Dim, &format!("  └ {} tokens now", grouped(*tokens_after)));
            }
            RunEvent::CompactionFailed { message } => styled(Style::Red, &format!("  └ {message}")),
            RunEvent::ModelStream {
                event: StreamEvent::RetryScheduled { retry, delay_ms, failure, .. },
                ..
            } => {
                let words = match delay_ms.div_ceil(1000) {
                    0 => failure.to_string(),
                    seconds => format!("{failure} Retry {retry} in {seconds} s."),
                };
                styled(Style::Yellow, &words);
            }
            RunEvent::ToolRequested { call, caption } => {
                let headline = format!("● {}", caption.in_progress());
                self.calls.insert(call.id.clone(), shortened(&headline, MAX_HEADLINE_CHARS));
                // The others of a group that runs together are introduced as they finish.
                if self.calls.len() == 1 {
                    self.show_headline(&call.id);
                }
            }
            RunEvent::ApprovalRequested { request } => self.previewed.clone_from(&request.call_id),
            RunEvent::PermissionChecked {
                decision: Decision::Unavailable(reason),
                is_connection: true,
                ..
            } => {
                let remedy = "A `connect` rule in rules.toml allows that, and --yes does not.";
                styled(
                    Style::Yellow,
                    &format!("  Nobody can be asked to let it {reason}. {remedy}"),
                );
            }
            RunEvent::PermissionChecked { decision: Decision::Unavailable(_), .. } => {
                self.remedy.take().inspect(|remedy| styled(Style::Yellow, &format!("  {remedy}")));
            }
            RunEvent::Remark { message } => styled(Style::Dim, message),
            RunEvent::ViewShown { view } if !matches!(view, View::Markdown { .. }) => {
                draw(view, Some(MAX_DIFF_LINES))
            }
            RunEvent::ToolOutput { text, .. } => self.show_live(text),
            RunEvent::ToolFinished { result } => self.finish(result),
            RunEvent::RunCompleted { usage, .. }
            | RunEvent::RunCancelled { usage, .. }
            | RunEvent::RunFailed { usage, .. } => {
                let tokens =
                    if usage.total() == 0 { String::new() } else { format!(" · {usage}") };
                styled(Style::Dim, &format!("{}{tokens}", self.session_id));
            }
            _ => {}
        }
    }

    fn show_headline(&mut self, call_id: &str) {
        if self.latest_call != call_id {
            self.calls.get(call_id).inspect(|headline| styled(Style::Bold, headline));
            self.latest_call = call_id.into();
        }
    }

    /// Shows the first lines as they come. The last ones follow with the result.
    fn show_live(&mut self, text: &str) {
        for piece in text.split_inclusive('\n') {
            if self.live_lines == MAX_LIVE_LINES {
                return;
            }
            self.partial_line = shortened(&(std::mem::take(&mut self.partial_line) + piece), 1000);
            if piece.ends_with('\n') {
                output_line(&std::mem::take(&mut self.partial_line));
                self.live_lines += 1;
            }
        }
    }

    fn finish(&mut self, result: &ToolResult) {
        self.show_headline(&result.call_id);
        self.calls.remove(&result.call_id);
        self.latest_call.clear();
        for view in &result.views {
            match view {
                View::Diff { .. } if self.previewed == result.call_id => {}
                View::Terminal { text } => {
                    let lines: Vec<_> = text.trim_end().lines().skip(self.live_lines).collect();
                    let hidden = lines.len().saturating_sub(MAX_OUTPUT_LINES);
                    if hidden > 0 {
                        styled(Style::Dim, "  │ …");
                    }
                    lines[hidden..].iter().for_each(|line| output_line(line));
                }
                view => draw(view, Some(MAX_DIFF_LINES)),
            }
        }
        (self.partial_line, self.live_lines) = (String::new(), 0);
        let style = if result.has_failed() { Style::Red } else { Style::Dim };
        styled(style, &format!("  └ {}", result.summary));
    }
}

/// Of a line that redraws itself, as a progress bar does, the last state.
fn output_line(line: &str) {
    let last = line.trim_end().rsplit('\r').next().unwrap_or_default();
    styled(Style::Dim, &format!("  │ {}", shortened(last, 200)));
}

/// Draws a view, whole unless a number of lines is given.
pub(crate) fn draw(view: &View, max_lines: Option<usize>) {
    let (text, is_diff) = match view {
        View::Diff { title, hunks, .. } => {
            styled(Style::Plain, &format!("  │ {}", title.replace('\n', "\\n")));
            (hunks, true)
        }
        View::Text { text }
        | View::Markdown { text }
        | View::Code { text, .. }
        | View::Terminal { text } => (text, false),
        _ => return,
    };
    // Split on LF alone, so that a CR is seen and not swallowed.
    let lines: Vec<_> = text.split_terminator('\n').collect();
    for line in lines.iter().take(max_lines.unwrap_or(usize::MAX)) {
        let style = match line.chars().next().filter(|_| is_diff) {
            Some('+') => Style::Green,
            Some('-') => Style::Red,
            Some('@' | '\\') => Style::Dim,
            _ => Style::Plain,
        };
        let line = if max_lines.is_some() {
            shortened(line.trim_end_matches('\r'), 200)
        } else {
            (*line).into()
        };
        styled(style, &format!("  │ {line}"));
    }
    if let Some(hidden @ 1..) = max_lines.map(|max| lines.len().saturating_sub(max)) {
        styled(Style::Dim, &format!("  │ … {hidden} more"));
    }
}

fn shortened(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

pub(crate) fn line(text: &str) {
    styled(Style::Plain, text);
}

pub(crate) fn styled(style: Style, text: &str) {
    write(style, text, "\n");
}

/// Every byte for standard error passes here, and is made harmless.
pub(crate) fn write(style: Style, text: &str, end: &str) {
    let is_set = |name, test: fn(&str) -> bool| std::env::var(name).is_ok_and(|value| test(&value));
    let plain = matches!(style, Style::Plain)
        || !io::stderr().is_terminal()
        || is_set("NO_COLOR", |value| !value.is_empty())
        || is_set("TERM", |value| value == "dumb");
    let text = printable(text);
    let text = if plain { text + end } else { format!("\x1b[{}m{text}\x1b[0m{end}", style as u8) };
    // With nowhere to report to, the run is still worth finishing.
    let _ = io::stderr().write_all(text.as_bytes());
}
