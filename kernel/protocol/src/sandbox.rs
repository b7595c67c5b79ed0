//! What confines commands on this machine.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    /// Landlock, seccomp, and user, mount, PID and network namespaces.
    Namespaces,
    /// Landlock and seccomp. It cannot guard paths inside the project.
    Landlock,
    Seatbelt,
    None,
}

impl Tier {
    /// `full`, `partial` or `none`.
    pub fn enforcement(self) -> &'static str {
        match self {
            Self::Namespaces | Self::Seatbelt => "full",
            Self::Landlock => "partial",
            Self::None => "none",
        }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
