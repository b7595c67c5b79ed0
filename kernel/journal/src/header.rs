//! A journal's first line.

use clat_storage::now_ms;
use serde::{Deserialize, Serialize};

use crate::format::WITH_STREAMS;
use crate::new_id;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "session", rename_all = "camelCase")]
pub struct SessionHeader {
    pub(crate) version: u32,
    pub id: String,
    pub created_at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_session: Option<String>,
    /// How many entries a fork inherited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) seed_length: Option<u64>,
    /// Whether it is a fork. It takes the place of `seed_length` from format 2 on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) is_seeded: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<String>,
    /// Above 0 for one of DSH's subagents.
    #[serde(default)]
    pub delegation_depth: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) agent_preset: Option<String>,
}

impl SessionHeader {
    pub(crate) fn new(cwd: Option<String>) -> Self {
        Self {
            version: 0,
            id: format!("session-{}", new_id()),
            created_at: now_ms(),
            cwd,
            parent_session: None,
            seed_length: None,
            is_seeded: None,
            origin: None,
            delegation_depth: 0,
            agent_preset: None,
        }
    }

    /// The header of a new child of this session.
    pub fn child(&self) -> Self {
        Self {
            parent_session: Some(self.id.clone()),
            delegation_depth: self.delegation_depth + 1,
            ..Self::new(self.cwd.clone())
        }
    }

    pub fn is_copy(&self) -> bool {
        self.seed_length.is_some() || self.is_seeded == Some(true)
    }

    /// The same header as another version has it.
    pub(crate) fn in_format(self, version: u32) -> Self {
        if version >= WITH_STREAMS {
            Self { version, is_seeded: Some(self.is_copy()), seed_length: None, ..self }
        } else {
            Self { version, is_seeded: None, ..self }
        }
    }
}
