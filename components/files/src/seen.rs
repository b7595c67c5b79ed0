//! Which revision of each file the model knows.
//!
//! Replacing or deleting a whole file on older knowledge would throw away what
//! someone saved in between.

use clat_plugin::{Error, Result, state};

use crate::source::Source;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Knowledge {
    Whole,
    Part,
}

/// How much of the file as it is now the model knows. Fails if it knows an
/// older revision.
pub(crate) fn current(source: &Source) -> Result<Option<Knowledge>> {
    match recall(&source.path) {
        None => Ok(None),
        Some((revision, knowledge)) if revision == source.revision => Ok(Some(knowledge)),
        Some(_) => Err(Error::Stale(format!(
            "{} has changed since you last read it, so nothing was written. \
             Read all of it again with read_file, and keep the other change.",
            source.path
        ))),
    }
}

/// Notes a read. Reading some lines of a changed file does not make up for the
/// change, which may be in the others.
pub(crate) fn read(path: &str, revision: &str, every_line: bool, uncut: bool) -> Result<()> {
    if every_line && uncut {
        remember(path, revision, Knowledge::Whole)
    } else if every_line || recall(path).is_none() {
        remember(path, revision, Knowledge::Part)
    } else {
        Ok(())
    }
}

/// Carries what the model knew of `source` over its own edit.
pub(crate) fn edited(source: &Source, revision: &str) -> Result<()> {
    match current(source) {
        Ok(Some(knowledge)) => remember(&source.path, revision, knowledge),
        _ => Ok(()),
    }
}

pub(crate) fn remember(path: &str, revision: &str, knowledge: Knowledge) -> Result<()> {
    let extent = if knowledge == Knowledge::Whole { "whole" } else { "part" };
    state::set(path, &format!("{extent} {revision}"))
}

fn recall(path: &str) -> Option<(String, Knowledge)> {
    let value = state::get(path)?;
    let (extent, revision) = value.split_once(' ')?;
    Some((revision.into(), if extent == "whole" { Knowledge::Whole } else { Knowledge::Part }))
}
