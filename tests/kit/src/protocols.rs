//! One reply, as each protocol streams it. The interop tests have the vendors' SDKs read these.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::{Request, Step, call_delta, chunk, finish};

pub const PROTOCOLS: [&str; 3] = ["chat", "responses", "messages"];

#[derive(Clone, Default)]
pub struct Said {
    /// Signed or encrypted, where the protocol has that.
    thought: Option<String>,
    text: Option<String>,
    /// Each one's id, name and arguments.
    calls: Vec<(String, String, String)>,
    /// In, of which cached, and out.
    usage: Option<[u64; 3]>,
    is_cut: bool,
}

impl Said {
    pub fn text(text: &str) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }

    pub fn call(mut self, name: &str, arguments: impl ToString) -> Self {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        let id = format!("said_{}", NEXT_ID.fetch_add(1, Ordering::Relaxed));
        self.calls.push((id, name.into(), arguments.to_string()));
        self
    }

    pub fn thinking(self, thought: &str) -> Self {
        Self { thought: Some(thought.into()), ..self }
    }

    pub fn usage(self, input: u64, cached: u64, output: u64) -> Self {
        Self { usage: Some([input, cached, output]), ..self }
    }

    /// At the output limit.
    pub fn cut(self) -> Self {
        Self { is_cut: true, ..self }
    }

    pub fn to(&self, request: &Request) -> Step {
        let step = Step::events(self.events(request.protocol()));
        if request.protocol() == "chat" { step.end_marker() } else { step }
    }

    pub fn events(&self, protocol: &str) -> Vec<Value> {
        match protocol {
            "messages" => self.messages(),
            "responses" => self.responses(),
            _ => self.chat(),
        }
    }

    fn chat(&self) -> Vec<Value> {
        let mut events = vec![chunk(json!({ "role": "assistant" }))];
        events.extend(
            self.thought.iter().map(|thought| chunk(json!({ "reasoning_content": thought }))),
        );
        events.extend(self.text.iter().map(|text| chunk(json!({ "content": text }))));
        for (index, (id, name, arguments)) in self.calls.iter().enumerate() {
            let function = json!({ "name": name, "arguments": arguments });
            events.push(call_delta(
                json!({ "index": index, "id": id, "type": "function", "function": function }),
            ));
        }
        events.push(finish(self.ending(["stop", "tool_calls", "length"])));
        events.extend(self.usage.map(|[input, cached, output]| {
            let usage = json!({ "prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": { "cached_tokens": cached } });
            json!({ "id": "reply", "choices": [], "usage": usage })
        }));
        events
    }

    fn messages(&self) -> Vec<Value> {
        let mut blocks = Vec::new();
        if let Some(thought) = &self.thought {
            let mut deltas = halves(thought)
                .map(|half| json!({ "type": "thinking_delta", "thinking": half }))
                .to_vec();
            deltas.push(
                json!({ "type": "signature_delta", "signature": format!("signed:{thought}") }),
            );
            blocks.push((json!({ "type": "thinking", "thinking": "", "signature": "" }), deltas));
            blocks.push((json!({ "type": "redacted_thinking", "data": "redacted" }), Vec::new()));
        }
        blocks.extend(self.text.iter().map(|text| {
            (
                json!({ "type": "text", "text": "" }),
                vec![json!({ "type": "text_delta", "text": text })],
            )
        }));
        for (id, name, arguments) in &self.calls {
            let deltas = halves(arguments)
                .map(|half| json!({ "type": "input_json_delta", "partial_json": half }));
            blocks.push((
                json!({ "type": "tool_use", "id": id, "name": name, "input": {} }),
                deltas.into(),
            ));
        }
        let [input, cached, output] = self.usage.unwrap_or_default();
        let usage = json!({ "input_tokens": input - cached, "cache_read_input_tokens": cached, "output_tokens": 0 });
        let message = json!({ "id": "reply", "type": "message", "role": "assistant", "content": [], "stop_reason": null, "usage": usage });
        let mut events =
            vec![json!({ "type": "message_start", "message": message }), json!({ "type": "ping" })];
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            events.push(
                json!({ "type": "content_block_start", "index": index, "content_block": block }),
            );
            events.extend(deltas.iter().map(
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            ));
            events.push(json!({ "type": "content_block_stop", "index": index }));
        }
        let delta = json!({ "stop_reason": self.ending(["end_turn", "tool_use", "max_tokens"]) });
        events.push(json!({ "type": "message_delta", "delta": delta, "usage": { "input_tokens": null, "output_tokens": output } }));
        events.push(json!({ "type": "message_stop" }));
        events
    }

    fn responses(&self) -> Vec<Value> {
        // Each item as it is announced, its events, and as it ends.
        let mut items = Vec::new();
        if let Some(thought) = &self.thought {
            let part = |text| json!({ "type": "summary_text", "text": text });
            let events = vec![
                json!({ "type": "response.reasoning_summary_part.added", "summary_index": 0, "part": part("") }),
                json!({ "type": "response.reasoning_summary_text.delta", "summary_index": 0, "delta": thought }),
            ];
            let whole = json!({ "summary": [part(thought)], "encrypted_content": format!("encrypted:{thought}") });
            items.push((
                json!({ "type": "reasoning", "id": "rs_1", "summary": [] }),
                events,
                whole,
            ));
        }
        if let Some(text) = &self.text {
            let part = |text| json!({ "type": "output_text", "text": text, "annotations": [] });
            let events = vec![
                json!({ "type": "response.content_part.added", "content_index": 0, "part": part("") }),
                json!({ "type": "response.output_text.delta", "content_index": 0, "delta": text }),
            ];
            let opened = json!({ "type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary", "content": [] });
            items.push((opened, events, json!({ "content": [part(text)] })));
        }
        for (id, name, arguments) in &self.calls {
            let deltas = halves(arguments).map(
                |half| json!({ "type": "response.function_call_arguments.delta", "delta": half }),
            );
            let opened = json!({ "type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": "" });
            items.push((opened, deltas.into(), json!({ "arguments": arguments })));
        }
        let mut response =
            json!({ "id": "reply", "object": "response", "status": "in_progress", "output": [] });
        let mut events = vec![json!({ "type": "response.created", "response": response })];
        for (index, (mut item, deltas, whole)) in items.into_iter().enumerate() {
            events.push(json!({ "type": "response.output_item.added", "output_index": index, "item": item }));
            events.extend(deltas.into_iter().map(|mut delta| {
                (delta["output_index"], delta["item_id"]) = (index.into(), item["id"].clone());
                delta
            }));
            item.as_object_mut().unwrap().extend(whole.as_object().unwrap().clone());
            events.push(
                json!({ "type": "response.output_item.done", "output_index": index, "item": item }),
            );
            response["output"].as_array_mut().unwrap().push(item);
        }
        let status = self.ending(["completed", "completed", "incomplete"]);
        response["status"] = status.into();
        response["incomplete_details"] =
            json!(self.is_cut.then(|| json!({ "reason": "max_output_tokens" })));
        response["usage"] = json!(self.usage.map(|[input, cached, output]| {
            json!({ "input_tokens": input, "input_tokens_details": { "cached_tokens": cached }, "output_tokens": output })
        }));
        events.push(json!({ "type": format!("response.{status}"), "response": response }));
        events
    }

    fn ending(&self, [plain, with_calls, cut]: [&'static str; 3]) -> &'static str {
        match () {
            () if self.is_cut => cut,
            () if self.calls.is_empty() => plain,
            () => with_calls,
        }
    }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}
