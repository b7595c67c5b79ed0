//! Files as the commands name them.

use std::collections::BTreeSet;
use std::path::Path;

use clat_plugin::{files, worktrees};

pub(crate) const NOT_COVERED: &str =
    "Ignored files, and git's own commits, branches, index and stashes, are not covered.";
const MAX_NAMED: usize = 20;

/// The files of a repository's history count as one, which is its git folder.
pub(crate) fn shown(path: &str, is_history: bool) -> String {
    let folder =
        path.find(".git/").filter(|_| is_history).map(|start| &path[..start + ".git".len()]);
    folder.unwrap_or(path).replace(char::is_control, "\u{fffd}")
}

pub(crate) fn listed(names: &BTreeSet<String>) -> String {
    worktrees::named(&Vec::from_iter(names.iter().cloned()))
}

/// One on each line.
pub(crate) fn lines(sentences: BTreeSet<String>) -> impl Iterator<Item = String> {
    let more = sentences.len().saturating_sub(MAX_NAMED);
    let rest = (more > 0).then(|| format!("There are {more} more such files."));
    sentences.into_iter().take(MAX_NAMED).chain(rest)
}

/// Words as a shell splits them, each as the kernel names such a path. The project itself is empty.
pub(crate) fn paths(arguments: &str) -> clat_plugin::Result<Vec<String>> {
    let unclosed = || clat_plugin::Error::Invalid("A quote is not closed.".into());
    let words = shlex::split(arguments).ok_or_else(unclosed)?;
    let project = files::project();
    let relative = |word: &String| {
        let path = Path::new(word);
        let inside = path.strip_prefix(&project).or_else(|_| path.strip_prefix("."));
        inside.unwrap_or(path).to_string_lossy().into_owned()
    };
    Ok(words.iter().map(relative).collect())
}
