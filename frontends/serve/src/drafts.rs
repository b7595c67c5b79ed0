//! Scopes for uploads. An image that was meant for one session cannot land in another.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::fault::{Code, Fault};

const LIFETIME: Duration = Duration::from_secs(3600);
const MAX_SCOPES: usize = 256;

#[derive(Default)]
pub(crate) struct Drafts(Mutex<VecDeque<Scope>>);

struct Scope {
    id: String,
    client_id: String,
    generation: u64,
    expires: SystemTime,
    uploads: Vec<String>,
}

impl Drafts {
    /// The same `client_id` gives the same scope, for another hour.
    pub(crate) fn open(&self, client_id: String, generation: u64, session_id: &str) -> Value {
        let (mut scopes, expires) = (self.scopes(), SystemTime::now() + LIFETIME);
        let held = scopes
            .iter()
            .position(|scope| (&scope.client_id, scope.generation) == (&client_id, generation));
        let new = Scope {
            id: uuid::Uuid::new_v4().to_string(),
            client_id,
            generation,
            expires,
            uploads: Vec::new(),
        };
        let scope = Scope { expires, ..held.and_then(|held| scopes.remove(held)).unwrap_or(new) };
        let expires_at_ms = expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        let opened = json!({ "draft_scope_id": scope.id, "selection_generation": generation, "target": session_id, "expires_at_ms": expires_at_ms });
        scopes.push_front(scope);
        scopes.truncate(MAX_SCOPES);
        opened
    }

    pub(crate) fn add(&self, scope_id: &str, upload: &str) {
        self.scopes()
            .iter_mut()
            .filter(|scope| scope.id == scope_id)
            .for_each(|scope| scope.uploads.push(upload.into()));
    }

    pub(crate) fn check(
        &self,
        scope_id: &str,
        uploads: &[String],
        generation: u64,
    ) -> Result<(), Fault> {
        match self.scopes().iter().find(|scope| scope.id == scope_id) {
            None => Err(Code::NotFound
                .because("there is no such draft scope, or it has expired; call draft.open")),
            Some(scope) if scope.generation != generation => {
                Err(Code::Busy.because("another session is open now; attach the images again"))
            }
            Some(scope) if !uploads.iter().all(|id| scope.uploads.contains(id)) => {
                Err(Code::NotFound.because("that upload is not of this draft scope"))
            }
            Some(_) => Ok(()),
        }
    }

    fn scopes(&self) -> MutexGuard<'_, VecDeque<Scope>> {
        let mut scopes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        scopes.retain(|scope| scope.expires > SystemTime::now());
        scopes
    }
}
