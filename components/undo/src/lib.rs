//! `/diff`, `/undo`, `/redo`, `/revert` and `/rewind`, from the kernel's snapshots.
//!
//! An undo is a change like any other, so a redo takes it back in the same way.

mod diff;
mod hunks;
mod ledger;
mod moves;
mod places;
mod plan;
mod restore;
mod way_back;
mod words;

use std::collections::{BTreeMap, BTreeSet};

use clat_plugin::snapshots::{Change, State};
use clat_plugin::{
    Error, Reply, Result, Row, View, check_idle, command, excerpt, first_word, history, run,
};

use self::ledger::{History, Ledger, Undo};
use self::places::Places;
use self::plan::{Plan, Resolution, plan};
use self::restore::{carry_out, tell_model};
use self::words::{NOT_COVERED, lines, listed, shown};

clat_plugin::export!(
    commands: [diff::diff, undo, redo, revert_file, rewind],
    hooks: [BeforeRun(tell_model)],
);

const CANCELLED: &str = "No file was changed.";

/// Take back the changes to files of the last turn that made any: /undo [keep|force]
#[command]
fn undo(arguments: &str) -> Result<Reply> {
    check_idle()?;
    let resolution =
        resolution(arguments, "/undo takes back one turn. Repeat it, or use /rewind.")?;
    let history = History::load();
    let ledger = Ledger::load(&history);
    let mut standing = history.standing(&ledger);
    standing.retain(|(place, _)| !ledger.skipped.0.contains(place));
    // What a redo has brought back after a rewind is a turn of its own.
    let group = |change: &Change| (change.turn, change.is_own);
    let mut by_path = BTreeMap::<_, Vec<_>>::new();
    for (_, change) in &standing {
        by_path.entry((group(change), &change.path)).or_default().push(*change);
    }
    // A turn may have taken back all that it did, as with a stash and its pop.
    let Some((&(last, _), _)) =
        by_path.iter().rfind(|(_, changes)| !way_back::stretches(changes).is_empty())
    else {
        return Ok(Reply::text(format!("There is no change to undo. {NOT_COVERED}")));
    };
    standing.retain(|(_, change)| group(change) == last);
    let Some((plan, _)) = take_back(&history, &ledger, &standing, resolution, "/undo")? else {
        return Ok(Reply::text(CANCELLED));
    };
    let lead = if last.1 { String::new() } else { format!("Turn {}: ", last.0) };
    Ok(said(lead + &report(plan, "Changed back")))
}

/// Take back the session's changes to one file: /revert PATH
#[command(name = "revert-file", alias = "revert")]
fn revert_file(arguments: &str) -> Result<Reply> {
    check_idle()?;
    let usage = || {
        Error::Invalid(
            "Use /revert PATH, for one file at a time. /diff shows the changed files.".into(),
        )
    };
    let words = words::paths(arguments)?;
    let (path, option) = match &words[..] {
        [path, ..] if path.is_empty() => return Err(usage()),
        [path] => (path, ""),
        [path, option] => (path, option.as_str()),
        _ => return Err(usage()),
    };
    let history = History::load();
    let earlier = Ledger::load(&history);
    let mut standing = history.standing(&earlier);
    // Half of a rename would leave no file, or two.
    let renames = moves::renames(&Vec::from_iter(standing.iter().map(|(_, change)| *change)));
    let pair = renames.into_iter().map(<[_; 2]>::from).find(|pair| pair.contains(&path.as_str()));
    let names = pair.unwrap_or([path, path]);
    standing.retain(|(_, change)| names.contains(&&*change.path) && !change.is_history);
    if standing.is_empty() {
        return Err(Error::NotFound(format!("This session has not changed {path}.")));
    }
    let resolution = Resolution::parse(option);
    let hunk = Some(option).filter(|it| !it.is_empty() && resolution.is_none());
    if hunk.is_some_and(|id| u64::from_str_radix(id, 16).is_err() || id.len() != 16) {
        return Err(usage());
    }
    let hunk = hunk.filter(|_| pair.is_none());
    let changes = Vec::from_iter(standing.iter().map(|(_, change)| *change));
    if let Some(plan) = hunk.map(|id| hunks::plan(path, &changes, id)).transpose()?.flatten() {
        // It counts as an edit of the user's, which no undo of a turn brings back.
        let (mut ledger, start) = (earlier.clone(), history.own().count());
        ledger.push(Undo { own: start..start + 1, places: Places([history.len()].into()) });
        carry_out(&plan, &earlier, &ledger)?;
        return Ok(said(format!("Changed back one part of {}.", shown(path, false))));
    }
    let command = format!("/revert {path}");
    Ok(match take_back(&history, &earlier, &standing, resolution, &command)? {
        Some((plan, _)) => {
            said(report(plan, "Changed back").replace(NOT_COVERED, "").trim().into())
        }
        None => Reply::text(CANCELLED),
    })
}

