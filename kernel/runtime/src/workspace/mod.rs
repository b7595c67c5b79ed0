//! A project with the sessions that this process has open in it.

mod children;
mod handle;

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use clat_agent::{ChildSessions, blocking};
use clat_journal::Opened;
use clat_protocol::{
    Checkout, Error, LiveSession, LiveState, SessionChoice, SessionHandle, SessionInfo,
};
use futures_util::future::join_all;
use parking_lot::Mutex;

use crate::checkouts::{Checkouts, OpenCheckout};
use crate::model_selection::ModelSelection;
use crate::session::{LocalSession, Shared};
use crate::storage::ProjectStorage;

/// A session with no prompt is only in memory, so it stays open although nobody holds it.
const MAX_EMPTY_SESSIONS: usize = 64;
/// How often a session that nobody holds is asked whether its work is over.
pub(crate) const REST_CHECK: Duration = Duration::from_millis(500);

pub struct Workspace {
    pub(crate) shared: Arc<Shared>,
    checkouts: Arc<Checkouts>,
    /// The oldest first.
    open: Mutex<Vec<OpenSession>>,
    /// Held while a session opens or closes, so that none is met half way. True once no more open.
    is_closed: tokio::sync::Mutex<bool>,
    this: Weak<Self>,
}

pub(crate) struct Parts {
    pub(crate) storage: ProjectStorage,
    pub(crate) checkouts: Checkouts,
    pub(crate) model: Arc<ModelSelection>,
    pub(crate) is_trusted: bool,
    pub(crate) is_newly_trusted: bool,
    pub(crate) client_commands: &'static [&'static str],
}

struct OpenSession {
    session: Arc<LocalSession>,
    checkout: Arc<OpenCheckout>,
    holders: usize,
}

impl Workspace {
    pub(crate) fn new(
        Parts { storage, checkouts, model, is_trusted, is_newly_trusted, client_commands }: Parts,
        first: Opened,
        checkout: Arc<OpenCheckout>,
    ) -> Result<(Arc<Self>, Arc<LocalSession>), Error> {
        let workspace = Arc::new_cyclic(|this: &Weak<Self>| Self {
            shared: Arc::new(Shared {
                children: this.clone() as Weak<dyn ChildSessions>,
                is_trusted: is_trusted.into(),
                is_newly_trusted: is_newly_trusted.into(),
                is_reconciled: false.into(),
                selected: first.journal.header().id.clone().into(),
                storage,
                model,
                client_commands,
            }),
            checkouts: checkouts.into(),
            open: Mutex::default(),
            is_closed: false.into(),
            this: this.clone(),
        });
        let open = OpenSession::new(&workspace.shared, first, checkout)?;
        let session = Arc::clone(&open.session);
        workspace.open.lock().push(open);
        workspace.start_servers();
        Ok((workspace, session))
    }

    /// For a person, a trusted project's MCP servers start now, and not with the first run.
    fn start_servers(&self) {
        for OpenSession { checkout, .. } in &*self.open.lock() {
            let environment = &checkout.environment;
            if environment.client.is_interactive && self.shared.is_trusted.load(Ordering::Relaxed) {
                environment.servers.start();
            }
        }
    }

    pub(crate) fn find_open(&self, id: &str) -> Option<Arc<LocalSession>> {
        let open = self.open.lock();
        open.iter().find(|open| open.session.id() == id).map(|open| Arc::clone(&open.session))
    }

    /// Counts one more holder of a session that is open already.
    pub(crate) fn hold_open(&self, id: &str) -> Option<Arc<LocalSession>> {
        let mut open = self.open.lock();
        let open = open.iter_mut().find(|open| open.session.id() == id)?;
        open.holders += 1;
        Some(Arc::clone(&open.session))
    }

