//! The code in a Markdown text, and the files that its prose names with `@`.

use std::ops::Range;

use crate::{Error, Result, files};

const MAX_ATTACHED_BYTES: u32 = 256 << 10;

/// A code span, a fenced block or an HTML comment.
pub struct Code<'a> {
    /// With its marks.
    pub range: Range<usize>,
    /// What follows the opening fence. None unless it is a fenced block.
    pub language: Option<&'a str>,
}

/// In order.
pub fn code(text: &str) -> Vec<Code<'_>> {
    let (mut all, mut at) = (Vec::new(), 0);
    while at < text.len() {
        let rest = &text[at..];
        let is_line_start = text[..at]
            .trim_end_matches([' ', '\t', '>'])
            .chars()
            .next_back()
            .is_none_or(|it| it == '\n');
        let mark = rest.as_bytes()[0];
        let run = rest.bytes().take_while(|&byte| byte == mark).count();
        let line = rest.lines().next().unwrap_or_default();
        let (length, language) = match mark {
            b'`' | b'~' if run >= 3 && is_line_start && !line[run..].contains('`') => {
                (Some(block_length(rest, &rest[..run])), Some(line[run..].trim()))
            }
            b'`' => (span_length(line, run), None),
            b'<' if rest.starts_with("<!--") => (rest.find("-->").map(|end| end + 3), None),
            _ => (None, None),
        };
        all.extend(length.map(|length| Code { range: at..at + length, language }));
        at += length.unwrap_or(if b"`~".contains(&mark) { run } else { 0 });
        let skipped = usize::from(length.is_none() && mark == b'<');
        at += skipped;
        at += text[at..].find(['`', '~', '<']).unwrap_or(text.len() - at);
    }
    all
}

/// One that is never closed lasts to the end.
fn block_length(text: &str, fence: &str) -> usize {
    let mut length = 0;
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let bare = line.trim_start_matches([' ', '\t', '>']).trim_end();
        if index > 0 && bare.starts_with(fence) && bare.bytes().all(|it| it == fence.as_bytes()[0])
        {
            return length + line.trim_end().len();
        }
        length += line.len();
    }
    length
}

fn span_length(line: &str, run: usize) -> Option<usize> {
    let mut at = run;
    loop {
        at += line[at..].find('`')?;
        let closing = line[at..].bytes().take_while(|&byte| byte == b'`').count();
        at += closing;
        if closing == run {
            return Some(at);
        }
    }
}

/// The distinct paths that follow an `@` outside code. One with a space is in quotes, or has `\ `.
pub fn mentions(text: &str) -> Vec<String> {
    let (code, mut paths) = (code(text), Vec::new());
    for (at, _) in text.match_indices('@') {
        let starts_word =
            text[..at].chars().next_back().is_none_or(|it| it.is_whitespace() || "(*".contains(it));
        let around = code.get(code.partition_point(|code| code.range.end <= at));
        if !starts_word || around.is_some_and(|code| code.range.contains(&at)) {
            continue;
        }
        let path = path_at(&text[at + 1..]);
        if !path.is_empty() && !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths
}

fn path_at(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    if let Some((path, _)) = line.strip_prefix('"').and_then(|rest| rest.split_once('"')) {
        return path.into();
    }
    let ends = |&(at, it): &(usize, char)| it.is_whitespace() && !line[..at].ends_with('\\');
    let word = &line[..line.char_indices().find(ends).map_or(line.len(), |(at, _)| at)];
    let word = word.split('#').next().unwrap_or(word);
    word.trim_end_matches(|it| ".,;:!?)]*\"'。，".contains(it)).replace("\\ ", " ")
}

/// A text file or a folder's names, framed for the model. None if there is no such thing.
/// A file that is too large, or is no text, is an error.
pub fn attachment(path: &str) -> Result<Option<String>> {
    let no_text =
        || Error::Invalid("It is no UTF-8 text, so the model has to open it with a tool.".into());
    let body = match files::stat(path).ok().and_then(|info| info.kind) {
        Some(files::Kind::Directory) => super::entries(path, 1)?.join("\n"),
        Some(files::Kind::File) => match files::read_text(path, MAX_ATTACHED_BYTES) {
            Err(Error::TooLarge(_)) => {
                return Err(Error::TooLarge(
                    "It is over 256 KiB, so the model has to read it in parts.".into(),
                ));
            }
            Err(Error::Invalid(_)) => return Err(no_text()),
            Ok(Some(text)) if text.contains('\0') => return Err(no_text()),
            text => text?.unwrap_or_default(),
        },
        _ => return Ok(None),
    };
    Ok(Some(format!("<file path={path:?}>\n{}\n</file>", body.trim_end_matches('\n'))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_is_a_word_of_prose() {
        let text = "See @a.md, (@b/c.md#top) and @my\\ file or @\"x y\".\n\
            Not me@d.md, `@e.md`, ``a ` @f.md`` or <!-- @g.md -->\n\
            ~~~\n@h.md\n~~~\n  ````md\n```\n@i.md\n```\n  ````\nA ` and a < and é @j.md @a.md";
        assert_eq!(mentions(text), ["a.md", "b/c.md", "my file", "x y", "j.md"]);
    }
}
