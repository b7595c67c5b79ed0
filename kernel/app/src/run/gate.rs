//! Takes one call's intents through the policy, and to a person if it says so.

use std::sync::{Arc, Mutex, PoisonError};

use clat_host::Caller;
use clat_journal::event::{ApprovalAsked, ApprovalDecided, RuleChange, RuleStatus};
use clat_journal::{Event, new_id};
use clat_permission::{Intent, Policy, Question, Rules, Verdict, judge, strongest_effect};
use clat_protocol::{
    Answer, ApprovalOutcome, ApprovalRequest, Decision, Mode, Rule, RunEvent, ToolCall,
};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::SetOnce;

use super::Run;
use crate::approvals::Answered;
use crate::recorder::Record;
use crate::rules;

/// The actors of the approvals that the user gave before the run.
const IN_ADVANCE: &str = "user, in advance";
const BY_RULE: &str = "user, by a standing rule";

pub(super) struct Gate {
    run: Arc<Run>,
    call: ToolCall,
    /// The subjects that were granted, and who approved them.
    granted: Mutex<(Vec<String>, Option<String>)>,
    /// How the commit of the call went.
    pub(super) recorded: SetOnce<Result<(), String>>,
}

impl Gate {
    pub(super) fn new(run: Arc<Run>, call: ToolCall) -> Self {
        Self { run, call, granted: Mutex::default(), recorded: SetOnce::new() }
    }

    pub(super) fn granted(&self) -> (Vec<String>, Option<String>) {
        self.granted.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// An error is the denial, in words for the model.
    pub(super) async fn decide(&self, intents: &[Intent]) -> Result<(), String> {
        let Run { session, options, .. } = &*self.run;
        let approver = match self.verdict(intents) {
            verdict @ (Verdict::Allow | Verdict::AllowByRule) => {
                session.announce(self.checked(Decision::Allow));
                Ok((verdict == Verdict::AllowByRule).then(|| BY_RULE.into()))
            }
            Verdict::Refuse(reason) => {
                session.announce(self.checked(Decision::Deny(reason.clone())));
                Err(reason)
            }
            Verdict::Ask(Question { reason, needs_person: false, .. }) if options.assume_yes => {
                self.settle_unasked(&reason, ApprovalOutcome::Allowed, Decision::Allow);
                Ok(Some(IN_ADVANCE.into()))
            }
            Verdict::Ask(Question { reason, .. }) if !options.attended => {
                let decision = Decision::Unavailable(reason.clone());
                self.settle_unasked(&reason, ApprovalOutcome::Unavailable, decision);
                Err(format!(
                    "Denied: it takes the user's approval to {reason}, and nobody can be asked in \
                     this run. Do not retry or work around it; say what you wanted to do."
                ))
            }
            Verdict::Ask(question) => self.ask(question, intents).await.map(Some),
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

    /// The rules are read for each question, so an edit or a removal counts at once.
    fn verdict(&self, intents: &[Intent]) -> Verdict {
        let Run { kernel, session, .. } = &*self.run;
        let with =
            |rules| judge(intents, self.policy(), &kernel.fence, &Rules::new(rules, &kernel.fence));
        let verdict = with(Vec::new());
        if !matches!(verdict, Verdict::Ask(_)) {
            return verdict;
        }
        match rules::load(&kernel.root) {
            Ok(rules) if rules.is_empty() => verdict,
            Ok(rules) => with(rules),
            Err(error) => {
                session.notify(format!("No standing rule applies: {error}."));
                verdict
            }
        }
    }

    fn modes_that_allow(&self, intents: &[Intent]) -> Vec<Mode> {
        let Run { kernel, options, .. } = &*self.run;
        let no_rules = Rules::new(Vec::new(), &kernel.fence);
        let allows = |&mode: &Mode| {
            judge(intents, Policy::Mode(mode), &kernel.fence, &no_rules) == Verdict::Allow
        };
        Mode::ALL.into_iter().filter(|_| options.use_mode).filter(allows).collect()
    }

    /// Returns who allowed it.
    async fn ask(&self, question: Question, intents: &[Intent]) -> Result<String, String> {
        let Run { session, cancel, approvals, .. } = &*self.run;
        let Question { reason, proposed, implied, .. } = question;
        let request = ApprovalRequest {
            id: new_id(),
            call_id: self.call.id.clone(),
            tool: self.call.name.clone(),
            effect: strongest_effect(intents),
            reason: reason.clone(),
            arguments: self.call.arguments.clone(),
            preview: intents.iter().flat_map(Intent::preview).collect(),
            rules: proposed.clone(),
            modes: self.modes_that_allow(intents),
        };
        let id = request.id.clone();
        let asked = Record::default()
            .entry(self.asked(&id, &reason))
            .event(self.checked(Decision::Ask(reason)));
        session.commit(asked).await.map_err(|error| error.to_string())?;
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
                (ApprovalOutcome::Allowed, Ok((actor, implied)))
            }
            Some(Answered { answer: Answer::AllowAlways, actor }) => {
                (ApprovalOutcome::Allowed, Ok((actor, [implied, proposed].concat())))
            }
            Some(Answered { answer: Answer::AllowInMode { mode }, actor }) => {
                session.set_mode(mode);
                (ApprovalOutcome::Allowed, Ok((actor, Vec::new())))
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
        let resolved = RunEvent::ApprovalResolved { id: id.clone(), outcome };
        session.record(Record::default().entry(decided).event(resolved));

        let (actor, rules) = verdict?;
        if !rules.is_empty() {
            let kept = self.keep(id, &actor, rules).await;
            kept.map_err(|error| {
                format!("Denied, because the user's standing rule could not be saved: {error}.")
            })?;
        }
        Ok(actor)
    }

    /// Who approved a rule is on the disk before the rule is.
    async fn keep(
        &self,
        approval_id: String,
        actor: &str,
        rules: Vec<Rule>,
    ) -> Result<(), crate::Error> {
        let Run { kernel, session, .. } = &*self.run;
        let change =
            RuleChange { approval_id, actor: actor.into(), rules, status: RuleStatus::Requested };
        session.commit(Record::default().entry(Event::Rule(change.clone()))).await?;
        let saved = rules::load(&kernel.root).and_then(|_| kernel.root.add_rules(&change.rules));
        let status = if saved.is_ok() { RuleStatus::Applied } else { RuleStatus::Failed };
        let rules: Vec<_> = change.rules.iter().map(ToString::to_string).collect();
        let message =
            format!("Saved a rule that allows {}. See `clat rules list`.", rules.join(" and "));
        let record = Record::default().entry(Event::Rule(RuleChange { status, ..change }));
        session.record(if saved.is_ok() {
            record.event(RunEvent::Remark { message })
        } else {
            record
        });
        Ok(saved?)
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

    fn recorded(&self) -> BoxFuture<'_, Result<(), String>> {
        self.recorded.wait().map(Clone::clone).boxed()
    }

    fn policy(&self) -> Policy {
        let mode = self.run.session.state().summary.mode.unwrap_or_default();
        if self.run.options.use_mode { Policy::Mode(mode) } else { Policy::AlwaysAsk }
    }

    fn show_output(&self, text: String) {
        self.run.session.announce(RunEvent::ToolOutput { call_id: self.call.id.clone(), text });
    }
}
