//! `edit_file`.

use clat_plugin::files::Change;
use clat_plugin::{Error, Reply, Result, approve, json, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::document::{Document, normalize};
use crate::source::{Source, check_size, with_real_root};
use crate::{counted, nearest, seen};

const MAX_EDITS: usize = 64;
const MAX_MATCHES: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Edit {
    #[serde(alias = "old_string", alias = "old_text", alias = "oldText")]
    old_str: String,
    #[serde(alias = "new_string", alias = "new_text", alias = "newText")]
    new_str: String,
}

/// Replace text in a file: old_str becomes new_str. old_str must match exactly
/// one place, whitespace included, without line numbers.
#[tool(effect = Write)]
pub(crate) fn edit_file(
    #[arg(alias = "file_path", alias = "filePath", alias = "file")] path: String,
    #[arg(alias = "old_string", alias = "old_text", alias = "oldText", alias = "oldString")]
    old_str: Option<String>,
    #[arg(alias = "new_string", alias = "new_text", alias = "newText", alias = "newString")]
    new_str: Option<String>,
    /// Instead of old_str and new_str: several replacements, made in order, all or none.
    edits: Option<Vec<Edit>>,
    /// Replace every match, however many.
    #[arg(alias = "replaceAll")]
    replace_all: Option<bool>,
) -> Result<Reply> {
    let edits = requested(old_str, new_str, edits.unwrap_or_default())?;
    // The old text has to match, which confirms the file.
    let path = with_real_root(path)?;
    let source = Source::load(&path)?;
    let mut document = source.document()?;
    let mut lines = Vec::new();
    for (index, edit) in edits.iter().enumerate() {
        lines.extend(apply(&mut document, edit, replace_all == Some(true)).map_err(|problem| {
            let which = if edits.len() > 1 { format!("edit {}: ", index + 1) } else { "".into() };
            Error::Invalid(format!("{path} was not changed: {which}{problem}"))
        })?);
        check_size(&path, document.text().len())?;
    }
    let bytes = document.encode();
    let size = bytes.len();

    let revisions = approve(vec![Change::replace(&path, &source.revision, bytes)])?.commit()?;
    for revision in revisions.iter().flatten() {
        seen::edited(&source, &source.path, revision)?;
    }
    let text = match lines[..] {
        [line] => format!("Edited {} at line {line}.", source.path),
        _ => format!("Edited {} in {}.", source.path, counted(lines.len(), "place")),
    };
    Ok(Reply::text(text).facts(json!({ "path": source.path, "bytes": size, "edits": lines.len() })))
}

fn requested(old: Option<String>, new: Option<String>, edits: Vec<Edit>) -> Result<Vec<Edit>> {
    // Models that must fill in every argument send empty strings for those unused.
    let unused = |text: &Option<String>| text.as_deref().is_none_or(str::is_empty);
    match (edits.len(), old, new) {
        (0, Some(old_str), Some(new_str)) => Ok(vec![Edit { old_str, new_str }]),
        (1..=MAX_EDITS, old, new) if unused(&old) && unused(&new) => Ok(edits),
        // And some say the same thing in both ways.
        (1..=MAX_EDITS, Some(old), Some(new))
            if edits.iter().any(|edit| edit.old_str == old && edit.new_str == new) =>
        {
            Ok(edits)
        }
        _ => Err(Error::Invalid(format!(
            "Give both old_str and new_str, or else edits with 1 to {MAX_EDITS} such pairs."
        ))),
    }
}

/// Makes one replacement and returns its lines, or says why it cannot be made.
fn apply(
    document: &mut Document,
    edit: &Edit,
    everywhere: bool,
) -> std::result::Result<Vec<usize>, String> {
    // Text that stops between a CR and its LF stops at the end of a line.
    let [old, new] = [&edit.old_str, &edit.new_str].map(|text| {
        normalize(text.strip_suffix('\r').filter(|_| document.has_crlf()).unwrap_or(text))
    });
    if old.is_empty() && !document.text().is_empty() {
        return Err("old_str is empty. To insert text, put a neighbouring line in both \
                    old_str and new_str."
            .into());
    }
    if old == new {
        return Err("old_str and new_str are the same, line endings aside. Edits keep a file's \
                    line endings; to convert them, use a shell command."
            .into());
    }

    let offsets = if everywhere {
        document
            .text()
            .match_indices(&old)
            .map(|(offset, _)| offset)
            .take(MAX_MATCHES + 1)
            .collect()
    } else {
        occurrences(document.text(), &old)
    };
    if offsets.len() > MAX_MATCHES {
        return Err(format!(
            "old_str matches more than {MAX_MATCHES} places. Use a shell command."
        ));
    }
    if offsets.len() == 1 || (everywhere && !offsets.is_empty()) {
        let lines = offsets.iter().map(|&offset| document.line_at(offset)).collect();
        offsets.iter().rev().for_each(|&offset| document.replace(offset..offset + old.len(), &new));
        return Ok(lines);
    }
    if !offsets.is_empty() {
        return Err(ambiguous(offsets.iter().map(|&offset| document.line_at(offset))));
    }

    let wanted: Vec<_> = old.split_terminator('\n').collect();
    // As whole lines, the two texts must agree on whether they end with their newline.
    let whole_lines = !old.trim().is_empty()
        && (old.ends_with('\n') == new.ends_with('\n') || (new.is_empty() && old.ends_with('\n')));
    match document.find_lines(&wanted, 0..usize::MAX)[..] {
        [start] if whole_lines => {
            let new: Vec<_> = if old.ends_with('\n') {
                new.split_terminator('\n').collect()
            } else {
                new.split('\n').collect()
            };
            document.replace_lines(start..start + wanted.len(), &new);
            Ok(vec![start + 1])
        }
        _ => Err(format!("old_str is not in it. {}", nearest::explain(&document.lines(), &wanted))),
    }
}

/// The first few places where `needle` starts, overlapping ones too.
fn occurrences(text: &str, needle: &str) -> Vec<usize> {
    let after = |&offset: &usize| {
        let from = offset + text[offset..].chars().next()?.len_utf8();
        Some(from + text[from..].find(needle)?)
    };
    std::iter::successors(text.find(needle), after).take(10).collect()
}

fn ambiguous(lines: impl Iterator<Item = usize>) -> String {
    format!(
        "old_str matches more than one place (lines {}). \
         Include neighbouring lines so that it matches only one.",
        lines.map(|line| line.to_string()).collect::<Vec<_>>().join(", ")
    )
}
