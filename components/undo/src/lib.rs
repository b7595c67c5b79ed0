//! `/diff`, `/undo` and `/rewind`, from the copies that the kernel keeps of changed files.

mod diff;
mod restore;

use std::collections::BTreeSet;

use clat_plugin::hooks::{Contribution, Layer};
use clat_plugin::{
    Error, Reply, Result, Row, View, command, excerpt, first_word, history, run, state,
};

clat_plugin::export!(commands: [diff::diff, undo, rewind], hooks: [BeforeRun(tell_model)]);

const NOT_COVERED: &str = "Changes made by commands are not covered.";
/// The turns that `/undo` has dealt with, whether or not it could restore every file.
const PASSED: &str = "passed";
/// The files that were put back since the model last ran.
const UNTOLD: &str = "untold";

/// Take back the file edits of the last turn that made any
#[command]
fn undo(arguments: &str) -> Result<Reply> {
    check_idle()?;
    if !arguments.is_empty() {
        return Err(Error::Invalid("/undo takes back one turn. Repeat it, or use /rewind.".into()));
    }
    let mut passed: BTreeSet<u32> = state::load(PASSED);
    let Some(turn) = restore::standing()
        .map(|(_, change)| change.turn)
        .filter(|turn| !passed.contains(turn))
        .max()
    else {
        return Ok(Reply::text(format!("There is no edit to undo. {NOT_COVERED}")));
    };
    let report = restore_files(turn..=turn)?;
    passed.insert(turn);
    state::save(PASSED, &passed)?;
    Ok(said(format!("Turn {turn}: {report}")))
}

/// Go back to before an earlier prompt: /rewind [TURN [files|conversation]]
#[command]
fn rewind(arguments: &str) -> Result<Reply> {
    check_idle()?;
    let (turns, (number, scope)) = (history::turns(), first_word(arguments));
    if number.is_empty() {
        return Ok(picker(turns));
    }
    let turn = number.parse().ok().filter(|number| turns.iter().any(|turn| turn.number == *number));
    if turn.is_none() && number.parse::<u32>().is_ok() {
        return Err(Error::NotFound(format!(
            "No prompt began turn {number}. /rewind lists the turns."
        )));
    }
    let (Some(turn), "" | "files" | "conversation") = (turn, scope) else {
        return Err(Error::Invalid("Use /rewind TURN, with `files` or `conversation` after it for only those. /rewind lists the turns.".into()));
    };
    let mut lines = Vec::new();
    if scope != "conversation" {
        lines.push(restore_files(turn..=u32::MAX)?);
    }
    if scope != "files" {
        run::rewind(turn)?;
        lines.push(format!(
            "The conversation is back to before turn {turn}. The longer one is kept, in /resume."
        ));
    }
    Ok(said(lines.join("\n")))
}

fn picker(turns: Vec<history::Turn>) -> Reply {
    let standing: Vec<_> = restore::standing().map(|(_, change)| change).collect();
    let row = |history::Turn { number, prompt }| {
        let files: BTreeSet<_> = standing
            .iter()
            .filter(|change| change.turn >= number)
            .map(|change| &change.path)
            .collect();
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

fn restore_files(turns: std::ops::RangeInclusive<u32>) -> Result<String> {
    let restore::Outcome { restored, left } = restore::restore(turns)?;
    let mut untold: BTreeSet<String> = state::load(UNTOLD);
    untold.extend(restored.iter().cloned());
    state::save(UNTOLD, &untold)?;
    let first = if restored.is_empty() {
        "No file was changed back.".into()
    } else {
        format!("Changed back {}.", restored.join(", "))
    };
    Ok([first].into_iter().chain(left).chain([NOT_COVERED.into()]).collect::<Vec<_>>().join("\n"))
}

fn tell_model() -> Result<Contribution> {
    let untold: Vec<String> = state::load(UNTOLD);
    if untold.is_empty() {
        return Ok(Contribution::default());
    }
    state::save(UNTOLD, &())?;
    let turn = history::turns().last().map_or(0, |turn| turn.number);
    let text = format!(
        "After turn {turn}, the user took back edits of yours to {}. Read those files again before you rely on them.",
        untold.join(", ")
    );
    Ok(Contribution::of([Layer::once("undone edits", text)]))
}

fn check_idle() -> Result<()> {
    match run::is_active() {
        true => Err(Error::Denied("A run is in progress. Cancel it, or wait for its end.".into())),
        false => Ok(()),
    }
}

/// As a view too, so that it stands beside the diffs.
fn said(text: String) -> Reply {
    Reply::text(&text).view(View::text(text))
}
