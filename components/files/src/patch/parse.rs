//! The text of a patch, split into sections and hunks.

use std::iter::Peekable;

use super::hunk::{Hunk, Line};

pub(super) enum Section<'a> {
    Add { path: &'a str, lines: Vec<&'a str> },
    Delete { path: &'a str },
    Update { path: &'a str, move_to: Option<&'a str>, hunks: Vec<Hunk<'a>> },
}

/// A line of the patch, after its number from 1.
type Numbered<'a> = (usize, &'a str);

/// Text outside the Begin and End lines, such as a code fence, is ignored.
pub(super) fn parse(patch: &str) -> Result<Vec<Section<'_>>, String> {
    let all: Vec<Numbered<'_>> = (1..).zip(patch.split('\n')).collect();
    let begin = all.iter().position(|(_, line)| line.trim() == "*** Begin Patch").ok_or(
        "A patch starts with the line `*** Begin Patch`, and names each file with \
         `*** Update File: path`. Unified diffs are not accepted.",
    )?;
    let end = all.iter().rposition(|(_, line)| line.trim() == "*** End Patch");
    let end = end.filter(|&end| end > begin).ok_or(
        "The patch has no `*** End Patch` line, so it may have been cut off. No file was changed.",
    )?;

    let is_envelope = |line: &str| matches!(line.trim_end(), "*** Begin Patch" | "*** End Patch");
    let mut lines = all[begin + 1..end].iter().copied().filter(|l| !is_envelope(l.1)).peekable();
    let mut sections = Vec::new();
    while let Some((number, line)) = lines.next() {
        if let Some(path) = header(line, "Add File") {
            let lines = body(&mut lines).into_iter().map(added_line).collect::<Result<_, _>>()?;
            sections.push(Section::Add { path, lines });
        } else if let Some(path) = header(line, "Delete File") {
            sections.push(Section::Delete { path });
        } else if let Some(path) = header(line, "Update File") {
            let move_to = lines.next_if_map(|next| header(next.1, "Move to").ok_or(next));
            let hunks = hunks(body(&mut lines))?;
            if move_to.is_none() && !hunks.iter().any(Hunk::changes_something) {
                return Err(format!("The patch adds and removes no line in {path}."));
            }
            sections.push(Section::Update { path, move_to, hunks });
        } else if !line.trim().is_empty() {
            return Err(format!(
                "Line {number} of the patch should be `*** Update File: path`, \
                 `*** Add File: path` or `*** Delete File: path`."
            ));
        }
    }
    if sections.is_empty() { Err("The patch names no file.".into()) } else { Ok(sections) }
}

fn header<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    Some(line.strip_prefix("*** ")?.strip_prefix(name)?.strip_prefix(':')?.trim())
}

/// The lines up to the next section, less the blank ones that only space it out.
fn body<'a>(lines: &mut Peekable<impl Iterator<Item = Numbered<'a>>>) -> Vec<Numbered<'a>> {
    let inside = |(_, line): &Numbered<'_>| !line.starts_with("*** ") || is_end_of_file(line);
    let mut body: Vec<_> = std::iter::from_fn(|| lines.next_if(inside)).collect();
    while body.pop_if(|(_, line)| line.is_empty()).is_some() {}
    body
}

fn is_end_of_file(line: &str) -> bool {
    line.trim_end() == "*** End of File"
}

fn added_line((number, line): Numbered<'_>) -> Result<&str, String> {
    line.strip_prefix('+').or(line.is_empty().then_some(line)).ok_or_else(|| {
        format!("Line {number} of the patch must start with +, like every line of an added file.")
    })
}

fn hunks(body: Vec<Numbered<'_>>) -> Result<Vec<Hunk<'_>>, String> {
    let mut hunks = Vec::new();
    let mut hunk = Hunk::default();
    for (number, line) in body {
        if let Some(rest) = line.strip_prefix("@@") {
            if !hunk.lines.is_empty() {
                hunks.push(std::mem::take(&mut hunk));
            }

            let is_unified = rest.trim_start().starts_with('-') && rest.contains("@@");
            hunk.is_numbered = is_unified;
            let anchor = rest.trim().trim_end_matches("@@").trim_end();
            hunk.anchors.extend(Some(anchor).filter(|anchor| !is_unified && !anchor.is_empty()));
        } else if is_end_of_file(line) {
            hunk.at_end = true;
        } else if line.starts_with("\\ No newline") {
            // It speaks of the line before it, and a removed line is the old file's.
            hunk.final_newline = Some(matches!(hunk.lines.last(), Some(Line::Removed(_))));
        } else {
            hunk.lines.push(match line.split_at_checked(1) {
                Some(("+", text)) => Line::Added(text),
                Some(("-", text)) => Line::Removed(text),
                Some((" ", text)) => Line::Context(text),
                _ if line.is_empty() => Line::Context(""),
                _ => {
                    return Err(format!(
                        "Line {number} of the patch must start with a space (context), \
                         - (remove) or + (add)."
                    ));
                }
            });
        }
    }
    hunks.extend(Some(hunk).filter(|hunk| !hunk.lines.is_empty()));
    Ok(hunks)
}
