//! Between the messenger and `im.json`, in both directions.

use std::collections::HashSet;
use std::time::Duration;

use clat_storage::im::{Binding, Im};
use tokio::time::sleep;

use super::{Ledger, MessengerError, Presence, Remote, news};
use crate::{Error, Project};

const PAUSE: Duration = Duration::from_secs(2);
const LONG_PAUSE: Duration = Duration::from_secs(30);
const FAILURES_BEFORE_LONG_PAUSE: u32 = 3;
const FAREWELL: Duration = Duration::from_secs(1);

impl Remote {
    pub(super) async fn receive(&self, project: &Project) {
        let (mut changes, mut greeted, mut failures) = (self.changes.subscribe(), None, 0);
        loop {
            match self.receive_once(&mut greeted).await {
                Ok(true) => failures = 0,
                Ok(false) => news(&mut changes).await,
                Err(error) => {
                    failures += 1;
                    if failures == 1 {
                        project.warn(format!("{}: {error}", self.messenger.name()));
                    }
                    let is_long = failures % FAILURES_BEFORE_LONG_PAUSE == 0;
                    sleep(if is_long { LONG_PAUSE } else { PAUSE }).await;
                }
            }
        }
    }

    /// A chunk leaves the outbox only once it is sent, so a crash may send one twice.
    pub(super) async fn send(&self) {
        let mut changes = self.changes.subscribe();
        loop {
            match self.send_all().await {
                Ok(true) => news(&mut changes).await,
                _ => sleep(PAUSE).await,
            }
        }
    }

    pub(super) async fn announce(&self, presence: Presence<'_>) {
        if let Ok(Im { binding: Some(binding), .. }) = self.load().await {
            let announced = self.messenger.announce(&binding.credential, presence);
            let _ = tokio::time::timeout(FAREWELL, announced).await;
        }
    }

    /// False if there is no binding.
    async fn receive_once(&self, greeted: &mut Option<Binding>) -> Result<bool, Error> {
        let Im { binding: Some(binding), cursor, .. } = self.load().await? else {
            return Ok(false);
        };
        if greeted.replace(binding.clone()).as_ref() != Some(&binding) {
            self.messenger.announce(&binding.credential, Presence::Here).await;
        }
        let received = tokio::select! {
            received = self.messenger.receive(&binding.credential, &cursor) => received,
            () = self.rebound(&binding) => return Ok(true),
        };
        let batch = self.unless_revoked(&binding, received).await?;
        self.change(move |im| {
            if im.binding == Some(binding) {
                im.cursor = batch.cursor;
                batch.messages.into_iter().for_each(|message| im.admit(message));
            }
        })
        .await?;
        Ok(true)
    }

    /// False if some could not be sent. One user's trouble holds up no other.
    async fn send_all(&self) -> Result<bool, Error> {
        let mut stuck = HashSet::new();
        loop {
            let im = self.load().await?;
            let mut chunks = im.outbox.iter().filter(|chunk| !stuck.contains(&chunk.user));
            let next = chunks.find_map(|chunk| Some((chunk.clone(), im.address(&chunk.user)?)));
            let (Some(binding), Some((chunk, to))) = (&im.binding, next) else {
                return Ok(stuck.is_empty());
            };
            let sent = self.messenger.send(&binding.credential, to, &chunk.id, &chunk.text).await;
            match self.unless_revoked(binding, sent).await {
                Ok(()) => self.change(move |im| im.mark_sent(&chunk)).await?,
                Err(_) => _ = stuck.insert(chunk.user),
            }
        }
    }

    async fn rebound(&self, binding: &Binding) {
        let mut changes = self.changes.subscribe();
        while !self.load().await.is_ok_and(|im| im.binding.as_ref() != Some(binding)) {
            news(&mut changes).await;
        }
    }

    async fn unless_revoked<T>(
        &self,
        binding: &Binding,
        outcome: Result<T, MessengerError>,
    ) -> Result<T, Error> {
        if let Err(MessengerError::Revoked) = outcome {
            let revoked = Some(binding.clone());
            self.change(move |im| {
                if im.binding == revoked {
                    *im = Im::default();
                }
            })
            .await?;
        }
        Ok(outcome?)
    }
}
