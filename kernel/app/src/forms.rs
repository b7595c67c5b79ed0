//! The forms that wait for a person. Their answers may be secret, so no event carries one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clat_protocol::{Choice, FieldKind, Form, RunEvent};
use tokio::sync::oneshot;

use crate::Error;
use crate::subscribers::Subscribers;

type Waiting = (Form, oneshot::Sender<(Option<Vec<String>>, String)>);

pub(crate) struct Forms {
    subscribers: Arc<Subscribers>,
    is_attended: AtomicBool,
    waiting: Mutex<Vec<Waiting>>,
}

/// Takes a form off every screen, however the wait for it ends.
struct Shown<'a> {
    forms: &'a Forms,
    id: String,
    actor: Option<String>,
}

impl Forms {
    pub(crate) fn new(subscribers: Arc<Subscribers>) -> Self {
        Self { subscribers, is_attended: false.into(), waiting: Mutex::default() }
    }

    /// Until a frontend that draws forms says this, asking fails.
    pub(crate) fn attend(&self) {
        self.is_attended.store(true, Ordering::Relaxed);
    }

    /// None if the user declines.
    pub(crate) async fn ask<const FIELDS: usize>(
        &self,
        form: Form,
    ) -> Result<Option<[String; FIELDS]>, Error> {
        Ok(self.ask_any(form).await?.and_then(|values| values.try_into().ok()))
    }

    pub(crate) async fn ask_any(&self, form: Form) -> Result<Option<Vec<String>>, Error> {
        if !self.is_attended.load(Ordering::Relaxed) {
            return Err(Error::Unattended);
        }
        let form = Form { id: clat_journal::new_id(), ..form };
        let (sender, reply) = oneshot::channel();
        let mut shown = Shown { forms: self, id: form.id.clone(), actor: None };
        self.waiting().push((form.clone(), sender));
        self.subscribers.send(&RunEvent::FormRequested { form });
        let (values, actor) = reply.await.ok().unzip();
        shown.actor = actor;
        Ok(values.flatten())
    }

    /// The value of the one that the user picks.
    pub(crate) async fn choose(
        &self,
        form: Form,
        choices: impl IntoIterator<Item = Choice>,
    ) -> Result<Option<String>, Error> {
        Ok(self.ask(form.field("", FieldKind::one_of(choices))).await?.map(|[value]| value))
    }

    /// For a step that is hard to take back, so the default is no.
    pub(crate) async fn confirm(&self, form: Form, yes: &str) -> Result<bool, Error> {
        let choices = [Choice::new("no", "No"), Choice::new("yes", yes)];
        Ok(self.choose(form, choices).await?.is_some_and(|value| value == "yes"))
    }

    pub(crate) fn remark(&self, message: String) {
        self.subscribers.send(&RunEvent::Remark { message });
    }

    pub(crate) fn warn(&self, message: String) {
        self.subscribers.send(&RunEvent::Notice { message });
    }

    /// The first reply wins.
    pub(crate) fn reply(
        &self,
        id: &str,
        values: Option<Vec<String>>,
        actor: &str,
    ) -> Result<(), Error> {
        let mut waiting = self.waiting();
        let index = waiting.iter().position(|(form, _)| form.id == id).ok_or(Error::NotPending)?;
        if values.as_ref().is_some_and(|values| !waiting[index].0.accepts(values)) {
            return Err(Error::NotOffered);
        }
        waiting.remove(index).1.send((values, actor.into())).map_err(|_| Error::NotPending)
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Waiting>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        let Self { forms, id, actor } = self;
        forms.waiting().retain(|(form, _)| form.id != *id);
        forms.subscribers.send(&RunEvent::FormResolved { id: id.clone(), actor: actor.take() });
    }
}
