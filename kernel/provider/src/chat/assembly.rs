//! Builds a reply from its chunks.

use clat_protocol::{
    AssistantMessage, Failure, FailureCode, FinishReason, StreamEvent, ToolSpec, Usage,
};
use serde_json::Value;

use super::calls::Calls;
use super::chunk::{self, CallDelta, Chunk, Delta};
use super::text::Pieces;
use crate::{Reply, Sink, fault, sse};

pub(super) struct Assembly<'a> {
    sink: Sink<'a>,
    started: bool,
    message: AssistantMessage,
    text: Pieces,
    reasoning: Pieces,
    calls: Calls<'a>,
    refused: bool,
    finish_reason: Option<FinishReason>,
    usage: Option<Usage>,
}

impl<'a> Assembly<'a> {
    pub(super) fn new(tools: &'a [ToolSpec], sink: Sink<'a>) -> Self {
        Self {
            sink,
            started: false,
            message: AssistantMessage::default(),
            text: Pieces::default(),
            reasoning: Pieces::default(),
            calls: Calls::new(tools, sink),
            refused: false,
            finish_reason: None,
            usage: None,
        }
    }

    /// Whether the server has said that the reply is over. Usage may still follow.
    pub(super) fn has_finished(&self) -> bool {
        self.finish_reason.is_some()
    }

    pub(super) fn add(&mut self, json: &str) -> Result<(), Failure> {
        let chunk: Chunk<'_> = serde_json::from_str(json).map_err(|_| sse::undecodable(json))?;
        if chunk.choices.is_none() && chunk.message.as_str().is_some_and(|text| !text.is_empty()) {
            return Err(fault::from_stream(&serde_json::from_str(json).unwrap_or_default()));
        }
        check(&chunk.error)?;
        if !std::mem::replace(&mut self.started, true) {
            let response_id = chunk.id.as_str().map(Into::into);
            (self.sink)(StreamEvent::ResponseStarted { response_id });
        }
        self.usage = chunk::usage(&chunk.usage).or(self.usage);
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        check(&choice.error)?;
        self.usage = chunk::usage(&choice.usage).or(self.usage);
        let is_whole_reply = choice.delta.is_none() && choice.message.is_some();
        choice.delta.into_iter().for_each(|delta| self.add_delta(delta));
        // A whole message repeats the deltas, so only what they did not bring is taken.
        if let Some(mut whole) = choice.message {
            if !self.message.text.is_empty() {
                (whole.content, whole.refusal) = (None, None);
            }
            if !self.message.reasoning.is_empty() {
                (whole.reasoning, whole.reasoning_content) = (None, None);
            }
            if !self.calls.is_empty() {
                (whole.tool_calls, whole.function_call) = (None, None);
            }
            self.add_delta(whole);
        }
        if is_whole_reply {
            self.finish_reason = Some(FinishReason::Completed);
        }
        if let Some(label) = choice.finish_reason.filter(|label| !matches!(&**label, "" | "null")) {
            self.finish_reason = Some(finish_reason(label)?);
        }
        Ok(())
    }

    fn add_delta(&mut self, delta: Delta<'_>) {
        let thought = [delta.reasoning_content, delta.reasoning].into_iter().flatten();
        let mut thought = thought.map(|piece| self.reasoning.decode(piece));
        if let Some(delta) = thought.find(|text| !text.is_empty()) {
            self.message.reasoning.push_str(&delta);
            (self.sink)(StreamEvent::ReasoningDelta { delta });
        }
        let text = delta.content.map(|piece| self.text.decode(piece));
        if let Some(delta) = text.filter(|text| !text.is_empty()) {
            self.message.text.push_str(&delta);
            (self.sink)(StreamEvent::TextDelta { delta });
        }
        if let Some(delta) = delta.refusal.filter(|text| !text.is_empty()) {
            self.refused = true;
            self.message.text.push_str(&delta);
            (self.sink)(StreamEvent::RefusalDelta { delta });
        }
        let older_form = delta
            .function_call
            .map(|function| CallDelta { function: Some(function), ..Default::default() });
        for call in delta.tool_calls.into_iter().flatten().chain(older_form) {
            self.calls.add(call);
        }
    }

    pub(super) fn finish(mut self) -> Reply {
        let at_limit = self.finish_reason == Some(FinishReason::MaxTokens);
        let broken_calls;
        (self.message.calls, broken_calls) = self.calls.finish(at_limit);
        // Labels are often wrong about tool calls; the calls themselves decide.
        let finish_reason = match self.finish_reason {
            Some(FinishReason::MaxTokens) => FinishReason::MaxTokens,
            _ if !self.message.calls.is_empty() => FinishReason::ToolCalls,
            _ if self.refused => FinishReason::Refusal,
            None | Some(FinishReason::ToolCalls) => FinishReason::Completed,
            Some(other) => other,
        };
        self.usage.into_iter().for_each(|usage| (self.sink)(StreamEvent::Usage(usage)));
        (self.sink)(StreamEvent::ResponseCompleted { finish_reason: finish_reason.clone() });
        Reply { message: self.message, broken_calls, finish_reason, usage: self.usage }
    }
}

/// Fails unless `error` is one of the ways of saying that there is none.
fn check(error: &Value) -> Result<(), Failure> {
    let says_something = |value: &Value| match value {
        Value::String(text) => !text.is_empty(),
        Value::Number(number) => number.as_u64() != Some(0),
        other => other.is_object(),
    };
    let is_error = error
        .as_object()
        .map_or_else(|| says_something(error), |fields| fields.values().any(says_something));
    if is_error { Err(fault::from_stream(error)) } else { Ok(()) }
}

fn finish_reason(label: String) -> Result<FinishReason, Failure> {
    let lower = label.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    Ok(match () {
        () if has(&[
            "error",
            "abort",
            "timeout",
            "malformed",
            "insufficient",
            "cancel",
            "fail",
        ]) =>
        {
            let message = format!("The model server broke off the reply ({label}).");
            return Err(Failure::new(FailureCode::Server, message));
        }
        () if has(&["length", "max_", "context"]) => FinishReason::MaxTokens,
        () if has(&["filter", "refusal", "safety", "sensitive", "prohibited", "recitation"]) => {
            FinishReason::Refusal
        }
        () if has(&["tool", "function"]) => FinishReason::ToolCalls,
        () if has(&["stop", "end_turn", "eos"]) => FinishReason::Completed,
        () => FinishReason::Unknown(label),
    })
}
