//! A manifest's words for the calls of one of its tools.

use clat_protocol::Caption;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Of a tool's templates, the first counts for which the call has every argument that it names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CaptionTemplate {
    /// An argument that has to be given, and be neither false nor empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    when: Option<String>,
    doing: String,
    done: String,
    /// `{path}` stands for that argument, and `{path|file}` for either.
    #[serde(default)]
    subject: String,
    /// With these, the subject is only what follows one of them at the start of a line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    line_starts: Vec<String>,
    #[serde(default)]
    lookup: bool,
}

impl CaptionTemplate {
    pub(crate) fn fill(&self, arguments: &Value) -> Option<Caption> {
        if let Some(names) = &self.when {
            given(arguments, names)?;
        }
        let mut parts = self.subject.split('{');
        let mut subject = parts.next()?.to_owned();
        for part in parts {
            let (names, rest) = part.split_once('}')?;
            subject += &(given(arguments, names)? + rest);
        }
        if !self.line_starts.is_empty() {
            let marked = |line| self.line_starts.iter().find_map(|it| str::strip_prefix(line, it));
            subject = Vec::from_iter(subject.lines().filter_map(marked).map(str::trim)).join(", ");
        }
        Some(Caption { is_lookup: self.lookup, ..Caption::new(&self.doing, &self.done, &subject) })
    }
}

/// A list of texts becomes words, and any other list its length.
fn given(arguments: &Value, names: &str) -> Option<String> {
    let text = |name: &str| match &arguments[name] {
        Value::Null | Value::Bool(false) => None,
        Value::String(text) => Some(text.clone()),
        Value::Array(items) => {
            let words: Option<Vec<_>> = items.iter().map(Value::as_str).collect();
            Some(words.map_or(items.len().to_string(), |words| words.join(" ")))
        }
        other => Some(other.to_string()),
    };
    names.split('|').filter_map(text).find(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_is_filled_only_from_arguments_that_are_given() {
        let patch = json!({ "subject": "{a}", "lineStarts": ["* "] });
        for (mut fields, arguments, expected) in [
            (json!({ "subject": "{a|b} in {c}" }), json!({ "b": "{c}", "c": 2 }), Some("{c} in 2")),
            (json!({ "subject": "{a} in {c}" }), json!({ "a": "x" }), None),
            (json!({ "subject": "{a}" }), json!({ "a": ["ls", "-l"] }), Some("ls -l")),
            (json!({ "when": "stop" }), json!({ "stop": false }), None),
            (patch, json!({ "a": "Begin\n* one\n+* no\n* two" }), Some("one, two")),
        ] {
            (fields["doing"], fields["done"]) = ("Doing".into(), "Did".into());
            let caption = CaptionTemplate::deserialize(&fields).unwrap().fill(&arguments);
            assert_eq!(caption.map(|it| it.subject).as_deref(), expected, "{fields}");
        }
    }
}
