//! The session and its model, as components reach them.

use std::sync::Arc;

use clat_host::{Caller, Sample, Sampled, Services};
use clat_journal::Event;
use clat_journal::event::{self, TitleSource};
use clat_permission::{Intent, Policy};
use clat_protocol::{
    ContextUsage, Failure, FailureCode, FinishReason, HistoryEvent, Image, StreamEvent,
};
use clat_provider::Request;
use clat_storage::Picture;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};

use super::{Context, MAX_RESERVE, MIN_REPLY, estimate};
use crate::recorder::Record;
use crate::session::titled;

/// On top of an answer's own tokens, for a model that reasons first.
const REASONING_TOKENS: u64 = 8 << 10;

impl Context {
    /// For a slash command, a compaction or a hook.
    pub(crate) fn services_outside_calls(self: &Arc<Self>) -> Services {
        Services {
            fence: Arc::clone(&self.kernel.fence),
            processes: Arc::new(self.session.processes.scope()),
            caller: Arc::new(Unattended),
            session: self.clone(),
            cancel: self.cancel.clone(),
        }
    }

    async fn answer(&self, component: &str, sample: Sample) -> Result<Sampled, Failure> {
        let (info, window) = (self.model.info(), self.window());
        let raw = estimate::text(&sample.instructions)
            + sample.conversation.iter().map(estimate::item).sum::<u64>();
        let history = self.scale().tokens(raw);
        if self.certain_window().is_some_and(|window| history + MIN_REPLY > window) {
            return Err(Failure::new(
                FailureCode::Overflow,
                "The request does not fit the model's window.",
            ));
        }
        let wanted =
            sample.max_tokens.map(|tokens| tokens + info.reasoning.map_or(0, |_| REASONING_TOKENS));
        let max_output_tokens = wanted.into_iter().chain(info.max_output_tokens).min();
        let reserve = (window / 10).min(max_output_tokens.unwrap_or(MAX_RESERVE));
        let conversation = sample.conversation.into_iter().map(Arc::new).collect();
        let mut request = Request {
            instructions: sample.instructions.into(),
            conversation,
            max_output_tokens,
            ..Request::default()
        };

        let sink = |event| {
            if let StreamEvent::RetryScheduled { delay_ms, failure, .. } = event {
                self.session
                    .recorder
                    .notify(format!("{failure} Retrying in {} s.", delay_ms.div_ceil(1000)));
            }
        };
        let usage = ContextUsage { history, reserve, window, ..ContextUsage::default() };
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
        if let Some(usage) = reply.usage {
            let sampled = event::Sampled { package: component.into(), route: self.route(), usage };
            self.session.recorder.record(Record::default().entry(Event::Sampled(sampled)));
        }
        match reply.finish_reason {
            FinishReason::Refusal => {
                Err(Failure::new(FailureCode::InvalidRequest, "The model refused."))
            }
            reason => {
                Ok(Sampled { text: reply.message.text, is_cut: reason == FinishReason::MaxTokens })
            }
        }
    }
}

impl clat_host::Session for Context {
    fn value(&self, component: &str, key: &str) -> Option<String> {
        self.session.recorder.state().value(component, key).map(Into::into)
    }

    fn reply_id(&self) -> u64 {
        self.session.recorder.state().last_reply
    }

    fn title(&self) -> Option<String> {
        self.session.recorder.state().summary.title.clone()
    }

    fn set_title(&self, component: &str, title: &str) {
        self.session.recorder.record_from(|state| {
            let mut entries = state.transcript.entries().iter();
            match entries.find(|entry| matches!(entry.event, HistoryEvent::UserMessage { .. })) {
                Some(prompt) if !state.is_named_by_user => titled(
                    title,
                    TitleSource::Provider { provider: component.into() },
                    vec![prompt.seq],
                ),
                _ => Record::default(),
            }
        });
    }

    fn context_tokens(&self) -> u64 {
        self.window()
    }

    fn count_tokens(&self, text: &str) -> u64 {
        self.scale().tokens(estimate::text(text))
    }

    fn sample<'a>(
        &'a self,
        component: &'a str,
        sample: Sample,
    ) -> BoxFuture<'a, Result<Sampled, Failure>> {
        self.answer(component, sample).boxed()
    }

    fn admit_image(&self, name: &str, bytes: &[u8]) -> Result<Image, String> {
        let picture = Picture::from_bytes(name, bytes).map_err(|error| format!("{error}."))?;
        self.session
            .attachments
            .publish([&picture])
            .map_err(|error| format!("Failed: {error}."))?;
        self.welcome(&picture.image);
        Ok(picture.image)
    }

    fn image(&self, id: &str) -> Option<Image> {
        let image = self.session.recorder.state().images.get(id).cloned();
        image.inspect(|image| self.welcome(image))
    }
}

/// Grants nothing that would need an approval.
struct Unattended;

impl Caller for Unattended {
    fn authorize<'a>(&'a self, _: &'a [Intent]) -> BoxFuture<'a, Result<(), String>> {
        ready(Err("Only a tool's call can ask for an approval.".into())).boxed()
    }

    fn recorded(&self) -> BoxFuture<'_, Result<(), String>> {
        ready(Ok(())).boxed()
    }

    fn policy(&self) -> Policy {
        Policy::AlwaysAsk
    }

    fn show_output(&self, _: String) {}
}
