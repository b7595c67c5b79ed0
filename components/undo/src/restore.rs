//! Carries a plan out, and tells the model of it before its next run.

use std::collections::BTreeSet;

use clat_plugin::hooks::{Contribution, Layer};
use clat_plugin::{Result, check_idle, history, snapshots, state};

use crate::ledger::Ledger;
use crate::plan::Plan;
use crate::words::listed;

/// The files that were put back since the model last ran.
const UNTOLD: &str = "untold";
/// The model is told of no more than the first few, and a value has a limit.
const MAX_UNTOLD: usize = 500;

/// The values are set first, so that they outlast a kill together with the files.
pub(crate) fn carry_out(plan: &Plan, earlier: &Ledger, ledger: &Ledger) -> Result<()> {
    // A run may have begun while the user was asked.
    check_idle()?;
    let untold: BTreeSet<String> = state::load(UNTOLD);
    state::save(UNTOLD, &Vec::from_iter(untold.union(&plan.changed).take(MAX_UNTOLD)))?;
    ledger.save()?;
    let restored = if plan.steps.is_empty() { Ok(()) } else { snapshots::restore(&plan.steps) };
    if restored.is_err() {
        state::save(UNTOLD, &untold)?;
        earlier.save()?;
    }
    restored
}

pub(crate) fn tell_model() -> Result<Contribution> {
    let untold: BTreeSet<String> = state::load(UNTOLD);
    if untold.is_empty() {
        return Ok(Contribution::default());
    }
    state::save(UNTOLD, &())?;
    let turn = history::turns().last().map_or(0, |turn| turn.number);
    let text = format!(
        "After turn {turn}, the user took back or redid changes of yours to {}. Read those files again before you rely on them.",
        listed(&untold)
    );
    Ok(Contribution::of([Layer::once("undone edits", text)]))
}
