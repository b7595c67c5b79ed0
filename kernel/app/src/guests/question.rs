//! A question for a person, from the journal's note of it to the rules that its answer makes.

use clat_journal::event::{Approval, ApprovalAsked, ApprovalDecided, RuleChange, RuleStatus};
use clat_journal::{Event, new_id};
use clat_permission::{Intent, Policy, Question, Rules, Verdict, judge, strongest_effect};
use clat_protocol::{Answer, ApprovalOutcome, ApprovalRequest, Decision, Mode, Rule, RunEvent};

use super::{Asker, Gate};
use crate::approvals::Answered;
use crate::context::Context;
use crate::recorder::Record;
use crate::rules;

impl Gate {
    fn modes_that_allow(&self, intents: &[Intent]) -> Vec<Mode> {
        let (kernel, options) = (&self.context.kernel, self.context.terms.options);
        let no_rules = Rules::new(Vec::new(), &kernel.fence);
        let allows = |&mode: &Mode| {
            judge(intents, Policy::Mode(mode), &kernel.fence, &no_rules) == Verdict::Allow
        };
        Mode::ALL.into_iter().filter(|_| options.use_mode).filter(allows).collect()
    }

    /// Returns who allowed it.
    pub(super) async fn ask(
        &self,
        question: Question,
        intents: &[Intent],
    ) -> Result<String, String> {
        let Context { session, cancel, .. } = &*self.context;
        let (approvals, session) = (&session.approvals, &session.recorder);
        let Question { reason, proposed, implied, passing, .. } = question;
        let request = ApprovalRequest {
            id: new_id(),
            call_id: self.call.id.clone(),
            tool: self.call.name.clone(),
            effect: strongest_effect(intents),
            reason: reason.clone(),
            arguments: self.call.arguments.clone(),
            preview: intents.iter().flat_map(Intent::preview).collect(),
            rules: proposed.clone(),
            lasts: !implied.is_empty() || !passing.is_empty(),
            modes: self.modes_that_allow(intents),
        };
        let id = request.id.clone();
        let asked = self.asked(&id, &reason).then(self.checked(Decision::Ask(reason.clone())));
        session.commit_once_begun(asked).await.map_err(|error| error.to_string())?;
        let answer = approvals.ask(request.clone());
        session.announce(RunEvent::ApprovalRequested { request });

        // A cancel wins over an answer that arrives with it.
        let answered = tokio::select! {
            biased;
            () = cancel.cancelled() => None,
            answered = answer => answered.ok(),
        };
        let actor = answered.as_ref().map(|answered| answered.actor.clone());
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
        self.granted().denied_by = actor.clone().filter(|_| verdict.is_err());
        let resolved = RunEvent::ApprovalResolved { id: id.clone(), outcome, actor: actor.clone() };
        session.record(self.decided(&id, &reason, outcome, actor).event(resolved));

        let (actor, rules) = verdict?;
        self.context.session.live().rules.extend(passing);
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
        let (kernel, session) = (&self.context.kernel, &self.context.session.recorder);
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
    pub(super) fn settle_unasked(
        &self,
        reason: &str,
        outcome: ApprovalOutcome,
        decision: Decision,
    ) {
        let (id, session) = (new_id(), &self.context.session.recorder);
        let record = self.asked(&id, reason).then(self.decided(&id, reason, outcome, None));
        session.record(record.then(self.checked(decision)));
    }

    /// A command may outlast the turn that it began in, so it never counts as part of one.
    fn is_in_turn(&self) -> bool {
        self.context.terms.is_run
    }

    fn asked(&self, id: &str, reason: &str) -> Record {
        if !self.is_in_turn() {
            return self.between_turns(id, reason, None, None);
        }
        Record::default().entry(Event::ApprovalAsked(ApprovalAsked {
            id: id.into(),
            tool_name: self.call.name.clone(),
            call_id: (self.asker == Asker::Model).then(|| self.call.id.clone()),
            reason: Some(reason.into()),
        }))
    }

    fn decided(
        &self,
        id: &str,
        reason: &str,
        outcome: ApprovalOutcome,
        actor: Option<String>,
    ) -> Record {
        if !self.is_in_turn() {
            return self.between_turns(id, reason, Some(outcome), actor);
        }
        Record::default().entry(Event::ApprovalDecided(ApprovalDecided { id: id.into(), outcome }))
    }

    fn between_turns(
        &self,
        id: &str,
        reason: &str,
        outcome: Option<ApprovalOutcome>,
        actor: Option<String>,
    ) -> Record {
        let (id, asker, reason) = (id.into(), self.call.name.clone(), reason.into());
        Record::default().entry(Event::Approval(Approval { id, asker, reason, outcome, actor }))
    }
}
