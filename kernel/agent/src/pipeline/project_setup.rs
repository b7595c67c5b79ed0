//! What a project's own files propose: the account of them, and the user's word on its MCP servers.

use std::path::Path;
use std::sync::Arc;

use clat_host::Person;
use clat_journal::Event;
use clat_journal::event::{RuleChange, RuleStatus};
use clat_protocol::{Account, Error, Finding, new_id};
use serde_json::json;

use super::call::hooks_of;
use super::compose::wakes;
use crate::recorder::Record;
use crate::rules::load_rules;
use crate::scope::RunScope;

/// It only reads, and asks nobody.
pub async fn account(scope: &Arc<RunScope>) -> Account {
    let (environment, hooks) = (&scope.environment, hooks_of(scope));
    let mut findings = environment.fence.restrictions().findings.clone();
    let tools = environment.host.tools().iter();
    let names: Vec<_> = tools.flat_map(|tool| tool.names()).collect();
    findings.extend(environment.fence.restrictions().without_effect(&names));
    findings.extend(environment.servers.findings());
    let surveys: Vec<_> = environment.host.hooks("survey").collect();
    for hook in surveys.into_iter().filter(|hook| wakes(scope, hook.manifest())) {
        let (found, _) = hooks.read::<Vec<Finding>>(hook, &json!({})).await;
        findings.extend(hooks.or_warn(found).unwrap_or_default());
    }
    let masks = environment.fence.masks();
    for Finding { path, detail, .. } in &mut findings {
        *path = environment.fence.show_setup(Path::new(path));
        *detail = masks.apply(detail).into();
    }
    Account::new(findings)
}

/// Asks about each that nobody has been asked about. No mode and no yes in advance answers for one.
pub(crate) async fn approve_servers(scope: &RunScope) -> Result<(), Error> {
    let (environment, aside) = (&scope.environment, scope.outside_turn(scope.cancel.clone()));
    let servers = &environment.servers;
    servers.follow_rules().await;
    if !environment.client.can_fill_forms || scope.delegation.is_some() {
        return Ok(());
    }
    for proposal in servers.proposals() {
        let answer = scope.cancel.run_until_cancelled(aside.ask(proposal.form())).await;
        let answer = answer.ok_or_else(Error::cancelled)?.ok().flatten().unwrap_or_default();
        let Some(rule) = answer.first().and_then(|choice| proposal.rule_for(choice)) else {
            servers.postpone(&proposal.name);
            continue;
        };
        let rules = vec![rule];
        load_rules(&environment.root).and_then(|_| environment.root.add_rules(&rules))?;
        let (approval_id, actor, status) = (new_id(), "user".into(), RuleStatus::Applied);
        let change = Event::Rule(RuleChange { approval_id, actor, rules, status });
        scope.session.recorder.record(Record::default().entry(change));
        servers.follow_rules().await;
    }
    Ok(())
}
