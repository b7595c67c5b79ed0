//! Going through a session's changes: their diffs, taking some back, and comments for the model.
//!
//! It works through the session's `/diff` and `/revert-file`, so it is there whenever those are.
//! It avoids the alias `/revert`, which a command of the user's can take.

use clat_protocol::{
    Command, CommandOutcome, Error, ErrorKind, SessionHandle, View, diff_lines, one_line,
};
use serde::{Deserialize, Serialize};

const MAX_QUOTED_CHARS: usize = 200;

#[derive(Clone)]
pub struct FileDiff {
    pub path: String,
    /// Such as "new" or "binary or large".
    pub remarks: Vec<String>,
    pub hunks: Vec<Hunk>,
}

#[derive(Clone)]
pub struct Hunk {
    pub id: String,
    pub lines: Vec<Line>,
}

#[derive(Clone, Serialize)]
pub struct Line {
    pub kind: LineKind,
    /// Its number in each version that has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<usize>,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LineKind {
    Context,
    Removed,
    Added,
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct Comment {
    pub path: String,
    pub line: usize,
    pub side: Side,
    /// The line itself, since its number may be out of date by the time that the model reads it.
    pub code: String,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Old,
    New,
}

/// What `/diff PATH…` says of each file.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    path: String,
    remarks: Vec<String>,
    hunks: Vec<String>,
    view: Option<usize>,
    /// The files before it have taken its room.
    is_cut: bool,
}

/// A file that no longer differs is left out.
pub async fn diffs(session: &dyn SessionHandle, paths: &[String]) -> Result<Vec<FileDiff>, Error> {
    let mut files = Vec::new();
    for (is_cut, file) in ask_for_diffs(session, paths).await? {
        if is_cut && paths.len() > 1 {
            let alone = ask_for_diffs(session, std::slice::from_ref(&file.path)).await?;
            files.extend(alone.into_iter().map(|(_, file)| file));
        } else {
            files.push(file);
        }
    }
    Ok(files)
}

/// Takes back one hunk, or with none the whole file, and says what has happened.
pub async fn revert(
    session: &dyn SessionHandle,
    path: &str,
    hunk: Option<&str>,
) -> Result<String, Error> {
    let words = [quoted(path)].into_iter().chain(hunk.map(quoted));
    Ok(run(session, "/revert-file", words).await?.text)
}

pub fn prompt(comments: &[Comment]) -> String {
    let mut prompt =
        String::from("I have reviewed your changes. Deal with each of these comments.");
    for Comment { path, line, side, code, text } in comments {
        let removed = if *side == Side::Old { ", a line that you removed" } else { "" };
        prompt += &format!("\n\n{}:{line}{removed}\n", one_line(path, usize::MAX));
        // As code, so that a decorator in it is not taken for a file to attach.
        match one_line(code, MAX_QUOTED_CHARS) {
            code if code.is_empty() => {}
            code if code.contains('`') => prompt += &format!("> `` {code} ``\n"),
            code => prompt += &format!("> `{code}`\n"),
        }
        prompt += text.trim();
    }
    prompt
}

impl FileDiff {
    pub fn count(&self, kind: LineKind) -> usize {
        self.hunks.iter().flat_map(|hunk| &hunk.lines).filter(|line| line.kind == kind).count()
    }

    /// What a highlighter knows its language by.
    pub fn language(&self) -> &str {
        self.path.rsplit(['/', '.']).next().unwrap_or_default()
    }
}

async fn ask_for_diffs(
    session: &dyn SessionHandle,
    paths: &[String],
) -> Result<Vec<(bool, FileDiff)>, Error> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let CommandOutcome { views, facts, .. } =
        run(session, "/diff", paths.iter().map(|it| quoted(it))).await?;
    let listed = Option::<Vec<Listed>>::deserialize(&facts["files"]).map_err(|error| {
        ErrorKind::Internal.because(format!("cannot read /diff's files: {error}"))
    })?;
    let mut listed = listed.unwrap_or_default();
    // A path may be a folder's by now, which stands for all that is in it.
    listed.retain(|file| paths.contains(&file.path));
    let file = |Listed { path, remarks, hunks: ids, view, is_cut }| {
        let hunks = match view.and_then(|index| views.get(index)) {
            Some(View::Diff { hunks, .. }) => split(hunks, ids),
            _ => Vec::new(),
        };
        (is_cut, FileDiff { path, remarks, hunks })
    };
    Ok(listed.into_iter().map(file).collect())
}

fn split(hunks: &str, ids: Vec<String>) -> Vec<Hunk> {
    let line = |line: &clat_protocol::DiffLine<'_>| {
        let kind = match line.sign {
            '-' => LineKind::Removed,
            '+' => LineKind::Added,
            ' ' => LineKind::Context,
            _ => return None,
        };
        let old = (kind != LineKind::Added).then_some(line.old);
        let new = (kind != LineKind::Removed).then_some(line.new);
        Some(Line { kind, old, new, text: line.text.trim_end_matches('\r').into() })
    };
    let lines = diff_lines(hunks);
    let parts = lines.split(|line| line.sign == '@').skip(1).zip(ids);
    parts.map(|(lines, id)| Hunk { id, lines: lines.iter().filter_map(line).collect() }).collect()
}

async fn run(
    session: &dyn SessionHandle,
    command: &str,
    words: impl Iterator<Item = String>,
) -> Result<CommandOutcome, Error> {
    let line = format!("{command} {}", Vec::from_iter(words).join(" "));
    session.command(Command::Line((&line).into())).await
}

/// In quotes even a file named `last` is a path.
fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_has_each_comment_with_its_place_and_its_line() {
        let comment = |side, code: &str| Comment {
            path: "a.py".into(),
            line: 3,
            side,
            code: code.into(),
            text: "Why?".into(),
        };
        let text = prompt(&[comment(Side::New, "  @cache"), comment(Side::Old, "")]);
        assert!(
            text.ends_with("\n\na.py:3\n> `@cache`\nWhy?\n\na.py:3, a line that you removed\nWhy?"),
            "{text}"
        );
    }
}
