//! Hands a session's events to its clients, all in one order.
//!
//! A newcomer's snapshot and its place among the events are taken under one lock, so nothing is
//! missed or seen twice. A slow reader never stalls a run.

use futures_channel::mpsc;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{HistoryPage, QueuedMessage, RunEvent, StreamEvent};

/// A client that is this many events behind misses live command output, the one kind of event
/// that nothing else bounds.
const MAX_BACKLOG: usize = 256;
/// Of a running command's output, for a client that attaches late.
const KEPT_OUTPUT_BYTES: usize = 64 << 10;

pub struct Feed(Mutex<State>);

struct State {
    /// All but its history, which the feed does not have.
    snapshot: Snapshot,
    /// None once the session has closed.
    readers: Option<Vec<EventSender>>,
    /// A run has ended with no client attached, and none has attached since.
    has_unseen_end: bool,
}

/// All that a client needs to draw a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// The last messages before `history_end`.
    pub history: HistoryPage,
    /// The journal is a little ahead of its events, so the history ends at this seq.
    pub history_end: u64,
    /// The events so far of the run or the compaction under way, with neighbouring deltas joined.
    pub recent: Vec<RunEvent>,
    pub activity: Activity,
    pub queue: Vec<QueuedMessage>,
    /// The event that opened each approval or form that still waits.
    pub questions: Vec<RunEvent>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    /// The id of the message that started the run which is under way.
    pub run: Option<String>,
    pub is_compacting: bool,
}

/// One client's events.
pub struct Events(mpsc::UnboundedReceiver<RunEvent>);

/// The other end of [`Events`].
pub struct EventSender(mpsc::UnboundedSender<RunEvent>);

impl Feed {
    pub fn new(history_end: u64) -> Self {
        let snapshot = Snapshot { history_end, ..Snapshot::default() };
        Self(Mutex::new(State { snapshot, readers: Some(Vec::new()), has_unseen_end: false }))
    }

    /// The caller fills in the snapshot's history.
    pub fn attach(&self) -> (Snapshot, Events) {
        let (sender, events) = Events::channel();
        let mut state = self.0.lock();
        state.has_unseen_end = false;
        if let Some(readers) = &mut state.readers {
            readers.push(sender);
        }
        (state.snapshot.clone(), events)
    }

    /// `next_seq` is how many entries the journal had as of this event, if it has a place there.
    pub fn send(&self, event: RunEvent, next_seq: Option<u64>) {
        let State { snapshot, readers: Some(readers), has_unseen_end } = &mut *self.0.lock() else {
            return;
        };
        readers.retain(|reader| reader.send(&event));
        if event.outcome().is_some() {
            *has_unseen_end = readers.is_empty();
        }
        snapshot.apply(event, next_seq);
    }

    pub fn activity(&self) -> Activity {
        self.0.lock().snapshot.activity.clone()
    }

    pub fn has_questions(&self) -> bool {
        !self.0.lock().snapshot.questions.is_empty()
    }

    pub fn is_watched(&self) -> bool {
        self.0.lock().readers.as_ref().is_some_and(|readers| !readers.is_empty())
    }

    pub fn has_unseen_end(&self) -> bool {
        self.0.lock().has_unseen_end
    }

    pub fn questions(&self) -> Vec<RunEvent> {
        self.0.lock().snapshot.questions.clone()
    }

