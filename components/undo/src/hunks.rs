//! The parts of a file's diff, each of which can be taken back alone.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use clat_plugin::snapshots::{self, Change, Kind, State, Step, Version};
use clat_plugin::{Error, Result};
use similar::TextDiff;

use crate::plan::Plan;
use crate::way_back::{kind, present_contents, stretches, way_back};
use crate::words::shown;

const CONTEXT_LINES: usize = 3;

pub(crate) struct Hunk {
    /// It stays the same when another hunk goes, and changes with any of its own lines.
    pub(crate) id: String,
    old: Range<usize>,
    new: Range<usize>,
}

/// The unified diff, and its hunks.
pub(crate) fn compare(old: &[u8], new: &[u8]) -> (String, Vec<Hunk>) {
    let (mut diff, old, new) = (TextDiff::configure(), lines(old), lines(new));
    let diff = diff.newline_terminated(true).diff_slices(&old, &new);
    let hunk = |operations: &Vec<similar::DiffOp>| {
        let (first, last) = (operations.first()?, operations.last()?);
        let before = first.old_range().start..last.old_range().end;
        let after = first.new_range().start..last.new_range().end;
        let mut hasher = DefaultHasher::new();
        (before.start, &old[before.clone()], &new[after.clone()]).hash(&mut hasher);
        Some(Hunk { id: format!("{:016x}", hasher.finish()), old: before, new: after })
    };
    let hunks = diff.grouped_ops(CONTEXT_LINES).iter().filter_map(hunk).collect();
    (diff.unified_diff().context_radius(CONTEXT_LINES).to_string(), hunks)
}

/// The step that takes one hunk back. None if it is the only one, so that the whole file goes back.
pub(crate) fn plan(path: &str, changes: &[&Change], id: &str) -> Result<Option<Plan>> {
    let (present, name) = (snapshots::present(path)?, shown(path, false));
    let stale =
        || Error::Stale(format!("That part of {name} has changed. Look at its diff again."));
    let Ok(draft) = way_back(path, &present, &stretches(changes)) else {
        return Err(Error::Stale(format!(
            "Somebody else has changed {name}, so only all of it can go back."
        )));
    };
    let (old, new) = (draft.bytes(path, &present)?, present_contents(path, &present)?);
    let (_, hunks) = compare(&old, &new);
    let hunk = hunks.iter().find(|hunk| hunk.id == id).ok_or_else(stale)?;
    let (State::Kept(version), Some(Kind::File), 2..) = (&present, kind(&present), hunks.len())
    else {
        return Ok(None);
    };
    let revision = snapshots::keep(&without(hunk, &old, &new))?;
    let after = State::Kept(Version { revision, ..version.clone() });
    let step =
        Step { path: path.into(), before: present, after, moved_from: None, is_reverted: false };
    Ok(Some(Plan { steps: vec![step], changed: [name].into(), ..Plan::default() }))
}

fn without(hunk: &Hunk, old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut kept = lines(new);
    kept.splice(hunk.new.clone(), lines(old)[hunk.old.clone()].iter().copied());
    kept.concat()
}

/// Only a line feed ends a line, as for git and for whoever draws the diff.
fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_hunk_goes_back_byte_for_byte_and_the_other_keeps_its_id() {
        let middle = b"same\r\n".repeat(9);
        let text = |start: &[u8], end: &[u8]| [start, &middle, end].concat();
        let (old, new) = (text(b"a\xff\r\n", b"z"), text(b"b\r\nc\r\n", b"y\n"));
        let (_, hunks) = compare(&old, &new);
        let rest = without(&hunks[0], &old, &new);
        assert_eq!(rest, text(b"a\xff\r\n", b"y\n"));
        assert_eq!(compare(&old, &rest).1[0].id, hunks[1].id);
        assert_eq!(without(&hunks[1], &old, &new), text(b"b\r\nc\r\n", b"z"));
    }
}
