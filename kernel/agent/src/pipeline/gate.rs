//! Takes one call's intents through the policy, and to a person if it says so.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use clat_host::Tool;
use clat_permission::{
    Intent, Policy, Question, Risk, Rules, Strictness, Verdict, judge, only_reads,
};
use clat_protocol::{ApprovalOutcome, Decision, Mode, RunEvent, ToolCall};
use parking_lot::Mutex;

use super::approval::Approval;
use super::risks::{assess, risks};
use crate::recorder::Record;
use crate::scope::RunScope;

/// The actors of the approvals that the user gave before the run.
const IN_ADVANCE: &str = "user, in advance";
pub(super) const BY_RULE: &str = "user, by a standing rule";

pub(super) struct Gate {
    pub(super) scope: Arc<RunScope>,
    pub(super) call: ToolCall,
    /// The same with the arguments that a hook has given it.
    rewritten: OnceLock<ToolCall>,
    pub(super) asker: Asker,
    granted: Mutex<Granted>,
    /// The user has let the call go ahead without a snapshot.
    accepts_fault: AtomicBool,
}

/// What a call was allowed, and who decided. It is journaled with the result.
#[derive(Clone, Default)]
pub(crate) struct Granted {
    pub(crate) subjects: Vec<String>,
    pub(crate) approved_by: Option<String>,
    pub(crate) denied_by: Option<String>,
}

/// Who makes a call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Asker {
    Model,
    /// A command, a hook or the user's own call at depth 0, and below that a tool that another has called.
    Component {
        depth: u8,
    },
    /// Work that only reads, and that nobody should be asked about.
    Background,
}

impl Gate {
    pub(super) fn new(scope: &Arc<RunScope>, call: ToolCall, asker: Asker) -> Self {
        Self {
            scope: Arc::clone(scope),
            call,
            rewritten: OnceLock::new(),
            asker,
            granted: Mutex::default(),
            accepts_fault: false.into(),
        }
    }

    /// The call as it will run.
    pub(super) fn final_call(&self) -> &ToolCall {
        self.rewritten.get().unwrap_or(&self.call)
    }

    pub(super) fn settle(&self, reviewed: ToolCall) {
        if reviewed.arguments != self.call.arguments {
            self.rewritten.get_or_init(|| reviewed);
        }
    }

    /// An error is the denial, in words for the model.
    pub(super) async fn decide(&self, intents: &[Intent]) -> Result<(), String> {
        let assessment = assess(&self.scope, intents, self.policy()).await;
        let risks = risks(&assessment);
        if risks.is_empty() {
            return self.decide_as_they_are(intents).await;
        } else if self.scope.cancel.is_cancelled() {
            return Err("The call was interrupted, and did not run.".into());
        }
        self.decide_as_they_are(&[intents, &risks].concat()).await?;
        if assessment.failure.is_some() {
            self.accepts_fault.store(true, Ordering::Relaxed);
        } else if assessment.without_room > 0 {
            self.scope.session.changes.accept_gaps();
        }
        Ok(())
    }

    /// The question that an ask rule has about this call of `tool`. An error is a deny rule's refusal.
    pub(super) fn restriction_on(&self, tool: &Tool) -> Result<Option<Intent>, String> {
        let restriction = self.scope.environment.restriction_on(tool, &self.final_call().arguments);
        let what = format!("make this call of {}", tool.spec.name);
        match restriction {
            Some(it) if it.strictness == Strictness::Deny => Err(it.refusal(&what)),
            asking => Ok(asking.map(|it| {
                Intent::Risk(Risk { reason: it.reason(&what), is_fault: false, needs_person: true })
            })),
        }
    }

    pub(super) fn accepts_fault(&self) -> bool {
        self.accepts_fault.load(Ordering::Relaxed)
    }

    async fn decide_as_they_are(&self, intents: &[Intent]) -> Result<(), String> {
        let recorder = &self.scope.session.recorder;
        let decided = match self.verdict(intents) {
            verdict @ (Verdict::Allow | Verdict::AllowByRule) => {
                recorder.record(self.checked(Decision::Allow, intents));
                Ok((verdict == Verdict::AllowByRule).then(|| BY_RULE.into()))
            }
            Verdict::Refuse(reason) => {
                recorder.record(self.checked(Decision::Deny(reason.clone()), intents));
                Err(reason)
            }
            Verdict::Ask(question) => self.ask(question, intents).await.map(Some),
        };
        match decided {
            Ok(approved_by) => {
                let subjects = intents.iter().flat_map(Intent::subjects).collect();
                self.add(Granted { subjects, approved_by, denied_by: None });
                Ok(())
            }
            Err(reason) => {
                self.scope.counters.count_refusal(intents);
                if self.asker == Asker::Model {
                    let (call_id, tool) = (self.call.id.clone(), self.call.name.clone());
                    let reason = reason.clone();
                    recorder.announce(RunEvent::PermissionDenied { call_id, tool, reason });
                }
                Err(reason)
            }
        }
    }

