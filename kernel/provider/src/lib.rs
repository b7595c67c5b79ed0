//! Talking to models: wire protocols and retry.
//!
//! A [`Model`] makes one attempt at one [`Request`], and [`ask`] retries it.
//! To cancel either, drop the future.

mod chat;
mod fault;
mod history;
mod http;
mod retry;
mod route;
mod sse;

use std::collections::HashMap;
use std::sync::Arc;

use clat_protocol::{AssistantMessage, Failure, FinishReason, Item, StreamEvent, ToolSpec, Usage};
use futures_util::future::BoxFuture;

pub use retry::ask;
pub use route::{KEY_VARIABLES, Route, RouteError};

pub trait Model: Send + Sync {
    fn provider(&self) -> &str;

    fn name(&self) -> &str;

    /// Reports the reply's deltas to `sink` as they come, then returns it whole.
    fn stream<'a>(
        &'a self,
        request: &'a Request,
        sink: Sink<'a>,
    ) -> BoxFuture<'a, Result<Reply, Failure>>;
}

pub type Sink<'a> = &'a (dyn Fn(StreamEvent) + Send + Sync);

pub struct Request {
    pub instructions: Arc<str>,
    pub tools: Arc<[ToolSpec]>,
    pub conversation: Vec<Arc<Item>>,
}

#[derive(Debug)]
pub struct Reply {
    pub message: AssistantMessage,
    /// The calls that must not run, by id, each with what to tell the model.
    pub broken_calls: HashMap<String, String>,
    pub finish_reason: FinishReason,
    pub usage: Option<Usage>,
}