    /// What the run under way is doing, waits for, or has last done.
    pub fn step(&self) -> Option<String> {
        let state = self.0.lock();
        let Snapshot { recent, questions, .. } = &state.snapshot;
        let waits = |id: &str| {
            questions.iter().any(
                |it| matches!(it, RunEvent::ApprovalRequested { request } if request.call_id == id),
            )
        };
        let mut finished = Vec::new();
        recent.iter().rev().find_map(|event| match event {
            RunEvent::ToolFinished { result } => {
                finished.push(&result.call_id);
                None
            }
            RunEvent::ToolRequested { call, caption } if finished.contains(&&call.id) => {
                Some(caption.finished())
            }
            RunEvent::ToolRequested { call, caption } if waits(&call.id) => {
                let what = if caption.subject.is_empty() { &call.name } else { &caption.subject };
                Some(format!("Waits for approval: {what}"))
            }
            RunEvent::ToolRequested { caption, .. } => Some(caption.in_progress()),
            RunEvent::ModelStream { event: StreamEvent::TextDelta { .. }, .. } => {
                Some("Writing a reply".into())
            }
            RunEvent::ModelStream {
                event: StreamEvent::RetryScheduled { failure, .. }, ..
            } => Some(format!("Retrying: {failure}")),
            RunEvent::CompactionStarted { .. } => Some("Compacting".into()),
            RunEvent::RunStarted { .. } => Some("Thinking".into()),
            _ => None,
        })
    }

    pub fn is_closed(&self) -> bool {
        self.0.lock().readers.is_none()
    }

    /// Ends every client's events, once it has read those that were sent.
    pub fn close(&self) {
        self.0.lock().readers = None;
    }
}

impl EventSender {
    /// False once the reader has gone.
    pub fn send(&self, event: &RunEvent) -> bool {
        let is_spared = matches!(event, RunEvent::ToolOutput { .. }) && self.0.len() >= MAX_BACKLOG;
        is_spared || self.0.unbounded_send(event.clone()).is_ok()
    }
}

impl Events {
    pub fn channel() -> (EventSender, Self) {
        let (sender, receiver) = mpsc::unbounded();
        (EventSender(sender), Self(receiver))
    }

    /// None once the session has closed. Dropping the future loses no event.
    pub async fn next(&mut self) -> Option<RunEvent> {
        self.0.next().await
    }

    /// An event that has come already.
    pub fn next_ready(&mut self) -> Option<RunEvent> {
        self.next().now_or_never().flatten()
    }
}

impl Activity {
    pub fn is_idle(&self) -> bool {
        self.run.is_none() && !self.is_compacting
    }
}

impl Snapshot {
    /// The events that bring a client from the end of the history to the present.
    pub fn catch_up(&mut self) -> Vec<RunEvent> {
        let mut events = std::mem::take(&mut self.recent);
        events.retain(|event| event.opens_question().or(event.closes_question()).is_none());
        if !self.queue.is_empty() {
            events.push(RunEvent::QueueChanged { messages: std::mem::take(&mut self.queue) });
        }
        events.append(&mut self.questions);
        events
    }

    fn apply(&mut self, event: RunEvent, next_seq: Option<u64>) {
        match &event {
            RunEvent::QueueChanged { messages } => return self.queue.clone_from(messages),
            RunEvent::RunStarted { message_id, .. } => self.activity.run = Some(message_id.clone()),
            RunEvent::CompactionStarted { .. } => self.activity.is_compacting = true,
            RunEvent::CompactionFinished { .. } | RunEvent::CompactionFailed { .. } => {
                self.activity.is_compacting = false;
            }
            _ if event.outcome().is_some() => self.activity = Activity::default(),
            _ if event.opens_question().is_some() => self.questions.push(event.clone()),
            _ => {}
        }
        if let Some(id) = event.closes_question() {
            self.questions.retain(|question| question.opens_question() != Some(id));
        }
        if self.activity.is_idle() {
            self.history_end = next_seq.unwrap_or(self.history_end);
            self.recent = Vec::new();
        } else {
            self.add_recent(event);
        }
    }

    fn add_recent(&mut self, event: RunEvent) {
        if let RunEvent::ToolFinished { result } = &event {
            let call_start = self.recent.iter().rposition(
                |held| matches!(held, RunEvent::ToolRequested { call, .. } if call.id == result.call_id),
            );
            let is_its_output = |held: &mut RunEvent| matches!(held, RunEvent::ToolOutput { call_id, .. } if *call_id == result.call_id);
            self.recent.extract_if(call_start.unwrap_or(0).., is_its_output).for_each(drop);
        }
        if !self.recent.last_mut().is_some_and(|last| join(last, &event)) {
            self.recent.push(event);
        }
    }
}

