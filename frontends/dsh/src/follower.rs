//! Keeps the mirror in step with the host. The host never repeats an event, so after every
//! connection and every gap the missed ones are read from the history.

use std::sync::Arc;
use std::time::Duration;

use clat_protocol::{PortError, RunEvent};
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::{Link, number};

const RETRY: Duration = Duration::from_millis(500);

impl Link {
    pub(crate) async fn follow(self: Arc<Self>) {
        let mut is_lost = false;
        loop {
            let _ = self.follow_connection(&mut is_lost).await;
            self.withdraw_questions();
            if !std::mem::replace(&mut is_lost, true) {
                let message =
                    format!("The connection to DSH at {} is lost. Trying again…", self.host.url);
                self.emit([RunEvent::Notice { message }]);
            }
            tokio::time::sleep(RETRY).await;
            if self.host.has_own_ended().await
                && let Err(PortError(message)) = self.host.start().await
            {
                self.host.stop_own().await;
                self.emit([RunEvent::Notice { message }]);
            }
        }
    }

    async fn follow_connection(&self, is_lost: &mut bool) -> Result<(), PortError> {
        let mut frames = self.host.frames().await?;
        // In this order, a turn that ends between the two calls is not taken for a dead one.
        let id = self.session_id();
        let sessions = self.host.sessions().await?;
        let is_running =
            sessions.iter().any(|each| each["sessionId"] == *id && each["running"] == true);
        self.catch_up().await?;
        if std::mem::take(is_lost) {
            let mut events =
                if is_running { Vec::new() } else { self.mirror().translator.abandon() };
            events.push(RunEvent::Remark { message: "Connected again.".into() });
            self.pass_on(events).await;
        }
        while let Some(frame) = frames.next().await {
            let payload = &frame["payload"];
            if payload["sessionId"] != *id {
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

    async fn catch_up(&self) -> Result<(), PortError> {
        let next_seq = self.mirror().next_seq;
        let reaches_back = |entries: &[Value]| number(&entries[0]["event"]["seq"]) < next_seq;
        let (entries, projections) = self.host.history(&self.session_id(), reaches_back).await?;
        let events = self.mirror().catch_up(&entries, &projections);
        self.pass_on(events).await;
        Ok(())
    }

    /// DSH keeps a failed turn's unread steering for the next turn, where nobody expects it.
    async fn pass_on(&self, events: Vec<RunEvent>) {
        for mut event in events {
            if let RunEvent::RunFailed { unsent, .. } = &mut event {
                // After a restart, the queue is there only once this has woken the session.
                let _ = self
                    .host
                    .call("commands/list", json!({ "args": { "agentId": self.session_id() } }))
                    .await;
                let queue = std::mem::take(&mut self.mirror().queue);
                for (id, text) in queue {
                    self.unqueue(&id).await;
                    unsent.push(text);
                }
            }
            self.emit([event]);
        }
    }

    /// False if the model has been given the message meanwhile.
    pub(crate) async fn unqueue(&self, id: &str) -> bool {
        self.call("session.updateQueue", json!({ "itemId": id, "action": { "kind": "remove" } }))
            .await
            .is_ok()
    }
}
