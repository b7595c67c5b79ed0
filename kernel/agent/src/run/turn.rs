//! The loop: model, tools, model, until there is an answer.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use clat_journal::event::{self, TurnEndReason};
use clat_journal::message::{Message, Source};
use clat_journal::{Event, Position, closing_entries};
use clat_protocol::{ContentBlock, Error, FinishReason, RunEvent, ToolCall};
use clat_provider::Reply;
use serde_json::{Value, json};

use super::flaws::Flaws;
use super::halt::Halt;
use super::repetition::{Progress, Repetition};
use super::request::Requests;
use super::{calls, reply};
use crate::blocking::blocking;
use crate::drafts::Submission;
use crate::pipeline::{
    Continuations, Note, approve_servers, compose, hooks_of, review_prompt, start_session,
};
use crate::recorder::Record;
use crate::scope::RunScope;

const WINDOW_WAS_FULL: &str =
    "Your reply was cut off because the window was full. Go on from where it stopped.";
const LAST_STEP: &str =
    "This is your last step. Call no more tools, and report now what you have done.";
const MAX_CONTINUATIONS: u32 = 3;

pub(super) struct Turn<'a> {
    scope: &'a Arc<RunScope>,
    planner: Requests<'a>,
    at: Position,
    repetition: Repetition,
    continuations: Continuations,
    prompt: String,
    /// The run's turns so far. Only a run that goes on by itself has more than one.
    round: u32,
    pub(super) requests: u32,
}

impl<'a> Turn<'a> {
    pub(super) fn new(scope: &'a Arc<RunScope>, prompt: String) -> Self {
        Self {
            scope,
            planner: Requests::new(scope),
            at: Position::default(),
            repetition: Repetition::default(),
            continuations: Continuations::default(),
            prompt,
            round: 1,
            requests: 0,
        }
    }

    /// What hooks are told of the turn.
    pub(super) fn hook_event(&self, answer: &str) -> Value {
        json!({ "turn": self.at.turn, "prompt": self.prompt, "answer": answer })
    }

    /// Makes the prompt durable, before any model hears of it.
    pub(super) async fn admit(&mut self, prompt: &Submission) -> Result<(), Error> {
        let RunScope { environment, session, .. } = &**self.scope;
        approve_servers(self.scope).await?;
        // A reader's offer is settled by its parent.
        let composed = match self.scope.is_reader() {
            true => None,
            false => Some(compose(&hooks_of(self.scope)).await?),
        };
        if let (Some(_), Some(narrowing)) =
            (self.scope.work.auto_run(), &self.scope.offer().narrowing)
        {
            let why = &narrowing.why;
            return Err(Error::invalid(format!(
                "no run goes on by itself while it can only read. {why}"
            )));
        }
        start_session(self.scope).await;
        let additions = review_prompt(self.scope, &prompt.text, false).await?;
        let _alone = session.turn_lock.lock().await;
        // What a job has done since the last turn is not this one's.
        session.changes.flush().await;
        self.at = Position { turn: session.recorder.state().summary.position.turn + 1, step: 1 };
        let (message, content_blocks) = self.user_message(prompt).await?;
        let started = RunEvent::RunStarted {
            project: environment.project.clone(),
            prompt: prompt.text.clone(),
            content_blocks,
            session_id: session.id().into(),
            message_id: prompt.id.clone(),
        };
        let mut record = self
            .turn_start()
            .then(composed.map(|it| it.into_record(self.scope)).unwrap_or_default())
            .then(session.take_for_model())
            .then(additions)
            .then(message)
            .event(started)
            .then(self.scope.new_header());
        if self.scope.delegation.is_none() {
            record = session.take_notices(environment).into_iter().fold(record, Record::notice);
        }
        session.set_running(true);
        if let Err(error) = session.recorder.commit_now_or_never(record).await {
            session.set_running(false);
            return Err(error);
        }
        environment.drafts.discard_those_of(prompt);
        session.queue.open();
        Ok(())
    }

