//! A question for a person, from the journal's note of it to the rules that its answer makes.
//!
//! A rule needs a commit of its own before it applies, so it is journaled as `clat/rule`. DSH 0.1.0
//! loads such a journal, but its later migration refuses it.

use clat_journal::Event;
use clat_journal::event::{self, ApprovalAsked, ApprovalDecided, RuleChange, RuleStatus};
use clat_permission::{Intent, Policy, Question, Rules, Verdict, judge, strongest_effect};
use clat_protocol::{
    Answer, ApprovalOutcome, ApprovalRequest, Error, Mode, Rule, RunEvent, ToolCall, new_id,
};

use futures_util::FutureExt;
use futures_util::future::select_all;

use crate::recorder::Record;
use crate::rules::load_rules;
use crate::scope::RunScope;

pub(super) struct Approval<'a> {
    scope: &'a RunScope,
    call: &'a ToolCall,
    /// The journal has the call, so the question can name it.
    is_models_call: bool,
    id: String,
    question: Question,
}

pub(super) struct Denial {
    /// For the model.
    pub(super) message: String,
    /// The person who said no, if anybody did.
    pub(super) by: Option<String>,
}

impl<'a> Approval<'a> {
    pub(super) fn new(
        scope: &'a RunScope,
        call: &'a ToolCall,
        is_models_call: bool,
        question: Question,
    ) -> Self {
        Self { scope, call, is_models_call, id: new_id(), question }
    }

    /// The record of a question whose answer was known before it came up.
    pub(super) fn settled(&self, outcome: ApprovalOutcome) -> Record {
        self.asked().then(self.decided(outcome, None))
    }

    /// Waits for an answer, and returns who allowed the call. `lead` is recorded with the question.
    pub(super) async fn ask(self, intents: &[Intent], lead: Record) -> Result<String, Denial> {
        let RunScope { session, cancel, .. } = self.scope;
        let unanswered = |message: String| Denial { message, by: None };
        let saved = session.recorder.commit_once_begun(self.asked().then(lead)).await;
        saved.map_err(|error| unanswered(error.message))?;
        let top = &self.scope.top().session;
        let request = self.request(intents);
        let mut shown = vec![(session, request.clone())];
        if let Some(delegation) = &self.scope.delegation {
            shown.push((top, ApprovalRequest { child: Some(delegation.label.clone()), ..request }));
        }
        let mut answers = Vec::new();
        for (session, request) in shown {
            answers.push(session.questions.expect_approval(request.clone()).boxed());
            session.recorder.announce(RunEvent::ApprovalRequested { request });
        }

        // A cancel wins over an answer that arrives with it.
        let answered = tokio::select! {
            biased;
            () = cancel.cancelled() => None,
            (answered, ..) = select_all(answers) => answered,
        };
        let Some((answer, actor)) = answered else {
            self.resolve(ApprovalOutcome::Cancelled, None);
            let message = "The call was interrupted while it waited for approval, and did not run.";
            return Err(unanswered(message.into()));
        };
        let Question { implied, proposed, passing, .. } = &self.question;
        let rules = match answer {
            Answer::Allow => implied.clone(),
            Answer::AllowForSession => {
                top.add_rules(proposed.clone());
                implied.clone()
            }
            Answer::AllowAlways => [&implied[..], proposed].concat(),
            Answer::AllowInMode { mode } => {
                session.recorder.set_mode(mode);
                Vec::new()
            }
            Answer::Deny { feedback } => {
                self.resolve(ApprovalOutcome::Rejected, Some(&actor));
                // The call that wants a connection is running already.
                let is_connection = matches!(intents, [Intent::Connect { .. }]);
                let what = if is_connection { "it" } else { "this call" };
                let message = match feedback {
                    Some(feedback) => format!("The user denied {what}, and said: {feedback}"),
                    None => format!("The user denied {what}. Do not retry it or work around it."),
                };
                return Err(Denial { message, by: Some(actor) });
            }
        };
        self.resolve(ApprovalOutcome::Allowed, Some(&actor));
        top.add_rules(passing.clone());
        if !rules.is_empty() {
            self.save_rules(&actor, rules).await.map_err(|error| {
                unanswered(format!(
                    "Denied, because the user's standing rule could not be saved: {error}."
                ))
            })?;
        }
        Ok(actor)
    }