    /// Of the open sessions. One counts as running while a child of its command runs.
    pub(crate) fn infos(&self) -> Vec<SessionInfo> {
        let sessions: Vec<_> = self.open.lock().iter().map(|it| Arc::clone(&it.session)).collect();
        let mut infos: Vec<_> = sessions.iter().map(|session| session.info()).collect();
        let at_work = infos.iter().filter(|info| info.state != LiveState::Idle);
        let parents: Vec<_> = at_work.filter_map(|info| info.parent.clone()).collect();
        for info in
            infos.iter_mut().filter(|it| it.state == LiveState::Idle && parents.contains(&it.id))
        {
            info.state = LiveState::Running;
        }
        infos
    }

    /// Of the open sessions that have had a prompt or ask something, in no order.
    pub(crate) async fn live(&self) -> Vec<LiveSession> {
        let mut all = Vec::new();
        for info in
            self.infos().into_iter().filter(|it| it.turns > 0 || it.state != LiveState::Idle)
        {
            let Some(session) = self.find_open(&info.id) else { continue };
            match session.overview(info).await {
                Ok(row) => all.push(row),
                Err(error) => tracing::debug!(%error, "a session is left out of the overview"),
            }
        }
        all
    }

    /// Whether nobody holds any of its sessions, and none has work left.
    pub(crate) fn is_unused(&self) -> bool {
        self.open.lock().iter().all(OpenSession::is_spare)
    }

    /// Ends a session's run and jobs, and closes it whoever holds it.
    pub(crate) async fn stop(&self, id: &str) -> Result<(), Error> {
        let Some(session) = self.find_open(id) else { return Ok(()) };
        // Its run waits for its children, which need the lock to close.
        session.stop().await;
        let _alone = self.is_closed.lock().await;
        let is_it = |open: &mut OpenSession| Arc::ptr_eq(&open.session, &session);
        let stopped = self.open.lock().extract_if(.., is_it).collect();
        close_all(stopped).await
    }

    /// The whole id of the chosen session, or None for a new one.
    pub(crate) async fn resolve(&self, choice: &SessionChoice) -> Result<Option<String>, Error> {
        let (shared, client) = (Arc::clone(&self.shared), self.checkouts.main.environment.client);
        match choice.clone() {
            SessionChoice::New | SessionChoice::NewIn { .. } => Ok(None),
            SessionChoice::Id(id) if self.find_open(&id).is_some() => Ok(Some(id)),
            SessionChoice::Id(start) => {
                blocking(move || Ok(Some(shared.storage.find(&start)?.id))).await
            }
            SessionChoice::Latest => {
                blocking(move || shared.storage.latest(client).map(Some)).await
            }
        }
    }

    /// Opens a session if need be, and counts one more holder. If that fails, nothing has changed.
    pub(crate) async fn hold(
        &self,
        choice: SessionChoice,
        is_selected: bool,
    ) -> Result<Arc<LocalSession>, Error> {
        let session = match (self.resolve(&choice).await?, choice) {
            (Some(id), _) => self.hold_stored(id, is_selected).await?,
            (None, SessionChoice::NewIn { checkout, .. }) => self.hold_new(checkout).await?,
            (None, _) => self.hold_new(Checkout::Main).await?,
        };
        if is_selected {
            *self.shared.selected.lock() = session.id().into();
        }
        Ok(session)
    }

    async fn hold_stored(&self, id: String, is_selected: bool) -> Result<Arc<LocalSession>, Error> {
        let _alone = self.lock_while_open().await?;
        let (held, checkouts) = (self.find_open(&id), Arc::clone(&self.checkouts));
        let (shared, wanted) = (Arc::clone(&self.shared), id.clone());
        let opened = blocking(move || {
            let (storage, client) = (&shared.storage, checkouts.main.environment.client);
            let opened = held.is_none().then(|| storage.open(Some(&wanted), client)).transpose()?;
            let is_listed = held.is_none_or(|it| it.has_turns() && it.info().parent.is_none());
            let is_child =
                opened.as_ref().is_some_and(|it| it.journal.header().delegation_depth > 0);
            if is_selected && is_listed && !is_child {
                storage.select(&wanted, client.is_interactive)?;
            }
            let Some(mut opened) = opened else { return Ok(None) };
            let checkout = checkouts.of(&mut opened)?;
            OpenSession::new(&shared, opened, checkout).map(Some)
        });
        match opened.await? {
            Some(open) => Ok(self.add(open)),
            None => self.hold_open(&id).ok_or_else(Error::closed),
        }
    }

