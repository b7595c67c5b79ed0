//! `AGENTS.md`, or else `CLAUDE.md`: the user's own, the project's, and those of the folders
//! that the model has worked in.

use std::collections::BTreeSet;

use clat_plugin::hooks::{Contribution, Layer};
use clat_plugin::{Reply, Result, command, files, run, state, user};

clat_plugin::export!(commands: [init], hooks: [BeforeRun(known), InFolders(discover)]);

const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_BYTES: u32 = 64 << 10;
/// The folders below the root that have been found to hold one.
const FOLDERS: &str = "folders";

/// Have the model draft an AGENTS.md for this project
#[command]
fn init(wishes: &str) -> Result<Reply> {
    run::start(format!("{}\n{wishes}", include_str!("init.md")).trim_end(), None)?;
    Ok(Reply::text(""))
}

fn known() -> Result<Contribution> {
    let own = read_in(&files::storage_root()).map(|(_, text)| {
        Layer::steady(
            "the user's instructions",
            format!("Follow these in every project.\n\n{text}"),
        )
    });
    let folders: BTreeSet<String> = state::load(FOLDERS);
    let in_project = [""].into_iter().chain(folders.iter().map(String::as_str)).filter_map(layer);
    Ok(Contribution::of(own.into_iter().chain(in_project)))
}

/// From the root down, so that deeper ones come later.
fn discover(visited: Vec<String>) -> Result<Vec<Layer>> {
    let mut known: BTreeSet<String> = state::load(FOLDERS);
    let mut on_the_way = BTreeSet::new();
    for folder in &visited {
        on_the_way.extend(
            folder.match_indices('/').map(|(end, _)| &folder[..end]).chain([folder.as_str()]),
        );
    }
    on_the_way.retain(|&folder| !known.contains(folder));
    let (folders, layers): (Vec<_>, _) =
        on_the_way.into_iter().filter_map(|folder| Some((folder, layer(folder)?))).unzip();
    if !folders.is_empty() {
        known.extend(folders.into_iter().map(Into::into));
        state::save(FOLDERS, &known)?;
    }
    Ok(layers)
}

fn layer(folder: &str) -> Option<Layer> {
    // An absolute path, since a relative one may not follow a link out of the project.
    let (name, text) = read_in(format!("{}/{folder}", files::project()).trim_end_matches('/'))?;
    Some(match folder {
        "" => Layer::steady(name, format!("The project's instructions. Follow them.\n\n{text}")),
        _ => Layer::steady(
            format!("{folder}/{name}"),
            format!(
                "Follow these for the files in {folder}, over those of the folders above.\n\n{text}"
            ),
        ),
    })
}

fn read_in(folder: &str) -> Option<(&'static str, String)> {
    NAMES.into_iter().find_map(|name| {
        let text = files::read_text(&format!("{folder}/{name}"), MAX_BYTES).inspect_err(|error| {
            user::warn(&format!("The model goes without some instructions: {}", error.message()))
        });
        Some((name, text.ok()?.filter(|text| !text.trim().is_empty())?))
    })
}