    /// Returns the answer. The last step and the turn are left for the run to close.
    pub(super) async fn drive(&mut self) -> Result<String, Halt> {
        let queue = &self.scope.session.queue;
        let (mut continuations, mut flaws) = (0, Flaws::default());
        loop {
            self.scope.environment.fence.check_project()?;
            self.take_step()?;
            let (reply, filled_window) =
                reply::request(&mut self.planner, self.at, self.requests).await?;

            let mut remarks = Record::default();
            let flaw = reply.flaw(&self.scope.offer().tools);
            if flaw.is_none() {
                flaws = Flaws::default();
            }
            if !reply.message.calls.is_empty() {
                continuations = 0;
                remarks = self.run_calls(&reply).await?;
                if self.is_to_end()? && queue.close_if_empty() {
                    return Ok(reply.message.text);
                }
                remarks = remarks.then(self.renew_offer(&reply.message.calls).await?);
            } else if filled_window && continuations < MAX_CONTINUATIONS {
                continuations += 1;
                let to_user = "The reply filled the model's window. Making room for the rest.";
                remarks = remark(WINDOW_WAS_FULL, to_user);
            } else if let Some(flaw) = flaw {
                let (to_model, to_user) = flaws.count(flaw)?;
                remarks = remark(to_model, &to_user);
            } else if let Some(reason) = self.reason_to_go_on(&reply).await? {
                remarks = reason;
            } else if !queue.has_waiting() {
                if let Some(prompt) = self.next_prompt(&reply).await? {
                    self.next_round(prompt).await?;
                    continue;
                }
                if queue.close_if_empty() {
                    return self.conclude(reply);
                }
            }
            if let Some(warning) = self.scope.model.spending.warning() {
                remarks = remarks.then(remark(&warning, &warning));
            }
            if self.check_steps()? {
                let to_user = "The model has one step left, and has been told so.";
                remarks = remarks.then(remark(LAST_STEP, to_user));
            }
            self.next_step(remarks).await?;
        }
    }

    /// The steps that are allowed, and those that have been taken.
    fn steps(&self) -> (Option<u32>, u32) {
        let limits = &self.scope.environment.limits;
        match &self.scope.delegation {
            Some(delegation) => (delegation.max_steps, self.requests),
            None => (limits.max_steps, limits.steps_taken.load(Ordering::Relaxed)),
        }
    }

