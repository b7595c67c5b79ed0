//! Keeps the mirror in step with the host. The host never repeats an event, so after every
//! connection and every gap the missed ones are read from the history.

use std::sync::Arc;
use std::time::Duration;

use clat_protocol::{Error, Feed, RunEvent};
use futures_util::StreamExt;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::host::Host;
use crate::mirror::{self, Mirror, Placed};
use crate::{commands, number};

const RETRY: Duration = Duration::from_millis(500);

/// The connection to one session.
pub(crate) struct Link {
    pub(crate) host: Arc<Host>,
    pub(crate) id: String,
    pub(crate) feed: Arc<Feed>,
    mirror: Mutex<Mirror>,
}

impl Link {
    pub(crate) async fn open(host: Arc<Host>, id: &str) -> Result<Self, Error> {
        let has_boundary =
            |entries: &[Value]| entries.iter().any(|entry| mirror::is_boundary(&entry["event"]));
        let (entries, projections) = host.history(id, has_boundary).await?;
        let mut mirror = Mirror::new(id, &entries, &projections);
        mirror.model =
            host.call("session.models", json!({ "sessionId": id })).await?["current"].take();
        let feed = Arc::new(Feed::new(mirror.next_seq));
        let link = Self { host, id: id.into(), feed, mirror: mirror.into() };
        link.list_commands().await;
        Ok(link)
    }

    /// Returns once the feed has the turn that is under way, or the host has gone.
    pub(crate) async fn start_following(self: &Arc<Self>) -> JoinHandle<()> {
        let (caught_up, ready) = oneshot::channel();
        let follower = tokio::spawn(Arc::clone(self).follow(caught_up));
        ready.await.ok();
        follower
    }

    /// A call about this session.
    pub(crate) async fn call(&self, method: &str, mut payload: Value) -> Result<Value, Error> {
        payload["sessionId"] = self.id.clone().into();
        self.host.call(method, payload).await
    }

    pub(crate) fn mirror(&self) -> MutexGuard<'_, Mirror> {
        self.mirror.lock()
    }

    /// False if the model has been given the message meanwhile.
    pub(crate) async fn unqueue(&self, item_id: &str, message_id: &str) -> bool {
        let removal = json!({ "itemId": item_id, "action": { "kind": "remove" } });
        let is_removed = self.call("session.updateQueue", removal).await.is_ok();
        if is_removed {
            self.mirror().queue.forget(message_id);
        }
        is_removed
    }

    /// Takes the user's messages out of the host's queue, and gives their texts.
    pub(crate) async fn return_waiting(&self) -> Vec<String> {
        let (waiting, mut texts) = (self.mirror().queue.waiting(), Vec::new());
        for (item_id, message) in waiting {
            self.unqueue(&item_id, &message.id).await;
            let queue = &mut self.mirror().queue;
            if queue.state_of(&message.id) != Some(clat_protocol::MessageState::Committed) {
                texts.push(message.text.clone());
                queue.hand_back(message);
            }
        }
        self.announce_queue();
        texts
    }

    pub(crate) fn announce_queue(&self) {
        let mut mirror = self.mirror();
        if let Some(event) = mirror.queue.change(self.feed.activity().run.is_some()) {
            self.feed.send(event, None);
        }
    }

    async fn follow(self: Arc<Self>, caught_up: oneshot::Sender<()>) {
        let (mut is_lost, mut caught_up) = (false, Some(caught_up));
        loop {
            if let Err(error) = self.follow_connection(&mut is_lost, &mut caught_up).await {
                tracing::debug!(%error, "the connection to DSH has failed");
            }
            drop(caught_up.take());
            // The host asks again, on the next connection, whatever still waits.
            let asked = std::mem::take(&mut self.mirror().asked);
            for id in asked.into_keys() {
                self.feed.send(RunEvent::FormResolved { id, actor: None }, None);
            }
            if !std::mem::replace(&mut is_lost, true) {
                self.warn(format!(
                    "The connection to DSH at {} is lost. Trying again…",
                    self.host.url
                ));
            }
            tokio::time::sleep(RETRY).await;
            if self.host.take_ended_own().await
                && let Err(error) = self.host.start().await
            {
                self.host.stop_own().await;
                self.warn(error.message);
            }
        }
    }

    async fn follow_connection(
        &self,
        is_lost: &mut bool,
        caught_up: &mut Option<oneshot::Sender<()>>,
    ) -> Result<(), Error> {
        let mut frames = self.host.frames().await?;
        // In this order, a turn that ends between the two calls is not taken for a dead one.
        let sessions = self.host.sessions().await?;
        let is_running =
            sessions.iter().any(|it| it["sessionId"] == *self.id && it["running"] == true);
        self.catch_up().await?;
        drop(caught_up.take());
        if std::mem::take(is_lost) {
            let mut events = if is_running { Vec::new() } else { self.mirror().abandon_turn() };
            events.push((RunEvent::Remark { message: "Connected again.".into() }, None));
            self.pass_on(events).await;
        }
        while let Some(frame) = frames.next().await {
            let payload = &frame["payload"];
            if payload["sessionId"] != *self.id {
                continue;
            }
            if payload["type"] == "session/event"
                && number(&payload["event"]["seq"]) > self.mirror().next_seq
            {
                self.catch_up().await?;
            }
            let events = self.mirror().take_frame(&frame);
            self.pass_on(events).await;
        }
        Ok(())
    }

    async fn catch_up(&self) -> Result<(), Error> {
        let next_seq = self.mirror().next_seq;
        let reaches_back = |entries: &[Value]| number(&entries[0]["event"]["seq"]) < next_seq;
        let (entries, projections) = self.host.history(&self.id, reaches_back).await?;
        let events = self.mirror().catch_up(&entries, &projections);
        self.pass_on(events).await;
        Ok(())
    }

    async fn pass_on(&self, events: Vec<Placed>) {
        for (mut event, next_seq) in events {
            if let RunEvent::RunFailed { unsent, .. } = &mut event {
                // After a restart, the queue is there only once this has woken the session.
                self.list_commands().await;
                unsent.extend(self.return_waiting().await);
            }
            self.feed.send(event, next_seq);
        }
        self.announce_queue();
    }

    async fn list_commands(&self) {
        let listed =
            self.host.call("commands/list", json!({ "args": { "agentId": self.id } })).await;
        if let Err(error) = &listed {
            tracing::debug!(%error, "DSH has not listed its commands");
        }
        self.mirror().commands = commands::catalogue(&listed.unwrap_or_default());
    }

    fn warn(&self, message: String) {
        self.feed.send(RunEvent::Notice { message }, None);
    }
}
