//! Messages typed during a run. The queue is sealed before the run's end can be
//! seen, so a message either joins the run or is refused, and is never stranded.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Error;

#[derive(Default)]
pub(crate) struct Steering(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    messages: Vec<String>,
    sealed: bool,
}

impl Steering {
    pub(crate) fn push(&self, text: &str) -> Result<(), Error> {
        let mut queue = self.queue();
        if queue.sealed {
            return Err(Error::Idle);
        }
        queue.messages.push(text.into());
        Ok(())
    }

    pub(crate) fn is_sealed(&self) -> bool {
        self.queue().sealed
    }

    pub(super) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.queue().messages)
    }

    pub(super) fn seal_if_empty(&self) -> bool {
        let mut queue = self.queue();
        queue.sealed = queue.messages.is_empty();
        queue.sealed
    }

    /// Returns the messages that were never taken.
    pub(super) fn seal(&self) -> Vec<String> {
        let mut queue = self.queue();
        queue.sealed = true;
        std::mem::take(&mut queue.messages)
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
