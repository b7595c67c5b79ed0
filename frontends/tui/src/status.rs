//! The line above the composer that says what is going on, and the one below that says how things stand.

use std::time::Duration;

use clat_protocol::{Mode, Status, Tier};
use ratatui::text::Span;

use crate::draw::{Row, text, theme};

pub(crate) const SPIN: Duration = Duration::from_millis(120);
const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
/// From here on a compaction is near.
const CROWDED_PERCENT: u64 = 75;
const MAX_JOBS: usize = 3;

pub(crate) fn activity(what: &str, elapsed: Duration, hint: &str, width: usize) -> Row {
    let frame = SPINNER[(elapsed.as_millis() / SPIN.as_millis()) as usize % SPINNER.len()];
    let parts = [
        text::span(&format!("{frame} "), theme::ACCENT),
        text::span(what, theme::PLAIN),
        text::span(&format!(" · {}{hint}", duration(elapsed)), theme::DIM),
    ];
    text::clip(parts.into_iter().collect(), width)
}

/// On as many rows as it takes.
pub(crate) fn facts(status: &Status, last_run: Option<Duration>, width: usize) -> Vec<Row> {
    let dim = |words: &str| text::span(words, theme::DIM);
    let is_free = status.mode == Mode::FullAccess;
    let level = status.model.reasoning.map(|level| format!(" {level}")).unwrap_or_default();
    let percent = status.context.input() * 100 / status.context.window.max(1);
    let facts = [
        Some(text::span(&format!("{}{level}", status.model.model), theme::ACCENT)),
        Some(text::span(&status.mode.to_string(), if is_free { theme::BAD } else { theme::PLAIN })),
        status
            .session
            .worktree
            .as_ref()
            .map(|name| text::span(&format!("worktree {name}"), theme::PLAIN)),
        status.sandbox.map(|tier| match tier {
            Tier::None => text::span("no sandbox", theme::BAD),
            Tier::Namespaces | Tier::Seatbelt => dim("sandbox"),
            Tier::Landlock => text::span("partial sandbox", theme::PLAIN),
        }),
        (status.context.window > 0).then(|| {
            text::span(
                &format!("{percent}% context"),
                if percent < CROWDED_PERCENT { theme::DIM } else { theme::BOLD },
            )
        }),
        status.session.usage.brief().map(|spent| dim(&spent)),
        last_run.map(|time| dim(&format!("took {}", duration(time)))),
    ];
    let mut rows: Vec<Row> = Vec::new();
    let more_jobs = status
        .jobs
        .len()
        .checked_sub(MAX_JOBS + 1)
        .map(|more| format!("{} more in /jobs", more + 1));
    let jobs = status
        .jobs
        .iter()
        .take(MAX_JOBS)
        .chain(&more_jobs)
        .map(|job| text::span(job, theme::SHELL));
    for fact in
        facts.into_iter().flatten().chain(jobs).chain(status.items.iter().map(|item| dim(item)))
    {
        match rows.last_mut().filter(|row| row.width() + 3 + fact.width() <= width) {
            Some(row) => row.extend([dim(" · "), fact]),
            None => rows.push(vec![Span::raw("  "), fact].into()),
        }
    }
    rows
}

fn duration(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}
