//! One chunk of a reply. Any field may be absent or null, and the ones whose
//! type varies between servers are left unparsed.

use clat_protocol::Usage;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Chunk<'a> {
    pub(super) id: Value,
    /// With no choices, these mean that the chunk is an error.
    #[serde(alias = "msg", alias = "detail")]
    pub(super) message: Value,
    #[serde(borrow)]
    pub(super) choices: Option<Vec<Choice<'a>>>,
    pub(super) usage: Value,
    pub(super) error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Choice<'a> {
    #[serde(borrow)]
    pub(super) delta: Option<Delta<'a>>,
    /// In place of `delta`, from a server that does not stream.
    #[serde(borrow)]
    pub(super) message: Option<Delta<'a>>,
    pub(super) finish_reason: Option<String>,
    pub(super) usage: Value,
    pub(super) error: Value,
}

#[derive(Deserialize)]
pub(super) struct Delta<'a> {
    #[serde(borrow)]
    pub(super) content: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) reasoning_content: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) reasoning: Option<&'a RawValue>,
    pub(super) refusal: Option<String>,
    #[serde(borrow)]
    pub(super) tool_calls: Option<Vec<CallDelta<'a>>>,
    /// The form before `tool_calls`.
    #[serde(borrow)]
    pub(super) function_call: Option<FunctionDelta<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CallDelta<'a> {
    pub(super) index: Option<i64>,
    pub(super) id: Value,
    #[serde(borrow)]
    pub(super) function: Option<FunctionDelta<'a>>,
}

#[derive(Default, Deserialize)]
pub(super) struct FunctionDelta<'a> {
    pub(super) name: Option<String>,
    #[serde(borrow)]
    pub(super) arguments: Option<&'a RawValue>,
}

/// None for the zeros that some servers send until the last chunk.
pub(super) fn usage(json: &Value) -> Option<Usage> {
    let first = |pointers: &[&str]| pointers.iter().find_map(|path| json.pointer(path)?.as_u64());
    let usage = Usage {
        input_tokens: first(&["/prompt_tokens", "/input_tokens"]).unwrap_or(0),
        output_tokens: first(&["/completion_tokens", "/output_tokens"]).unwrap_or(0),
        cached_input_tokens: first(&[
            "/prompt_tokens_details/cached_tokens",
            "/prompt_cache_hit_tokens",
            "/cached_tokens",
        ]),
        reasoning_tokens: first(&["/completion_tokens_details/reasoning_tokens"]),
    };
    (usage.input_tokens > 0 || usage.output_tokens > 0).then_some(usage)
}
