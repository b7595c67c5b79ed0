//! The steps that take some changes back, and the question where not all of them can be.

use std::collections::{BTreeMap, BTreeSet};

use clat_plugin::snapshots::{self, Change, Kind, State, Step, Version};
use clat_plugin::user::{self, Choice, Field};
use clat_plugin::{Error, Result};

use crate::moves;
use crate::way_back::{
    Draft, Obstacle, check_copy, is_of_file, kind, matches, stretches, way_back,
};
use crate::words::{listed, shown};

/// What becomes of the files that somebody else has changed since.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Resolution {
    Keep,
    Force,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) steps: Vec<Step>,
    /// The names of the files that the steps change.
    pub(crate) changed: BTreeSet<String>,
    /// A sentence for each file that stays, or that is saved aside.
    pub(crate) remarks: BTreeSet<String>,
}

struct Item<'a> {
    path: &'a str,
    is_history: bool,
    present: State,
    verdict: Verdict,
}

/// Each reason completes "left as it is: …".
enum Verdict {
    Clean(Draft),
    /// It goes back only by force. With `is_saved`, the present file gets another name then.
    Doubtful {
        why: &'static str,
        forced: Draft,
        is_saved: bool,
    },
    /// Something is in the way that the user could remove.
    Blocked(&'static str),
    /// Nothing that the user could answer would help.
    Lost(String),
}

const CHANGED_SINCE: &str = "somebody else has changed it since";
const UNCERTAIN: &str =
    "it changed while no command of the model's was awaited, perhaps by your hand";
const BROUGHT_IN: &str =
    "it was moved here from where no snapshot looks, so it may be the only copy";
const UNKNOWN: &str = "no copy shows whether somebody else has changed it since";
const SAVED_ENDING: &str = ".mine";
const NO_WAY: &str = "something else is in the place of its folder";

/// `command` is how the user has asked for it. None if they cancel.
pub(crate) fn plan(
    changes: &[&Change],
    resolution: Option<Resolution>,
    command: &str,
) -> Result<Option<Plan>> {
    let mut by_path = BTreeMap::<&str, Vec<_>>::new();
    for change in changes.iter().filter(|change| change.moved_from.is_none()) {
        by_path.entry(&change.path).or_default().push(*change);
    }
    let mut items =
        by_path.iter().map(|(path, changes)| judge(path, changes)).collect::<Result<Vec<_>>>()?;
    // Half of a repository's history would be a broken repository.
    if items.iter().any(|it| it.is_history && matches!(it.verdict, Verdict::Doubtful { .. })) {
        for item in items.iter_mut().filter(|it| it.is_history) {
            if let Verdict::Clean(draft) = &item.verdict {
                item.verdict = Verdict::Doubtful {
                    why: CHANGED_SINCE,
                    forced: draft.clone(),
                    is_saved: false,
                };
            }
        }
    }
    let resolution = match resolution {
        Some(resolution) => Some(resolution),
        None => ask(&items, command)?,
    };
    let Some(resolution) = resolution else { return Ok(None) };
    let mut plan = steps(&items, resolution)?;
    moves::add_steps(&mut plan, changes)?;
    Ok(Some(plan))
}

fn judge<'a>(path: &'a str, changes: &[&Change]) -> Result<Item<'a>> {
    let (present, stretches) = (snapshots::present(path)?, stretches(changes));
    let is_history = changes.iter().any(|change| change.is_history);
    let is_saved = !is_history && matches!(kind(&present), Some(Kind::File | Kind::Link));
    let verdict = match way_back(path, &present, &stretches) {
        Err(Obstacle::NoCopy(why)) => Verdict::Lost(why),
        _ if !snapshots::may_restore(path) => {
            Verdict::Blocked("it is outside the project, which takes Full Access")
        }
        Ok(draft) if matches(&draft.state, &present) => Verdict::Clean(draft),
        Ok(draft) if changes.iter().any(|change| change.is_uncertain) => {
            Verdict::Doubtful { why: UNCERTAIN, forced: draft, is_saved }
        }
        Ok(draft) if is_saved && changes.iter().any(|change| change.is_brought_in) => {
            Verdict::Doubtful { why: BROUGHT_IN, forced: draft, is_saved }
        }
        Ok(draft) if !(is_history && draft.merged.is_some()) => Verdict::Clean(draft),
        _ if kind(&present) == Some(Kind::Folder) => Verdict::Blocked("a folder is in its place"),
        _ => {
            let state = stretches.first().map_or(&present, |it| &it.before).clone();
            match check_copy(&state) {
                Err(Obstacle::NoCopy(why)) => Verdict::Lost(why),
                _ => {
                    let is_unknown =
                        stretches.iter().any(|it| matches!(it.after, State::LeftOut(_)));
                    let why = if is_unknown { UNKNOWN } else { CHANGED_SINCE };
                    Verdict::Doubtful { why, forced: Draft { state, merged: None }, is_saved }
                }
            }
        }
    };
    Ok(Item { path, is_history, present, verdict })
}

