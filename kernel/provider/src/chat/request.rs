//! The body of a chat request.

use std::borrow::Cow;

use clat_protocol::{Image, ToolSpec};
use serde_json::{Value, json};

use crate::history::{Exchange, Piece, unless_blank, well_formed};
use crate::json::{Json, Object, object};
use crate::presets::Preset;
use crate::{Model, Request, Route};

pub(crate) fn body<'a>(route: &'a Route, request: &'a Request) -> Object<'a> {
    let (model, preset) = (route.info().model.as_str(), route.preset);
    // The only system message: chat templates refuse a second, and the `developer` role.
    // Strict servers refuse a blank one.
    let system = |text: &'a str| object! { "role": "system", "content": text };
    let mut messages = Vec::from_iter(unless_blank(&request.instructions).map(system));
    for exchange in well_formed(&request.conversation, &route.replay_origin()) {
        match exchange {
            Exchange::User { text, images } => messages.push(user(text, images, request)),
            Exchange::Assistant { pieces, reasoning } => {
                messages.extend(assistant(pieces, reasoning, preset, request));
            }
        }
    }
    if request.session.is_some()
        && preset.marks_cache_for.iter().any(|start| model.starts_with(start))
    {
        if let Some(first) = messages.first_mut() {
            mark(first);
        }
        if let Some(last) = messages.last_mut() {
            mark(last);
        }
    }

    let tools: Vec<_> = request.tools.iter().map(function_tool).collect();
    let has_tools = !tools.is_empty();
    let output_field = preset.output_field.as_deref().unwrap_or("max_tokens");
    let mut body = object! {
        "model": model,
        "stream": true,
        "temperature": route.profile.temperature,
        "stream_options": json!({ "include_usage": true }),
        output_field: request.max_output_tokens,
        "parallel_tool_calls": route.profile.parallel_tool_calls.filter(|_| has_tools),
        "tools": has_tools.then_some(tools),
        "messages": messages,
    };
    body.extend(Object::of(has_tools.then_some(&preset.with_tools)));
    if let Some((_, effort)) = route.effort(request) {
        body.extend(Object::of(Some(&preset.thinking)));
        body.extend(match preset.nests_effort {
            true => object! { "reasoning": json!({ "effort": effort }) },
            false => object! { "reasoning_effort": effort },
        });
    }
    body
}

pub(crate) fn function_tool(tool: &ToolSpec) -> Object<'_> {
    let function = object! { "name": &*tool.name, "description": &*tool.description, "parameters": &tool.parameters };
    object! { "type": "function", "function": function }
}

fn user<'a>(text: Option<&'a str>, images: &[Image], request: &Request) -> Object<'a> {
    if images.is_empty() {
        return object! { "role": "user", "content": text };
    }
    let text = text.map(|text| object! { "type": "text", "text": text });
    let image = |image| object! { "type": "image_url", "image_url": object! { "url": request.data_url(image) } };
    object! { "role": "user", "content": Vec::from_iter(text.into_iter().chain(images.iter().map(image))) }
}

/// The message, then the results of its calls.
fn assistant<'a>(
    pieces: Vec<Piece<'a>>,
    reasoning: &'a str,
    preset: &'a Preset,
    request: &Request,
) -> Vec<Object<'a>> {
    let has_calls = pieces.iter().any(|piece| matches!(piece, Piece::Call(_)));
    let (mut content, mut message) =
        (None::<Cow<'a, str>>, object! { "role": "assistant", "content": Value::Null });
    let (mut calls, mut results, mut images) = (Vec::new(), Vec::new(), Vec::new());
    for piece in pieces {
        match piece {
            Piece::Opaque(block) => message.extend(Object::of(block.as_object())),
            // Thinking models want their reasoning back beside the calls that it led to.
            Piece::Reasoning { field } => {
                message.extend(object! { field: has_calls.then_some(reasoning) })
            }
            Piece::Text { text, .. } => *content.get_or_insert_default() += text,
            Piece::Call(call) => {
                let function =
                    object! { "name": call.name, "arguments": call.arguments.to_string() };
                let mut sent =
                    object! { "type": "function", "id": call.id.clone(), "function": function };
                sent.extend(Object::of(call.extra));
                calls.push(sent);
                results.push(
                    object! { "role": "tool", "tool_call_id": call.id, "content": call.result },
                );
                images.extend_from_slice(call.images);
            }
        }
    }
    // Gemini refuses a step whose first call has no signature, as those of another model have not.
    let is_signed = |part: &Object<'_>| part.get("extra_content").is_some();
    if let Some(first) = calls.first_mut().filter(|first| !is_signed(first) && !is_signed(&message))
    {
        first.extend(object! { "extra_content": preset.stand_in_signature.as_ref() });
    }
    message.extend(object! {
        "content": content,
        "reasoning_content": preset.wants_all_reasoning.then_some(reasoning),
        "tool_calls": has_calls.then_some(calls),
    });
    // A result can hold only text.
    let shown = (!images.is_empty())
        .then(|| user(Some("The images of the results above:"), &images, request));
    [message].into_iter().chain(results).chain(shown).collect()
}

fn mark(message: &mut Object<'_>) {
    let Some(content) = message.get_mut("content") else { return };
    if let Json::Text(text) = content {
        *content = vec![object! { "type": "text", "text": std::mem::take(text) }].into();
    }
    if let Json::List(parts) = content {
        parts.last_mut().into_iter().for_each(|last| {
            last.extend(object! { "cache_control": json!({ "type": "ephemeral" }) })
        });
    }
}
