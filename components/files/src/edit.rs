//! `edit_file`.

use clat_plugin::files::Change;
use clat_plugin::{Error, Reply, Result, approve, json, survey, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::document::{Document, normalize};
use crate::source::{Source, check_size, with_real_root};
use crate::{look_alikes, nearest, seen};

const MAX_EDITS: usize = 256;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Edit {
    #[serde(alias = "old_string", alias = "old_text", alias = "oldText")]
    old_str: String,
    #[serde(alias = "new_string", alias = "new_text", alias = "newText")]
    new_str: String,
    #[serde(default, alias = "replaceAll")]
    #[schemars(skip)]
    replace_all: bool,
}

/// Where an edit was made.
struct Places {
    first_line: usize,
    count: usize,
}

/// Replace text in a file: old_str becomes new_str. old_str must match exactly
/// one place, whitespace included, without line numbers.
#[tool(effect = Write, editor = "replace")]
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
    #[arg(hidden)] encoding: Option<String>,
    #[arg(hidden, alias = "instruction", alias = "explanation")] _description: Option<String>,
) -> Result<Reply> {
    let edits = requested(old_str, new_str, edits.unwrap_or_default())?;
    // The old text has to match, which confirms the file.
    let path = with_real_root(path)?;
    let source = Source::load(&path)?;
    let mut document = source.document(encoding.as_deref())?;
    let (mut line, mut count) = (0, 0);
    for (index, edit) in edits.iter().enumerate() {
        let everywhere = replace_all == Some(true) || edit.replace_all;
        let places = apply(&mut document, edit, everywhere).map_err(|problem| {
            let which = if edits.len() > 1 { format!("edit {}: ", index + 1) } else { "".into() };
            Error::Invalid(format!("{path} was not changed: {which}{problem}"))
        })?;
        (line, count) = (places.first_line, count + places.count);
        check_size(&path, document.text().len())?;
    }
    let bytes = document.encode()?;
    let size = bytes.len();

    let revisions = approve(vec![Change::replace(&path, &source.revision, bytes)])?.commit()?;
    for revision in revisions.iter().flatten() {
        seen::edited(&source, &source.path, revision)?;
    }
    let text = match count {
        1 => format!("Edited {} at line {line}.", source.path),
        _ => format!("Edited {} in {}.", source.path, survey::count(count, "place")),
    };
    Ok(Reply::text(text).facts(json!({ "path": source.path, "bytes": size, "edits": count })))
}

fn requested(old: Option<String>, new: Option<String>, edits: Vec<Edit>) -> Result<Vec<Edit>> {
    // Models that must fill in every argument send empty strings for those unused.
    let unused = |text: &Option<String>| text.as_deref().is_none_or(str::is_empty);
    match (edits.len(), old, new) {
        (0, Some(old_str), Some(new_str)) => {
            Ok(vec![Edit { old_str, new_str, replace_all: false }])
        }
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

/// Makes one replacement, or says why it cannot be made.
fn apply(
    document: &mut Document,
    edit: &Edit,
    everywhere: bool,
) -> std::result::Result<Places, String> {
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

    let text = document.text();
    let offsets: Vec<_> = match everywhere {
        true => text.match_indices(&old).map(|(offset, _)| offset).collect(),
        false => occurrences(text, &old),
    };
    if let Some(doubt) = document.doubt_about(&old, &offsets) {
        return Err(doubt);
    }
    if let Some((&first, &last)) = offsets.first().zip(offsets.last())
        && (everywhere || first == last)
    {
        let growth = offsets.len().saturating_mul(new.len().saturating_sub(old.len()));
        check_size("it", text.len().saturating_add(growth))
            .map_err(|it| it.message().to_owned())?;
        let (span, first_line) = (first..last + old.len(), document.line_at(first));
        let replaced = text[span.clone()].replace(&old, &new);
        document.replace(span, &replaced);
        return Ok(Places { first_line, count: offsets.len() });
    }
    if !offsets.is_empty() {
        return Err(ambiguous(offsets.iter().map(|&offset| document.line_at(offset))));
    }

    if let Some((range, replacement)) = look_alikes::edit(text, &old, &new) {
        let first_line = document.line_at(range.start);
        document.replace(range, &replacement);
        return Ok(Places { first_line, count: 1 });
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
            Ok(Places { first_line: start + 1, count: 1 })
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
