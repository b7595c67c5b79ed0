//! Puts files back, but only as far as they still hold what the model left in them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use clat_plugin::files::{self, Change, Delete};
use clat_plugin::{Error, Result, approve, history, state};

/// The places in the history of the changes that have been taken back.
const UNDONE: &str = "undone";
/// The most that one commit takes.
const BATCH: usize = 256;

#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) restored: Vec<String>,
    /// A sentence for each file that is not as it was before those turns.
    pub(crate) left: Vec<String>,
}

struct Plan {
    path: String,
    /// None if the file is as it was already.
    change: Option<Change>,
    undone: Vec<usize>,
}

/// The changes that have not been taken back, each with its place in the history.
pub(crate) fn standing() -> impl Iterator<Item = (usize, history::Change)> {
    let undone: BTreeSet<usize> = state::load(UNDONE);
    history::changes()
        .into_iter()
        .enumerate()
        .filter(move |(index, change)| !change.is_own && !undone.contains(index))
}

pub(crate) fn restore(turns: RangeInclusive<u32>) -> Result<Outcome> {
    let mut by_path = BTreeMap::<_, Vec<_>>::new();
    for (index, change) in standing().filter(|(_, change)| turns.contains(&change.turn)) {
        by_path.entry(change.path.clone()).or_default().push((index, change));
    }
    let (mut outcome, mut plans) = (Outcome::default(), Vec::new());
    for (path, changes) in by_path {
        match way_back(&path, &changes) {
            Err(error) => outcome.left.push(format!("Left {path} as it is: {}", error.message())),
            Ok((steps, change)) => {
                if steps < changes.len() {
                    outcome.left.push(format!(
                        "Went back in {path} only as far as an edit that was not the model's."
                    ));
                }
                let undone = changes.iter().rev().take(steps).map(|(index, _)| *index).collect();
                plans.push(Plan { path, change, undone });
            }
        }
    }
    // The mode may no longer allow the files outside the project, which must not hold up the rest.
    let (outside, inside): (Vec<_>, Vec<_>) =
        plans.into_iter().partition(|plan| plan.path.starts_with('/'));
    inside.chunks(BATCH).try_for_each(|batch| carry_out(batch, &mut outcome))?;
    if let Err(error) = carry_out(&outside, &mut outcome) {
        outcome.left.push(format!("Left the files outside the project: {}", error.message()));
    }
    Ok(outcome)
}

fn carry_out(plans: &[Plan], outcome: &mut Outcome) -> Result<()> {
    let commit: Vec<_> = plans.iter().filter_map(|plan| plan.change.clone()).collect();
    if !commit.is_empty() {
        approve(commit)?.commit()?;
    }
    outcome
        .restored
        .extend(plans.iter().filter(|plan| plan.change.is_some()).map(|plan| plan.path.clone()));
    let mut undone: BTreeSet<usize> = state::load(UNDONE);
    undone.extend(plans.iter().flat_map(|plan| &plan.undone));
    state::save(UNDONE, &undone)
}

/// How many of a file's changes can be taken back, from the last, and the change that does it.
fn way_back(path: &str, changes: &[(usize, history::Change)]) -> Result<(usize, Option<Change>)> {
    if changes.iter().any(|(_, change)| change.is_secret) {
        return Err(Error::NotFound("no copy of a secret file is kept.".into()));
    }
    let present = present(path)?.map(|contents| contents.revision);
    let (mut target, mut steps) = (&present, 0);
    for (_, change) in changes.iter().rev() {
        if change.after != *target && change.before != *target {
            break;
        }
        (target, steps) = (&change.before, steps + 1);
    }
    let change = match (&present, target) {
        _ if steps == 0 => return Err(Error::Stale("it has been changed since.".into())),
        (Some(base), Some(earlier)) if base != earlier => {
            Some(Change::replace(path, base, history::contents(earlier)?))
        }
        (Some(base), None) => {
            Some(Change::Delete(Delete { path: path.into(), base: base.clone() }))
        }
        (None, Some(earlier)) => Some(Change::create(path, history::contents(earlier)?)),
        _ => None,
    };
    Ok((steps, change))
}

/// None if there is no such file.
pub(crate) fn present(path: &str) -> Result<Option<files::Contents>> {
    match files::stat(path)? {
        info if info.path != path => Err(Error::Stale("it has become a link.".into())),
        info => info.kind.map(|_| files::read(path)).transpose(),
    }
}
