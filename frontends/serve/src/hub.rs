//! The one reader of the project's events.
//!
//! A subscriber gets the history up to `cut`, the events since then, and the live ones. All
//! three are taken under one lock, so none is missed or seen twice. The journal itself is
//! always a little ahead of its events, which is why the history is not simply read to its end.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::body::Bytes;
use clat_app::remote::Remote;
use clat_app::{Events, Project};
use clat_protocol::{Answer, RunEvent, RunOutcome};
use futures_util::Stream;
use serde_json::{Value, json};
use tokio::sync::broadcast;
use tokio::time::{Instant, sleep, sleep_until};

use crate::frames::{self, Batch, Frame};
use crate::receipts::{Receipt, Receipts};

/// Events wait this long for others, so that a subscriber costs a write for each batch and not each token.
const BATCH: Duration = Duration::from_millis(30);
const MAX_BEHIND: usize = 512;
const TAIL_MESSAGES: usize = 50;
/// A question is denied after the first, or after the second with nobody connected. A reload takes less.
const PATIENCE: [u64; 2] = [600, 30];

pub(crate) struct Hub {
    project: Arc<Project>,
    remote: Arc<Remote>,
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    session_id: String,
    generation: u64,
    /// The entries before this seq are history.
    cut: u64,
    /// The events of the run or the compaction that is under way.
    open: Vec<RunEvent>,
    run: Option<Run>,
    is_compacting: bool,
    /// The approvals and forms that wait, by id.
    pending: Vec<(String, Frame)>,
    pub(crate) receipts: Receipts,
    unsent: Vec<Frame>,
    /// None once the project has closed.
    subscribers: Option<broadcast::Sender<Batch>>,
}

struct Run {
    prompt_rpc_id: String,
    receipt: Option<Receipt>,
}

impl Hub {
    pub(crate) fn start(project: &Arc<Project>, remote: &Arc<Remote>) -> Arc<Self> {
        let (events, subscribers) = (project.subscribe(), Some(broadcast::Sender::new(MAX_BEHIND)));
        let state = State {
            session_id: project.session_id(),
            cut: project.entries(),
            subscribers,
            ..State::default()
        };
        let hub = Arc::new(Self {
            project: Arc::clone(project),
            remote: Arc::clone(remote),
            state: state.into(),
        });
        tokio::spawn(Arc::clone(&hub).follow(events));
        hub
    }

    pub(crate) fn subscribe(&self) -> impl Stream<Item = Bytes> + use<> {
        let mut state = self.state();
        state.flush();
        // If the session has just been switched, everyone is about to get the new one's.
        let opening = if state.session_id == self.project.session_id() {
            self.opening(&state)
        } else {
            Vec::new()
        };
        frames::connection(opening, state.subscribers.as_ref().map(broadcast::Sender::subscribe))
    }

    /// It grows whenever another session is opened.
    pub(crate) fn generation(&self) -> u64 {
        let state = self.state();
        state.generation + u64::from(state.session_id != self.project.session_id())
    }

    pub(crate) fn active_run(&self) -> Value {
        json!(self.state().run.as_ref().map(|run| json!({ "prompt_rpc_id": run.prompt_rpc_id })))
    }

    pub(crate) fn is_compacting(&self) -> bool {
        self.state().is_compacting
    }

