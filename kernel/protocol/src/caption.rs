//! What a call does, in words for people.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ToolCall, one_line};

const MAX_SUBJECT_CHARS: usize = 1000;
/// Arguments that are nearly always what a call is about, whatever order the model writes them in.
const TELLING: [&str; 7] = ["path", "file_path", "command", "cmd", "url", "query", "name"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Caption {
    /// Such as "Running", for a call that is under way or has been refused.
    pub doing: String,
    /// Such as "Ran".
    pub done: String,
    /// What it acts on, in one line.
    pub subject: String,
    /// It only looks something up, so several in a row can be shown as one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_lookup: bool,
}

impl Caption {
    pub fn new(doing: &str, done: &str, subject: &str) -> Self {
        let subject = &subject[..subject.floor_char_boundary(8 * MAX_SUBJECT_CHARS)];
        let lines = Vec::from_iter(subject.lines().map(str::trim).filter(|line| !line.is_empty()));
        let [doing, done, subject] =
            [doing, done, &lines.join(" ↵ ")].map(|text| one_line(text, MAX_SUBJECT_CHARS));
        Self { doing, done, subject, is_lookup: false }
    }

    /// For a tool that has no words of its own.
    pub fn plain(ToolCall { name, arguments, .. }: &ToolCall) -> Self {
        let fields = arguments.as_object().into_iter().flat_map(|fields| fields.values());
        let mut texts = fields.filter_map(Value::as_str);
        let subject = TELLING.iter().find_map(|key| arguments[key].as_str());
        let subject = subject.or_else(|| texts.clone().find(|text| !text.contains('\n')));
        Self::new(name, name, subject.or_else(|| texts.next()).unwrap_or_default())
    }

    pub fn is_empty(&self) -> bool {
        self.doing.is_empty()
    }

    /// Such as "Running make".
    pub fn in_progress(&self) -> String {
        format!("{} {}", self.doing, self.subject).trim_end().into()
    }

    /// Such as "Ran make".
    pub fn finished(&self) -> String {
        format!("{} {}", self.done, self.subject).trim_end().into()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_plain_caption_names_what_the_call_acts_on() {
        for (arguments, expected) in [
            (json!({ "content": "text", "path": "a" }), "tool a"),
            (json!({ "mode": "auto", "command": "cd docs\n\n rm -r b" }), "tool cd docs ↵ rm -r b"),
            (json!({ "body": "a\nb", "team": "web" }), "tool web"),
            (json!({ "count": 1 }), "tool"),
        ] {
            let call = ToolCall { id: String::new(), name: "tool".into(), arguments };
            assert_eq!(Caption::plain(&call).finished(), expected);
        }
    }
}
