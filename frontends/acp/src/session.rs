//! One of the editor's sessions: its turns, and the events that become its updates.

use std::collections::HashMap;
use std::sync::Arc;

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::SessionNotification;
use clat_commands::{Client, command_line};
use clat_protocol::{Delivery, Events, HistoryEvent, RunEvent, RunOutcome, Snapshot, new_id};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::updates::Translator;
use crate::{Editor, content, options, refusal, typed, updates};

const REPLAYED_AT_ONCE: usize = 200;

pub(crate) struct Session {
    /// As the editor knows it. A command such as `/new` may put another behind it.
    pub(crate) id: String,
    pub(crate) client: Client,
    pub(crate) editor: Editor,
    pub(crate) has_forms: bool,
    pub(crate) translator: Mutex<Translator>,
    /// Reads the events of the session behind the id.
    follower: Mutex<Option<AbortOnDropHandle<()>>>,
    ended: mpsc::UnboundedSender<RunOutcome>,
    /// How each run has ended, once its updates have been sent. Held for a whole turn.
    endings: tokio::sync::Mutex<mpsc::UnboundedReceiver<RunOutcome>>,
    turn: Mutex<CancellationToken>,
    /// The protocol's word for why the latest run has failed, if it has one.
    stop_reason: Mutex<Option<&'static str>>,
    /// The status updates as they were last sent.
    reported: Mutex<Vec<Value>>,
}

impl Session {
    /// One that `is_loaded` is replayed first, so that the editor has the calls that its questions name.
    pub(crate) async fn start(
        client: Client,
        editor: Editor,
        has_forms: bool,
        is_loaded: bool,
    ) -> Result<Arc<Self>, Error> {
        let (ended, endings) = mpsc::unbounded_channel();
        let session = Arc::new(Self {
            id: client.session().id().into(),
            translator: Translator::new(client.workspace().project()).into(),
            client,
            editor,
            has_forms,
            follower: Mutex::default(),
            ended,
            endings: endings.into(),
            turn: Mutex::default(),
            stop_reason: Mutex::default(),
            reported: Mutex::default(),
        });
        let (snapshot, events) = session.client.session().attach(0).await.map_err(refusal)?;
        if is_loaded {
            session.replay().await?;
        }
        session.start_following(snapshot, events);
        Ok(session)
    }

