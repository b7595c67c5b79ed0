//! Questions for a person, other than approvals.

use serde::{Deserialize, Serialize};

/// It is answered with one text for each field, or declined. All its text is untrusted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Form {
    /// Random, and never used again.
    #[serde(default)]
    pub id: String,
    pub title: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    pub fields: Vec<Field>,
    /// A command of the user's asks it, and not a run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_command: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub label: String,
    #[serde(flatten)]
    pub kind: FieldKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum FieldKind {
    Text {
        initial: String,
    },
    /// Never shown, and never kept by the frontend.
    Secret,
    /// Answered with a choice's `value`. The first is the default.
    Choice {
        choices: Vec<Choice>,
        allow_custom: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub value: String,
    pub label: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
}

impl Form {
    pub fn new(title: impl Into<String>, text: impl Into<String>) -> Self {
        Self { title: title.into(), text: text.into(), ..Self::default() }
    }

    pub fn field(mut self, label: impl Into<String>, kind: FieldKind) -> Self {
        self.fields.push(Field { label: label.into(), kind });
        self
    }

    /// Whether `values` are an answer to it.
    pub fn accepts(&self, values: &[String]) -> bool {
        let fits = |(field, value): (&Field, &String)| match &field.kind {
            FieldKind::Choice { choices, allow_custom: false } => {
                choices.iter().any(|choice| choice.value == *value)
            }
            _ => true,
        };
        values.len() == self.fields.len() && self.fields.iter().zip(values).all(fits)
    }
}

impl FieldKind {
    pub fn one_of(choices: impl IntoIterator<Item = Choice>) -> Self {
        Self::Choice { choices: choices.into_iter().collect(), allow_custom: false }
    }
}

impl Choice {
    pub fn new(value: impl Into<String>, label: impl Into<String>) -> Self {
        Self { value: value.into(), label: label.into(), description: String::new() }
    }

    pub fn described(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }
}
