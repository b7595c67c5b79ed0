//! `rules.toml`. People edit it too, so a change keeps their comments, their
//! other keys and a link to the file, and a file with a mistake is never rewritten.

use std::path::PathBuf;

use clat_protocol::Rule;
use serde::{Deserialize, Serialize};
use toml_edit::ser::ValueSerializer;
use toml_edit::{ArrayOfTables, DocumentMut, Item};

use crate::{StorageError, StorageRoot, private};

const FILE: &str = "rules.toml";
const KEY: &str = "rule";

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    rule: Vec<Rule>,
    /// An easy slip, which would otherwise pass as a key of the user's own.
    rules: Option<serde::de::IgnoredAny>,
}

impl StorageRoot {
    pub fn rules_file(&self) -> PathBuf {
        self.path().join(FILE)
    }

    /// As the file has them now.
    pub fn rules(&self) -> Result<Vec<Rule>, StorageError> {
        Ok(self.read_rules()?.1)
    }

    /// Appends those that are not there yet.
    pub fn add_rules(&self, new: &[Rule]) -> Result<(), StorageError> {
        let _lock = self.lock()?;
        let (mut text, held) = self.read_rules()?;
        let new = new.iter().filter(|rule| !held.contains(rule));
        let mut document: DocumentMut = text.parse().map_err(|error| self.malformed(error))?;
        // TOML cannot continue `rule = [ … ]` with `[[rule]]`.
        if let Some(inline) = document.get_mut(KEY).and_then(Item::as_array_mut) {
            for rule in new {
                let value = rule.serialize(ValueSerializer::new());
                inline.push(value.map_err(|error| self.malformed(error))?);
            }
            return self.write_rules(&with_line_ends_of(&text, &document));
        }
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        for rule in new {
            let table = toml_edit::ser::to_string(rule).map_err(|error| self.malformed(error))?;
            let gap = if text.is_empty() {
                ""
            } else if text.ends_with('\n') {
                "\n"
            } else {
                "\n\n"
            };
            text += &format!("{gap}[[{KEY}]]\n{table}").replace('\n', newline);
        }
        self.write_rules(&text)
    }

    /// Removes every rule that equals `rule`.
    pub fn remove_rule(&self, rule: &Rule) -> Result<(), StorageError> {
        let _lock = self.lock()?;
        let (text, held) = self.read_rules()?;
        let mut document: DocumentMut = text.parse().map_err(|error| self.malformed(error))?;
        // The comments above a rule may be about the whole file, so they stay.
        let mut comments = String::new();
        match document.get_mut(KEY) {
            Some(Item::ArrayOfTables(tables)) => {
                let mut kept = ArrayOfTables::new();
                for (mut table, held) in std::mem::take(tables).into_iter().zip(&held) {
                    comments +=
                        table.decor().prefix().and_then(|raw| raw.as_str()).unwrap_or_default();
                    if held == rule {
                        comments.truncate(comments.trim_end().len());
                        comments += if comments.is_empty() { "" } else { "\n" };
                    } else {
                        table.decor_mut().set_prefix(std::mem::take(&mut comments));
                        kept.push(table);
                    }
                }
                *tables = kept;
            }
            Some(Item::Value(toml_edit::Value::Array(inline))) => {
                let mut held = held.iter();
                inline.retain(|_| held.next() != Some(rule));
            }
            _ => {}
        }
        document.set_trailing(comments + document.trailing().as_str().unwrap_or_default());
        self.write_rules(&with_line_ends_of(&text, &document))
    }

    fn read_rules(&self) -> Result<(String, Vec<Rule>), StorageError> {
        let bytes = private::read_edited(&self.rules_file())?.unwrap_or_default();
        let text = String::from_utf8(bytes).map_err(|_| self.malformed("it is not UTF-8"))?;
        let rules = self.parse_rules(&text)?;
        Ok((text, rules))
    }

    fn parse_rules(&self, text: &str) -> Result<Vec<Rule>, StorageError> {
        let file: File = private::parse_toml(text).map_err(|problem| self.malformed(problem))?;
        match file.rules {
            Some(_) => Err(self.malformed("each rule starts with [[rule]], not [[rules]]")),
            None => Ok(file.rule),
        }
    }

    fn write_rules(&self, text: &str) -> Result<(), StorageError> {
        self.parse_rules(text)?;
        private::replace(&self.entry(FILE), text.as_bytes())
    }

    fn malformed(&self, problem: impl ToString) -> StorageError {
        StorageError::Damaged { path: self.rules_file(), problem: problem.to_string() }
    }
}

fn with_line_ends_of(original: &str, document: &DocumentMut) -> String {
    let edited = document.to_string().replace("\r\n", "\n");
    if original.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited }
}
