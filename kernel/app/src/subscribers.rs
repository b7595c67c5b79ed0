//! The frontends that are listening. Each gets the events in the same order.

use std::sync::{Arc, Mutex, PoisonError};

use clat_protocol::RunEvent;
use tokio::sync::mpsc;

/// A frontend that is this many events behind misses live command output, the one
/// kind of event that nothing else bounds.
const MAX_BACKLOG: usize = 256;

/// A frontend's stream of events. A slow reader never stalls a run.
pub struct Events(mpsc::UnboundedReceiver<(RunEvent, Option<u64>, Ticket)>);

/// One goes with each unread event, so their count is the backlog.
type Ticket = Arc<()>;

impl Events {
    /// None once the project has closed and every event has been read.
    pub async fn next(&mut self) -> Option<RunEvent> {
        Some(self.next_with_seq().await?.0)
    }

    /// With how many entries the journal had as of this event, if the event has a place in it.
    #[doc(hidden)]
    pub async fn next_with_seq(&mut self) -> Option<(RunEvent, Option<u64>)> {
        self.0.recv().await.map(|(event, seq, _)| (event, seq))
    }
}

#[derive(Default)]
pub(crate) struct Subscribers(Mutex<Vec<Subscriber>>);

struct Subscriber {
    sender: mpsc::UnboundedSender<(RunEvent, Option<u64>, Ticket)>,
    ticket: Ticket,
}

impl Subscribers {
    pub(crate) fn add(&self) -> Events {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(Subscriber { sender, ticket: Ticket::default() });
        Events(receiver)
    }

    pub(crate) fn send(&self, event: &RunEvent) {
        self.send_at(event, None);
    }

    pub(crate) fn send_at(&self, event: &RunEvent, seq: Option<u64>) {
        let is_optional = matches!(event, RunEvent::ToolOutput { .. });
        self.0.lock().unwrap_or_else(PoisonError::into_inner).retain(
            |Subscriber { sender, ticket }| {
                (is_optional && Arc::strong_count(ticket) > MAX_BACKLOG)
                    || sender.send((event.clone(), seq, Arc::clone(ticket))).is_ok()
            },
        );
    }

    pub(crate) fn close(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}
