//! The body of a request. It borrows the conversation, which may be large.

use std::borrow::Cow;

use clat_protocol::{Failure, FailureCode, ToolSpec};
use serde::Serialize;

use crate::Request;
use crate::history::{Exchange, well_formed};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    stream_options: StreamOptions,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: &'a ToolSpec,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message<'a> {
    /// Only ever the first: chat templates refuse any other.
    System {
        content: &'a str,
    },
    User {
        content: &'a str,
    },
    Assistant {
        content: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'a str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: String,
}

pub(super) fn body(model: &str, request: &Request) -> Result<Vec<u8>, Failure> {
    let mut messages = vec![Message::System { content: &request.instructions }];
    for exchange in well_formed(&request.conversation) {
        match exchange {
            Exchange::User(content) => messages.push(Message::User { content }),
            Exchange::Assistant { text, reasoning, calls } => {
                // Thinking models want their reasoning back only beside the calls it led to.
                let reasoning_content = reasoning.filter(|_| !calls.is_empty());
                let (tool_calls, results): (_, Vec<_>) = (calls.into_iter())
                    .map(|call| {
                        let function =
                            Function { name: call.name, arguments: call.arguments.to_string() };
                        let result =
                            Message::Tool { tool_call_id: call.id.clone(), content: call.result };
                        (Call { id: call.id, function }, result)
                    })
                    .unzip();
                messages.push(Message::Assistant { content: text, reasoning_content, tool_calls });
                messages.extend(results);
            }
        }
    }
    let tools = request.tools.iter().map(|function| Tool { function }).collect();
    let stream_options = StreamOptions { include_usage: true };
    serde_json::to_vec(&Body { model, stream: true, stream_options, tools, messages })
        .map_err(|error| Failure::new(FailureCode::InvalidRequest, error.to_string()))
}
