//! What the session reports.

use std::io;
use std::time::Duration;

use clat_protocol::{ContentBlock, RunEvent, StreamEvent, grouped};
use tokio::time::Instant;

use super::Ui;
use crate::dialog::{Approval, FormDialog};
use crate::draw::text::counted;
use crate::transcript::{Cell, Tone, Voice};

impl Ui {
    pub(super) fn event(&mut self, event: RunEvent) -> io::Result<()> {
        match event {
            RunEvent::RunStarted { prompt, content_blocks, message_id, .. } => {
                (self.work.run, self.work.is_cancelling) = (Some(Instant::now()), false);
                self.show_prompt(&message_id, prompt, &content_blocks);
                self.refresh();
            }
            RunEvent::SteeringApplied { text, content_blocks, message_id } => {
                self.show_prompt(&message_id, text, &content_blocks);
            }
            RunEvent::QueueChanged { messages } => self.set_queue(messages),
            RunEvent::CommandFinished { text, views, .. } => self.show_outcome(text, views),
            RunEvent::ModelRequested { .. } => self.work.phase = None,
            RunEvent::ModelStream { event, .. } => self.stream_event(event),
            RunEvent::ModelResponded { .. } => {
                self.work.phase = None;
                self.transcript.end_reply();
            }
            RunEvent::ToolRequested { call, caption } => self.transcript.start_call(call, caption),
            RunEvent::ToolOutput { call_id, text } => self.transcript.add_output(&call_id, &text),
            RunEvent::ToolFinished { result } => {
                self.transcript.finish_call(result);
                self.refresh();
            }

            RunEvent::ApprovalRequested { request } => {
                self.dialogs.open(Approval::new(request), false);
                self.call_for_attention()?;
            }
            RunEvent::FormRequested { form } => {
                let was_asked_for = form.is_for_command || self.work.run.is_none();
                self.dialogs.open(FormDialog::new(form), was_asked_for);
                self.call_for_attention()?;
            }
            RunEvent::ApprovalResolved { id, .. } | RunEvent::FormResolved { id, .. } => {
                self.dialogs.resolve(&id)
            }

            RunEvent::Notice { message } => self.transcript.note(Tone::Warning, message),
            RunEvent::Remark { message } => self.transcript.note(Tone::Quiet, message),
            RunEvent::ViewShown { view } => self.transcript.add(Cell::Views(vec![view])),
            RunEvent::ContextPruned { results } => {
                let note = format!(
                    "Shortened {} for the model, to make room.",
                    counted(results, "old result")
                );
                self.transcript.note(Tone::Quiet, note);
            }
            RunEvent::CompactionStarted { tokens } => {
                self.work.phase =
                    Some(format!("Compacting {} tokens", clat_protocol::rounded(tokens)));
            }
            RunEvent::CompactionFinished { tokens_before, tokens_after } => {
                let [before, after] = [tokens_before, tokens_after].map(grouped);
                self.end_compaction(
                    Tone::Quiet,
                    format!("Compacted from about {before} tokens to {after}."),
                );
            }
            RunEvent::CompactionFailed { message } => self.end_compaction(Tone::Warning, message),
            RunEvent::SessionRenamed { .. }
            | RunEvent::ModelChanged { .. }
            | RunEvent::ModeChanged { .. } => {
                self.refresh();
            }

            RunEvent::RunCompleted { .. } => self.end_run(None)?,
            RunEvent::RunCancelled { .. } => {
                self.end_run(Some((Tone::Warning, "Cancelled.".into())))?
            }
            RunEvent::RunFailed { message, .. } => self.end_run(Some((Tone::Error, message)))?,
            _ => {}
        }
        Ok(())
    }

    fn stream_event(&mut self, event: StreamEvent) {
        match event {
            StreamEvent::TextDelta { delta } | StreamEvent::RefusalDelta { delta } => {
                self.transcript.add_delta(Voice::Answer, &delta);
            }
            StreamEvent::ReasoningDelta { delta } => {
                self.transcript.add_delta(Voice::Reasoning, &delta)
            }
            StreamEvent::ResponseStarted { .. } => self.work.phase = None,
            StreamEvent::ToolCallStarted { name, .. } => {
                self.work.phase =
                    Some(format!("Preparing {}", name.as_deref().unwrap_or("a call")));
            }
            StreamEvent::RetryScheduled { retry, delay_ms, failure, .. } => {
                let void =
                    if self.transcript.drop_reply() { " The reply above is void." } else { "" };
                self.transcript.note(Tone::Warning, format!("{failure}{void}"));
                self.work.phase = Some(format!("Retry {retry}"));
                self.work.retry_at = Instant::now().checked_add(Duration::from_millis(delay_ms));
            }
            StreamEvent::RetryStarted { .. } => self.work.retry_at = None,
            _ => {}
        }
    }

    fn show_prompt(&mut self, id: &str, text: String, blocks: &[ContentBlock]) {
        self.forget_message(id);
        self.transcript.add(Cell::prompt(text, blocks));
    }

    /// Between runs it was a command's, whose outcome says the same.
    fn end_compaction(&mut self, tone: Tone, note: String) {
        self.work.phase = None;
        if self.work.run.is_some() {
            self.transcript.note(tone, note);
        }
        self.refresh();
    }

    fn end_run(&mut self, trouble: Option<(Tone, String)>) -> io::Result<()> {
        self.transcript.end_run();
        self.work.last_run = self.work.run.take().map(|began| began.elapsed());
        (self.work.phase, self.work.retry_at) = (None, None);
        if let Some((tone, note)) = trouble {
            self.transcript.note(tone, note);
            self.restore_held();
        }
        self.refresh();
        let was_cancelled_here = std::mem::take(&mut self.work.is_cancelling);
        if was_cancelled_here || !self.held.is_empty() { Ok(()) } else { self.call_for_attention() }
    }
}
