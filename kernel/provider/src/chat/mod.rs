//! Streaming chat completions, as OpenAI defined it and others approximate it.

mod chunk;
mod request;
#[cfg(test)]
mod tests;

use clat_protocol::{Failure, FinishReason, ReplayPart};
use serde_json::Value;

use self::chunk::{CallDelta, Chunk, Delta};
pub(crate) use self::request::{body, function_tool};
use crate::exchange::Decoder;
use crate::reply::{Assembly, CallPiece, Pieces, check, openai_usage};
use crate::reply::{Fields, fields};
use crate::window::LocalServer;
use crate::{fault, sse};

#[derive(Default)]
pub(crate) struct Chunks {
    text: Pieces,
    reasoning: Pieces,
}

impl Decoder for Chunks {
    fn add(&mut self, json: &str, reply: &mut Assembly<'_>) -> Result<(), Failure> {
        let chunk: Chunk<'_> = serde_json::from_str(json).map_err(|_| sse::undecodable(json))?;
        if chunk.choices.is_none() && chunk.message.as_str().is_some_and(|text| !text.is_empty()) {
            return Err(fault::from_stream(&serde_json::from_str(json).unwrap_or_default()));
        }
        check(&chunk.error)?;
        reply.start(&chunk.id);
        if chunk.system_fingerprint == "fp_ollama" {
            reply.local_server = Some(LocalServer::Ollama);
        }
        reply.report_usage(openai_usage(&chunk.usage));
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        check(&choice.error)?;
        reply.report_usage(openai_usage(&choice.usage));
        let is_whole_reply = choice.delta.is_none() && choice.message.is_some();
        choice.delta.into_iter().for_each(|delta| self.add_delta(delta, reply));
        // A whole message repeats the deltas, so only what they did not bring is taken.
        if let Some(mut whole) = choice.message {
            if !reply.message.text.is_empty() {
                (whole.content, whole.refusal) = (None, None);
            }
            if !reply.message.reasoning.is_empty() {
                (whole.reasoning, whole.reasoning_content, whole.reasoning_details) =
                    Default::default();
            }
            if reply.calls.len() > 0 {
                (whole.tool_calls, whole.function_call) = (None, None);
            }
            self.add_delta(whole, reply);
        }
        if is_whole_reply {
            reply.finish_reason = Some(FinishReason::Completed);
        }
        reply.report_finish(&choice.finish_reason.unwrap_or_default())
    }
}

impl Chunks {
    fn add_delta(&mut self, delta: Delta<'_>, reply: &mut Assembly<'_>) {
        let thoughts =
            [("reasoning_content", delta.reasoning_content), ("reasoning", delta.reasoning)];
        let mut thoughts = thoughts
            .into_iter()
            .filter_map(|(field, piece)| Some((field, self.reasoning.decode(piece?))));
        if let Some((field, thought)) = thoughts.find(|(_, text)| !text.is_empty()) {
            if reply.message.reasoning.is_empty() {
                reply.parts.insert(0, ReplayPart::Reasoning { field: field.into() });
            }
            reply.add_reasoning(thought);
        }
        if let Value::Array(details) = delta.reasoning_details {
            details
                .into_iter()
                .for_each(|detail| add_detail(message_field(reply, "reasoning_details"), detail));
        }
        if delta.extra_content.is_object() {
            *message_field(reply, "extra_content") = delta.extra_content;
        }
        reply.add_text(delta.content.map(|piece| self.text.decode(piece)).unwrap_or_default());
        reply.add_refusal(delta.refusal.unwrap_or_default());

        let older_form = (delta.function_call)
            .map(|function| CallDelta { function: Some(function), ..Default::default() });
        for call in delta.tool_calls.into_iter().flatten().chain(older_form) {
            let function = call.function.unwrap_or_default();
            let id = match call.id {
                Value::String(id) => id,
                Value::Number(number) => number.to_string(),
                _ => String::new(),
            };
            reply.add_call(CallPiece {
                index: call.index,
                id: &id,
                name: function.name.as_deref().unwrap_or_default(),
                arguments: function.arguments,
                extra: fields! { "extra_content": call.extra_content },
            });
        }
    }
}

/// One of the fields that go back on the message itself.
fn message_field<'a>(reply: &'a mut Assembly<'_>, name: &str) -> &'a mut Value {
    if !reply.parts.iter().any(|part| matches!(part, ReplayPart::Opaque { .. })) {
        reply.parts.insert(0, ReplayPart::Opaque { block: Fields::new().into() });
    }
    let field = reply.parts.iter_mut().find_map(|part| match part {
        ReplayPart::Opaque { block } => Some(&mut block[name]),
        _ => None,
    });
    field.expect("it was inserted above")
}

/// A block's text comes in pieces and its signature after them, but it must go back whole.
fn add_detail(details: &mut Value, detail: Value) {
    let mut all = if let Value::Array(all) = details.take() { all } else { Vec::new() };
    let continues = |last: &&mut Value| {
        let is_signed = last["signature"].as_str().is_some_and(|signature| !signature.is_empty());
        last["type"] == detail["type"]
            && last["index"] == detail["index"]
            && !is_signed
            && last["data"].is_null()
    };
    match (all.last_mut().filter(continues), detail) {
        (Some(Value::Object(last)), Value::Object(detail)) => {
            for (name, value) in detail.into_iter().filter(|(_, value)| !value.is_null()) {
                match (last.get_mut(&name), value) {
                    (Some(Value::String(text)), Value::String(more))
                        if name == "text" || name == "summary" =>
                    {
                        text.push_str(&more);
                    }
                    (_, value) => _ = last.insert(name, value),
                }
            }
        }
        (_, detail) => all.push(detail),
    }
    *details = all.into();
}
