//! Takes one call's intents through the policy, and to a person if it says so.

use std::sync::{Arc, Mutex, PoisonError};

use clat_host::Caller;
use clat_journal::event::{ApprovalAsked, ApprovalDecided};
use clat_journal::{Event, new_id};
use clat_permission::{Intent, Policy, Verdict, judge, strongest_effect};
use clat_protocol::{Answer, ApprovalOutcome, ApprovalRequest, Decision, RunEvent, ToolCall};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Run;
use crate::approvals::Answered;
use crate::recorder::Record;

/// The actor of an approval that the user gave before the run.
const IN_ADVANCE: &str = "user, in advance";

pub(super) struct Gate {
    run: Arc<Run>,
    call: ToolCall,
    /// The subjects that were granted, and who approved them.
    granted: Mutex<(Vec<String>, Option<String>)>,
}

impl Gate {
    pub(super) fn new(run: Arc<Run>, call: ToolCall) -> Self {
        Self { run, call, granted: Mutex::default() }
    }

    pub(super) fn granted(&self) -> (Vec<String>, Option<String>) {
        self.granted.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// An error is the denial, in words for the model.
    pub(super) async fn decide(&self, intents: &[Intent]) -> Result<(), String> {
        let Run { kernel, session, options, .. } = &*self.run;
        let mode = session.state().mode.unwrap_or_default();
        let policy = if options.use_mode { Policy::Mode(mode) } else { Policy::AlwaysAsk };
        let approver = match judge(intents, policy, &kernel.fence) {
            Verdict::Allow => {
                session.announce(self.checked(Decision::Allow));
                Ok(None)
            }
            Verdict::Refuse(reason) => {
                session.announce(self.checked(Decision::Deny(reason.clone())));
                Err(reason)
            }
            Verdict::Ask(reason) if options.assume_yes => {
                self.settle_unasked(&reason, ApprovalOutcome::Allowed, Decision::Allow);
                Ok(Some(IN_ADVANCE.into()))
            }
            Verdict::Ask(reason) | Verdict::AskPerson(reason) if !options.attended => {
                let decision = Decision::Unavailable(reason.clone());
                self.settle_unasked(&reason, ApprovalOutcome::Unavailable, decision);
                Err(format!(
                    "Denied: it takes the user's approval to {reason}, and nobody can be asked in \
                     this run. Do not retry or work around it; say what you wanted to do."
                ))
            }
            Verdict::Ask(reason) | Verdict::AskPerson(reason) => {
                self.ask(reason, intents).await.map(Some)
            }
        };

        let approver = approver.inspect_err(|reason| {
            let (call_id, tool) = (self.call.id.clone(), self.call.name.clone());
            session.announce(RunEvent::PermissionDenied { call_id, tool, reason: reason.clone() });
        })?;
        let (subjects, approved_by) =
            &mut *self.granted.lock().unwrap_or_else(PoisonError::into_inner);
        subjects.extend(intents.iter().flat_map(Intent::subjects));
        *approved_by = approver.or(approved_by.take());
        Ok(())
    }

    /// Returns who allowed it.
    async fn ask(&self, reason: String, intents: &[Intent]) -> Result<String, String> {
        let Run { session, cancel, approvals, .. } = &*self.run;
        let request = ApprovalRequest {
            id: new_id(),
            call_id: self.call.id.clone(),
            tool: self.call.name.clone(),
            effect: strongest_effect(intents),
            reason: reason.clone(),
            arguments: self.call.arguments.clone(),
            preview: intents.iter().flat_map(Intent::preview).collect(),
        };
        let id = request.id.clone();
        let asked = Record::default().entry(self.asked(&id, &reason));
        session
            .commit(asked.event(self.checked(Decision::Ask(reason))))
            .await
            .map_err(|e| e.to_string())?;
        let answer = approvals.ask(request.clone());
        session.announce(RunEvent::ApprovalRequested { request });

        // A cancel wins over an answer that arrives with it.
        let answered = tokio::select! {
            biased;
            () = cancel.cancelled() => None,
            answered = answer => answered.ok(),
        };
        let (outcome, verdict) = match answered {
            Some(Answered { answer: Answer::Allow, actor }) => {
                (ApprovalOutcome::Allowed, Ok(actor))
            }
            Some(Answered { answer: Answer::Deny { feedback: Some(feedback) }, .. }) => (
                ApprovalOutcome::Rejected,
                Err(format!("The user denied this call, and said: {feedback}")),
            ),
            Some(_) => (
                ApprovalOutcome::Rejected,
                Err("The user denied this call. Do not retry it or work around it.".into()),
            ),
            None => (
                ApprovalOutcome::Cancelled,
                Err("The call was interrupted while it waited for approval, and did not run."
                    .into()),
            ),
        };
        let decided = Event::ApprovalDecided(ApprovalDecided { id: id.clone(), outcome });
        session.record(
            Record::default().entry(decided).event(RunEvent::ApprovalResolved { id, outcome }),
        );
        verdict
    }

    /// Journals a question whose answer was known before it came up.
    fn settle_unasked(&self, reason: &str, outcome: ApprovalOutcome, decision: Decision) {
        let id = new_id();
        let record = (Record::default().entry(self.asked(&id, reason)))
            .entry(Event::ApprovalDecided(ApprovalDecided { id, outcome }));
        self.run.session.record(record.event(self.checked(decision)));
    }

    fn asked(&self, id: &str, reason: &str) -> Event {
        Event::ApprovalAsked(ApprovalAsked {
            id: id.into(),
            tool_name: self.call.name.clone(),
            call_id: Some(self.call.id.clone()),
            reason: Some(reason.into()),
        })
    }

    fn checked(&self, decision: Decision) -> RunEvent {
        let (call_id, tool) = (self.call.id.clone(), self.call.name.clone());
        RunEvent::PermissionChecked { call_id, tool, decision }
    }
}

impl Caller for Gate {
    fn authorize<'a>(&'a self, intents: &'a [Intent]) -> BoxFuture<'a, Result<(), String>> {
        self.decide(intents).boxed()
    }

    fn value(&self, component: &str, key: &str) -> Option<String> {
        self.run.session.state().value(component, key).map(Into::into)
    }
}
