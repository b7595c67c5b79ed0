//! `/diff`.

use std::collections::{BTreeMap, BTreeSet};

use clat_plugin::snapshots::{self, Change, Kind, State};
use clat_plugin::{Error, Reply, Result, View, command, json};

use crate::hunks::{self, Hunk};
use crate::ledger::{History, Ledger};
use crate::moves;
use crate::way_back::{
    Obstacle, contents, is_of_file, kind, matches, permissions, present_contents, stretches,
    way_back,
};
use crate::words::{NOT_COVERED, lines, listed, paths, shown};

const UNCERTAIN: &str = "perhaps your own change";
/// Past either, files are only named.
const MAX_BYTES: usize = 512 << 10;
const MAX_FILES: usize = 500;
const MAX_COMPARED_BYTES: usize = 4 << 20;

/// Show what the session has changed in files: /diff [last|PATH…]
#[command]
pub(crate) fn diff(scope: &str) -> Result<Reply> {
    let history = History::load();
    let mut changes: Vec<_> =
        history.standing(&Ledger::load(&history)).into_iter().map(|(_, it)| it).collect();
    let last_turn = changes.iter().map(|change| change.turn).max();
    let renames = moves::renames(&changes);
    let named = if scope == "last" { Vec::new() } else { paths(scope)? };
    if scope == "last" {
        changes.retain(|change| Some(change.turn) == last_turn);
    } else if !named.is_empty() {
        let is_in = |path: &str, name: &str| std::path::Path::new(path).starts_with(name);
        changes.retain(|change| named.iter().any(|name| is_in(&change.path, name)));
    }
    let (mut by_path, mut notes) = (BTreeMap::<&str, Vec<_>>::new(), BTreeSet::new());
    for (start, end) in moves::journeys(&changes) {
        notes.insert(format!("{} was moved to {}.", shown(start, false), shown(end, false)));
    }
    for change in changes.into_iter().filter(|change| change.moved_from.is_none()) {
        if change.is_history {
            notes.insert(format!(
                "The repository's history in {} was deleted.",
                shown(&change.path, true)
            ));
        } else {
            by_path.entry(&change.path).or_default().push(change);
        }
    }

    let (mut text, mut views, mut unshown) = (String::new(), Vec::new(), BTreeSet::new());
    // For a frontend that lets the user go through them. Each has the index of its view.
    let mut files = Vec::new();
    for (path, changes) in by_path {
        let name = shown(path, false);
        let compared = compare(path, &changes, views.len() < MAX_FILES);
        match compared.map(|it| it.map(|comparison| comparison.unless_renamed(path, &renames))) {
            Ok(None) => {}
            Ok(Some(Comparison { remarks, text: hunks, hunks: parts }))
                if views.len() < MAX_FILES && text.len() + hunks.len() <= MAX_BYTES =>
            {
                let ids = Vec::from_iter(parts.into_iter().map(|hunk| hunk.id));
                files.push(
                    json!({ "path": path, "remarks": remarks, "hunks": ids, "view": views.len() }),
                );
                let title = if remarks.is_empty() {
                    name.clone()
                } else {
                    format!("{name} ({})", remarks.join("; "))
                };
                text += &if hunks.is_empty() {
                    format!("{title}\n")
                } else {
                    let doubt =
                        remarks.iter().any(|it| it == UNCERTAIN).then(|| format!("{title}\n"));
                    format!("{}--- a/{name}\n+++ b/{name}\n{hunks}", doubt.unwrap_or_default())
                };
                views.push(View::Diff { title, hunks });
            }
            Ok(Some(_)) => {
                files.push(
                    json!({ "path": path, "remarks": ["too large to show"], "is_cut": true }),
                );
                unshown.insert(name);
            }
            Err(error) => {
                files.push(json!({ "path": path, "remarks": [error.message()] }));
                notes.insert(format!("{name} has changed, and is not shown: {}", error.message()));
            }
        }
    }
    let mut notes: Vec<_> = lines(notes).collect();
    if !unshown.is_empty() {
        notes.push(format!("These differ too, by more than can be shown: {}.", listed(&unshown)));
    } else if views.is_empty() && notes.is_empty() {
        let there = if named.is_empty() { "" } else { " there" };
        notes.push(format!("This session has no changes{there}."));
    }
    notes.push(NOT_COVERED.into());
    let notes = notes.join("\n");
    let reply = Reply::text(text + &notes);
    let reply = if named.is_empty() { reply } else { reply.facts(json!({ "files": files })) };
    Ok(views.into_iter().chain([View::text(&notes)]).fold(reply, Reply::view))
}

#[derive(Default)]
struct Comparison {
    /// For a title.
    remarks: Vec<String>,
    text: String,
    hunks: Vec<Hunk>,
}

impl Comparison {
    /// The lines of a file that has only been renamed are no news.
    fn unless_renamed(self, path: &str, renames: &[(&str, &str)]) -> Self {
        let remark = renames.iter().find_map(|&(from, to)| match path {
            _ if path == from => Some(format!("renamed to {}", shown(to, false))),
            _ if path == to => Some(format!("renamed from {}", shown(from, false))),
            _ => None,
        });
        match remark.filter(|_| self.remarks.len() == 1) {
            Some(remark) => Self { remarks: vec![remark], ..Self::default() },
            None => self,
        }
    }
}

/// None if the changes have no effect now.
fn compare(path: &str, changes: &[&Change], wants_hunks: bool) -> Result<Option<Comparison>> {
    let (present, stretches) = (snapshots::present(path)?, stretches(changes));
    let Some((first, last)) = stretches.first().zip(stretches.last()) else { return Ok(None) };
    let way_back = way_back(path, &present, &stretches);
    let (before, after) = match &way_back {
        Ok(draft) => (&draft.state, &present),
        Err(Obstacle::Conflict) => (&first.before, &last.after),
        Err(Obstacle::NoCopy(why)) => return Err(Error::NotFound(format!("{why}."))),
    };
    if matches(before, after) || !is_of_file(before, after) {
        return Ok(None);
    }
    let mut remarks = remarks(before, after);
    remarks.extend(way_back.is_err().then(|| "somebody else has changed it since".into()));
    remarks.extend(changes.iter().any(|it| it.is_uncertain).then(|| UNCERTAIN.into()));
    let (old, new) = match &way_back {
        _ if !wants_hunks => Default::default(),
        Ok(draft) => (draft.bytes(path, &present)?, present_contents(path, &present)?),
        Err(_) => (contents(before)?, contents(after)?),
    };
    if [&old, &new].iter().any(|bytes| bytes.contains(&0) || bytes.len() > MAX_COMPARED_BYTES) {
        remarks.push("binary or large".into());
        return Ok(Some(Comparison { remarks, ..Comparison::default() }));
    }
    let (text, hunks) = hunks::compare(&old, &new);
    Ok(Some(Comparison { remarks, text, hunks }))
}

fn remarks(before: &State, after: &State) -> Vec<String> {
    let modes = permissions(before).zip(permissions(after)).filter(|(old, new)| old != new);
    let remarks = [
        (*before == State::Absent).then(|| "new".into()),
        (*after == State::Absent).then(|| "deleted".into()),
        (kind(after) == Some(Kind::Link)).then(|| "link".into()),
        modes
            .filter(|_| kind(before) == kind(after))
            .map(|(old, new)| format!("mode {old:o} → {new:o}")),
    ];
    remarks.into_iter().flatten().collect()
}
