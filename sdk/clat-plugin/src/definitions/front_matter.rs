//! The header of a definition.
//!
//! People write it as YAML, but often not as valid YAML: `description: Deploy: staging first`.
//! So it is read by its lines, and each top-level key gets its value as one text.

use std::collections::BTreeMap;

#[derive(Default)]
#[non_exhaustive]
pub struct Document<'a> {
    pub fields: BTreeMap<&'a str, String>,
    pub body: &'a str,
    lines: BTreeMap<&'a str, Vec<&'a str>>,
}

impl Document<'_> {
    /// None if it is missing or empty.
    pub fn field(&self, key: &str) -> Option<&str> {
        self.fields.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The same without comments, for a value in which `#` can begin nothing else.
    pub fn uncommented(&self, key: &str) -> Option<String> {
        let bare =
            self.lines.get(key)?.iter().map(|line| line.split('#').next().unwrap_or(line).trim());
        Some(scalar(&Vec::from_iter(bare))).filter(|value| !value.is_empty())
    }

    /// None if it is missing, or is no such word.
    pub fn flag(&self, key: &str) -> Option<bool> {
        match self.uncommented(key)?.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    /// The items of a list with one on each line, of `[a, b]` or of `a, b`. A comma in braces stays.
    pub fn list(&self, key: &str) -> Vec<String> {
        let lines = self.lines.get(key).into_iter().flatten().filter(|line| !line.starts_with('#'));
        let text =
            Vec::from_iter(lines.map(|line| line.split(" #").next().unwrap_or(line))).join("\n");
        let text = text.trim();
        let text =
            text.strip_prefix('[').map_or(text, |rest| rest.strip_suffix(']').unwrap_or(rest));
        let mut items = Vec::new();
        for line in text.lines() {
            let line = line.trim().trim_start_matches("- ");
            let mut depth = 0;
            let ends_item = |character| {
                depth += i32::from(character == '{') - i32::from(character == '}');
                character == ',' && depth == 0
            };
            items.extend(
                line.split(ends_item).map(|it| it.trim().trim_matches(['"', '\'']).to_owned()),
            );
        }
        items.retain(|item| !item.is_empty() && !item.starts_with('#'));
        items
    }

    /// The description, or else the first line of the text that is no heading.
    pub fn description(&self) -> &str {
        let mut lines = self.body.lines().map(str::trim).filter(|line| !line.is_empty());
        let first =
            lines.clone().find(|line| !line.starts_with(['#', '<'])).or_else(|| lines.next());
        self.field("description").or(first).unwrap_or_default().trim_start_matches(['#', ' '])
    }
}

/// None if a header begins and never ends.
pub fn parse(text: &str) -> Option<Document<'_>> {
    let mut lines = text.trim_start().split_inclusive('\n');
    let Some(opening) = lines.next().filter(|line| line.trim() == "---") else {
        return Some(Document { body: text.trim(), ..Document::default() });
    };
    let (mut entries, mut length) = (Vec::<(&str, Vec<&str>)>::new(), opening.len());
    loop {
        let line = lines.next()?;
        length += line.len();
        match (line.split_once(':'), entries.last_mut()) {
            _ if line.trim_end() == "---" => break,
            _ if line.starts_with('#') => {}
            (Some((key, value)), _) if !line.starts_with([' ', '\t', '-']) => {
                entries.push((key.trim(), vec![value.trim()]))
            }
            (_, Some((_, parts))) => parts.push(line.trim()),
            (_, None) => {}
        }
    }
    let fields = entries.iter().map(|(key, parts)| (*key, scalar(parts))).collect();
    let (body, lines) = (text.trim_start()[length..].trim(), entries.into_iter().collect());
    Some(Document { fields, body, lines })
}

fn scalar(parts: &[&str]) -> String {
    let is_block = parts[0].starts_with(['>', '|']) && parts[0].len() <= 3;
    let words: Vec<_> =
        parts.iter().skip(is_block.into()).filter(|part| !part.is_empty()).copied().collect();
    let text = words.join(" ");
    let inside = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote).filter(|_| !is_block);
    let unquoted = inside('"').map(|inner| inner.replace("\\\"", "\"").replace("\\n", " "));
    unquoted.or_else(|| inside('\'').map(|inner| inner.replace("''", "'"))).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_however_it_is_wrapped() {
        for list in [
            "a/*.{b,c}, d.[ch]",
            "[\"a/*.{b,c}\",\n  \"d.[ch]\"] # Both",
            "[\n  'a/*.{b,c}', # One\n  'd.[ch]'\n]\n  # Both",
            "# Both\n  - a/*.{b,c}\n  - d.[ch]",
        ] {
            let text = format!("---\npaths: {list}\n---\n");
            assert_eq!(parse(&text).unwrap().list("paths"), ["a/*.{b,c}", "d.[ch]"], "{list}");
        }
    }
}
