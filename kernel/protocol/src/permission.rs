//! Effects, modes and the questions that the kernel asks about them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Rule, View};

/// What a call does to the world, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Pure,
    Read,
    /// It changes only the session.
    SessionWrite,
    /// It asks a program that the user has configured.
    ExternalRead,
    Network,
    Write,
    Execute,
    /// A program outside may do what cannot be taken back.
    Destructive,
}

impl fmt::Display for Effect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The narrowest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mode {
    #[serde(rename = "read-only")]
    ReadOnly,
    #[default]
    #[serde(rename = "workspace-write")]
    ProjectWrite,
    #[serde(rename = "danger-full-access")]
    FullAccess,
}

impl Mode {
    pub const ALL: [Self; 3] = [Self::ReadOnly, Self::ProjectWrite, Self::FullAccess];

    pub const fn meaning(self) -> &'static str {
        match self {
            Self::ReadOnly => "Nothing is changed without asking",
            Self::ProjectWrite => "Edits and sandboxed commands go ahead",
            Self::FullAccess => "Little asks, and there is no sandbox",
        }
    }

    /// The name that flags and journals use.
    pub const fn tag(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::ProjectWrite => "workspace-write",
            Self::FullAccess => "danger-full-access",
        }
    }
}

/// The name that people see.
impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::ReadOnly => "Read Only",
            Self::ProjectWrite => "Project Write",
            Self::FullAccess => "Full Access",
        })
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(tag: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|mode| mode.tag() == tag)
            .ok_or_else(|| format!("the modes are {}", Self::ALL.map(Self::tag).join(", ")))
    }
}

/// What the policy made of a call, with the reason where it is not a plain yes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Ask(String),
    Deny(String),
    /// It needs an approval that nobody is there to give.
    Unavailable(String),
}

/// A question for a person. The call waits until one frontend answers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalRequest {
    /// Random, and never used again.
    pub id: String,
    pub call_id: String,
    pub tool: String,
    pub effect: Effect,
    pub reason: String,
    pub arguments: Value,
    /// Drawn by the kernel from what it will enforce, not by the tool.
    pub preview: Vec<View>,
    /// The standing rules that [`Answer::AllowAlways`] would make.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    /// [`Answer::AllowForSession`] is on offer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub offers_session: bool,
    /// A plain [`Answer::Allow`] covers more than this call, as `reason` says.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lasts: bool,
    /// The modes that would not have asked, for [`Answer::AllowInMode`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub modes: Vec<Mode>,
    /// The label of the child that asks, where the question is put in its parent's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child: Option<String>,
}

impl ApprovalRequest {
    /// Such as "Allow run_command to connect to docs.rs?".
    pub fn question(&self) -> String {
        let child = self.child.as_ref().map(|label| format!("{label}'s ")).unwrap_or_default();
        format!("Allow {child}{} to {}?", self.tool, self.reason)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum Answer {
    Allow,
    /// Allow, and keep the rules that the request proposes until the session closes.
    AllowForSession,
    /// Allow, and keep the rules that the request proposes.
    AllowAlways,
    /// Allow, and go on in one of the request's modes.
    AllowInMode {
        mode: Mode,
    },
    /// `feedback` is passed on to the model.
    Deny {
        feedback: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalOutcome {
    Allowed,
    Rejected,
    Cancelled,
    Unavailable,
}
