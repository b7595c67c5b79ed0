//! What people are shown. A frontend that can draw these can draw any tool.

use serde::{Deserialize, Serialize};

/// All text in a view is untrusted: draw it, never interpret it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum View {
    Text {
        text: String,
    },
    Markdown {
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
        /// The file, where the kernel has drawn the diff. Relative to the project if it is inside.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        path: Option<String>,
    },
    /// What a program printed.
    Terminal {
        text: String,
    },
    Table {
        columns: Vec<String>,
        rows: Vec<Row>,
    },
    Checklist {
        tasks: Vec<Task>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub text: String,
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Pending,
    InProgress,
    Completed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub cells: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<Action>,
}

/// Something that a person can pick.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub label: String,
    /// The slash command that it runs.
    pub command: String,
}
