//! Keeps the mirror in step with the host. The host never repeats an event, so after every
//! connection and every gap the missed ones are read from the history.

use std::sync::Arc;
use std::time::Duration;

use clat_protocol::{PortError, RunEvent};
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::{Link, list, number};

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
            self.emit(events);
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
            self.emit(events);
        }
        Ok(())
    }

    async fn catch_up(&self) -> Result<(), PortError> {
        let mut page = self.call("session.history", json!({})).await?;
        let (projections, mut entries) =
            (page["projections"].take(), list(&page["events"]).to_vec());
        let start =
            |entries: &[Value]| entries.first().map_or(0, |entry| number(&entry["event"]["seq"]));
        while page["hasMore"] == true && start(&entries) >= self.mirror().next_seq {
            page = self.call("session.history", json!({ "beforeSeq": start(&entries) })).await?;
            entries.splice(..0, list(&page["events"]).iter().cloned());
        }
        let events = self.mirror().catch_up(&entries, &projections);
        self.emit(events);
        Ok(())
    }
}