    /// Returns why the turn stopped.
    pub(crate) async fn prompt(self: Arc<Self>, blocks: &Value) -> Result<&'static str, Error> {
        let under_way = |_| refusal("a turn is under way; cancel it or wait for it");
        let mut endings = self.endings.try_lock().map_err(under_way)?;
        // Another client's run may have ended during a turn that started none.
        while endings.try_recv().is_ok() {}
        let cancel = CancellationToken::new();
        *self.turn.lock() = cancel.clone();
        *self.stop_reason.lock() = None;
        let begun = async {
            if !self.client.workspace().is_trusted()
                && !cancel.run_until_cancelled(self.ask_for_trust()).await.unwrap_or(Ok(false))?
            {
                return Err(refusal("CLAT does not work in a folder that you do not trust"));
            }
            self.begin(blocks).await
        };
        let outcome = match begun.await {
            Ok(true) => {
                // A cancel may have come before there was a run to take it.
                if cancel.is_cancelled() {
                    self.cancel().await;
                }
                endings.recv().await.unwrap_or(RunOutcome::Cancelled)
            }
            _ if cancel.is_cancelled() => RunOutcome::Cancelled,
            Ok(false) => RunOutcome::Completed,
            Err(error) => return Err(error),
        };
        self.report_status().await;
        match outcome {
            RunOutcome::Completed => Ok("end_turn"),
            RunOutcome::Cancelled => Ok("cancelled"),
            RunOutcome::Failed(message) if let Some(reason) = *self.stop_reason.lock() => {
                self.update(updates::remark(&message));
                Ok(reason)
            }
            RunOutcome::Failed(message) => Err(refusal(message)),
        }
    }

    /// The editor's cancel of the latest turn.
    pub(crate) fn turn(&self) -> CancellationToken {
        self.turn.lock().clone()
    }

    pub(crate) async fn cancel(&self) {
        self.turn().cancel();
        if let Err(error) = self.client.session().cancel().await {
            tracing::warn!(%error, "the run was not cancelled");
        }
    }

    pub(crate) async fn close(&self) -> Result<(), clat_protocol::Error> {
        self.client.workspace().close().await
    }

    /// What the editor can offer the user to change.
    pub(crate) async fn settings(&self) -> Result<Value, Error> {
        let status = self.client.session().status().await.map_err(refusal)?;
        let options = options::list(&self.client, &status);
        Ok(json!({ "modes": updates::modes(status.mode), "configOptions": options }))
    }

    pub(crate) async fn replay(&self) -> Result<(), Error> {
        let session = self.client.session();
        self.translator.lock().effects = session.status().await.map_err(refusal)?.tool_effects;
        let (mut pages, mut before) = (Vec::new(), Some(u64::MAX));
        while before.is_some() {
            let page = session.history(before, REPLAYED_AT_ONCE).await.map_err(refusal)?;
            before = page.events.first().map(|entry| entry.seq).filter(|_| page.has_more);
            pages.push(page.events);
        }
        for entry in pages.into_iter().rev().flatten() {
            for update in self.translator.lock().of_history(&entry.event) {
                self.update(update);
            }
            let HistoryEvent::UserMessage { content_blocks, .. } = &entry.event else { continue };
            for image in content_blocks.iter().filter_map(|block| block.image()) {
                match session.image(&image.attachment_id).await {
                    Ok(Some((image, bytes))) => {
                        self.update(updates::chunk(
                            "user_message_chunk",
                            content::image(&image, &bytes),
                        ));
                    }
                    _ => self
                        .update(updates::remark(&format!("The image {} is lost.", image.name()))),
                }
            }
        }
        self.reported.lock().clear();
        self.report_status().await;
        Ok(())
    }

    /// The commands, the plan, the usage and the options, each only if it has changed.
    pub(crate) async fn report_status(&self) {
        let status = match self.client.status(&*self.client.session()).await {
            Ok(status) => status,
            Err(error) => return tracing::debug!(%error, "the editor gets no status"),
        };
        let mut now = updates::of_status(&status);
        let options = json!({ "configOptions": options::list(&self.client, &status) });
        now.push(updates::tagged("config_option_update", options));
        self.translator.lock().effects = status.tool_effects;
        let mut before = self.reported.lock();
        for update in now.iter().filter(|update| !before.contains(update)) {
            self.update(update.clone());
        }
        *before = now;
    }

    pub(crate) fn update(&self, update: Value) {
        let notification =
            typed::<SessionNotification>(json!({ "sessionId": self.id, "update": update }));
        if notification.and_then(|it| self.editor.send_notification(it)).is_err() {
            tracing::debug!("an update did not reach the editor");
        }
    }

    /// True if a run has begun.
    async fn begin(self: &Arc<Self>, blocks: &Value) -> Result<bool, Error> {
        let prompt = content::prompt(blocks, &self.client).await?;
        if command_line(&prompt.text).is_none_or(|(name, _)| name.is_empty()) {
            self.client
                .session()
                .submit(&new_id(), prompt, Delivery::Start)
                .await
                .map_err(refusal)?;
            return Ok(true);
        }
        let mut line = prompt;
        loop {
            let outcome = self.client.run(line).await.map_err(refusal)?;
            self.update(updates::said(&content::outcome(&outcome)));
            if outcome.switch.is_some() {
                let session = self.client.session();
                let (snapshot, events) = session.attach(0).await.map_err(refusal)?;
                self.start_following(snapshot, events);
                let status = session.status().await.map_err(refusal)?;
                self.update(updates::mode(status.mode));
            }
            match outcome.sequel {
                Some(sequel) => line = (&sequel).into(),
                None => return Ok(outcome.started_run),
            }
        }
    }

    /// It begins with the questions that wait, and with the calls that the history lacks as they have not started.
    fn start_following(self: &Arc<Self>, snapshot: Snapshot, events: Events) {
        let mut waiting = Vec::new();
        for event in snapshot.recent {
            let id = match &event {
                RunEvent::ToolRequested { .. } => {
                    waiting.push(event);
                    continue;
                }
                RunEvent::ToolStarted { call_id, .. } => call_id,
                RunEvent::ToolFinished { result } => &result.call_id,
                _ => continue,
            };
            waiting
                .retain(|it| !matches!(it, RunEvent::ToolRequested { call, .. } if call.id == *id));
        }
        waiting.extend(snapshot.questions);
        let follower = tokio::spawn(Arc::clone(self).follow(waiting, events));
        *self.follower.lock() = Some(AbortOnDropHandle::new(follower));
    }

    async fn follow(self: Arc<Self>, waiting: Vec<RunEvent>, mut events: Events) {
        let mut waiting = waiting.into_iter();
        // Dropping one takes its question off the editor's screen.
        let mut asked = HashMap::new();
        loop {
            let next = match waiting.next() {
                None => events.next().await,
                question => question,
            };
            let Some(event) = next else { break };
            // An MCP server may have brought the tool since the last status.
            if let RunEvent::ToolRequested { call, .. } = &event
                && !self.translator.lock().effects.contains_key(&call.name)
            {
                self.report_status().await;
            }
            if let Some(update) = self.translator.lock().of_event(&event) {
                self.update(update);
            }
            if let RunEvent::RunFailed { code, .. } = &event {
                *self.stop_reason.lock() = match code.as_str() {
                    "REFUSAL" => Some("refusal"),
                    "MAX_TOKENS" => Some("max_tokens"),
                    "STEPS" | "LEASE" | "SPEND_LIMIT" | "REPETITION" => Some("max_turn_requests"),
                    _ => None,
                };
            }
            // A run that another client has started ends no turn of the editor's.
            if let Some(outcome) = event.outcome().filter(|_| self.is_in_turn()) {
                self.ended.send(outcome).ok();
            }
            if let Some(id) = event.closes_question() {
                asked.remove(id);
            }
            let session = Arc::clone(&self);
            let (id, asking) = match event {
                RunEvent::ApprovalRequested { request } => {
                    (request.id.clone(), tokio::spawn(session.ask_for_approval(request)))
                }
                RunEvent::FormRequested { form } => {
                    (form.id.clone(), tokio::spawn(session.ask_form(form)))
                }
                RunEvent::ToolFinished { .. }
                | RunEvent::ModeChanged { .. }
                | RunEvent::ModelChanged { .. } => {
                    self.report_status().await;
                    continue;
                }
                _ => continue,
            };
            asked.insert(id, AbortOnDropHandle::new(asking));
        }
        if self.is_in_turn() && self.client.session().is_closed() {
            self.ended.send(RunOutcome::Failed("the session's process has ended".into())).ok();
        }
    }

    fn is_in_turn(&self) -> bool {
        self.endings.try_lock().is_err()
    }
}
