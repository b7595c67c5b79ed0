//! Between the messenger and `im.json`, in both directions.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use clat_protocol::Error;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::messenger::{MessengerError, Presence};
use crate::remote::{Remote, next_change};
use crate::state::{Binding, Chunk, Im};

const PAUSE: Duration = Duration::from_secs(2);
const LONG_PAUSE: Duration = Duration::from_secs(30);
const FAILURES_BEFORE_LONG_PAUSE: u32 = 3;
/// For a service that answers an empty poll at once.
const SHORTEST_POLL: Duration = Duration::from_millis(500);
pub(crate) const FAREWELL: Duration = Duration::from_secs(1);

pub(crate) type Warn<'a> = &'a (dyn Fn(String) + Sync);

impl Remote {
    pub(crate) async fn receive(&self, project: &str, warn: Warn<'_>) {
        let (mut changes, mut greeted, mut failures) = (self.changes.subscribe(), None, 0);
        loop {
            match self.receive_once(project, &mut greeted).await {
                Ok(true) => failures = 0,
                Ok(false) => next_change(&mut changes).await,
                Err(error) => {
                    failures += 1;
                    if failures == 1 {
                        warn(format!("{}: {error}", self.messenger.name()));
                    }
                    let is_long = failures % FAILURES_BEFORE_LONG_PAUSE == 0;
                    sleep(if is_long { LONG_PAUSE } else { PAUSE }).await;
                }
            }
        }
    }

    /// A chunk leaves the outbox only once it is sent, so a crash may send one twice.
    pub(crate) async fn send(&self, warn: Warn<'_>) {
        let (mut changes, mut failures, mut rounds) = (self.changes.subscribe(), HashMap::new(), 0);
        loop {
            match self.send_all(warn, &mut failures).await {
                Ok(true) => {
                    (failures, rounds) = Default::default();
                    next_change(&mut changes).await;
                }
                outcome => {
                    if let Err(error) = outcome {
                        tracing::warn!(%error, "the chat's replies could not be read or saved");
                    }
                    rounds += 1;
                    sleep(PAUSE).await;
                    if rounds > FAILURES_BEFORE_LONG_PAUSE {
                        timeout(LONG_PAUSE, changes.changed()).await.ok();
                    }
                }
            }
        }
    }

    pub(crate) async fn announce(&self, presence: Presence<'_>) {
        if let Ok(Im { binding: Some(binding), .. }) = self.load().await {
            let announced = self.messenger.announce(&binding.credential, presence);
            timeout(FAREWELL, announced).await.ok();
        }
    }

    /// False if there is no binding.
    async fn receive_once(
        &self,
        project: &str,
        greeted: &mut Option<Binding>,
    ) -> Result<bool, Error> {
        let Im { binding: Some(binding), cursor, .. } = self.load().await? else {
            return Ok(false);
        };
        if greeted.replace(binding.clone()).as_ref() != Some(&binding) {
            self.messenger.announce(&binding.credential, Presence::Here).await;
        }
        let (project, began) = (project.to_owned(), Instant::now());
        let received = tokio::select! {
            received = self.messenger.receive(&binding.credential, &cursor) => received,
            () = self.rebound(&binding) => return Ok(true),
        };
        let batch = self.unless_revoked(&binding, received).await?;
        let is_empty = batch.messages.is_empty();
        self.change(move |im| {
            if im.binding == Some(binding) {
                im.cursor = batch.cursor;
                for message in batch.messages {
                    im.admit(message, &project);
                }
            }
        })
        .await?;
        if is_empty {
            sleep_until(began + SHORTEST_POLL).await;
        }
        Ok(true)
    }

    /// False if some could not be sent. One user's trouble holds up no other.
    ///
    /// An outage and a chunk that the service will never take look alike. So once one keeps
    /// failing the user's newest is tried, and if that goes and the first still fails, it is dropped.
    pub(crate) async fn send_all(
        &self,
        warn: Warn<'_>,
        failures: &mut HashMap<String, u32>,
    ) -> Result<bool, Error> {
        let (mut stuck, mut reached) = (HashSet::new(), HashSet::new());
        loop {
            let im = self.load().await?;
            let Some(oldest) = im.outbox.iter().find(|chunk| !stuck.contains(&chunk.user)).cloned()
            else {
                return Ok(stuck.is_empty());
            };
            let Err(error) = self.send_one(&im, &oldest).await else {
                // The user's next chunk is not to blame for this one's failures.
                reached.remove(&oldest.user);
                failures.remove(&oldest.user);
                continue;
            };
            let count = failures.entry(oldest.user.clone()).or_default();
            *count += 1;
            if *count == 1 {
                warn(format!("{}: a reply was not sent yet: {error}", self.messenger.name()));
            }
            let newest = im.outbox.iter().rfind(|chunk| chunk.user == oldest.user);
            let probe =
                newest.filter(|&newest| *count > FAILURES_BEFORE_LONG_PAUSE && *newest != oldest);
            if reached.remove(&oldest.user) {
                self.change(move |im| im.give_up(&oldest)).await?;
            } else if let Some(probe) = probe
                && self.send_one(&im, probe).await.is_ok()
            {
                reached.insert(oldest.user);
            } else {
                stuck.insert(oldest.user);
            }
        }
    }

    async fn send_one(&self, im: &Im, chunk: &Chunk) -> Result<(), Error> {
        let (binding, to) =
            im.binding.as_ref().zip(im.address(&chunk.user)).ok_or(Error::closed())?;
        let sent = self.messenger.send(&binding.credential, to, &chunk.id, &chunk.text).await;
        self.unless_revoked(binding, sent).await?;
        let chunk = chunk.clone();
        self.change(move |im| im.mark_sent(&chunk)).await
    }

    async fn rebound(&self, binding: &Binding) {
        let mut changes = self.changes.subscribe();
        while !self.load().await.is_ok_and(|im| im.binding.as_ref() != Some(binding)) {
            next_change(&mut changes).await;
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
