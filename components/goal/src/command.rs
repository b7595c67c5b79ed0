//! `/goal`.

use clat_plugin::{Error, Reply, Result, check_idle, command, first_word, run};

use crate::attempts;
use crate::flags::{self, Start};
use crate::goal::{Goal, Phase};

const VERBS: [&str; 7] = ["create", "show", "run", "pause", "resume", "complete", "cancel"];
const USAGE: &str = "Use /goal create OBJECTIVE [--run] [--accept command:COMMAND], or /goal show, run, pause, resume, complete or cancel.";

/// Work in rounds until a check passes: /goal create OBJECTIVE --run --accept command:COMMAND
#[command]
pub(crate) fn goal(arguments: &str) -> Result<Reply> {
    let (verb, rest) = match first_word(arguments) {
        (word, rest) if !rest.is_empty() && !VERBS.contains(&word) => ("create", arguments),
        split => split,
    };
    let present = Goal::load();
    let mut goal = match (verb, present) {
        ("create", Some(goal)) if goal.phase != Phase::Complete => {
            return Err(Error::Denied(
                "This session has a goal. End it first, with /goal complete or /goal cancel."
                    .into(),
            ));
        }
        ("create", _) => {
            return match flags::parse(rest)? {
                (goal, Start::Later) => goal.save().map(|()| describe(&goal)),
                (goal, Start::Now) => arm(goal),
                (goal, Start::Attempts(count)) => {
                    check_idle().and_then(|()| attempts::run(goal, count))
                }
            };
        }
        ("" | "show", None) => {
            return Ok(Reply::text(format!("This session has no goal. {USAGE}")));
        }
        (_, None) => return Err(Error::NotFound(format!("This session has no goal. {USAGE}"))),
        (_, Some(goal)) => goal,
    };
    match (verb, rest) {
        ("" | "show", "") => {}
        ("cancel", "") => return Goal::clear().map(|()| Reply::text("The goal is cancelled.")),
        ("run" | "pause" | "resume" | "complete", _) if goal.phase == Phase::Complete => {
            return Err(Error::Invalid(
                "The goal is complete. /goal create starts another.".into(),
            ));
        }
        ("run", "") => return arm(goal),
        ("pause", "") => goal.enter(Phase::Paused, "")?,
        ("resume", "") => goal.enter(Phase::Active, "")?,
        ("complete", summary) => goal.enter(Phase::Complete, summary)?,
        _ => return Err(Error::Invalid(USAGE.into())),
    }
    Ok(describe(&goal))
}

fn arm(mut goal: Goal) -> Result<Reply> {
    check_idle()?;
    if goal.phase == Phase::Active { goal.save() } else { goal.enter(Phase::Active, "") }?;
    run::start(&goal.objective, Some(goal.lease()))?;
    Ok(Reply::text(format!("It is complete when {}. {}", goal.acceptance, limits(&goal))))
}

fn describe(goal: &Goal) -> Reply {
    let mut lines = vec![format!("Goal, {}: {}", goal.phase.words(), goal.objective)];
    lines.extend((!goal.summary.is_empty()).then(|| format!("Latest: {}", goal.summary)));
    lines.push(format!("Rounds so far: {}.", goal.rounds));
    if goal.phase != Phase::Complete {
        lines.push(format!("It is complete when {}. {}", goal.acceptance, limits(goal)));
        lines.extend((!run::is_active()).then(|| "It is not running. /goal run starts it.".into()));
    }
    Reply::text(lines.join("\n"))
}

fn limits(goal: &Goal) -> String {
    let run::Lease { rounds, tokens, seconds, setbacks } = goal.lease();
    format!(
        "Limits of a run: rounds {rounds}, tokens {tokens}, seconds {seconds}, failed checks {setbacks}."
    )
}
