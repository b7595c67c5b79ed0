//! Takes the connections of one job through the policy, for as long as the job runs.
//!
//! A job may outlast its turn, and DSH allows an approval only within one. So these are journaled
//! as a command's approvals are, and each host is, whoever has allowed it.

use std::collections::HashSet;
use std::sync::Arc;

use clat_host::SessionServices;
use clat_journal::{Event, event};
use clat_permission::{Connection, Intent, Rules, Verdict, judge};
use clat_process::{Denied, Gatekeeper};
use clat_protocol::{ApprovalOutcome, ToolCall, new_id};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::gate::{Asker, BY_RULE, Gate};
use crate::recorder::Record;
use crate::scope::RunScope;

const BY_MODE: &str = "user, by the mode";

pub(super) struct JobGate {
    scope: Arc<RunScope>,
    /// The call that started the job, without its arguments.
    call: ToolCall,
    script: String,
    /// The patterns that a person has allowed for this job, each with who did.
    allowed: Mutex<Vec<(String, String)>>,
    /// The hosts and ports that the journal has.
    noted: Mutex<HashSet<String>>,
}

impl JobGate {
    pub(super) fn new(Gate { scope, call, .. }: &Gate, script: &str) -> Self {
        Self {
            scope: Arc::clone(scope),
            call: ToolCall { id: call.id.clone(), name: call.name.clone(), arguments: json!({}) },
            script: script.into(),
            allowed: Mutex::default(),
            noted: Mutex::default(),
        }
    }

    /// Who has allowed it already, if anybody has.
    fn allowed_by(&self, connection: &Connection) -> Option<String> {
        let fence = &self.scope.environment.fence;
        let rules = Rules::new(self.scope.rules(), fence);
        match judge(&[self.intent(connection)], self.scope.policy(), fence, &rules) {
            Verdict::Allow => Some(BY_MODE.into()),
            Verdict::AllowByRule => Some(BY_RULE.into()),
            Verdict::Refuse(_) => None,
            Verdict::Ask(_) => {
                let allowed = self.allowed.lock();
                let found = allowed.iter().find(|(pattern, _)| connection.is_covered_by(pattern));
                found.map(|(_, actor)| actor.clone())
            }
        }
    }

    async fn ask(&self, connection: &Connection, ended: CancellationToken) -> Result<(), Denied> {
        let asker = Asker::Component { depth: 0 };
        let gate = Gate::new(&self.scope.outside_turn(ended), self.call.clone(), asker);
        if let Err(message) = gate.decide(&[self.intent(connection)]).await {
            return Err(Denied { message, is_by_person: gate.granted().denied_by.is_some() });
        }
        let actor = gate.granted().approved_by.unwrap_or_default();
        self.allowed.lock().extend(connection.patterns().into_iter().map(|it| (it, actor.clone())));
        Ok(())
    }

    async fn admit(&self, connection: &Connection, ended: CancellationToken) -> Result<(), Denied> {
        let actor = self.allowed_by(connection);
        if actor.is_none() {
            self.ask(connection, ended).await?;
        }
        if !self.noted.lock().insert(connection.to_string()) {
            return Ok(());
        }
        // A question has its own entries.
        let entry = actor.map(|actor| {
            Event::Approval(event::Approval {
                id: new_id(),
                asker: self.call.name.clone(),
                reason: format!("connect to {connection}"),
                outcome: Some(ApprovalOutcome::Allowed),
                actor: Some(actor),
            })
        });
        let committed = self.scope.session.recorder.commit_once_begun(Record::of_entries(entry));
        committed.await.map_err(|error| Denied { message: error.message, is_by_person: false })
    }

    fn intent(&self, connection: &Connection) -> Intent {
        Intent::Connect { connection: connection.clone(), script: self.script.clone() }
    }
}

impl Gatekeeper for JobGate {
    fn decide<'a>(
        &'a self,
        connection: &'a Connection,
        ended: CancellationToken,
    ) -> BoxFuture<'a, Result<(), Denied>> {
        self.admit(connection, ended).boxed()
    }

    fn is_allowed(&self, connection: &Connection) -> bool {
        self.allowed_by(connection).is_some()
    }
}