fn ask(items: &[Item<'_>], command: &str) -> Result<Option<Resolution>> {
    let mut troubles = BTreeSet::new();
    for (item, outcome) in items.iter().zip(outcomes(items, Resolution::Keep)?) {
        if let (Err(why), false) = (outcome, matches!(item.verdict, Verdict::Lost(_))) {
            troubles.insert(format!("{} ({why})", shown(item.path, item.is_history)));
        }
    }
    if troubles.is_empty() {
        return Ok(Some(Resolution::Keep));
    }
    let text = format!("Not every file can simply go back: {}.", listed(&troubles));
    let choice = |value: &str, label: &str, description: &str| {
        let mut choice = Choice::new(label, description);
        choice.value = value.into();
        choice
    };
    let mut choices = vec![choice("keep", "Keep those files", "The rest go back")];
    let doubtful = || items.iter().filter(|it| matches!(it.verdict, Verdict::Doubtful { .. }));
    let saving = match doubtful().any(|item| item.is_history) {
        true => "Each file is saved as NAME.mine, and /redo has the present repository",
        false => "What each holds is saved beside it as NAME.mine",
    };
    choices.extend(doubtful().next().map(|_| choice("force", "Change those too", saving)));
    choices.push(choice("cancel", "Cancel", "No file changes"));
    let field = Field::Choice { label: "What now?".into(), choices, allow_custom: false };
    match user::ask(command, &text, &[field]) {
        Ok(answer) => Ok(answer.and_then(|values| Resolution::parse(values.first()?))),
        Err(Error::Denied(_)) => Err(Error::Denied(format!(
            "{text} No file was changed. Use `{command} keep` for the rest alone, or `{command} force` \
             to change those too. {saving}."
        ))),
        Err(error) => Err(error),
    }
}

/// For each item, what it becomes or why it stays.
fn outcomes<'a>(
    items: &'a [Item<'_>],
    resolution: Resolution,
) -> Result<Vec<std::result::Result<&'a Draft, &'a str>>> {
    // A folder sorts before what it holds.
    let (mut is_passable, mut outcomes) = (BTreeMap::<&str, bool>::new(), Vec::new());
    let can_hold = |state: &State| *state == State::Absent || kind(state) == Some(Kind::Folder);
    for item in items {
        let mut outcome = match &item.verdict {
            Verdict::Clean(draft) => Ok(draft),
            Verdict::Doubtful { forced, .. } if resolution == Resolution::Force => Ok(forced),
            Verdict::Doubtful { why, .. } | Verdict::Blocked(why) => Err(*why),
            Verdict::Lost(why) => Err(why.as_str()),
        };
        let needs_folders =
            outcome.is_ok_and(|it| it.state != State::Absent) && item.present == State::Absent;
        for (end, _) in
            item.path.match_indices('/').filter(|_| needs_folders && !item.path.starts_with('/'))
        {
            let folder = &item.path[..end];
            if !is_passable.contains_key(folder) {
                is_passable.insert(folder, can_hold(&snapshots::present(folder)?));
            }
            if !is_passable[folder] {
                outcome = Err(NO_WAY);
            }
        }
        is_passable.insert(item.path, can_hold(outcome.map_or(&item.present, |it| &it.state)));
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

fn steps(items: &[Item<'_>], resolution: Resolution) -> Result<Plan> {
    let (mut plan, mut saved, mut folders) = (Plan::default(), Vec::new(), BTreeSet::new());
    // A file sorts before what was saved of it.
    let mut left = BTreeSet::new();
    for (item, outcome) in items.iter().zip(outcomes(items, resolution)?) {
        let is_lost = matches!(item.verdict, Verdict::Lost(_));
        let name = shown(item.path, item.is_history && !is_lost);
        let saved_from = item.path.rsplit_once(SAVED_ENDING).map(|(original, _)| original);
        let outcome = match saved_from.is_some_and(|original| left.contains(original)) {
            true if item.present != State::Absent => {
                Err("the file that it was saved from stays too")
            }
            _ => outcome,
        };
        let draft = match outcome {
            Ok(draft) => draft,
            Err(why) => {
                left.insert(item.path);
                plan.remarks.insert(match is_lost && item.present == State::Absent {
                    true => format!("{name} cannot be brought back: {why}."),
                    false => format!("Left {name} as it is: {why}."),
                });
                continue;
            }
        };
        let after = match (&draft.state, &draft.merged) {
            (State::Kept(version), Some(bytes)) => {
                State::Kept(Version { revision: snapshots::keep(bytes)?, ..version.clone() })
            }
            (state, _) => state.clone(),
        };
        if !matches(&after, &item.present) {
            let names =
                if is_of_file(&item.present, &after) { &mut plan.changed } else { &mut folders };
            names.insert(name.clone());
        }
        if draft.merged.is_some() {
            plan.remarks.insert(format!("Kept the later changes to {name}."));
        }
        if matches!(item.verdict, Verdict::Doubtful { is_saved: true, .. })
            && let Some(path) = free_name(item.path, items)?
        {
            plan.remarks.insert(format!("Saved what {name} held as {}.", shown(&path, false)));
            saved.push(Step {
                path,
                before: State::Absent,
                after: item.present.clone(),
                moved_from: None,
                is_reverted: true,
            });
        }
        plan.steps.push(Step {
            path: item.path.into(),
            before: item.present.clone(),
            after,
            moved_from: None,
            is_reverted: false,
        });
    }
    if plan.changed.is_empty() {
        plan.changed = folders;
    }
    // The kernel has a present version only once it has come to the step that replaces it.
    plan.steps.extend(saved);
    Ok(plan)
}

/// None if no such name can be written. `/redo` still has the file then.
fn free_name(path: &str, items: &[Item<'_>]) -> Result<Option<String>> {
    for number in 1.. {
        let number = if number == 1 { String::new() } else { number.to_string() };
        let name = format!("{path}{SAVED_ENDING}{number}");
        if name.starts_with('/') || !snapshots::may_restore(&name) {
            break;
        } else if snapshots::present(&name)? == State::Absent
            && items.iter().all(|it| it.path != name)
        {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

impl Resolution {
    pub(crate) fn parse(word: &str) -> Option<Self> {
        match word {
            "keep" => Some(Self::Keep),
            "force" => Some(Self::Force),
            _ => None,
        }
    }
}
