//! Scopes for uploads. An image that was meant for one session cannot land in another.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use clat_protocol::new_id;
use parking_lot::{Mutex, MutexGuard};

use crate::fault::{Code, Fault};
use crate::sessions::Target;

const LIFETIME: Duration = Duration::from_secs(3600);
const MAX_SCOPES: usize = 256;

#[derive(Default)]
pub(crate) struct Drafts(Mutex<VecDeque<Scope>>);

struct Scope {
    id: String,
    client_id: String,
    session_id: String,
    /// The request that opened it named that session, which need not be the selected one.
    is_named: bool,
    expires: SystemTime,
    uploads: Vec<String>,
}

impl Drafts {
    /// Returns the scope's id and when it expires. The same `client_id` gives the same scope,
    /// for another hour.
    pub(crate) fn open(&self, client_id: String, target: &Target) -> (String, SystemTime) {
        let (session_id, expires) = (target.session.id(), SystemTime::now() + LIFETIME);
        let mut scopes = self.scopes();
        let held =
            scopes.iter().position(|it| it.client_id == client_id && it.session_id == session_id);
        let (id, uploads) = match held.and_then(|index| scopes.remove(index)) {
            Some(held) => (held.id, held.uploads),
            None => (new_id(), Vec::new()),
        };
        let is_named = target.generation.is_none();
        scopes.push_front(Scope {
            id: id.clone(),
            client_id,
            session_id: session_id.into(),
            is_named,
            expires,
            uploads,
        });
        scopes.truncate(MAX_SCOPES);
        (id, expires)
    }

    /// The session that a scope was opened for by name.
    pub(crate) fn named_session(&self, scope_id: &str) -> Option<String> {
        let scopes = self.scopes();
        scopes.iter().find(|it| it.id == scope_id && it.is_named).map(|it| it.session_id.clone())
    }

    pub(crate) fn add(&self, scope_id: &str, upload: &str) {
        if let Some(scope) = self.scopes().iter_mut().find(|scope| scope.id == scope_id) {
            scope.uploads.push(upload.into());
        }
    }

    pub(crate) fn check(
        &self,
        scope_id: &str,
        uploads: &[String],
        session_id: &str,
    ) -> Result<(), Fault> {
        match self.scopes().iter().find(|scope| scope.id == scope_id) {
            None => Err(Code::NotFound
                .because("there is no such draft scope, or it has expired; call draft.open")),
            Some(scope) if scope.session_id != session_id => {
                Err(Code::Busy.because("another session is open now; attach the images again"))
            }
            Some(scope) if !uploads.iter().all(|id| scope.uploads.contains(id)) => {
                Err(Code::NotFound.because("that upload is not of this draft scope"))
            }
            Some(_) => Ok(()),
        }
    }

    fn scopes(&self) -> MutexGuard<'_, VecDeque<Scope>> {
        let mut scopes = self.0.lock();
        scopes.retain(|scope| scope.expires > SystemTime::now());
        scopes
    }
}