    /// Tells every subscriber of something that no event of the project's says.
    pub(crate) fn announce(&self, kind: &str, payload: Value) {
        let mut state = self.state();
        state.unsent.push(Frame::notice(kind, payload));
        state.flush();
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn follow(self: Arc<Self>, mut events: Events) {
        let (mut sent_at, mut has_unsent) = (Instant::now(), false);
        loop {
            tokio::select! {
                biased;
                () = sleep_until(sent_at + BATCH), if has_unsent => {
                    self.state().flush();
                    (sent_at, has_unsent) = (Instant::now(), false);
                }
                next = events.next_with_seq() => {
                    let Some((event, seq)) = next else { break };
                    self.take(event, seq);
                    has_unsent = true;
                }
            }
        }
        let mut state = self.state();
        state.flush();
        state.subscribers = None;
    }

    fn take(self: &Arc<Self>, event: RunEvent, seq: Option<u64>) {
        let state = &mut *self.state();
        state.unsent.push(Frame::event(&event));
        let control = self.control_for(&event, state);
        state.unsent.extend(control);
        let is_switch = matches!(event, RunEvent::SessionChanged { .. });
        if state.run.is_some() || state.is_compacting {
            frames::fold(&mut state.open, event);
        } else {
            state.cut = seq.unwrap_or(state.cut);
            state.open.clear();
        }
        if is_switch && state.session_id == self.project.session_id() {
            let opening = self.opening(state);
            state.unsent.extend(opening);
        }
    }

    /// Keeps the state up to date, and returns the frame that says more of an event than it does itself.
    fn control_for(self: &Arc<Self>, event: &RunEvent, state: &mut State) -> Option<Frame> {
        match event {
            RunEvent::RunStarted { prompt, .. } => {
                let receipt = state.receipts.commit(prompt);
                let prompt_rpc_id =
                    receipt.as_ref().map_or(uuid::Uuid::new_v4().to_string(), |receipt| {
                        receipt.prompt_rpc_id.clone()
                    });
                state.run = Some(Run { prompt_rpc_id, receipt });
            }
            RunEvent::SteeringApplied { text, .. } => _ = state.receipts.commit(text),
            RunEvent::RunCancelled { unsent, .. } | RunEvent::RunFailed { unsent, .. } => {
                unsent.iter().for_each(|text| state.receipts.release(text))
            }
            RunEvent::SessionChanged { session_id } => {
                (state.session_id, state.generation) = (session_id.clone(), state.generation + 1)
            }
            RunEvent::SessionRenamed { title } => {
                return Some(Frame::notice("title", json!({ "title": title })));
            }
            RunEvent::CompactionStarted { .. }
            | RunEvent::CompactionFinished { .. }
            | RunEvent::CompactionFailed { .. } => {
                state.is_compacting = matches!(event, RunEvent::CompactionStarted { .. });
                return Some(Frame::notice("compaction", json!({ "active": state.is_compacting })));
            }
            RunEvent::ApprovalRequested { request } => {
                let frame = Frame::control(
                    "approval.requested",
                    json!({ "rpc_id": request.id, "request": request }),
                );
                return Some(self.hold(state, &request.id, frame));
            }
            RunEvent::FormRequested { form } => {
                return Some(self.hold(
                    state,
                    &form.id,
                    Frame::notice("question_requested", json!({ "rpc_id": form.id, "form": form })),
                ));
            }
            RunEvent::ApprovalResolved { id, outcome, actor } => {
                state.pending.retain(|(held, _)| held != id);
                return Some(Frame::notice(
                    "approval_resolved",
                    json!({ "rpc_id": id, "outcome": outcome, "actor": actor }),
                ));
            }
            RunEvent::FormResolved { id, actor } => {
                state.pending.retain(|(held, _)| held != id);
                return Some(Frame::notice(
                    "question_resolved",
                    json!({ "rpc_id": id, "actor": actor }),
                ));
            }
            _ => {}
        }
        let outcome = match event.outcome()? {
            RunOutcome::Completed => json!({ "type": "completed" }),
            RunOutcome::Cancelled => json!({ "type": "cancelled" }),
            RunOutcome::Failed(message) => json!({ "type": "failed", "message": message }),
        };
        let Run { prompt_rpc_id, receipt } = state.run.take()?;
        let settled =
            json!({ "prompt_rpc_id": prompt_rpc_id, "outcome": outcome, "receipt": receipt });
        Some(Frame::outlined("prompt.settled", settled, self.project.outline()))
    }

    /// Keeps a question for those who join, and says no to it if nobody will.
    fn hold(self: &Arc<Self>, state: &mut State, id: &str, frame: Frame) -> Frame {
        state.pending.push((id.into(), frame.clone()));
        let (hub, id) = (Arc::clone(self), id.to_owned());
        tokio::spawn(async move {
            let mut waited = [0, 0];
            while waited[0] < PATIENCE[0] && waited[1] < PATIENCE[1] {
                sleep(Duration::from_secs(1)).await;
                let state = hub.state();
                if state.pending.iter().all(|(held, _)| *held != id) {
                    return;
                }
                let is_watched =
                    state.subscribers.as_ref().is_some_and(|all| all.receiver_count() > 0)
                        || hub.remote.is_asking(&id);
                waited = [waited[0] + 1, if is_watched { 0 } else { waited[1] + 1 }];
            }
            let denial = Answer::Deny { feedback: Some("(Nobody was there to answer.)".into()) };
            let (project, actor) = (&hub.project, "the server, as nobody answered");
            let _ = project.answer(&id, denial, actor).or_else(|_| project.reply(&id, None, actor));
        });
        frame
    }

    fn opening(&self, state: &State) -> Vec<Frame> {
        let page = self.project.history(Some(state.cut), TAIL_MESSAGES);
        let mut outline = self.project.outline();
        outline.retain(|row| row.seq < state.cut);
        let subscribed = json!({
            "session_id": state.session_id,
            "last_seq": state.cut.checked_sub(1),
            "selection_generation": state.generation,
        });
        [Frame::new("replay.begin", &json!({ "has_more": page.has_more }))]
            .into_iter()
            .chain(
                page.events
                    .iter()
                    .map(|entry| Frame::new("replay", &json!({ "v": 1, "replay": entry }))),
            )
            .chain([
                Frame::new("replay.end", &json!({})),
                Frame::outlined("subscribed", subscribed, outline),
            ])
            .chain(state.open.iter().map(Frame::event))
            .chain(state.pending.iter().map(|(_, frame)| frame.clone()))
            .collect()
    }
}

impl State {
    fn flush(&mut self) {
        if let Some(subscribers) = self.subscribers.as_ref().filter(|_| !self.unsent.is_empty()) {
            let _ = subscribers.send(std::mem::take(&mut self.unsent).into());
        }
    }
}
