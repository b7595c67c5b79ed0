//! One frame: the finished rows, then from the top the live ones, what is going on,
//! the standing views, the queued messages, the composer or a dialog, and the status.

use std::io;

use clat_protocol::one_line;
use tokio::time::Instant;

use super::Ui;
use crate::draw::view::{self, Extent};
use crate::draw::{Panel, Row, Size, text, theme};
use crate::status;
use crate::terminal::Terminal;
use crate::transcript::Voice;

const MAX_QUEUED_ROWS: usize = 4;

impl Ui {
    pub(super) fn draw(&mut self) -> io::Result<()> {
        let size = Terminal::size();
        if let Some(pager) = &mut self.pager {
            return self.terminal.draw_whole(&pager.draw(size, !self.dialogs.is_empty()), size);
        }
        if let Some(review) = &mut self.review {
            return self
                .terminal
                .draw_whole(&review.draw(size, &self.comments, !self.dialogs.is_empty()), size);
        }
        let finished = self.transcript.take_finished(size.width);
        let mut live = Panel::from(vec![Row::default()]);
        match self.dialogs.draw(Size { height: size.height.saturating_sub(1), ..size }) {
            Some(dialog) => live.append(dialog),
            None => live = self.conversation(size),
        }
        self.terminal.draw(&finished, &live, size)
    }

    fn conversation(&mut self, size: Size) -> Panel {
        let mut below = self.composer.draw(size, self.placeholder(size.width));
        // Only below the caret, where it does not matter how a narrower window wraps it.
        below.rows.push(text::row(&format!("┖{}", "─".repeat(size.width - 1)), theme::DIM));
        below.rows.extend(self.composer.draw_completions(size).unwrap_or_else(|| {
            let last_run = self.work.last_run.filter(|_| self.work.run.is_none());
            let facts =
                self.status.as_ref().map(|status| status::facts(status, last_run, size.width));
            facts.unwrap_or(vec![Row::default()])
        }));

        let mut rows = self.transcript.live(size.width);
        // The fewer rows are live, the less a shrinking window can push out of reach.
        rows.drain(..rows.len().saturating_sub(size.height / 2));
        for part in [self.activity(size.width), self.standing(size), self.queued(size.width)] {
            rows.extend((!part.is_empty()).then(Row::default));
            rows.extend(part);
        }
        rows.push(Row::default());
        let mut panel = Panel::from(rows);
        panel.append(below);
        panel
    }

    fn placeholder(&self, width: usize) -> &'static str {
        match self.work.run {
            Some(_) => "Type to steer the run",
            None if width < 60 || self.program != "clat" => "Ask anything, or /help",
            None => "Ask anything · / commands · @ files · ! shell",
        }
    }

    fn activity(&self, width: usize) -> Vec<Row> {
        let Some(since) = self.work.since() else { return Vec::new() };
        let wait = self
            .work
            .retry_at
            .map(|at| format!(" in {}s", (at - Instant::now()).as_secs_f32().ceil()));
        let what = match &self.work.phase {
            _ if self.work.is_cancelling => "Cancelling",
            _ if !self.dialogs.is_empty() => "A question waits until you pause",
            Some(phase) => &format!("{phase}{}", wait.unwrap_or_default()),
            None if self.transcript.has_calls() => "Running",
            None if self.transcript.voice() == Some(Voice::Reasoning) => "Thinking",
            None => "Working",
        };
        let hint = if self.has_unsent() { "" } else { " · Esc cancels" };
        vec![status::activity(what, since.elapsed(), hint, width)]
    }

    fn standing(&self, size: Size) -> Vec<Row> {
        let views = self.status.iter().flat_map(|status| &status.standing_views);
        let mut rows: Vec<_> = views
            .flat_map(|each| view::draw(each, Extent::Brief, size.width.saturating_sub(2)))
            .collect();
        let room = (size.height / 3).max(1);
        if rows.len() > room {
            let left = rows.split_off(room - 1).len();
            rows.push(text::row(&format!("… {left} more"), theme::DIM));
        }
        text::marked("  ", theme::PLAIN, rows)
    }

    fn queued(&self, width: usize) -> Vec<Row> {
        let steering =
            self.waiting().filter(|_| self.work.run.is_some()).map(|(_, text)| ("↳ ", text));
        let all: Vec<_> =
            steering.chain(self.held.iter().map(|draft| ("↳ Next: ", &*draft.text))).collect();
        let row = |(mark, typed): &(&str, &str)| {
            let words =
                if typed.trim().is_empty() { "[Image]".into() } else { one_line(typed, width) };
            text::clip(text::row(&format!("{mark}{words}"), theme::ASIDE), width)
        };
        let mut rows: Vec<_> =
            all[all.len().saturating_sub(MAX_QUEUED_ROWS)..].iter().map(row).collect();
        rows.extend(
            (!rows.is_empty()).then(|| text::row("  Esc takes the last one back", theme::DIM)),
        );
        rows
    }
}
