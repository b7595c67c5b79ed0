//! Changes as people and models are told of them.

use std::collections::BTreeMap;

use clat_permission::diff_view;
use clat_protocol::{FileChange, FileKind, FileState, View};

use crate::SessionSnapshots;
use crate::store::revision_of;

const MAX_DRAWN_FILES: usize = 20;
const MAX_DRAWN_BYTES: usize = 24 << 10;
const MAX_COMPARED_BYTES: usize = 1 << 20;
const MAX_NAMED_TO_MODEL: usize = 10;
const MAX_NAMED_TO_PEOPLE: usize = 200;

impl SessionSnapshots {
    /// A diff for each of the first files, and the names of the rest.
    pub fn draw(&self, changes: &[FileChange]) -> Vec<View> {
        let (mut views, mut room) = (Vec::new(), MAX_DRAWN_BYTES);
        let mut rest = Vec::new();
        for (title, change) in titled(changes) {
            if views.len() == MAX_DRAWN_FILES {
                rest.push(title);
                continue;
            }
            let (before, after) = change.states();
            let texts = self.text(change, &before).zip(self.text(change, &after));
            let diff = texts.map(|(old, new)| diff_view(title.clone(), &change.path, &old, &new));
            match diff {
                Some(View::Diff { ref hunks, .. }) if hunks.len() <= room => {
                    room -= hunks.len();
                    views.extend(diff);
                }
                _ => views.push(View::Diff { title, hunks: String::new(), path: None }),
            }
        }
        if !rest.is_empty() {
            views.push(View::Text { text: format!("Also {}.", listed(rest, MAX_NAMED_TO_PEOPLE)) });
        }
        views
    }

    /// The lines added and removed from before the `first` change of a file to after the `last`.
    pub fn count_lines(&self, first: &FileChange, last: &FileChange) -> [usize; 2] {
        let texts = self.text(first, &first.states().0).zip(self.text(last, &last.states().1));
        match texts.map(|(old, new)| diff_view(String::new(), &last.path, &old, &new)) {
            Some(View::Diff { hunks, .. }) => {
                ['+', '-'].map(|sign| hunks.split('\n').filter(|it| it.starts_with(sign)).count())
            }
            _ => [0, 0],
        }
    }

    /// None for what is not worth comparing line by line.
    fn text(&self, change: &FileChange, state: &FileState) -> Option<Vec<u8>> {
        let version = match state {
            _ if change.history => return None,
            FileState::LeftOut(_) => return None,
            FileState::Kept(version) if version.kind != FileKind::Folder => version,
            _ => return Some(Vec::new()),
        };
        let stored = self.contents(&version.revision).ok();
        let is_that = |bytes: &Vec<u8>| hex::encode(revision_of(bytes)) == version.revision;
        let mut bytes = stored.or_else(|| self.present_bytes(&change.path).filter(is_that))?;
        if version.kind == FileKind::Link {
            bytes.push(b'\n');
        }
        (bytes.len() <= MAX_COMPARED_BYTES && !bytes.contains(&0)).then_some(bytes)
    }
}

/// One line for the model. None if there is nothing to tell.
pub fn in_words(changes: &[FileChange]) -> Option<String> {
    let titles: Vec<_> = titled(changes).into_iter().map(|(title, _)| title).collect();
    (!titles.is_empty()).then(|| format!("Changed {}.", listed(titles, MAX_NAMED_TO_MODEL)))
}

/// The files of a repository's history count as one, which is its git folder.
pub fn shown_path(change: &FileChange) -> &str {
    let path = change.path.as_str();
    let mut ends = path.match_indices(".git").map(|(start, name)| start + name.len());
    let end = ends.find(|end| change.history && path[*end..].starts_with('/'));
    &path[..end.unwrap_or(path.len())]
}

/// A folder is left out where a file in it tells of it. What has no copy comes first.
fn titled(changes: &[FileChange]) -> Vec<(String, &FileChange)> {
    let mut by_path = BTreeMap::new();
    for change in changes.iter().filter(|it| !it.states().0.matches(&it.states().1)) {
        by_path.entry(shown_path(change)).or_insert(change);
    }
    let has_inner = |path: &str| {
        let start = format!("{path}/");
        by_path.range(start.as_str()..).next().is_some_and(|(next, _)| next.starts_with(&start))
    };
    let mut shown: Vec<_> = by_path.values().copied().collect();
    shown.retain(|it| it.history || !it.is_of_folder() || !has_inner(&it.path));
    shown.sort_by_key(|it| it.left_out.is_none() && !it.history);
    shown.into_iter().map(|change| (title(change), change)).collect()
}

fn title(change: &FileChange) -> String {
    let path = shown_path(change).replace(char::is_control, "\u{fffd}");
    if change.history {
        return format!("{path} (the repository's history)");
    }
    if let Some(from) = &change.moved_from {
        return format!("{} → {path}", from.replace(char::is_control, "\u{fffd}"));
    }
    let (before, after) = change.states();
    let mut remarks = Vec::new();
    match (&before, &after) {
        _ if change.brought_in => remarks.push("moved here".to_owned()),
        (FileState::Absent, _) => remarks.push("new".into()),
        (_, FileState::Absent) => remarks.push("deleted".into()),
        (FileState::Kept(old), FileState::Kept(new)) if old.kind == new.kind => {
            let modes = old.permissions.zip(new.permissions).filter(|(old, new)| old != new);
            remarks.extend(modes.map(|(old, new)| format!("mode {old:o} → {new:o}")));
        }
        _ => {}
    }
    remarks.extend((after.kind() == Some(FileKind::Link)).then(|| "link".into()));
    if let Some(why) = change.left_out.as_ref().or(change.after_left_out.as_ref()) {
        remarks.push(format!("no copy, as {why}"));
    }
    let path = if change.is_of_folder() { path + "/" } else { path };
    if remarks.is_empty() { path } else { format!("{path} ({})", remarks.join("; ")) }
}

fn listed(mut titles: Vec<String>, most: usize) -> String {
    let more = titles.len().saturating_sub(most);
    titles.truncate(most);
    titles.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}
