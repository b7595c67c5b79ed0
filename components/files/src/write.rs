//! `write_file`.

use clat_plugin::files::{self, Change};
use clat_plugin::{Error, Reply, Result, approve, json, survey, tool};

use crate::document::normalize;
use crate::encoding;
use crate::seen::{self, Knowledge};
use crate::source::{Source, check_size};

/// Create a file, or replace all of one that you have read. To change part of a
/// file, use edit_file.
#[tool(effect = Write, editor = "replace")]
pub(crate) fn write_file(
    /// Relative to the project.
    #[arg(alias = "file_path", alias = "filePath", alias = "file")]
    path: String,
    #[arg(alias = "contents", alias = "text", alias = "file_text")] content: String,
    /// Needed to replace a file that you have not read in full.
    overwrite: Option<bool>,
    #[arg(hidden)] encoding: Option<String>,
) -> Result<Reply> {
    check_size(&path, content.len())?;
    let info = files::stat(&path)?;
    let existing = info.kind.map(|_| Source::load(&path)).transpose()?;
    if let Some(source) = &existing {
        source.check_is_meant(&path)?;
        check_known(source, overwrite)?;
    }
    let named = encoding.filter(|label| !label.is_empty());
    let (bytes, keeps_crlf) = match &existing {
        Some(source) => replacement(source, &content, named.as_deref())?,
        None => (encoded(&content, named.as_deref())?, false),
    };
    let size = bytes.len();
    let kept = if keeps_crlf { ", keeping its CRLF line endings" } else { "" };
    let change = match &existing {
        Some(source) => Change::replace(&path, &source.revision, bytes),
        None => Change::create(&path, bytes),
    };

    for revision in approve(vec![change])?.commit()?.iter().flatten() {
        seen::remember(&info.path, revision, Knowledge::Whole)?;
        existing.iter().try_for_each(|source| source.carry_encoding(&info.path, revision))?;
        encoding::remember(&info.path, revision, named.as_deref())?;
    }
    let verb = if existing.is_some() { "Replaced" } else { "Created" };
    Ok(Reply::text(format!("{verb} {} ({}){kept}.", info.path, survey::count(size, "byte")))
        .facts(json!({ "path": info.path, "bytes": size, "created": existing.is_none() })))
}

/// Fails unless the model is in a position to replace the file.
fn check_known(source: &Source, overwrite: Option<bool>) -> Result<()> {
    if !overwrite.unwrap_or(seen::is_whole(source)?) {
        let advice = match seen::current(source)? {
            Some(Knowledge::Whole) => {
                "you do not have all of it: your read was shortened or masked. Change"
            }
            _ => "you have not read all of it. Read it and change",
        };
        return Err(Error::Invalid(format!(
            "{} already exists, and {advice} it with edit_file, \
             or pass overwrite=true to discard what it holds.",
            source.path
        )));
    }
    Ok(())
}

/// Reads hide the encoding, the mark and the CRs, so the model cannot have meant to drop them.
/// Returns the bytes, and whether they have CRs that only the file had.
fn replacement(source: &Source, content: &str, label: Option<&str>) -> Result<(Vec<u8>, bool)> {
    let has_lost_bytes = content.contains('\u{fffd}');
    let mut document = match source.document(None) {
        Ok(document) => document,
        Err(not_text) if has_lost_bytes && label.is_none() => return Err(not_text),
        Err(_) => return Ok((encoded(content, label)?, false)),
    };
    let is_converted =
        label.is_some() || (document.is_opaque() && !has_lost_bytes && !content.is_ascii());
    let all = 0..document.text().len();
    match (is_converted, content.contains('\r')) {
        (true, true) => Ok((encoded(content, label)?, false)),
        (false, true) => Ok((document.with_raw_text(content).encode()?, false)),
        (true, false) => {
            document.replace(all, content);
            Ok((encoded(&document.raw_text(), label)?, document.has_crlf()))
        }
        (false, false) => {
            document.replace(all, &normalize(content));
            Ok((document.encode()?, document.has_crlf()))
        }
    }
}

/// In the encoding that the model has named, or else in UTF-8.
fn encoded(text: &str, label: Option<&str>) -> Result<Vec<u8>> {
    let Some(label) = label else { return Ok(text.into()) };
    let mark = if encoding::wants_mark(label) { "\u{feff}" } else { "" };
    let text = [mark, text.trim_start_matches(mark)].concat();
    encoding::encode(encoding::named(label)?, &text)
        .ok_or_else(|| Error::Invalid("That encoding lacks a character of your text.".into()))
}
