//! One of the editor's sessions: its turns, and the events that become its updates.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::SessionNotification;
use clat_app::{Events, Project, RunOptions};
use clat_protocol::{HistoryEvent, RunEvent, RunOutcome};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Editor, content, refusal, typed, updates};

const REPLAYED_AT_ONCE: usize = 200;

pub(crate) struct Session {
    /// As the editor knows it. A command such as `/new` may put another behind it.
    pub(crate) id: String,
    pub(crate) project: Project,
    pub(crate) editor: Editor,
    pub(crate) has_forms: bool,
    /// How each run has ended, once its updates have been sent. Held for a whole turn.
    endings: tokio::sync::Mutex<mpsc::UnboundedReceiver<RunOutcome>>,
    turn: Mutex<CancellationToken>,
    /// The status updates as they were last sent.
    reported: Mutex<Vec<Value>>,
}

impl Session {
    pub(crate) fn start(project: Project, editor: Editor, has_forms: bool) -> Arc<Self> {
        let (events, (ended, endings)) = (project.subscribe(), mpsc::unbounded_channel());
        project.attend_forms();
        if project.is_trusted() {
            project.start_servers();
        }
        let (id, endings) = (project.session_id(), endings.into());
        let session = Arc::new(Self {
            id,
            project,
            editor,
            has_forms,
            endings,
            turn: Mutex::default(),
            reported: Mutex::default(),
        });
        tokio::spawn(Arc::clone(&session).follow(events, ended));
        session
    }

    /// Returns why the turn stopped.
    pub(crate) async fn prompt(&self, blocks: &Value) -> Result<&'static str, Error> {
        let mut endings = self
            .endings
            .try_lock()
            .map_err(|_| refusal("a turn is under way; cancel it or wait for it"))?;
        let cancel = CancellationToken::new();
        *lock(&self.turn) = cancel.clone();
        let begun = async {
            if !self.project.is_trusted()
                && !cancel.run_until_cancelled(self.ask_for_trust()).await.unwrap_or(Ok(false))?
            {
                return Err(refusal("CLAT does not work in a folder that you do not trust"));
            }
            self.begin(blocks).await
        };
        let outcome = match begun.await {
            Ok(true) => {
                // A cancel may have come before there was a run to take it.
                cancel.is_cancelled().then(|| self.project.cancel());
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
            RunOutcome::Failed(message) => Err(refusal(message)),
        }
    }

    /// The editor's cancel of the latest turn.
    pub(crate) fn turn(&self) -> CancellationToken {
        lock(&self.turn).clone()
    }

    pub(crate) fn cancel(&self) {
        lock(&self.turn).cancel();
        self.project.cancel();
    }

    pub(crate) async fn replay(&self) {
        let (mut pages, mut before) = (Vec::new(), Some(u64::MAX));
        while before.is_some() {
            let page = self.project.history(before, REPLAYED_AT_ONCE);
            before = page.events.first().map(|entry| entry.seq).filter(|_| page.has_more);
            pages.push(page.events);
        }
        for entry in pages.into_iter().rev().flatten() {
            match entry.event {
                HistoryEvent::UserMessage { text, content_blocks } => {
                    self.update(updates::chunk(
                        "user_message_chunk",
                        json!({ "type": "text", "text": text }),
                    ));
                    for image in content_blocks.iter().filter_map(|block| block.image()) {
                        if let Ok(Some((image, bytes))) =
                            self.project.image(&image.attachment_id).await
                        {
                            self.update(updates::chunk(
                                "user_message_chunk",
                                content::image(&image, &bytes),
                            ));
                        }
                    }
                }
                other => updates::of_history(&other, &self.project)
                    .into_iter()
                    .for_each(|update| self.update(update)),
            }
        }
        lock(&self.reported).clear();
        self.report_status().await;
    }

    /// The commands, the plan and the usage, each only if it has changed.
    pub(crate) async fn report_status(&self) {
        let Ok(status) = self.project.status().await else { return };
        let (now, mut before) = (updates::of_status(&status), lock(&self.reported));
        now.iter()
            .filter(|update| !before.contains(update))
            .for_each(|update| self.update(update.clone()));
        *before = now;
    }

    /// True if a run has begun.
    async fn begin(&self, blocks: &Value) -> Result<bool, Error> {
        let prompt = content::prompt(blocks, &self.project).await?;
        // A message may well begin with a path.
        let name = prompt.text.strip_prefix('/').and_then(|line| line.split_whitespace().next());
        if name.is_none_or(|name| name.contains(['/', '.'])) {
            return self
                .project
                .start_run(prompt, RunOptions::default())
                .await
                .map(|()| true)
                .map_err(refusal);
        }
        let outcome = self.project.run_command(&prompt.text).await.map_err(refusal)?;
        self.update(updates::said(&content::outcome(&outcome)));
        Ok(outcome.started_run)
    }

    async fn follow(self: Arc<Self>, mut events: Events, ended: mpsc::UnboundedSender<RunOutcome>) {
        let (mut translator, mut asked) =
            (updates::Translator::default(), HashMap::<String, DropGuard>::new());
        while let Some(event) = events.next().await {
            translator
                .of_event(&event, &self.project)
                .into_iter()
                .for_each(|update| self.update(update));
            event.outcome().map(|outcome| ended.send(outcome));
            let (session, withdrawn) = (Arc::clone(&self), CancellationToken::new());
            match event {
                RunEvent::ApprovalRequested { request } => {
                    asked.insert(request.id.clone(), withdrawn.clone().drop_guard());
                    tokio::spawn(
                        withdrawn.run_until_cancelled_owned(session.ask_for_approval(request)),
                    );
                }
                RunEvent::FormRequested { form } => {
                    asked.insert(form.id.clone(), withdrawn.clone().drop_guard());
                    tokio::spawn(withdrawn.run_until_cancelled_owned(session.ask_form(form)));
                }
                RunEvent::ApprovalResolved { id, .. } | RunEvent::FormResolved { id, .. } => {
                    _ = asked.remove(&id)
                }
                RunEvent::ToolFinished { .. } => self.report_status().await,
                _ => {}
            }
        }
    }

    pub(crate) fn update(&self, update: Value) {
        let notification =
            typed::<SessionNotification>(json!({ "sessionId": self.id, "update": update }));
        // It fails only if the editor has gone.
        let _ = notification.and_then(|notification| self.editor.send_notification(notification));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
