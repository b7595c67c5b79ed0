//! What one job may connect to, and what has come of its attempts.

#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use clat_permission::Connection;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::Refusal;

/// After so many denials, a job's further hosts are denied without a question or a journal entry.
const MAX_DENIALS: usize = 64;
const MAX_UNTOLD: usize = 8;

/// Decides on the connections of one job.
pub trait Gatekeeper: Send + Sync {
    /// It may wait for a person, until the job has `ended`.
    fn decide<'a>(
        &'a self,
        connection: &'a Connection,
        ended: CancellationToken,
    ) -> BoxFuture<'a, Result<(), Denied>>;

    /// Whether `decide` would now say yes without a question.
    fn is_allowed(&self, connection: &Connection) -> bool;
}

pub struct Denied {
    /// For the model.
    pub message: String,
    pub is_by_person: bool,
}

/// The default is for a job that may connect to nothing.
#[derive(Default)]
pub(crate) struct Connections {
    /// It holds the session, which holds the job, so it goes when the job ends.
    gatekeeper: Mutex<Option<Arc<dyn Gatekeeper>>>,
    /// The job's ports are opened to the user.
    pub(crate) publishes: bool,
    /// The user's ports that lead to it.
    pub(crate) published: Mutex<BTreeSet<u16>>,
    denied: Mutex<HashSet<Connection>>,
    /// One answer may cover the next host too, so questions take turns.
    turn: tokio::sync::Mutex<()>,
    /// True while a decision is awaited.
    pub(crate) is_deciding: watch::Sender<bool>,
    untold: Mutex<Vec<Refusal>>,
    pub(crate) ended: CancellationToken,
}

impl Connections {
    pub(crate) fn new(gatekeeper: Option<Arc<dyn Gatekeeper>>, publishes: bool) -> Self {
        Self { gatekeeper: gatekeeper.into(), publishes, ..Self::default() }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.gatekeeper.lock().is_some()
    }

    pub(crate) fn is_allowed(&self, connection: &Connection) -> bool {
        let gatekeeper = self.gatekeeper.lock().clone();
        gatekeeper.is_some_and(|it| it.is_allowed(connection))
    }

    /// Each connection is judged anew, so a rule or a mode counts at once for a job that runs.
    pub(crate) async fn allows(&self, connection: &Connection) -> bool {
        let Some(gatekeeper) = self.gatekeeper.lock().clone() else { return false };
        if gatekeeper.is_allowed(connection) {
            return gatekeeper.decide(connection, self.ended.clone()).await.is_ok();
        }
        let _turn = self.turn.lock().await;
        if self.has_denied(connection) || self.ended.is_cancelled() {
            return false;
        }
        self.is_deciding.send_replace(true);
        let outcome = gatekeeper.decide(connection, self.ended.clone()).await;
        self.is_deciding.send_replace(false);
        let Err(Denied { message, is_by_person }) = outcome else { return true };
        self.denied.lock().insert(connection.clone());
        self.tell(Refusal::Connection { host: connection.to_string(), why: message });
        if !is_by_person {
            self.tell(Refusal::Network);
        }
        false
    }

    pub(crate) fn tell(&self, news: Refusal) {
        let mut untold = self.untold.lock();
        if untold.len() < MAX_UNTOLD && !untold.contains(&news) {
            untold.push(news);
        }
    }

    pub(crate) fn take_untold(&self) -> Vec<Refusal> {
        std::mem::take(&mut self.untold.lock())
    }

    /// Returns once no question of the job's is open any more.
    pub(crate) async fn close(&self) {
        self.gatekeeper.lock().take();
        self.ended.cancel();
        drop(self.turn.lock().await);
    }

    fn has_denied(&self, connection: &Connection) -> bool {
        let denied = self.denied.lock();
        denied.contains(connection) || denied.len() >= MAX_DENIALS
    }
}
