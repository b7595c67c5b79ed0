//! `list_files`.

use clat_plugin::files::Kind;
use clat_plugin::{Reply, Result, json, scan, survey, tool};
use unicode_normalization::UnicodeNormalization;

const ANY_DEPTH: u32 = 256;

/// List a folder, or with glob find files by name at any depth.
#[tool(effect = Read)]
pub(crate) fn list_files(
    #[arg(default = ".", alias = "directory", alias = "dir", alias = "dir_path")] path: String,
    /// Such as **/*.test.ts
    #[arg(alias = "pattern")]
    glob: Option<String>,
    /// 2 by default. 1 lists only the folder's own entries.
    #[arg(min = 1, max = 256, clamp, alias = "depth")]
    max_depth: Option<u32>,
    #[arg(default = 200, min = 1, max = 2000, clamp, alias = "limit")] max_entries: u32,
    #[arg(hidden)] respect_gitignore: Option<bool>,
    #[arg(hidden)] recursive: Option<bool>,
    #[arg(hidden, alias = "ignore", alias = "exclude")] exclude_globs: Option<Vec<String>>,
) -> Result<Reply> {
    let glob = glob.filter(|glob| !glob.is_empty());
    let depth = match recursive.or(glob.is_some().then_some(true)) {
        Some(true) => ANY_DEPTH,
        Some(false) => 1,
        None => 2,
    };
    let mut tree = scan::Tree {
        respect_gitignore: respect_gitignore.unwrap_or(true),
        // An accent is stored with its letter or apart from it.
        include_globs: glob
            .iter()
            .flat_map(|it| [it.nfc().collect(), it.nfd().collect()])
            .collect(),
        exclude_globs: exclude_globs.unwrap_or_default(),
        ..tree(&path, max_depth.unwrap_or(depth))
    };
    let list = if glob.is_some() { scan::named } else { scan::entries };
    let (mut listing, mut notes) = (list(&tree, max_entries)?, Vec::new());
    if listing.total == 0 && scan::ignored() > 0 && respect_gitignore.is_none() {
        tree.respect_gitignore = false;
        listing = list(&tree, max_entries)?;
        notes.extend((listing.total > 0).then(|| "Git ignores all of these.".into()));
    }
    let names: Vec<String> = listing
        .entries
        .into_iter()
        .map(|entry| match entry.kind {
            Kind::File => entry.path,
            Kind::Directory => entry.path + "/",
            Kind::Symlink => entry.path + " (link)",
            Kind::Special => entry.path + " (pipe, socket or device)",
        })
        .collect();

    let truncated = listing.total > names.len() as u64;
    if truncated {
        notes.push(format!(
            "{} of {} entries, shallowest first. List a subfolder or raise max_entries.",
            names.len(),
            listing.total
        ));
    }
    if let count @ 1.. = scan::ignored() {
        notes.push(format!("Left out: {count} git-ignored; respect_gitignore=false shows them."));
    }
    if let count @ 1.. = scan::withheld() {
        notes.push(format!("Left out: {count} secret or closed."));
    }
    let text = match &glob {
        _ if !names.is_empty() => names.join("\n"),
        Some(glob) => format!("Nothing in {path} matches {glob}."),
        None if notes.is_empty() && tree.exclude_globs.is_empty() => format!("{path} is empty."),
        None => format!("{path} has nothing to show."),
    };
    Ok(Reply::text(notes.iter().fold(text, |text, note| format!("{text}\n[{note}]")))
        .summary(format!("{} in {path}", survey::count(names.len(), "item")))
        .facts(json!({ "path": path, "entries": names.len(), "truncated": truncated })))
}

pub(crate) fn tree(root: &str, max_depth: u32) -> scan::Tree {
    scan::Tree { include_hidden: true, ..scan::Tree::new(root, max_depth) }
}