    fn request(&self, intents: &[Intent]) -> ApprovalRequest {
        let Question { reason, proposed, implied, passing, .. } = &self.question;
        ApprovalRequest {
            id: self.id.clone(),
            call_id: self.call.id.clone(),
            tool: self.call.name.clone(),
            effect: strongest_effect(intents),
            reason: reason.clone(),
            arguments: self.call.arguments.clone(),
            preview: intents.iter().flat_map(Intent::preview).collect(),
            rules: proposed.clone(),
            offers_session: proposed.iter().any(|rule| rule.connect.is_some()),
            lasts: !implied.is_empty() || !passing.is_empty(),
            modes: self.modes_that_allow(intents),
            child: None,
        }
    }

    fn modes_that_allow(&self, intents: &[Intent]) -> Vec<Mode> {
        let environment = &self.scope.environment;
        let no_rules = Rules::new(Vec::new(), &environment.fence);
        let allows = |&mode: &Mode| {
            judge(intents, Policy::Mode(mode), &environment.fence, &no_rules) == Verdict::Allow
        };
        // A child's mode cannot rise above its parent's.
        let may_change = environment.client.use_mode && self.scope.delegation.is_none();
        Mode::ALL.into_iter().filter(|_| may_change).filter(allows).collect()
    }

    fn resolve(&self, outcome: ApprovalOutcome, actor: Option<&str>) {
        let resolved = RunEvent::ApprovalResolved {
            id: self.id.clone(),
            outcome,
            actor: actor.map(Into::into),
        };
        if self.scope.delegation.is_some() {
            self.scope.top().session.recorder.announce(resolved.clone());
        }
        self.scope.session.recorder.record(self.decided(outcome, actor).event(resolved));
    }

    /// Who approved a rule is on the disk before the rule is.
    async fn save_rules(&self, actor: &str, rules: Vec<Rule>) -> Result<(), Error> {
        let (root, recorder) = (&self.scope.environment.root, &self.scope.session.recorder);
        let entry = |status| {
            let (approval_id, actor, rules) = (self.id.clone(), actor.into(), rules.clone());
            Record::default().entry(Event::Rule(RuleChange { approval_id, actor, rules, status }))
        };
        recorder.commit(entry(RuleStatus::Requested)).await?;
        if let Err(error) = load_rules(root).and_then(|_| root.add_rules(&rules)) {
            recorder.record(entry(RuleStatus::Failed));
            return Err(error.into());
        }
        let words: Vec<_> = rules.iter().map(ToString::to_string).collect();
        let message =
            format!("Saved a rule that allows {}. See `clat rules list`.", words.join(" and "));
        recorder.record(entry(RuleStatus::Applied).shown(RunEvent::Remark { message }));
        Ok(())
    }

    fn asked(&self) -> Record {
        if !self.scope.is_run() {
            return self.between_turns(None, None);
        }
        Record::default().entry(Event::ApprovalAsked(ApprovalAsked {
            id: self.id.clone(),
            tool_name: self.call.name.clone(),
            call_id: self.is_models_call.then(|| self.call.id.clone()),
            reason: Some(self.question.reason.clone()),
        }))
    }

    fn decided(&self, outcome: ApprovalOutcome, actor: Option<&str>) -> Record {
        if !self.scope.is_run() {
            return self.between_turns(Some(outcome), actor);
        }
        let decided = ApprovalDecided { id: self.id.clone(), outcome };
        Record::default().entry(Event::ApprovalDecided(decided))
    }

    fn between_turns(&self, outcome: Option<ApprovalOutcome>, actor: Option<&str>) -> Record {
        Record::default().entry(Event::Approval(event::Approval {
            id: self.id.clone(),
            asker: self.call.name.clone(),
            reason: self.question.reason.clone(),
            outcome,
            actor: actor.map(Into::into),
        }))
    }
}
