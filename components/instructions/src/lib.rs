//! `AGENTS.md` and its like: the user's own, those from the repository's root down to the project,
//! and those of the folders and files that the model has worked in.

mod gathering;
mod others;
mod places;
mod repeats;
mod rules;

use std::collections::BTreeSet;

use clat_plugin::hooks::{Contribution, Layer};
use clat_plugin::survey::Findings;
use clat_plugin::{Reply, Result, command, run, state};

use self::gathering::Gathering;
use self::rules::Waiting;

clat_plugin::export!(
    commands: [init],
    hooks: [BeforeRun(offer), InFolders(enter), InFiles(touch), Survey(survey)],
);

/// The folders below the project that have been found to hold instructions.
const FOLDERS: &str = "folders";
/// The rules for some files that have come to apply.
const RULES: &str = "rules";
/// Those that have not.
const WAITING: &str = "waiting";

/// Have the model draft an AGENTS.md for this project
#[command]
fn init(wishes: &str) -> Result<Reply> {
    run::start(format!("{}\n{wishes}", include_str!("init.md")).trim_end(), None)?;
    Ok(Reply::text(""))
}

fn offer() -> Result<Contribution> {
    let mut contribution = Contribution::of(layers()?);
    if state::load::<Vec<Waiting>>(WAITING).is_empty() {
        contribution.skips.push("in_files".into());
    }
    Ok(contribution)
}

fn layers() -> Result<Vec<Layer>> {
    let Gathering { layers, findings, waiting, .. } =
        Gathering::of(&state::load(FOLDERS), state::load(RULES))?;
    findings.warn("The model goes without some instructions:");
    if waiting != state::load::<Vec<Waiting>>(WAITING) {
        state::save_for_now(WAITING, &waiting)?;
    }
    Ok(layers)
}

fn enter(visited: Vec<String>) -> Result<Vec<Layer>> {
    let (known, mut found) = (state::load::<BTreeSet<String>>(FOLDERS), BTreeSet::new());
    for folder in &visited {
        let on_the_way = folder.match_indices('/').map(|(end, _)| &folder[..end]);
        for folder in on_the_way.chain([folder.as_str()]).filter(|it| !known.contains(*it)) {
            found.extend((!places::in_folder(folder)?.is_empty()).then(|| folder.to_owned()));
        }
    }
    remember(FOLDERS, found)
}

fn touch(files: Vec<String>) -> Result<Vec<Layer>> {
    let waiting = state::load::<Vec<Waiting>>(WAITING).into_iter();
    let met = waiting.filter(|rule| files.iter().any(|file| rule.is_for(file)));
    remember(RULES, met.map(|rule| rule.name).collect())
}

/// Returns all the layers, if anything is new.
fn remember(key: &str, mut new: BTreeSet<String>) -> Result<Vec<Layer>> {
    if new.is_empty() {
        return Ok(Vec::new());
    }
    new.append(&mut state::load(key));
    state::save(key, &new)?;
    layers()
}

fn survey() -> Result<Findings> {
    let mut findings = Gathering::of(&BTreeSet::new(), BTreeSet::new())?.findings;
    others::add(&mut findings)?;
    Ok(findings)
}
