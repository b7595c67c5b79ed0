//! Server-sent events. Each is written once, for however many subscribers there are.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use clat_protocol::{Envelope, OutlineRow, RunEvent, StreamEvent};
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::broadcast;

const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// Of a running command's output, for someone who joins late.
const KEPT_OUTPUT_BYTES: usize = 64 << 10;

/// All but its id, which is each connection's own.
#[derive(Clone)]
pub(crate) struct Frame(Arc<str>);

pub(crate) type Batch = Arc<[Frame]>;

impl Frame {
    pub(crate) fn new(name: &str, data: &impl Serialize) -> Self {
        Self(
            format!("event: {name}\ndata: {}\n", serde_json::to_string(data).unwrap_or_default())
                .into(),
        )
    }

    pub(crate) fn event(event: &RunEvent) -> Self {
        Self::new("event", &Envelope::new(event))
    }

    pub(crate) fn control(name: &str, body: impl Serialize) -> Self {
        #[derive(Serialize)]
        struct Control<T> {
            v: u8,
            ctl: T,
        }
        Self::new(name, &Control { v: 1, ctl: body })
    }

    /// An outline has up to thousands of rows, so it is never made a `Value`.
    pub(crate) fn outlined(name: &str, rest: Value, message_outline: Vec<OutlineRow>) -> Self {
        #[derive(Serialize)]
        struct Outlined {
            #[serde(flatten)]
            rest: Value,
            message_outline: Vec<OutlineRow>,
        }
        Self::control(name, Outlined { rest, message_outline })
    }

    pub(crate) fn notice(kind: &str, payload: Value) -> Self {
        Self::control("notice", json!({ "kind": kind, "payload": payload }))
    }
}

/// It ends if its reader falls behind by more than the channel holds.
pub(crate) fn connection(
    opening: Vec<Frame>,
    live: Option<broadcast::Receiver<Batch>>,
) -> impl Stream<Item = Bytes> {
    let live = stream::unfold(live, async |live| {
        let mut live = live?;
        let batch =
            tokio::time::timeout(KEEP_ALIVE, live.recv()).await.unwrap_or(Ok(Batch::default()));
        Some((batch.ok()?, Some(live)))
    });
    let mut id = 0_u64;
    stream::iter([opening.into()]).chain(live).map(move |batch: Batch| {
        let mut bytes = Vec::with_capacity(batch.iter().map(|Frame(text)| text.len() + 16).sum());
        for Frame(text) in &*batch {
            id += 1;
            let _ = writeln!(bytes, "{text}id: {id}\n");
        }
        if batch.is_empty() { Bytes::from_static(b": idle\n\n") } else { bytes.into() }
    })
}

/// Adds an event to those of a run so far. Deltas that follow each other become one.
pub(crate) fn fold(events: &mut Vec<RunEvent>, event: RunEvent) {
    use StreamEvent::{ReasoningDelta, TextDelta, ToolArgumentsDelta};
    if let RunEvent::ToolFinished { result } = &event {
        events.retain(|held| !matches!(held, RunEvent::ToolOutput { call_id, .. } if *call_id == result.call_id));
    }
    match (events.last_mut(), &event) {
        (
            Some(RunEvent::ModelStream { event: held, .. }),
            RunEvent::ModelStream { event: new, .. },
        ) => match (held, new) {
            (TextDelta { delta }, TextDelta { delta: more })
            | (ReasoningDelta { delta }, ReasoningDelta { delta: more }) => delta.push_str(more),
            (
                ToolArgumentsDelta { call_id, delta },
                ToolArgumentsDelta { call_id: of, delta: more },
            ) if call_id == of => delta.push_str(more),
            _ => events.push(event),
        },
        (
            Some(RunEvent::ToolOutput { call_id, text }),
            RunEvent::ToolOutput { call_id: of, text: more },
        ) if call_id == of => {
            text.push_str(more);
            text.drain(..text.ceil_char_boundary(text.len().saturating_sub(KEPT_OUTPUT_BYTES)));
        }
        _ => events.push(event),
    }
}
