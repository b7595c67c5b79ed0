//! One attempt at a reply, in any protocol.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use clat_protocol::{Failure, FailureCode, Protocol, StreamEvent};
use tokio::time::timeout;

use crate::reply::Assembly;
use crate::sse::{Payload, Payloads, too_large};
use crate::{Reply, Request, Route, Sink, body, chat, fault, messages, responses};

/// How long to wait for usage figures once the reply has finished.
const AFTERMATH: Duration = Duration::from_secs(10);

/// Reads one protocol's events.
pub(crate) trait Decoder: Send {
    fn add(&mut self, json: &str, reply: &mut Assembly<'_>) -> Result<(), Failure>;
}

pub(crate) async fn attempt(
    route: &Route,
    request: &Request,
    sink: Sink<'_>,
) -> Result<Reply, Failure> {
    let (path, fields, mut decoder): (_, _, Box<dyn Decoder>) = match route.protocol {
        Protocol::Responses => {
            ("/responses", responses::body(route, request), Box::<responses::Events>::default())
        }
        Protocol::Messages => {
            ("/messages", messages::body(route, request), Box::<messages::Events>::default())
        }
        _ => ("/chat/completions", chat::body(route, request), Box::<chat::Chunks>::default()),
    };
    let url = route.http.url(route.profile.path.as_deref().unwrap_or(path));
    let body = body::encode(&fields, &route.profile)?;
    drop(fields);
    let mut payloads = Payloads::new(route.http.post(url, body).await?);
    let said = AtomicUsize::new(0);
    let counting = |event: StreamEvent| {
        said.fetch_add(delta_bytes(&event), Ordering::Relaxed);
        sink(event);
    };
    let mut reply = Assembly::new(&request.tools, &counting);
    while !reply.is_over {
        // No later request could carry it.
        if said.load(Ordering::Relaxed) > body::MAX_BYTES {
            return Err(too_large());
        }
        let next = payloads.next(&route.http);
        let payload = match reply.finish_reason {
            Some(_) => timeout(AFTERMATH, next).await.ok().and_then(Result::ok).flatten(),
            None => next.await?,
        };
        match payload {
            Some(Payload::Json(json)) => decoder.add(&json, &mut reply)?,
            Some(Payload::Error(text)) => {
                return Err(fault::from_stream(
                    &serde_json::from_str(&text).unwrap_or(text.into()),
                ));
            }
            None if reply.finish_reason.is_none() => {
                let message = "The model server closed the connection in the middle of a reply.";
                return Err(Failure::new(FailureCode::Transport, message));
            }
            Some(Payload::Done) | None => break,
        }
    }
    tokio::spawn(timeout(AFTERMATH, payloads.drain()));
    Ok(reply.finish(route.replay_origin(), route.profile.price.as_ref()))
}

fn delta_bytes(event: &StreamEvent) -> usize {
    match event {
        StreamEvent::TextDelta { delta }
        | StreamEvent::RefusalDelta { delta }
        | StreamEvent::ReasoningDelta { delta }
        | StreamEvent::ToolArgumentsDelta { delta, .. } => delta.len(),
        _ => 0,
    }
}
