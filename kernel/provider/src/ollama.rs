//! Ollama's own protocol, `/api/chat`. Unlike its OpenAI-compatible one, it takes a window, and
//! can be told to refuse what does not fit.

use clat_protocol::{Failure, Image, ReplayPart, Usage};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::chat::function_tool;
use crate::exchange::Decoder;
use crate::history::{Exchange, Piece, well_formed};
use crate::json::{Object, object};
use crate::reply::{Assembly, CallPiece, check};
use crate::{Model, Request, Route, sse};

pub(crate) fn body<'a>(route: &'a Route, request: &'a Request) -> Object<'a> {
    let mut messages = vec![object! { "role": "system", "content": &*request.instructions }];
    for exchange in well_formed(&request.conversation, &route.replay_origin()) {
        match exchange {
            Exchange::User { text, images } => messages.push(user(text, images, request)),
            Exchange::Assistant { pieces, reasoning } => {
                messages.extend(assistant(pieces, reasoning, request));
            }
        }
    }
    object! {
        "model": &*route.info().model,
        "stream": true,
        "truncate": false,
        "shift": false,
        "think": route.effort(request).map(|(_, effort)| effort),
        "options": object! {
            "num_ctx": route.info().context_tokens,
            "num_predict": request.max_output_tokens,
            "temperature": route.profile.temperature,
        },
        "tools": (!request.tools.is_empty()).then(|| Vec::from_iter(request.tools.iter().map(function_tool))),
        "messages": messages,
    }
}

fn user<'a>(text: Option<&'a str>, images: &[Image], request: &Request) -> Object<'a> {
    let encoded = || Value::from_iter(images.iter().map(|image| request.base64(image)));
    object! { "role": "user", "content": text.unwrap_or_default(), "images": (!images.is_empty()).then(encoded) }
}

/// The message, then the results of its calls.
fn assistant<'a>(pieces: Vec<Piece<'a>>, reasoning: &'a str, request: &Request) -> Vec<Object<'a>> {
    let (mut content, mut thinking) = (String::new(), None);
    let (mut calls, mut results, mut images) = (Vec::new(), Vec::new(), Vec::new());
    for piece in pieces {
        match piece {
            Piece::Opaque(_) => {}
            Piece::Reasoning { .. } => thinking = Some(reasoning),
            Piece::Text { text, .. } => content += text,
            Piece::Call(call) => {
                let function = object! { "name": call.name.clone(), "arguments": call.arguments };
                calls.push(object! { "id": call.id.clone(), "function": function });
                results.push(object! { "role": "tool", "tool_call_id": call.id, "tool_name": call.name, "content": call.result });
                images.extend_from_slice(call.images);
            }
        }
    }
    let has_calls = !calls.is_empty();
    let message = object! {
        "role": "assistant",
        "content": content,
        "thinking": thinking.filter(|_| has_calls),
        "tool_calls": has_calls.then_some(calls),
    };
    let shown = (!images.is_empty())
        .then(|| user(Some("The images of the results above:"), &images, request));
    [message].into_iter().chain(results).chain(shown).collect()
}

pub(crate) struct Lines;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    #[serde(borrow)]
    message: Message<'a>,
    done: Option<bool>,
    done_reason: String,
    prompt_eval_count: u64,
    eval_count: u64,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message<'a> {
    content: String,
    thinking: String,
    #[serde(borrow)]
    tool_calls: Vec<Call<'a>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(default)]
    id: String,
    #[serde(borrow)]
    function: Function<'a>,
}

#[derive(Deserialize)]
struct Function<'a> {
    name: String,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

impl Decoder for Lines {
    fn add(&mut self, json: &str, reply: &mut Assembly<'_>) -> Result<(), Failure> {
        let line: Line<'_> = serde_json::from_str(json).map_err(|_| sse::undecodable(json))?;
        check(&line.error)?;
        let is_done = line.done.ok_or_else(|| sse::undecodable(json))?;
        reply.start(&Value::Null);
        if reply.message.reasoning.is_empty() && !line.message.thinking.is_empty() {
            reply.parts.insert(0, ReplayPart::Reasoning { field: "thinking".into() });
        }
        reply.add_reasoning(line.message.thinking);
        reply.add_text(line.message.content);
        for Call { id, function } in &line.message.tool_calls {
            // Each call comes whole, and older servers give them all the index 0.
            let index = Some(reply.calls.len() as i64);
            let (name, arguments) = (&function.name, function.arguments);
            reply.add_call(CallPiece { index, id, name, arguments, ..Default::default() });
        }
        if is_done {
            let (input_tokens, output_tokens) = (line.prompt_eval_count, line.eval_count);
            reply.report_usage(Usage { input_tokens, output_tokens, ..Usage::default() });
            reply.report_finish(&line.done_reason)?;
            reply.is_over = true;
        }
        Ok(())
    }
}
