//! The `children` import.

use std::collections::BTreeMap;

use clat_permission::{Intent, Policy, Risk};
use clat_protocol::{Effect, Mode};
use futures_util::FutureExt;
use serde_json::json;

use super::{ACTING, Imports, Phase, parse};
use crate::bindings::{Error, children};
use crate::{ChildReport, ChildTask};

impl children::Host for Imports {
    fn start(&mut self, task: String) -> Result<String, Error> {
        self.only_in(&[Phase::Call, Phase::Command], "start a child")?;
        self.check_effect(Effect::Write)?;
        let mut task: ChildTask = parse("The task", &task)?;
        let mut values = BTreeMap::new();
        for (key, value) in std::mem::take(&mut task.values) {
            super::state::insert(&mut values, key, value)?;
        }
        let lease = task.lease.map(|it| it.within(self.services.session.auto_run_ceilings()));
        let task = ChildTask { values, lease, ..task };

        let (caller, package) = (self.services.caller.clone(), self.component.manifest.id.clone());
        caller.check_room(std::slice::from_ref(&task)).map_err(Error::Denied)?;
        // A worktree adds a branch to the repository.
        if task.worktree && caller.policy() != Policy::Mode(Mode::ProjectWrite) {
            let reason = format!("make a git worktree for {}", task.label);
            self.authorize(Intent::Risk(Risk { reason, is_fault: false, needs_person: false }))?;
        }
        self.spend(|_| Ok(()))?;
        self.wait(caller.start_child(&package, task)).map_err(Error::Failed)
    }

    fn pending(&mut self) -> Vec<String> {
        self.services.caller.pending_children(&self.component.manifest.id)
    }

    fn take_report(&mut self, ids: Vec<String>, blocks: bool) -> Result<Option<String>, Error> {
        self.only_in(&ACTING, "wait for a child")?;
        let (services, package) = (self.services.clone(), self.component.manifest.id.clone());
        let ended = services.caller.take_report(&package, &ids);
        // A cancel ends the children, so this wait ends too.
        let report = match self.phase {
            _ if !blocks => ended.now_or_never().flatten(),
            Phase::Command => self.wait(ended),
            _ => self.wait(async {
                tokio::select! {
                    biased;
                    report = ended => report,
                    () = services.session.has_spoken() => None,
                }
            }),
        };
        Ok(report.inspect(|report| self.note_child(report)).map(|report| json!(report).to_string()))
    }

    fn stop(&mut self, id: String) {
        self.services.caller.stop_child(&self.component.manifest.id, &id);
    }
}

impl Imports {
    /// For the journal, with the call's result.
    pub(super) fn note_child(&mut self, report: &ChildReport) {
        let ChildReport { id, label, tokens, calls, time_ms, trouble, .. } = report;
        self.effects.children.push(json!({
            "session_id": id,
            "label": label,
            "tokens": tokens,
            "calls": calls,
            "time_ms": time_ms,
            "trouble": trouble,
        }));
    }
}