/// Take back the last /undo or /revert, or what /rewind did to files: /redo [keep|force]
#[command]
fn redo(arguments: &str) -> Result<Reply> {
    check_idle()?;
    let resolution = resolution(arguments, "/redo takes back one undo. Repeat it to go further.")?;
    let history = History::load();
    let earlier = Ledger::load(&history);
    let mut ledger = earlier.clone();
    let Some(Undo { own, places }) = ledger.undos.pop() else {
        return Ok(Reply::text("There is no undo to take back."));
    };
    let mut changes: Vec<_> = history.own().skip(own.start).take(own.len()).collect();
    // Nobody wants a repository's history deleted again, unless another was there in its place.
    if changes.iter().all(|it| !it.is_history || it.before == State::Absent) {
        changes.retain(|change| !change.is_history);
    }
    let Some(plan) = plan(&changes, resolution, "/redo")? else {
        return Ok(Reply::text(CANCELLED));
    };
    let start = history.own().count();
    ledger.adopted.0.extend((start..start + plan.steps.len()).filter(|_| places.0.is_empty()));
    let paths: BTreeSet<_> = changes.iter().map(|change| &change.path).collect();
    let is_redone = |place: &usize| {
        let is_among = |it: &Change| it.moved_from.is_some() || paths.contains(&it.path);
        places.0.contains(place) && history.get(*place).is_some_and(is_among)
    };
    ledger.undone.0.retain(|place| !is_redone(place));
    ledger.skipped.0.retain(|place| !places.0.contains(place));
    carry_out(&plan, &earlier, &ledger)?;
    Ok(said(report(plan, "Changed again")))
}

/// Go back to before an earlier prompt: /rewind [TURN [files|conversation] [keep|force]]
#[command]
fn rewind(arguments: &str) -> Result<Reply> {
    const USAGE: &str = "Use /rewind TURN, with `files` or `conversation` after it for only those. /rewind lists the turns.";
    check_idle()?;
    let (turns, history, (number, rest)) =
        (history::turns(), History::load(), first_word(arguments));
    let mut ledger = Ledger::load(&history);
    let mut standing = history.standing(&ledger);
    if number.is_empty() {
        return Ok(picker(turns, &standing));
    }
    let turn: u32 = number.parse().map_err(|_| Error::Invalid(USAGE.into()))?;
    if turns.iter().all(|each| each.number != turn) {
        return Err(Error::NotFound(format!(
            "No prompt began turn {number}. /rewind lists the turns."
        )));
    }
    let (scope, rest) = match first_word(rest) {
        split @ ("files" | "conversation", _) => split,
        _ => ("", rest),
    };
    let resolution = resolution(rest, USAGE)?;

    let (mut reports, mut step_count) = (Vec::new(), 0);
    if scope != "conversation" {
        standing.retain(|(_, change)| change.turn >= turn);
        let command = format!("/rewind {turn} {scope}");
        let Some((plan, after)) =
            take_back(&history, &ledger, &standing, resolution, command.trim_end())?
        else {
            return Ok(Reply::text(CANCELLED));
        };
        (ledger, step_count) = (after, plan.steps.len());
        reports.push(report(plan, "Changed back"));
    }
    if scope != "files" {
        match history.before(turn) {
            kept if kept.len() + step_count == 0 => run::rewind(turn)?,
            kept => run::rewind_with(turn, &ledger.for_copy(&kept, step_count))?,
        }
        reports.push(format!(
            "The conversation is back to before turn {turn}. The longer one is kept, in /resume."
        ));
    }
    Ok(said(reports.join("\n")))
}

