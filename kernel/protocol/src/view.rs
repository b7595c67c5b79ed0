//! What people are shown. A frontend that can draw these can draw any tool.

use serde::{Deserialize, Serialize};

/// All text in a view is untrusted: draw it, never interpret it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum View {
    Text {
        text: String,
    },
    Code {
        language: String,
        text: String,
    },
    /// The hunks of a unified diff, without its `---` and `+++` lines.
    Diff {
        title: String,
        hunks: String,
    },
    /// What a program printed.
    Terminal {
        text: String,
    },
}
