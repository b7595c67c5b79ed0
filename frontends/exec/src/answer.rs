//! The model's text on standard output.
//!
//! What has been written cannot be taken back when an attempt fails and is
//! retried. So text for a program is held back for a moment, and the part that a
//! retry only repeats is not written again.

use std::io::{self, IsTerminal};
use std::time::Duration;

use clat_protocol::{RunEvent, StreamEvent, printable};
use tokio::time::Instant;

use crate::output::write;

const HOLD: Duration = Duration::from_millis(500);

pub(crate) struct AnswerText {
    is_terminal: bool,
    /// Write a reply only when it is complete.
    whole_replies: bool,
    /// This attempt's text so far.
    reply: String,
    /// What has been written of this reply, perhaps by an earlier attempt.
    written: String,
    /// `written` is known to be the start of `reply`.
    in_step: bool,
    due: Option<Instant>,
}

impl AnswerText {
    pub(crate) fn new(whole_replies: bool) -> Self {
        let is_terminal = io::stdout().is_terminal();
        Self {
            is_terminal,
            whole_replies,
            reply: "".into(),
            written: "".into(),
            in_step: true,
            due: None,
        }
    }

    pub(crate) fn show(&mut self, event: &RunEvent) -> io::Result<()> {
        match event {
            RunEvent::ModelStream { event, .. } => match event {
                StreamEvent::TextDelta { delta } | StreamEvent::RefusalDelta { delta } => {
                    self.reply.push_str(delta);
                    match (self.whole_replies, self.is_terminal) {
                        (true, _) => {}
                        (_, true) => self.release(false)?,
                        _ => drop(self.due.get_or_insert_with(|| Instant::now() + HOLD)),
                    }
                }
                // On a terminal the notice of the retry comes between, so the text starts afresh.
                StreamEvent::RetryScheduled { .. } if self.is_terminal => self.end_reply()?,
                StreamEvent::RetryScheduled { .. } => {
                    (self.reply, self.in_step, self.due) = (String::new(), false, None);
                }
                _ => {}
            },
            RunEvent::ModelResponded { .. } | RunEvent::RunCancelled { .. } => {
                self.release(true)?;
                self.end_reply()?;
            }
            RunEvent::RunFailed { .. } => self.end_reply()?,
            _ => {}
        }
        Ok(())
    }

    pub(crate) async fn release_when_due(&mut self) -> io::Result<()> {
        match self.due {
            Some(due) => tokio::time::sleep_until(due).await,
            None => std::future::pending().await,
        }
        self.release(false)
    }

    fn release(&mut self, is_complete: bool) -> io::Result<()> {
        self.due = None;
        // Trailing whitespace waits for what follows it, so the output ends in one newline.
        let text = self.reply.trim_end();
        if !self.in_step && !text.starts_with(&self.written) {
            if text.is_empty() || (!is_complete && self.written.starts_with(text)) {
                return Ok(());
            }
            self.written.clear();
            write("\n")?;
        }
        self.in_step = true;
        let new = &text[self.written.len()..];
        self.written.push_str(new);
        if self.is_terminal { write(&printable(&new.replace("\r\n", "\n"))) } else { write(new) }
    }

    fn end_reply(&mut self) -> io::Result<()> {
        let written = std::mem::take(&mut self.written);
        (self.reply, self.in_step, self.due) = (String::new(), true, None);
        if written.is_empty() { Ok(()) } else { write("\n") }
    }
}