    async fn hold_new(&self, checkout: Checkout) -> Result<Arc<LocalSession>, Error> {
        if checkout != Checkout::Main {
            self.check_trust()?;
        }
        let (shared, checkouts) = (Arc::clone(&self.shared), Arc::clone(&self.checkouts));
        // Making a worktree takes a while, so other sessions do not wait for it.
        let open = blocking(move || {
            let opened = shared.storage.open(None, checkouts.main.environment.client)?;
            OpenSession::new(&shared, opened, checkouts.open(&checkout)?)
        });
        let open = open.await?;
        let _alone = self.lock_while_open().await?;
        Ok(self.add(open))
    }

    fn add(&self, open: OpenSession) -> Arc<LocalSession> {
        Arc::clone(&self.open.lock().push_mut(open).session)
    }

    fn check_trust(&self) -> Result<(), Error> {
        let is_trusted = self.shared.is_trusted.load(Ordering::Relaxed);
        is_trusted.then_some(()).ok_or_else(|| Error::untrusted(&self.shared.storage.project))
    }

    async fn lock_while_open(&self) -> Result<tokio::sync::MutexGuard<'_, bool>, Error> {
        Some(self.is_closed.lock().await).filter(|is_closed| !**is_closed).ok_or_else(Error::closed)
    }

    /// Closes the sessions that nobody holds and that have nothing left to do. Returns whether
    /// `id` still has to be closed later.
    async fn close_unheld(&self, id: &str) -> Result<bool, Error> {
        let _alone = self.is_closed.lock().await;
        if let Some(session) = self.find_open(id) {
            session.save_backlog().await;
        }
        let (done, is_left) = {
            let mut open = self.open.lock();
            // An empty session would keep its worktree from being removed.
            let may_stay = |it: &OpenSession| {
                !it.session.has_turns() && it.checkout.environment.worktree.is_none()
            };
            let empty = open.iter().filter(|it| it.is_spare() && may_stay(it)).count();
            let mut excess = empty.saturating_sub(MAX_EMPTY_SESSIONS);
            let is_done = |open: &mut OpenSession| {
                if !open.is_spare() || !may_stay(open) {
                    return open.is_spare();
                }
                let is_excess = excess > 0;
                excess = excess.saturating_sub(1);
                is_excess
            };
            let done = open.extract_if(.., is_done).collect();
            let is_busy = |it: &OpenSession| it.holders == 0 && !it.session.is_at_rest();
            (done, open.iter().any(|it| it.session.id() == id && is_busy(it)))
        };
        close_all(done).await?;
        Ok(is_left)
    }
}

impl OpenSession {
    /// With one holder. It blocks.
    fn new(
        shared: &Arc<Shared>,
        opened: Opened,
        checkout: Arc<OpenCheckout>,
    ) -> Result<Self, Error> {
        let session =
            LocalSession::open(Arc::clone(shared), Arc::clone(&checkout.environment), opened)?;
        Ok(Self { session: session.into(), checkout, holders: 1 })
    }

    fn is_spare(&self) -> bool {
        self.holders == 0 && self.session.is_at_rest()
    }
}

impl Drop for Workspace {
    /// A run must not go on acting for a project that nobody holds.
    fn drop(&mut self) {
        for open in self.open.get_mut() {
            open.session.abandon();
        }
    }
}

async fn close_all(sessions: Vec<OpenSession>) -> Result<(), Error> {
    let close = |OpenSession { session, checkout, .. }| async move {
        if session.is_unseen()
            && let Err(error) = session.leave_word().await
        {
            tracing::warn!(%error, "the overview will not show how a session has ended");
        }
        let saved = session.close().await;
        checkout.leave().await;
        saved
    };
    join_all(sessions.into_iter().map(close)).await.into_iter().collect()
}
