//! `/diff`.

use std::collections::BTreeMap;

use clat_plugin::{Error, Reply, Result, View, command, history};
use similar::TextDiff;

use crate::{NOT_COVERED, restore};

/// Past this, files are only named.
const MAX_BYTES: usize = 512 << 10;

/// Show how the files that the model edited differ now: /diff [last]
#[command]
pub(crate) fn diff(scope: &str) -> Result<Reply> {
    let mut changes: Vec<_> = restore::standing().map(|(_, change)| change).collect();
    let last_turn = changes.last().map(|change| change.turn);
    match scope {
        "" => {}
        "last" => changes.retain(|change| Some(change.turn) == last_turn),
        _ => {
            return Err(Error::Invalid(
                "Use /diff for the session, or /diff last for the last turn with edits.".into(),
            ));
        }
    }
    let earliest: BTreeMap<_, _> =
        changes.iter().rev().map(|change| (&change.path, change)).collect();

    let (mut text, mut views, mut notes) = (String::new(), Vec::new(), Vec::new());
    for (path, change) in earliest {
        match compare(change) {
            Ok(None) => {}
            Ok(Some((title, hunks))) if text.len() + hunks.len() <= MAX_BYTES => {
                text += &format!("--- a/{path}\n+++ b/{path}\n{hunks}");
                views.push(View::Diff { title, hunks });
            }
            Ok(Some(_)) => notes.push(format!("{path} differs too, by more than can be shown.")),
            Err(error) => notes.push(format!("{path} is not shown: {}", error.message())),
        }
    }
    let is_same = views.is_empty() && notes.is_empty();
    notes.push(format!(
        "{}{NOT_COVERED}",
        if is_same { "No edit of the model's stands. " } else { "" }
    ));
    let notes = notes.join("\n");
    Ok(views.into_iter().chain([View::text(&notes)]).fold(Reply::text(text + &notes), Reply::view))
}

/// A title and hunks, unless the file is as it was before the change.
fn compare(change: &history::Change) -> Result<Option<(String, String)>> {
    if change.is_secret {
        return Err(Error::Denied("it is a secret file.".into()));
    }
    let now = restore::present(&change.path)?;
    let suffix = match (&change.before, now.as_ref().map(|now| &now.revision)) {
        (before, now) if before.as_ref() == now => return Ok(None),
        (None, _) => " (new)",
        (_, None) => " (deleted)",
        _ => "",
    };
    let before = change.before.as_deref().map(history::contents).transpose()?;
    let [before, now] = [before, now.map(|now| now.bytes)]
        .map(|bytes| String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned());
    Ok(Some((
        format!("{}{suffix}", change.path),
        TextDiff::from_lines(&before, &now).unified_diff().to_string(),
    )))
}