    fn take_step(&mut self) -> Result<(), Halt> {
        self.check_steps()?;
        self.requests += 1;
        if self.scope.delegation.is_none() {
            self.scope.environment.limits.steps_taken.fetch_add(1, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Stops a run that has had its steps. Otherwise tells whether the next is its last.
    fn check_steps(&self) -> Result<bool, Halt> {
        match self.steps() {
            (Some(most), taken) if taken >= most => {
                Err(Halt::failed("STEPS", format!("The run used up its {most} steps.")))
            }
            (most, taken) => Ok(most == Some(taken + 1)),
        }
    }

    /// Returns what the model has to be told besides the results.
    async fn run_calls(&mut self, reply: &Reply) -> Result<Record, Halt> {
        let results = calls::run_all(self.scope, self.at, reply).await?;
        match self.repetition.observe(&reply.message.calls, &results) {
            Progress::Fine => Ok(Record::default()),
            Progress::Warn(text) => {
                Ok(remark(text, "The model is repeating itself, and has been told so."))
            }
            Progress::Stop(message) => Err(Halt::failed("REPETITION", message)),
        }
    }

    /// Only the component that has narrowed the run can lift that, so it is asked again after
    /// a call to one of its own tools.
    async fn renew_offer(&self, calls: &[ToolCall]) -> Result<Record, Halt> {
        let offer = self.scope.offer();
        let mut called = calls.iter().filter_map(|call| offer.tool(&call.name));
        let is_due =
            offer.narrowing.as_ref().is_some_and(|it| called.any(|tool| tool.package() == it.by));
        if !is_due || self.scope.cancel.is_cancelled() {
            return Ok(Record::default());
        }
        let composed = compose(&hooks_of(self.scope)).await?;
        Ok(composed.into_record(self.scope).then(self.scope.new_header()))
    }

    /// Whether a tool has asked for that. Too many setbacks end the run as a failure.
    fn is_to_end(&self) -> Result<bool, Halt> {
        let counters = &self.scope.counters;
        match self.scope.work.auto_run().map(|auto_run| auto_run.budget.setbacks) {
            Some(limit) if counters.setbacks() >= limit.max(1) => {
                Err(Halt::at_cap(limit.into(), "failed check"))
            }
            _ => Ok(counters.take_end_request()),
        }
    }

    /// What a component has for a model that would finish now.
    async fn reason_to_go_on(&mut self, reply: &Reply) -> Result<Option<Record>, Halt> {
        let RunScope { session, cancel, .. } = &**self.scope;
        let is_cut = reply.finish_reason == FinishReason::MaxTokens;
        if is_cut || session.queue.has_waiting() {
            return Ok(None);
        }
        let had_jobs = session.processes.has_running_jobs() || self.scope.counters.children() > 0;
        let reason =
            hooks_of(self.scope).before_finish(&reply.message.text, &mut self.continuations).await;
        // A cancel that ends a wait for a job or a child has cut the work short.
        if had_jobs && cancel.is_cancelled() { Err(Halt::Cancelled) } else { Ok(reason) }
    }

    /// Tells the hooks that the turn has ended. One of them may have the prompt of another.
    async fn next_prompt(&self, reply: &Reply) -> Result<Option<Note>, Halt> {
        let prompt = hooks_of(self.scope).turn_end(&self.hook_event(&reply.message.text)).await;
        if self.scope.cancel.is_cancelled() && self.scope.work.auto_run().is_some() {
            return Err(Halt::Cancelled);
        }
        prompt.map_err(|error| Halt::failed(error.code, error.message))
    }

    /// Closes this turn, and opens one with a component's prompt.
    async fn next_round(&mut self, prompt: Note) -> Result<(), Halt> {
        let Some(auto_run) = self.scope.work.auto_run() else { return Ok(()) };
        if self.round >= auto_run.budget.rounds {
            return Err(Halt::at_cap(auto_run.budget.rounds.into(), "round"));
        }
        self.round += 1;
        self.at = Position { turn: self.at.turn + 1, step: 1 };
        self.continuations = Continuations::default();
        self.scope.counters.begin_turn();
        self.repetition = Repetition::default();
        let message = |text| {
            let source = Source::Plugin { plugin: auto_run.owner.clone(), compaction_id: None };
            Event::UserMessage(Message::user(text, source))
        };
        let opening =
            self.turn_start().private_entry(message(prompt.for_journal()), message(&prompt.text));
        let next = |state: &_| {
            Record::of_entries(closing_entries(state, TurnEndReason::Completed)).then(opening)
        };
        Ok(self.scope.session.recorder.commit_from(next).await?)
    }

    fn conclude(&self, reply: Reply) -> Result<String, Halt> {
        let recorder = &self.scope.session.recorder;
        if let Some(warning) = self.scope.model.spending.warning() {
            recorder.notify(warning);
        }
        if reply.finish_reason == FinishReason::MaxTokens {
            return Err(Halt::OutputLimit);
        }
        Ok(reply.message.text)
    }

    async fn next_step(&mut self, remarks: Record) -> Result<(), Halt> {
        let RunScope { environment, session, cancel, .. } = &**self.scope;
        if cancel.is_cancelled() {
            return Err(Halt::Cancelled);
        }
        let mut record = Record::default().entry(Event::StepEnd(self.at));
        self.at.step += 1;
        record = record.entry(Event::StepStart(self.at)).then(remarks);
        // The hooks work out what is untold from the history, so that must have the remarks.
        session.recorder.record(record);
        let hooks = hooks_of(self.scope);
        record = hooks.after_visits().await.then(hooks.jobs_ended().await);
        record = record.then(hooks.children_ended().await).then(session.take_for_model());

        let steering = session.queue.take();
        if steering.is_empty() {
            session.recorder.record(record);
            return Ok(());
        }
        self.repetition = Repetition::default();
        for submission in &steering {
            let (message, content_blocks) = self.user_message(submission).await?;
            let (text, message_id) = (submission.text.clone(), submission.id.clone());
            let applied = RunEvent::SteeringApplied { text, content_blocks, message_id };
            record = record.then(session.queue.take_additions(&submission.id));
            record = record.then(message).event(applied);
        }
        session.recorder.commit_now_or_never(record).await?;
        session.queue.forget_taken().await;
        for submission in &steering {
            environment.drafts.discard_those_of(submission);
        }
        Ok(())
    }

    /// A message's images are on the disk before the entry that names them.
    async fn user_message(
        &self,
        submission: &Submission,
    ) -> Result<(Record, Vec<ContentBlock>), Error> {
        let (text, images) = (&submission.text, submission.images());
        for image in &images {
            self.scope.model.lessons().retry_image(image);
        }
        if !images.is_empty() {
            let attachments = Arc::clone(&self.scope.session.attachments);
            let pictures = submission.pictures.clone();
            blocking(move || Ok(attachments.publish(pictures.iter().map(|(_, it)| &**it))?))
                .await?;
        }
        let message = Message { id: submission.id.clone(), ..Message::user(text, Source::User {}) };
        let entry = Event::UserMessage(message.with_images(&images));
        // The model gets the user's words as they are, though the journal masks a secret in them.
        let record = Record::default().private_entry(entry.clone(), entry);
        Ok((record, ContentBlock::list(text, &images)))
    }

    fn turn_start(&self) -> Record {
        let turn = Event::TurnStart(event::TurnStart { turn: self.at.turn });
        Record::of_entries([turn, Event::StepStart(self.at)])
    }
}

fn remark(to_model: &str, to_user: &str) -> Record {
    Record::default().entry(Event::UserMessage(Message::notice(to_model))).notice(to_user)
}