/// Adds `next` to `last` if it only continues that one's text.
fn join(last: &mut RunEvent, next: &RunEvent) -> bool {
    use RunEvent::{ModelStream, ToolOutput};
    use StreamEvent::{ReasoningDelta, TextDelta, ToolArgumentsDelta};
    match (last, next) {
        (ModelStream { event: last, .. }, ModelStream { event: next, .. }) => match (last, next) {
            (TextDelta { delta }, TextDelta { delta: more })
            | (ReasoningDelta { delta }, ReasoningDelta { delta: more }) => delta.push_str(more),
            (
                ToolArgumentsDelta { call_id, delta },
                ToolArgumentsDelta { call_id: of, delta: more },
            ) if call_id == of => {
                delta.push_str(more);
            }
            _ => return false,
        },
        (ToolOutput { call_id, text }, ToolOutput { call_id: of, text: more }) if call_id == of => {
            text.push_str(more);
            text.drain(..text.ceil_char_boundary(text.len().saturating_sub(KEPT_OUTPUT_BYTES)));
        }
        _ => return false,
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Form, Usage};

    fn started() -> RunEvent {
        RunEvent::RunStarted {
            project: "/p".into(),
            prompt: "Go".into(),
            content_blocks: Vec::new(),
            session_id: "s".into(),
            message_id: "m".into(),
        }
    }

    fn delta(text: &str) -> RunEvent {
        RunEvent::ModelStream { turn: 1, event: StreamEvent::TextDelta { delta: text.into() } }
    }

    fn asked(id: &str) -> RunEvent {
        RunEvent::FormRequested { form: Form { id: id.into(), ..Form::default() } }
    }

    #[test]
    fn a_late_client_gets_the_run_so_far_once_and_then_the_rest() {
        let feed = Feed::new(3);
        for event in [started(), delta("a"), delta("b")] {
            feed.send(event, Some(7));
        }
        let (mut snapshot, mut events) = feed.attach();
        feed.send(delta("c"), Some(7));

        assert_eq!(snapshot.history_end, 3);
        assert_eq!(snapshot.catch_up(), [started(), delta("ab")]);
        assert_eq!([events.next_ready(), events.next_ready()], [Some(delta("c")), None]);
    }

    #[test]
    fn a_run_becomes_history_as_it_ends() {
        let feed = Feed::new(3);
        feed.send(started(), Some(7));
        let output = String::new();
        feed.send(RunEvent::RunCompleted { output, turns: 1, usage: Usage::default() }, Some(9));
        let (mut snapshot, _) = feed.attach();
        assert_eq!((snapshot.history_end, snapshot.catch_up()), (9, Vec::new()));
    }

    #[test]
    fn only_the_questions_that_still_wait_are_asked_again() {
        let feed = Feed::new(0);
        let resolved = RunEvent::FormResolved { id: "a".into(), actor: None };
        for event in [started(), asked("a"), asked("b"), resolved] {
            feed.send(event, None);
        }
        assert_eq!(feed.attach().0.catch_up(), [started(), asked("b")]);
    }

    #[test]
    fn a_client_that_is_far_behind_misses_only_live_output() {
        let feed = Feed::new(0);
        let (_, mut events) = feed.attach();
        for _ in 0..2 * MAX_BACKLOG {
            feed.send(RunEvent::ToolOutput { call_id: "c".into(), text: "y".into() }, None);
        }
        feed.send(delta("kept"), None);
        let read: Vec<_> = std::iter::from_fn(|| events.next_ready()).collect();
        assert_eq!((read.len(), read.last()), (MAX_BACKLOG + 1, Some(&delta("kept"))));
    }
}
