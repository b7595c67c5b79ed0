//! Remote control from a chat: the binding, who may write, and where their messages go.
//!
//! A [`Messenger`] only carries messages. `mail` moves them between it and `im.json`, `courier`
//! starts a run for each prompt, and `clerk` deals with all that cannot wait for a run to end.
//! Each takes its work from the file, so a restart is no special case.

mod clerk;
mod command;
mod courier;
mod ledger;
mod mail;
mod messenger;
mod questions;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clat_storage::im::{Binding, Im};
use clat_storage::{FolderLock, StorageRoot};
use serde::Serialize;
use tokio::sync::watch;

use self::ledger::Ledger;
pub use self::messenger::{
    Address, Batch, Login, LoginState, Message, Messenger, MessengerError, Presence,
};
use self::questions::Question;
use crate::run::Run;
use crate::{Error, Project};

pub struct Remote {
    root: StorageRoot,
    messenger: Box<dyn Messenger>,
    login: tokio::sync::Mutex<Option<Box<dyn Login>>>,
    /// Told of each change that this process makes to the file.
    changes: watch::Sender<()>,
    claim: Mutex<Option<Claim>>,
    inbox_lock: Option<FolderLock>,
}

/// The run that a chat has started.
struct Claim {
    user: String,
    run: Arc<Run>,
    asked: Vec<Question>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct RemoteStatus {
    pub bound: bool,
    pub users: Vec<String>,
    /// Paired once, and not allowed now.
    pub suspended: Vec<String>,
    pub chats: usize,
    /// Messages with no reply yet.
    pub waiting: usize,
    pub unsent: usize,
    pub dropped: u64,
}

#[derive(Debug, Serialize)]
pub struct PairingCode {
    pub code: String,
    pub expires_at_ms: u64,
}

impl Remote {
    pub fn open(root: &Path, messenger: Box<dyn Messenger>) -> Result<Self, Error> {
        let (login, changes, claim) = Default::default();
        let root = StorageRoot::inspect(root)?;
        Ok(Self { root, messenger, login, changes, claim, inbox_lock: None })
    }

    /// Makes this the one process that takes messages, once [`Remote::serve`] is called.
    pub fn receiving(self) -> Result<Self, Error> {
        let name = self.messenger.name();
        let taken = || Error::Remote(format!("another CLAT is serving {name}; stop it first"));
        Ok(Self { inbox_lock: Some(self.root.lock_inbox()?.ok_or_else(taken)?), ..self })
    }

    pub fn is_receiving(&self) -> bool {
        self.inbox_lock.is_some()
    }

    /// Returns once the project has closed, or at once if it is not receiving.
    pub async fn serve(&self, project: &Project) {
        if !self.is_receiving() {
            return;
        }
        tokio::select! {
            () = self.attend(project) => {}
            () = self.deliver(project) => {}
            () = self.receive(project) => {}
            () = self.send(project) => {}
        }
        // Whoever's run the close has stopped hears so now, and not at the next start.
        let last_words = async {
            let _ = self.deliver_next(project).await;
            self.send_all(project, &mut HashMap::new()).await
        };
        let _ = tokio::time::timeout(mail::FAREWELL, last_words).await;
        self.announce(Presence::Gone).await;
    }

    /// Whether a chat has been asked this approval or form.
    pub fn is_asking(&self, id: &str) -> bool {
        self.claim().iter().flat_map(|claim| &claim.asked).any(|question| question.id() == id)
    }

    pub async fn status(&self) -> Result<RemoteStatus, Error> {
        let im = self.load().await?;
        let users = |allowed| {
            let chats = im.chats.iter().filter(|(_, chat)| chat.allowed == allowed);
            chats.map(|(user, _)| user.clone()).collect()
        };
        Ok(RemoteStatus {
            bound: im.binding.is_some(),
            users: users(true),
            suspended: users(false),
            chats: im.chats.values().filter(|chat| !chat.sessions.is_empty()).count(),
            waiting: im.inbox.len(),
            unsent: im.outbox.len(),
            dropped: im.chats.values().map(|chat| chat.dropped).sum(),
        })
    }

    /// Returns the text to draw as a QR code. The old binding holds until the new one is confirmed.
    pub async fn begin_binding(&self, replace: bool) -> Result<String, Error> {
        if self.load().await?.binding.is_some() && !replace {
            let name = self.messenger.name();
            return Err(Error::Remote(format!("{name} is bound already; replace that, or unbind")));
        }
        let login = self.messenger.begin_login().await?;
        Ok(self.login.lock().await.insert(login).qr_text().into())
    }

    /// Waits a while for the phone. A new binding starts with nobody paired.
    pub async fn poll_binding(&self, digits: Option<&str>) -> Result<LoginState, Error> {
        let not_begun = || Error::Remote("no binding has been started".into());
        let login = self.login.lock().await.as_ref().map(|login| login.duplicate());
        let mut login = login.ok_or_else(not_begun)?;
        let (state, credential) = login.poll(digits).await?;

        let mut current = self.login.lock().await;
        if current.as_ref().is_none_or(|current| current.qr_text() != login.qr_text()) {
            return Ok(LoginState::Expired);
        }
        if let Some(credential) = credential {
            let binding = Some(Binding { messenger: self.messenger.name().into(), credential });
            self.change(|im| *im = Im { binding, ..Im::default() }).await?;
        }
        *current = state.is_pending().then_some(login);
        Ok(state)
    }

    /// Forgets the credential, the users and their waiting messages. Their sessions stay.
    pub async fn unbind(&self) -> Result<(), Error> {
        self.change(|im| *im = Im::default()).await
    }

    /// It takes the place of any earlier code.
    pub async fn create_pairing(&self) -> Result<PairingCode, Error> {
        let name = self.messenger.name();
        let unbound = || Error::Remote(format!("{name} is not bound; bind it first"));
        self.change(Im::new_pairing).await?.ok_or_else(unbound)
    }

    /// `user` is the messenger's id. A suspended user's run stops, and their waiting messages go.
    pub async fn set_allowed(&self, user: String, allowed: bool) -> Result<(), Error> {
        self.change(move |im| im.set_allowed(&user, allowed)).await
    }

    pub async fn remove_user(&self, user: String) -> Result<(), Error> {
        self.change(move |im| {
            im.set_allowed(&user, false);
            im.chats.remove(&user);
        })
        .await
    }

    async fn load(&self) -> Result<Im, Error> {
        let root = self.root.clone();
        Ok(tokio::task::spawn_blocking(move || root.load()).await.map_err(|_| Error::Closed)??)
    }

    async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Im) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (root, changes) = (self.root.clone(), self.changes.clone());
        let update = move || {
            let (outcome, is_news) = root.update(|im: &mut Im| {
                let before = im.clone();
                Ok::<_, Error>((change(im), *im != before))
            })?;
            changes.send_if_modified(|()| is_news);
            Ok(outcome)
        };
        tokio::task::spawn_blocking(update).await.map_err(|_| Error::Closed)?
    }

    fn claim(&self) -> MutexGuard<'_, Option<Claim>> {
        self.claim.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Until this process changes the file, or another has had a moment to.
async fn news(changes: &mut watch::Receiver<()>) {
    let _ = tokio::time::timeout(std::time::Duration::from_secs(1), changes.changed()).await;
}
