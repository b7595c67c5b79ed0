//! The `run` import.

use std::collections::BTreeMap;

use clat_protocol::Effect;

use super::{Imports, Phase};
use crate::bindings::{Error, run};
use crate::{AutoRunBudget, RunRequest};

impl run::Host for Imports {
    fn is_active(&mut self) -> bool {
        self.services.session.is_running()
    }

    fn is_narrowed(&mut self) -> bool {
        self.services.session.is_narrowed()
    }

    fn is_leased(&mut self) -> bool {
        self.services.session.auto_run_owner() == Some(&self.component.manifest.id)
    }

    fn ceilings(&mut self) -> run::Lease {
        let AutoRunBudget { rounds, tokens, seconds, setbacks } =
            self.services.session.auto_run_ceilings();
        run::Lease { rounds, tokens, seconds, setbacks }
    }

    fn start(&mut self, prompt: String, lease: Option<run::Lease>) -> Result<(), Error> {
        self.only_in(&[Phase::Command], "start a run")?;
        let most = self.services.session.auto_run_ceilings();
        let lease = lease.map(|run::Lease { rounds, tokens, seconds, setbacks }| {
            AutoRunBudget { rounds, tokens, seconds, setbacks }.within(most)
        });
        self.effects.run_request = Some(RunRequest::Start { prompt, lease });
        Ok(())
    }

    fn rewind(&mut self, turn: u32) -> Result<(), Error> {
        self.only_in(&[Phase::Command], "rewind the session")?;
        self.effects.run_request = Some(RunRequest::Rewind { turn, values: None });
        Ok(())
    }

    fn rewind_with(&mut self, turn: u32, given: Vec<(String, String)>) -> Result<(), Error> {
        self.only_in(&[Phase::Command], "rewind the session")?;
        let mut values = BTreeMap::new();
        for (key, value) in given {
            super::state::insert(&mut values, key, value)?;
        }
        self.effects.run_request = Some(RunRequest::Rewind { turn, values: Some(values) });
        Ok(())
    }

    fn end(&mut self) -> Result<(), Error> {
        self.check_effect(Effect::SessionWrite)?;
        self.only_in(&[Phase::Call, Phase::Hook, Phase::Compaction], "end the run")?;
        self.effects.run_request = Some(RunRequest::End);
        Ok(())
    }

    fn setback(&mut self) -> Result<(), Error> {
        self.only_in(&[Phase::Call], "count a setback")?;
        self.effects.had_a_setback = run::Host::is_leased(self);
        Ok(())
    }
}