/// Returns what was done, and the ledger afterwards. None if the user cancels.
fn take_back(
    history: &History,
    earlier: &Ledger,
    chosen: &[(usize, &Change)],
    resolution: Option<Resolution>,
    command: &str,
) -> Result<Option<(Plan, Ledger)>> {
    let changes: Vec<_> = chosen.iter().map(|(_, change)| *change).collect();
    let Some(mut plan) = plan(&changes, resolution, command)? else { return Ok(None) };
    let mut ledger = earlier.clone();
    let paths: BTreeSet<_> = plan.steps.iter().map(|step| &step.path).collect();
    for (place, change) in chosen {
        let is_undone = change.moved_from.is_some() || paths.contains(&change.path);
        let set = if is_undone { &mut ledger.undone } else { &mut ledger.skipped };
        set.0.insert(*place);
    }
    let still_changed: BTreeSet<_> =
        history.standing(&ledger).into_iter().map(|(_, it)| &it.path).collect();
    for step in &mut plan.steps {
        step.is_reverted = !still_changed.contains(&step.path);
    }
    if !chosen.is_empty() {
        let (start, places) = (history.own().count(), chosen.iter().map(|(place, _)| *place));
        ledger
            .push(Undo { own: start..start + plan.steps.len(), places: Places(places.collect()) });
        carry_out(&plan, earlier, &ledger)?;
    }
    Ok(Some((plan, ledger)))
}

fn resolution(word: &str, usage: &str) -> Result<Option<Resolution>> {
    let parse = |word| Resolution::parse(word).ok_or_else(|| Error::Invalid(usage.into()));
    Some(word).filter(|word| !word.is_empty()).map(parse).transpose()
}

fn picker(turns: Vec<history::Turn>, standing: &[(usize, &Change)]) -> Reply {
    let row = |history::Turn { number, prompt }| {
        let later = standing
            .iter()
            .filter(|(_, it)| it.turn >= number && way_back::is_of_file(&it.before, &it.after));
        let files: BTreeSet<_> =
            later.map(|(_, change)| shown(&change.path, change.is_history)).collect();
        Row::new([number.to_string(), files.len().to_string(), excerpt(&prompt, 80)])
            .action("Rewind all", format!("/rewind {number}"))
            .action("Conversation only", format!("/rewind {number} conversation"))
            .action("Files only", format!("/rewind {number} files"))
    };
    match Vec::from_iter(turns.into_iter().rev().map(row)) {
        rows if rows.is_empty() => Reply::text("There is no turn to go back to."),
        rows => Reply::table(["Turn", "Files", "Go back to before"], rows),
    }
}

fn report(Plan { changed, remarks, .. }: Plan, verb: &str) -> String {
    let first =
        if changed.is_empty() { CANCELLED.into() } else { format!("{verb} {}.", listed(&changed)) };
    [first]
        .into_iter()
        .chain(lines(remarks))
        .chain([NOT_COVERED.into()])
        .collect::<Vec<_>>()
        .join("\n")
}

/// As a view too, so that it stands beside the diffs.
fn said(text: String) -> Reply {
    Reply::text(&text).view(View::text(text))
}
