//! One model request: streamed to the frontends, and recorded.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use clat_journal::event::{self, AssistantChunk, Chunk};
use clat_journal::message::Message;
use clat_journal::{Event, Position, new_id};
use clat_protocol::{ReplyOutcome, RunEvent, StreamEvent};
use clat_provider::{Reply, Request};

use super::{Halt, Run};
use crate::recorder::Record;

/// Text that has been shown survives a crash after this long.
const SAVE_TEXT_EVERY: Duration = Duration::from_millis(200);

pub(super) async fn request(run: &Run, at: Position) -> Result<Reply, Halt> {
    let Run { kernel, session, .. } = run;
    let (provider, model) = (kernel.model.provider().into(), kernel.model.name().into());
    session.announce(RunEvent::ModelRequested { turn: at.step, provider, model });
    let request = Request {
        instructions: Arc::clone(&kernel.instructions),
        tools: Arc::clone(&kernel.tools),
        conversation: session.state().conversation(),
    };

    let stream = Stream { run, at, retry_id: new_id(), unsaved: Mutex::default() };
    let sink = |event| stream.relay(event);
    let reply = tokio::select! {
        biased;
        () = run.cancel.cancelled() => {
            session.record(stream.take_unsaved().unwrap_or_default());
            return Err(Halt::Cancelled);
        }
        reply = clat_provider::ask(&*kernel.model, &request, &sink) => reply,
        halt = stream.keep_saving() => return Err(halt),
    };
    let reply = reply.map_err(|failure| Halt::Failed((&failure).into()))?;
    session.record(stream.record_of(&reply));
    Ok(reply)
}

struct Stream<'a> {
    run: &'a Run,
    at: Position,
    retry_id: String,
    unsaved: Mutex<String>,
}

impl Stream<'_> {
    fn relay(&self, event: StreamEvent) {
        let (at, retry_id) = (self.at, || self.retry_id.clone());
        let mut record = Record::default();
        match &event {
            StreamEvent::TextDelta { delta } | StreamEvent::RefusalDelta { delta } => {
                self.unsaved().push_str(delta);
            }
            StreamEvent::RetryScheduled { retry, max_retries, delay_ms, failure } => {
                self.unsaved().clear();
                record = record.entry(Event::Retry(event::Retry {
                    retry_id: retry_id(),
                    at,
                    provider: self.run.kernel.model.provider().into(),
                    mode: "normal".into(),
                    policy_key: "clat".into(),
                    retry: *retry,
                    max_retries: Some(*max_retries),
                    delay_ms: (*delay_ms).into(),
                    failure: failure.into(),
                }));
            }
            &StreamEvent::RetryStarted { retry } => {
                let started = event::RetryStarted { retry_id: retry_id(), at, retry };
                record = record.entry(Event::RetryStarted(started));
            }
            _ => {}
        }
        self.run.session.record(record.event(RunEvent::ModelStream { turn: at.step, event }));
    }

    /// Returns only if saving fails.
    async fn keep_saving(&self) -> Halt {
        loop {
            tokio::time::sleep(SAVE_TEXT_EVERY).await;
            let saved = match self.take_unsaved() {
                Some(text) => self.run.session.commit(text).await,
                None => self.run.session.health(),
            };
            if let Err(error) = saved {
                return error.into();
            }
        }
    }

    fn take_unsaved(&self) -> Option<Record> {
        let text = Some(std::mem::take(&mut *self.unsaved())).filter(|text| !text.is_empty())?;
        let chunk = AssistantChunk { at: self.at, chunk: Chunk::TextDelta { index: 0, text } };
        Some(Record::default().entry(Event::AssistantChunk(chunk)))
    }

    fn record_of(&self, reply: &Reply) -> Record {
        let kernel = &self.run.kernel;
        let entry = |message| {
            Event::AssistantMessage(event::AssistantMessage {
                at: self.at,
                message: Message::assistant(message, kernel.model.provider(), kernel.model.name()),
                usage: reply.usage.map(Into::into),
                interrupted: false,
            })
        };
        let mut saved = reply.message.clone();
        for call in &mut saved.calls {
            call.arguments = super::calls::saved_arguments(self.run, call);
        }
        let outcome =
            ReplyOutcome { has_text: !saved.text.is_empty(), tool_calls: saved.calls.len() };
        let finish_reason = reply.finish_reason.clone();
        (Record::default().private_entry(entry(&saved), entry(&reply.message)))
            .event(RunEvent::ModelResponded { turn: self.at.step, outcome, finish_reason })
    }

    fn unsaved(&self) -> MutexGuard<'_, String> {
        self.unsaved.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
