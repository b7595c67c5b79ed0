//! The body of a Messages request.

use clat_protocol::{Image, Reasoning, ToolSpec};
use serde_json::json;

use crate::history::{AnsweredCall, Exchange, Piece, unless_blank, well_formed};
use crate::json::{Json, Object, object};
use crate::{Model, Request, Route};

/// The protocol has no default.
pub(crate) const DEFAULT_MAX_TOKENS: u64 = 32_000;
const MIN_THINKING_TOKENS: u64 = 1024;

pub(crate) fn body<'a>(route: &'a Route, request: &'a Request) -> Object<'a> {
    // A blank block is refused, and a sampling may have no instructions.
    let mut system = Vec::from_iter(unless_blank(&request.instructions).map(text_block));
    let mut turns = turns(route, request);
    if request.session.is_some() {
        // The server looks only a few blocks back for what it has cached, so the end
        // of the previous request is marked as well as the end of this one.
        let ends = turns.iter_mut().rev().filter(|(role, _)| *role == "user").take(2);
        for last in ends
            .map(|(_, blocks)| blocks)
            .chain([&mut system])
            .filter_map(|blocks| blocks.last_mut())
        {
            last.extend(object! { "cache_control": json!({ "type": "ephemeral" }) });
        }
    }
    let tool = |tool: &'a ToolSpec| object! { "name": &*tool.name, "description": &*tool.description, "input_schema": &tool.parameters, "eager_input_streaming": route.preset.streams_arguments.then_some(true) };
    let has_tools = !request.tools.is_empty();
    let is_serial = has_tools && route.profile.parallel_tool_calls == Some(false);
    let max_tokens = request.max_output_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
    let message =
        |(role, blocks): (&'a str, Vec<Object<'a>>)| object! { "role": role, "content": blocks };
    let mut body = object! {
        "model": &*route.info().model,
        "stream": true,
        "max_tokens": max_tokens,
        "system": (!system.is_empty()).then_some(system),
        "tools": has_tools.then(|| Vec::from_iter(request.tools.iter().map(tool))),
        "tool_choice": is_serial.then(|| json!({ "type": "auto", "disable_parallel_tool_use": true })),
        "messages": Vec::from_iter(turns.into_iter().map(message)),
    };
    // A model that thinks takes no temperature.
    let plain = || object! { "temperature": route.profile.temperature };
    body.extend(thinking(route, request, max_tokens).unwrap_or_else(plain));
    body
}

fn thinking(route: &Route, request: &Request, max_tokens: u64) -> Option<Object<'static>> {
    let (level, effort) = route.effort(request)?;
    let entry = route.preset.entry(&route.info().model);
    if !entry.is_some_and(|entry| entry.thinks_on_budget) {
        // Pruning or a summary changes what a thought was bound to, and must not fail the request.
        let binding = entry.filter(|entry| entry.binds_thinking);
        let binding = binding.map(|_| json!({ "prefix_mismatch_behavior": "drop_block" }));
        return Some(object! {
            "thinking": object! { "type": "adaptive", "display": "summarized", "block_binding": binding },
            "output_config": json!({ "effort": effort }),
        });
    }
    let wanted = match level {
        Reasoning::Low => 2048,
        Reasoning::Medium => 8192,
        Reasoning::High => 16_384,
        Reasoning::Max => 32_000,
    };
    let budget =
        Some((max_tokens / 2).min(wanted)).filter(|&budget| budget >= MIN_THINKING_TOKENS)?;
    Some(object! { "thinking": object! { "type": "enabled", "budget_tokens": budget } })
}

/// The headers that a body's fields have to come with.
pub(crate) fn beta_headers<'a>(body: &Object<'_>) -> Vec<(&'static str, &'a str)> {
    let betas = [
        ("thinking.block_binding", "thinking-binding-controls-2026-08-01"),
        // Without it, a model on a budget thinks only before its first call.
        ("thinking.budget_tokens", "interleaved-thinking-2025-05-14"),
    ];
    let needed = betas.into_iter().filter(|(field, _)| body.get(field).is_some());
    needed.map(|(_, beta)| ("anthropic-beta", beta)).collect()
}

/// Each with its role. Neighbours of one role are joined, as the roles must alternate.
fn turns<'a>(route: &Route, request: &'a Request) -> Vec<(&'a str, Vec<Object<'a>>)> {
    let mut turns: Vec<(_, Vec<_>)> = Vec::new();
    let mut push = |role, blocks: Vec<Object<'a>>| match turns.last_mut() {
        _ if blocks.is_empty() => {}
        Some((last_role, last)) if *last_role == role => last.extend(blocks),
        _ => turns.push((role, blocks)),
    };
    for exchange in well_formed(&request.conversation, &route.replay_origin()) {
        match exchange {
            Exchange::User { text, images } => push("user", content(text, images, request)),
            Exchange::Assistant { pieces, .. } => {
                let mut results = Vec::new();
                let blocks = pieces.into_iter().filter_map(|piece| match piece {
                    Piece::Opaque(block) => Some(Object::of(block.as_object())),
                    Piece::Reasoning { .. } => None,
                    Piece::Text { text, .. } => Some(text_block(text)),
                    Piece::Call(call) => {
                        results.push(result_block(&call, request));
                        let input = call.arguments;
                        Some(object! { "type": "tool_use", "id": call.id, "name": call.name, "input": input })
                    }
                });
                push("assistant", blocks.collect());
                push("user", results);
            }
        }
    }
    turns
}

fn result_block<'a>(call: &AnsweredCall<'a>, request: &Request) -> Object<'a> {
    let content: Json<'a> = match call.images {
        [] => call.result.into(),
        images => content(Some(call.result), images, request).into(),
    };
    object! {
        "type": "tool_result",
        "tool_use_id": call.id.clone(),
        "content": content,
        "is_error": call.is_error.then_some(true),
    }
}

fn content<'a>(text: Option<&'a str>, images: &'a [Image], request: &Request) -> Vec<Object<'a>> {
    let image = |image: &'a Image| {
        let source = object! { "type": "base64", "media_type": &*image.media_type, "data": request.base64(image) };
        object! { "type": "image", "source": source }
    };
    text.map(text_block).into_iter().chain(images.iter().map(image)).collect()
}

fn text_block(text: &str) -> Object<'_> {
    object! { "type": "text", "text": text }
}
