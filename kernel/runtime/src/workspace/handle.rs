//! A workspace as frontends reach it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use clat_agent::blocking;
use clat_protocol::{
    Account, Error, HistoryPage, LiveState, Pending, SessionChoice, SessionHandle, SessionInfo,
    WorkspaceHandle,
};
use futures_util::future::{join, join_all};

use super::{OpenSession, REST_CHECK, Workspace, close_all};
use crate::archive::{Archive, Scope};
use crate::session::MAX_PAGE_MESSAGES;

impl WorkspaceHandle for Workspace {
    fn project(&self) -> &str {
        &self.shared.storage.project
    }

    fn is_trusted(&self) -> bool {
        self.shared.is_trusted.load(Ordering::Relaxed)
    }

    fn account(&self) -> Pending<'_, Account> {
        Box::pin(async move {
            let session = self.open.lock().first().map(|open| Arc::clone(&open.session));
            Ok(session.ok_or_else(Error::closed)?.account().await)
        })
    }

    fn trust(&self) -> Pending<'_, ()> {
        Box::pin(async move {
            let storage = self.shared.storage.clone();
            blocking(move || Ok(storage.root.trust(&storage.project)?)).await?;
            self.shared.is_trusted.store(true, Ordering::Relaxed);
            self.start_servers();
            Ok(())
        })
    }

    fn open(&self, choice: SessionChoice) -> Pending<'_, Arc<dyn SessionHandle>> {
        Box::pin(async move { Ok(self.hold(choice, false).await? as _) })
    }

    fn release<'a>(&'a self, session: &'a dyn SessionHandle) -> Pending<'a, ()> {
        Box::pin(async move {
            // One that was stopped may have been opened again since, for other holders.
            let is_it = |open: &&mut OpenSession| std::ptr::addr_eq(&*open.session, session);
            if let Some(open) = self.open.lock().iter_mut().find(is_it) {
                open.holders = open.holders.saturating_sub(1);
            }
            let id = session.id();
            if !self.close_unheld(id).await? {
                return Ok(());
            }
            let (this, id) = (self.this.clone(), id.to_owned());
            tokio::spawn(async move {
                loop {
                    tokio::time::sleep(REST_CHECK).await;
                    let Some(workspace) = this.upgrade() else { return };
                    match workspace.close_unheld(&id).await {
                        Ok(true) => {}
                        Ok(false) => return,
                        Err(error) => {
                            return tracing::error!(%error, "a session did not close well");
                        }
                    }
                }
            });
            Ok(())
        })
    }

    fn select(&self, choice: SessionChoice) -> Pending<'_, Arc<dyn SessionHandle>> {
        Box::pin(async move { Ok(self.hold(choice, true).await? as _) })
    }

    fn live_runs(&self) -> Vec<SessionInfo> {
        let mut infos = self.infos();
        infos.retain(|info| info.state != LiveState::Idle && info.parent.is_none());
        infos
    }

    fn sessions(&self, query: Option<String>) -> Pending<'_, Vec<SessionInfo>> {
        Box::pin(async move {
            let archive = Archive::of(self.shared.storage.clone());
            let shared = Arc::clone(&self.shared);
            let listed = blocking(move || {
                if let Err(error) = shared.reconcile_once() {
                    tracing::warn!(%error, "the registry of sessions stays as it was");
                }
                archive.list(Scope::Project, query.as_deref().map(str::trim))
            });
            let mut listed = listed.await?;
            // The list is read from the disk, which a title may not have reached yet.
            clat_socket::update(&mut listed, &self.infos());
            Ok(listed)
        })
    }

    fn history_of<'a>(
        &'a self,
        id: &'a str,
        before_seq: Option<u64>,
        messages: usize,
    ) -> Pending<'a, HistoryPage> {
        Box::pin(async move {
            if let Some(session) = self.find_open(id) {
                return session.history(before_seq, messages).await;
            }
            let (storage, id) = (self.shared.storage.clone(), id.to_owned());
            let read =
                move || Ok(storage.find(&id)?.page(before_seq, messages.min(MAX_PAGE_MESSAGES))?);
            let host = &self.checkouts.main.environment.host;
            Ok(blocking(read).await?.with_captions(|call| host.caption(call)))
        })
    }

    fn fork<'a>(&'a self, id: &'a str, last_turn: Option<u32>) -> Pending<'a, String> {
        Box::pin(async move {
            if let Some(session) = self.find_open(id) {
                session.save().await?;
            }
            let (archive, id) = (Archive::of(self.shared.storage.clone()), id.to_owned());
            blocking(move || Ok(archive.fork(&id, last_turn, true)?.id)).await
        })
    }

    fn close(&self) -> Pending<'_, ()> {
        Box::pin(async move {
            *self.is_closed.lock().await = true;
            // A run may still be calling a server, and is given the chance to tell it of the cancel.
            // It also waits for its children, which need the lock to close.
            let sessions: Vec<_> =
                self.open.lock().iter().map(|it| Arc::clone(&it.session)).collect();
            join_all(sessions.iter().map(|session| session.stop())).await;
            let _alone = self.is_closed.lock().await;
            let open = std::mem::take(&mut *self.open.lock());
            join(close_all(open), self.checkouts.main.environment.servers.close()).await.0
        })
    }
}