    pub(super) fn granted(&self) -> Granted {
        self.granted.lock().clone()
    }

    pub(super) fn add(&self, later: Granted) {
        let mut granted = self.granted.lock();
        granted.subjects.extend(later.subjects);
        granted.approved_by = later.approved_by.or(granted.approved_by.take());
        granted.denied_by = later.denied_by.or(granted.denied_by.take());
    }

    /// The policy that a command is confined by.
    pub(super) fn policy(&self) -> Policy {
        if self.narrowing().is_some() { Policy::Mode(Mode::ReadOnly) } else { self.mode() }
    }

    /// Why the run can only read, if so. The user's own commands are no part of a run.
    pub(super) fn narrowing(&self) -> Option<String> {
        let offer = self.scope.offer();
        offer.narrowing.as_ref().filter(|_| self.scope.is_run()).map(|it| it.why.clone())
    }

    /// Returns who allowed the call.
    async fn ask(&self, question: Question, intents: &[Intent]) -> Result<String, String> {
        let (reason, needs_person) = (question.reason.clone(), question.needs_person);
        if self.is_unseen() {
            let remedy = if needs_person { "" } else { " A rule in rules.toml can allow it." };
            return Err(format!(
                "It takes the user's approval to {reason}, and they cannot be asked here.{remedy}"
            ));
        }
        let (client, recorder) = (self.scope.environment.client, &self.scope.session.recorder);
        let approval =
            Approval::new(&self.scope, self.final_call(), self.asker == Asker::Model, question);
        if client.assume_yes && !needs_person {
            let settled = approval.settled(ApprovalOutcome::Allowed);
            recorder.record(settled.then(self.checked(Decision::Allow, intents)));
            return Ok(IN_ADVANCE.into());
        }
        if !client.can_approve {
            let settled = approval.settled(ApprovalOutcome::Unavailable);
            let checked = self.checked(Decision::Unavailable(reason.clone()), intents);
            recorder.record(settled.then(checked));
            let advice = match self.asker {
                Asker::Model => " Do not retry or work around it; say what you wanted to do.",
                _ => "",
            };
            return Err(format!(
                "Denied: it takes the user's approval to {reason}, and nobody can be asked in this run.{advice}"
            ));
        }
        let checked = self.checked(Decision::Ask(reason), intents);
        approval.ask(intents, checked).await.map_err(|denial| {
            self.add(Granted { denied_by: denial.by, ..Granted::default() });
            denial.message
        })
    }

    fn verdict(&self, intents: &[Intent]) -> Verdict {
        if let Some(why) = self.narrowing().filter(|_| !intents.iter().all(only_reads)) {
            return Verdict::Refuse(why);
        }
        if let Err(why) = self.scope.counters.admit(intents) {
            return Verdict::Refuse(why);
        }
        let environment = &self.scope.environment;
        let with = |rules| {
            let rules = Rules::new(rules, &environment.fence);
            let rules = rules.with_proposals(environment.client.can_approve);
            judge(intents, self.mode(), &environment.fence, &rules)
        };
        let verdict = with(Vec::new());
        if verdict == Verdict::Allow {
            return verdict;
        }
        let rules = self.scope.rules();
        if rules.is_empty() { verdict } else { with(rules) }
    }

    /// No mode speaks for work that the user does not see.
    fn mode(&self) -> Policy {
        if self.asker == Asker::Background { Policy::AlwaysAsk } else { self.scope.own_policy() }
    }

    pub(super) fn is_unseen(&self) -> bool {
        self.asker == Asker::Background || self.scope.is_reader()
    }

    /// Frontends follow the model's own calls, and need to know when nobody could be asked.
    fn checked(&self, decision: Decision, intents: &[Intent]) -> Record {
        if self.asker != Asker::Model && !matches!(decision, Decision::Unavailable(_)) {
            return Record::default();
        }
        let (call_id, tool) = (self.call.id.clone(), self.call.name.clone());
        let is_connection = intents.iter().any(|intent| matches!(intent, Intent::Connect { .. }));
        let event = RunEvent::PermissionChecked { call_id, tool, decision, is_connection };
        Record::default().event(event)
    }
}
