//! Streaming chat completions, as OpenAI defined it and others approximate it.

mod assembly;
mod calls;
mod chunk;
mod request;
mod text;

use std::time::Duration;

use clat_protocol::{Failure, FailureCode};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tokio::time::timeout;

use self::assembly::Assembly;
use crate::http::Http;
use crate::sse::{Payload, Payloads};
use crate::{Model, Reply, Request, Route, Sink, fault};

/// How long to wait for usage figures once the reply has finished.
const AFTERMATH: Duration = Duration::from_secs(10);

pub(crate) struct Chat {
    http: Http,
}

impl Chat {
    pub(crate) fn new(route: Route) -> Self {
        Self { http: Http::new(route) }
    }

    async fn attempt(&self, request: &Request, sink: Sink<'_>) -> Result<Reply, Failure> {
        let body = request::body(self.name(), request)?;
        let mut payloads = Payloads::new(self.http.post("/chat/completions", body).await?);
        let mut assembly = Assembly::new(&request.tools, sink);
        loop {
            let next = payloads.next(&self.http);
            let payload = if assembly.has_finished() {
                timeout(AFTERMATH, next).await.ok().and_then(Result::ok).flatten()
            } else {
                next.await?
            };
            match payload {
                Some(Payload::Json(json)) => assembly.add(&json)?,
                Some(Payload::Error(text)) => {
                    return Err(fault::from_stream(
                        &serde_json::from_str(&text).unwrap_or(text.into()),
                    ));
                }
                None if !assembly.has_finished() => {
                    let message =
                        "The model server closed the connection in the middle of a reply.";
                    return Err(Failure::new(FailureCode::Transport, message));
                }
                Some(Payload::Done) | None => break,
            }
        }
        tokio::spawn(timeout(AFTERMATH, payloads.drain()));
        Ok(assembly.finish())
    }
}

impl Model for Chat {
    fn provider(&self) -> &str {
        "openai-compatible"
    }

    fn name(&self) -> &str {
        &self.http.route.model
    }

    fn stream<'a>(
        &'a self,
        request: &'a Request,
        sink: Sink<'a>,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        self.attempt(request, sink).map_err(|failure| self.http.without_key(failure)).boxed()
    }
}
