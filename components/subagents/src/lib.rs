//! Lets the model hand tasks to children: `delegate` for any work, and `delegate_readonly` for a
//! run that may only read. `/subagents` lists the agents, and switches both.

mod catalogue;
mod readers;
mod tool_names;
mod workers;

use clat_plugin::hooks::{Contribution, Layer};
use clat_plugin::survey::Findings;
use clat_plugin::{Error, Reply, Result, Row, View, command, definitions, first_word, run, state};

clat_plugin::export!(
    tools: [workers::delegate, readers::delegate_readonly],
    commands: [subagents],
    hooks: [BeforeRun(offer), ChildrenEnded(workers::ended), BeforeFinish(workers::wait_for_all), Survey(survey)],
);

/// It is unset until the user has chosen.
const IS_ON: &str = "on";
const MAX_INDEX_BYTES: usize = 12 << 10;

/// List the agents, or switch delegation for this session: /subagents [on [task]|off]
#[command(alias = "sub")]
fn subagents(arguments: &str) -> Result<Reply> {
    match first_word(arguments) {
        ("" | "status", "") => {}
        (word @ "on", task) | (word @ "off", task @ "") => {
            state::save_for_now(IS_ON, &(word == "on"))?;
            View::stand_for_now((word == "off").then(|| View::text("◆ Subagents are off")))?;
            if !task.is_empty() {
                run::start(task, None)?;
            }
        }
        _ => {
            return Err(Error::Invalid(
                "Use /subagents on [TASK], /subagents off or /subagents status.".into(),
            ));
        }
    }
    if choice() == Some(false) {
        return Ok(Reply::text("Subagents are off, until this session closes or /subagents on."));
    }
    let words = "Subagents are on, and their tokens count as the run's.";
    if !arguments.trim().is_empty() {
        return Ok(Reply::text(words));
    }
    let row =
        |agent: catalogue::Agent| Row::new([agent.name, agent.layer.into(), agent.description]);
    Ok(Reply::table(["Agent", "From", "What it is for"], load()?.into_iter().map(row).collect()))
}

fn offer() -> Result<Contribution> {
    if choice() == Some(false) {
        return Ok(Contribution::default().asleep_if(true));
    }
    let agents = load()?;
    let further = agents.iter().filter(|agent| agent.layer != catalogue::BUNDLED);
    let lines: Vec<_> = further.map(|agent| (&*agent.name, &*agent.description)).collect();
    let index =
        format!("Further agents for delegate:\n{}", definitions::index(&lines, MAX_INDEX_BYTES).0);
    let mut contribution =
        Contribution::of((!lines.is_empty()).then(|| Layer::steady("agents", index)));
    if choice().is_none() {
        contribution.only_when_narrowed.push("delegate_readonly".into());
    }
    Ok(contribution)
}

fn load() -> Result<Vec<catalogue::Agent>> {
    let mut findings = Findings::default();
    let agents = catalogue::load(&mut findings)?;
    findings.warn("An agent is left out.");
    Ok(agents.into_values().collect())
}

fn survey() -> Result<Findings> {
    let mut findings = Findings::default();
    catalogue::load(&mut findings).map(|_| findings)
}

fn choice() -> Option<bool> {
    state::load(IS_ON)
}
