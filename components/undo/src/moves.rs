//! What has no copy and was only moved. It goes back by being moved again.

use std::collections::BTreeMap;

use clat_plugin::Result;
use clat_plugin::snapshots::{self, Change, Kind, State, Step};

use crate::plan::Plan;
use crate::words::shown;

/// Where each thing was before these changes, and where they have left it.
pub(crate) fn journeys<'a>(changes: &[&'a Change]) -> Vec<(&'a str, &'a str)> {
    let mut journeys = Vec::<(&str, &str)>::new();
    for change in changes {
        let Some(from) = &change.moved_from else { continue };
        match journeys.iter_mut().find(|(_, end)| end == from) {
            Some((_, end)) => *end = &change.path,
            None => journeys.push((from, &change.path)),
        }
    }
    journeys.retain(|(start, end)| start != end);
    journeys
}

/// Each file that is gone, with the one new file that holds just what it held.
pub(crate) fn renames<'a>(changes: &[&'a Change]) -> Vec<(&'a str, &'a str)> {
    let mut spans = BTreeMap::new();
    for change in changes.iter().filter(|it| it.moved_from.is_none() && !it.is_history) {
        spans.entry(&*change.path).or_insert((&change.before, &change.after)).1 = &change.after;
    }
    let mut by_revision = BTreeMap::<&str, [Vec<&str>; 2]>::new();
    for (path, span) in spans {
        match span {
            (State::Kept(it), State::Absent) if it.kind == Kind::File => {
                by_revision.entry(&it.revision).or_default()[0].push(path)
            }
            (State::Absent, State::Kept(it)) if it.kind == Kind::File => {
                by_revision.entry(&it.revision).or_default()[1].push(path)
            }
            _ => {}
        }
    }
    let pair = |[gone, new]: [Vec<&'a str>; 2]| {
        (gone.len() == 1 && new.len() == 1).then(|| (gone[0], new[0]))
    };
    by_revision.into_values().filter_map(pair).collect()
}

/// Adds the steps that take the moves among `changes` back, after the plan's others.
pub(crate) fn add_steps(plan: &mut Plan, changes: &[&Change]) -> Result<()> {
    for (start, end) in journeys(changes).into_iter().rev() {
        let is_there = |path: &str| match plan.steps.iter().find(|step| step.path == path) {
            Some(step) => Ok(step.after != State::Absent),
            None => snapshots::present(path).map(|state| state != State::Absent),
        };
        let (old_name, name) = (shown(start, false), shown(end, false));
        if !is_there(end)? {
            plan.remarks.insert(format!("{old_name} was moved to {name}, and is no longer there."));
        } else if is_there(start)? {
            plan.remarks
                .insert(format!("Left {name} as it is: {old_name}, where it was, is taken."));
        } else {
            plan.changed.insert(old_name);
            plan.steps.push(Step {
                path: start.into(),
                before: State::Absent,
                after: State::Absent,
                moved_from: Some(end.into()),
                is_reverted: true,
            });
        }
    }
    Ok(())
}
