//! The loop: model, tools, model, until there is an answer.

use std::sync::Arc;

use clat_journal::event::{self, Header, HeaderReason, RequestHeader};
use clat_journal::message::{Message, Source};
use clat_journal::{Event, Position};
use clat_protocol::{FinishReason, RunEvent, Usage};

use super::repetition::{Progress, Repetition};
use super::{Halt, Run, calls, reply};
use crate::Error;
use crate::recorder::Record;

pub(super) struct Turn<'a> {
    run: &'a Arc<Run>,
    at: Position,
    repetition: Repetition,
    pub(super) requests: u32,
    pub(super) usage: Usage,
}

impl<'a> Turn<'a> {
    pub(super) fn new(run: &'a Arc<Run>) -> Self {
        let at = Position { turn: run.session.state().summary.position.turn + 1, step: 1 };
        Self { run, at, repetition: Repetition::default(), requests: 0, usage: Usage::default() }
    }

    /// Makes the prompt durable, before any model hears of it.
    pub(super) async fn admit(&self, prompt: &str) -> Result<(), Error> {
        let Run { kernel, session, .. } = &**self.run;
        let mut record = Record::default()
            .entry(Event::TurnStart(event::TurnStart { turn: self.at.turn }))
            .entry(Event::StepStart(self.at))
            .entry(Event::UserMessage(Message::user(prompt, Source::User {})))
            .event(RunEvent::RunStarted {
                project: kernel.project.clone(),
                prompt: prompt.into(),
                session_id: session.header.id.clone(),
            });
        record = self.new_header().into_iter().fold(record, Record::entry);
        for message in [kernel.root.take_notices(), session.take_repairs()].concat() {
            record = record.event(RunEvent::Notice { message });
        }
        session.commit(record).await
    }

    /// Returns the answer. The last step and the turn are left for the run to close.
    pub(super) async fn drive(&mut self) -> Result<String, Halt> {
        loop {
            self.requests += 1;
            let reply = reply::request(self.run, self.at).await?;
            self.usage += reply.usage.unwrap_or_default();

            let mut warning = None;
            if reply.message.calls.is_empty() {
                if self.run.steering.seal_if_empty() {
                    return self.conclude(reply);
                }
            } else {
                let results = calls::run_all(self.run, self.at, &reply).await?;
                match self.repetition.observe(&reply.message.calls, &results) {
                    Progress::Fine => {}
                    Progress::Warn(text) => warning = Some(text),
                    Progress::Stop(message) => return Err(Halt::failed("REPETITION", message)),
                }
            }
            self.next_step(warning).await?;
        }
    }

    fn conclude(&self, reply: clat_provider::Reply) -> Result<String, Halt> {
        let notice = match reply.finish_reason {
            FinishReason::MaxTokens => return Err(Halt::OutputLimit),
            FinishReason::Refusal => "The model refused to go on.",
            _ if reply.message.text.trim().is_empty() => "The model ended its turn with no text.",
            _ => return Ok(reply.message.text),
        };
        self.run.session.announce(RunEvent::Notice { message: notice.into() });
        Ok(reply.message.text)
    }

    async fn next_step(&mut self, warning: Option<&str>) -> Result<(), Halt> {
        if self.run.cancel.is_cancelled() {
            return Err(Halt::Cancelled);
        }
        let mut record = Record::default().entry(Event::StepEnd(self.at));
        self.at.step += 1;
        record = record.entry(Event::StepStart(self.at));
        if let Some(warning) = warning {
            let source = Source::Plugin { plugin: "clat".into() };
            let message = "The model is repeating itself, and has been told so.".into();
            record = (record.entry(Event::UserMessage(Message::user(warning, source))))
                .event(RunEvent::Notice { message });
        }

        let steering = self.run.steering.take();
        if steering.is_empty() {
            self.run.session.record(record);
            return Ok(());
        }
        self.repetition = Repetition::default();
        for text in steering {
            record = (record.entry(Event::UserMessage(Message::user(&text, Source::User {}))))
                .event(RunEvent::SteeringApplied { text });
        }
        Ok(self.run.session.commit(record).await?)
    }

    /// The request's fixed part, unless the journal has it already.
    fn new_header(&self) -> Option<Event> {
        let kernel = &self.run.kernel;
        let header = Header {
            config: event::Route {
                provider: kernel.model.provider().into(),
                model: kernel.model.name().into(),
            },
            system: kernel.instructions.to_string(),
            tools: kernel.tools.to_vec(),
        };
        let reason = match &self.run.session.state().header {
            None => HeaderReason::Initial,
            Some(latest) if *latest == header => return None,
            Some(_) => HeaderReason::Change,
        };
        Some(Event::RequestHeader(RequestHeader { header, reason }))
    }
}
