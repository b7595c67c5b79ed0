//! Messages typed during a run. The queue is sealed before the run's end can be
//! seen, so a message either joins the run or is refused, and is never stranded.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Error;
use crate::drafts::Submission;

#[derive(Default)]
pub(crate) struct Steering(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    messages: Vec<Submission>,
    sealed: bool,
}

impl Steering {
    pub(crate) fn push(&self, message: Submission) -> Result<(), Error> {
        let mut queue = self.queue();
        if queue.sealed {
            return Err(Error::Idle);
        }
        queue.messages.push(message);
        Ok(())
    }

    pub(crate) fn take_back(&self) -> Option<String> {
        Some(self.queue().messages.pop()?.prompt.text)
    }

    pub(crate) fn is_sealed(&self) -> bool {
        self.queue().sealed
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue().messages.is_empty()
    }

    pub(super) fn take(&self) -> Vec<Submission> {
        std::mem::take(&mut self.queue().messages)
    }

    pub(super) fn give_back(&self, messages: Vec<Submission>) {
        self.queue().messages.splice(..0, messages);
    }

    pub(super) fn seal_if_empty(&self) -> bool {
        let mut queue = self.queue();
        queue.sealed = queue.messages.is_empty();
        queue.sealed
    }

    /// Returns the texts that were never taken. Their images are still drafts.
    pub(super) fn seal(&self) -> Vec<String> {
        let mut queue = self.queue();
        queue.sealed = true;
        queue.messages.drain(..).map(|message| message.prompt.text).collect()
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
