//! Which revision of each file the model knows.
//!
//! Replacing or deleting a whole file on older knowledge would throw away what
//! someone saved in between, and on a shortened read what the model never saw.

use clat_plugin::{Error, Result, json, state};
use serde::{Deserialize, Serialize};

use crate::source::Source;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Knowledge {
    Whole,
    Part,
}

/// Some lines of a file that the model was shown.
pub(crate) struct Reading {
    pub(crate) revision: String,
    pub(crate) first_line: usize,
    pub(crate) last_line: usize,
    pub(crate) reaches_end: bool,
    /// No line was cut or had bytes replaced.
    pub(crate) is_exact: bool,
}

type Known = Option<(String, Knowledge)>;

#[derive(Default, Serialize, Deserialize)]
struct Memory {
    known: Known,
    /// What the model knew when it wrote the reply that last read the file. The
    /// other calls of that reply were written without seeing the read.
    #[serde(skip_serializing_if = "Option::is_none")]
    before_reply: Option<(u64, Known)>,
    /// The pages so far, from the first line on: revision, last line, and whether exact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pages: Option<(String, usize, bool)>,
    /// The results that have shown those pages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    paged_by: Vec<String>,
    /// The results that the knowledge rests on. There are none if the model wrote the file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shown_by: Vec<String>,
}

/// How much of the file as it is now the model knows. Fails if it knows an
/// older revision.
pub(crate) fn current(source: &Source) -> Result<Option<Knowledge>> {
    match recall(&source.path).as_of_this_reply() {
        None => Ok(None),
        Some((revision, knowledge)) if revision == source.revision => Ok(Some(knowledge)),
        Some(_) => Err(Error::Stale(format!(
            "{} has changed since you last read it, so nothing was written. \
             Read all of it again with read_file, look at it, and keep the other change.",
            source.path
        ))),
    }
}

/// Whether the model has all of the file before it, with nothing shortened or masked on the way.
pub(crate) fn is_whole(source: &Source) -> Result<bool> {
    let is_shown = || recall(&source.path).shown_by.iter().all(|id| state::is_shown_whole(id));
    Ok(current(source)? == Some(Knowledge::Whole) && is_shown())
}

/// Reading some lines of a changed file does not make up for the change, which
/// may be in the others.
pub(crate) fn read(path: &str, reading: Reading) -> Result<()> {
    let Reading { revision, first_line, last_line, reaches_end, is_exact } = reading;
    let mut memory = recall(path);
    memory.before_reply = Some((state::reply_id(), memory.as_of_this_reply()));
    let (read_to, was_exact) = match memory.pages.take() {
        Some((paged, line, exact)) if paged == revision && first_line > 1 => (line, exact),
        _ => (0, true),
    };
    let (joins, is_exact) = (first_line <= read_to + 1, is_exact && was_exact);
    memory.paged_by.retain(|_| read_to > 0);
    memory.paged_by.extend(joins.then(state::result_id));
    if joins && reaches_end {
        memory.shown_by = std::mem::take(&mut memory.paged_by);
        memory.known = Some((revision, if is_exact { Knowledge::Whole } else { Knowledge::Part }));
    } else {
        let read_to = if joins { read_to.max(last_line) } else { read_to };
        memory.known.get_or_insert((revision.clone(), Knowledge::Part));
        memory.pages = Some((revision, read_to, is_exact));
    }
    state::set(path, &json!(memory).to_string())
}

/// A read in pieces has no revision. The file then counts as unread, or it would stay stale for good.
pub(crate) fn read_without_revision(path: &str) -> Result<()> {
    let memory = recall(path);
    if memory.known.is_none() {
        return Ok(());
    }
    let before_reply = Some((state::reply_id(), memory.as_of_this_reply()));
    state::save(path, &Memory { before_reply, ..Memory::default() })
}

/// Carries what the model knew of `source` over its own edit, which left it at `path`.
pub(crate) fn edited(source: &Source, path: &str, revision: &str) -> Result<()> {
    let known = match current(source) {
        Ok(knowledge) => (revision.into(), knowledge.unwrap_or(Knowledge::Part)),
        Err(_) => ("older".into(), Knowledge::Part),
    };
    source.carry_encoding(path, revision)?;
    let shown_by = recall(&source.path).shown_by;
    state::set(
        path,
        &json!(Memory { known: Some(known), shown_by, ..Memory::default() }).to_string(),
    )
}

pub(crate) fn remember(path: &str, revision: &str, knowledge: Knowledge) -> Result<()> {
    let memory = Memory { known: Some((revision.into(), knowledge)), ..Memory::default() };
    state::set(path, &json!(memory).to_string())
}

fn recall(path: &str) -> Memory {
    state::get(path).and_then(|value| serde_json::from_str(&value).ok()).unwrap_or_default()
}

impl Memory {
    fn as_of_this_reply(&self) -> Known {
        match &self.before_reply {
            Some((reply, known)) if *reply == state::reply_id() => known.clone(),
            _ => self.known.clone(),
        }
    }
}
