//! `clat plugin` for plugins in Claude Code's format.

use std::io;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use clat_market::{ClaudeSource, ClaudeStore, StagedPlugin, Store};
use clat_protocol::one_line;
use clat_runtime::Git;

use super::install::confirm;
use crate::print;
use crate::table::table;

const SUMMARY_CHARS: usize = 90;

pub(super) fn store() -> Result<ClaudeStore> {
    ClaudeStore::open(&crate::storage_root()?)
}

/// Takes those of the ids that are such plugins out of `ids`.
pub(super) fn take_own(ids: &mut Vec<String>) -> Result<Vec<String>> {
    let own = store()?.list()?;
    Ok(ids.extract_if(.., |id| own.iter().any(|plugin| plugin.id == *id)).collect())
}

/// `names` pick from a marketplace.
pub(super) fn install(
    packages: &Store,
    source: &str,
    names: &[String],
    is_accepted: bool,
) -> Result<()> {
    let (store, staged) = (store()?, stage(source, names)?);
    let taken = packages.list();
    for plugin in &staged {
        let name = &plugin.name;
        ensure!(
            taken.iter().all(|it| it.id != *name),
            "another plugin has the id {name}; see `clat plugin list`"
        );
        if let Some(earlier) = store.get(name)?.filter(|it| it.source != plugin.plugin.source) {
            bail!(
                "the installed {name} is from {}. If you want this one, uninstall {name} first",
                earlier.source
            );
        }
        print(&review(plugin))?;
    }
    if !is_accepted {
        confirm()?;
    }
    for plugin in staged {
        let done = format!("Installed {}. It counts from the next start.\n", plugin.name);
        store.install(plugin)?;
        print(&done)?;
    }
    Ok(())
}

pub(super) fn inspect(source: &str) -> Result<()> {
    Ok(print(&stage(source, &[])?.iter().map(review).collect::<String>())?)
}

fn stage(source: &str, names: &[String]) -> Result<Vec<StagedPlugin>> {
    let opened = ClaudeSource::open(source, &checkout)?;
    match (&opened.listed()[..], names) {
        ([], _) => Ok(vec![opened.stage(None)?]),
        ([(only, _)], []) => Ok(vec![opened.stage(Some(only))?]),
        (listed, []) => {
            let row = |(name, about): &(String, String)| {
                [name, about].map(|it| one_line(it, SUMMARY_CHARS))
            };
            print(&table(["NAME", "WHAT IT DOES"], listed.iter().map(row)))?;
            bail!(
                "that is a marketplace, so choose with `clat plugin install {source} --plugin NAME`"
            )
        }
        _ => names.iter().map(|name| opened.stage(Some(name))).collect(),
    }
}

fn checkout(url: &str, revision: Option<&str>, folder: &Path) -> io::Result<()> {
    Git { writable: vec![std::env::temp_dir()] }.fetch_into(url, revision, folder)
}

fn review(staged: &StagedPlugin) -> String {
    let line = |text: &String| format!("  - {}\n", one_line(text, usize::MAX));
    let mut text =
        format!("{}, a plugin in Claude Code's format, which is not signed, may:\n", staged.name);
    text.extend(staged.powers().iter().map(line));
    if !staged.unused.is_empty() {
        text += "CLAT does not use:\n";
        text.extend(staged.unused.iter().map(line));
    }
    text
}
