//! The frontends that are listening. Each gets every event, in the same order.

use std::sync::{Mutex, PoisonError};

use clat_protocol::RunEvent;
use tokio::sync::mpsc;

/// A frontend's stream of events. A slow reader never stalls a run.
pub struct Events(mpsc::UnboundedReceiver<RunEvent>);

impl Events {
    /// None once the project has closed and every event has been read.
    pub async fn next(&mut self) -> Option<RunEvent> {
        self.0.recv().await
    }
}

#[derive(Default)]
pub(crate) struct Subscribers(Mutex<Vec<mpsc::UnboundedSender<RunEvent>>>);

impl Subscribers {
    pub(crate) fn add(&self) -> Events {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(sender);
        Events(receiver)
    }

    pub(crate) fn send(&self, event: &RunEvent) {
        let mut senders = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        senders.retain(|sender| sender.send(event.clone()).is_ok());
    }

    pub(crate) fn close(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}
