//! The questions that wait for a person. A frontend can only pick one of these
//! and say yes or no; it cannot state what is being approved.

use std::sync::{Mutex, MutexGuard, PoisonError};

use clat_protocol::{Answer, ApprovalRequest};
use tokio::sync::oneshot;

use crate::Error;

pub(crate) struct Answered {
    pub(crate) answer: Answer,
    /// Who answered, as the frontend knows them.
    pub(crate) actor: String,
}

type Waiting = (ApprovalRequest, oneshot::Sender<Answered>);

#[derive(Default)]
pub(crate) struct Approvals(Mutex<Vec<Waiting>>);

impl Approvals {
    /// Dropping the receiver withdraws the question.
    pub(crate) fn ask(&self, request: ApprovalRequest) -> oneshot::Receiver<Answered> {
        let (sender, receiver) = oneshot::channel();
        self.waiting().push((request, sender));
        receiver
    }

    /// The first answer wins.
    pub(crate) fn answer(&self, id: &str, answered: Answered) -> Result<(), Error> {
        let mut waiting = self.waiting();
        let index =
            waiting.iter().position(|(request, _)| request.id == id).ok_or(Error::NotPending)?;
        let request = &waiting[index].0;
        match &answered.answer {
            Answer::AllowAlways if request.rules.is_empty() => return Err(Error::NoRule),
            Answer::AllowInMode { mode } if !request.modes.contains(mode) => {
                return Err(Error::NotOffered);
            }
            _ => {}
        }
        waiting.remove(index).1.send(answered).map_err(|_| Error::NotPending)
    }

    pub(crate) fn pending(&self) -> Vec<ApprovalRequest> {
        self.waiting().iter().map(|(request, _)| request.clone()).collect()
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Waiting>> {
        let mut waiting = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.retain(|(_, sender)| !sender.is_closed());
        waiting
    }
}
