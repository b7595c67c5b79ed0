//! The requests that components make, beside the conversation.

use std::sync::Arc;

use clat_host::{Sample, Sampled};
use clat_journal::{Event, event};
use clat_protocol::{ContextUsage, Failure, FailureCode, FinishReason, StreamEvent};
use clat_provider::{Reply, Request};

use super::{Context, MAX_RESERVE, MIN_REPLY, estimate};
use crate::recorder::Record;

/// On top of an answer's own tokens, for a model that reasons first.
const REASONING_TOKENS: u64 = 8 << 10;

impl Context {
    pub(crate) async fn answer(&self, component: &str, sample: Sample) -> Result<Sampled, Failure> {
        let (info, window) = (self.model.info(), self.window());
        let wanted =
            sample.max_tokens.map(|tokens| tokens + info.reasoning.map_or(0, |_| REASONING_TOKENS));
        let max_output_tokens = wanted.into_iter().chain(info.max_output_tokens).min();
        let conversation = sample.conversation.into_iter().map(Arc::new).collect();
        let mut request = Request {
            instructions: sample.instructions.into(),
            conversation,
            max_output_tokens,
            ..Request::default()
        };
        let usage = self.usage_of(&request);
        if self.certain_window().is_some_and(|window| usage.input() + MIN_REPLY > window) {
            return Err(Failure::new(
                FailureCode::Overflow,
                "The request does not fit the model's window.",
            ));
        }

        let sink = |event| {
            if let StreamEvent::RetryScheduled { delay_ms, failure, .. } = event {
                self.session
                    .recorder
                    .notify(format!("{failure} Retrying in {} s.", delay_ms.div_ceil(1000)));
            }
        };
        let asked = self.ask(&mut request, usage, sample.timeout.is_none(), &sink);
        let late = |_| Failure::new(FailureCode::Timeout, "The model did not answer in time.");
        let reply = match sample.timeout {
            Some(timeout) => tokio::time::timeout(timeout, asked).await.map_err(late)?,
            None => asked.await,
        };
        let reply = reply.inspect_err(|failure| {
            failure
                .context_tokens
                .filter(|&stated| stated < window)
                .inspect(|&stated| self.remember_window(stated));
        })?;
        self.journal_usage(component, &reply);
        match reply.finish_reason {
            FinishReason::Refusal => {
                Err(Failure::new(FailureCode::InvalidRequest, "The model refused."))
            }
            reason => Ok(Sampled {
                model: info.model.clone(),
                text: reply.message.text,
                is_cut: reason == FinishReason::MaxTokens,
            }),
        }
    }

    pub(crate) fn journal_usage(&self, component: &str, reply: &Reply) {
        if let Some(usage) = reply.usage {
            let sampled = event::Sampled { package: component.into(), route: self.route(), usage };
            self.session.recorder.record(Record::default().entry(Event::Sampled(sampled)));
        }
    }

    pub(crate) fn tokens_of_text(&self, text: &str) -> u64 {
        self.scale().tokens(estimate::text(text))
    }

    /// For a request with a history of its own.
    pub(crate) fn usage_of(&self, request: &Request) -> ContextUsage {
        let history = request.conversation.iter().map(|item| estimate::item(item)).sum();
        let [instructions, tools, history] =
            [estimate::text(&request.instructions), estimate::tools(&request.tools), history]
                .map(|raw| self.scale().tokens(raw));
        let window = self.window();
        let reserve = (window / 10).min(request.max_output_tokens.unwrap_or(MAX_RESERVE));
        ContextUsage { instructions, tools, history, images: 0, reserve, window }
    }
}
