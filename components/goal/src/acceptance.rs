//! What has to hold for a goal to be complete.

use std::fmt;
use std::time::Duration;

use clat_plugin::process::{Command, Ending};
use clat_plugin::{Error, Result, approve, files};
use serde::{Deserialize, Serialize};

const TIME_LIMIT: Duration = Duration::from_secs(600);
const OUTPUT_BYTES: u32 = 8 << 10;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Acceptance {
    User,
    FileExists(String),
    FileContains(String, String),
    Command(String),
}

impl Acceptance {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (kind, rest) =
            text.split_once(':').map_or((text, ""), |(kind, rest)| (kind, rest.trim()));
        match (kind, rest.is_empty()) {
            ("user", true) => Some(Self::User),
            ("file-exists", false) => Some(Self::FileExists(rest.into())),
            ("file-contains", false) => rest
                .split_once(':')
                .filter(|(_, part)| !part.is_empty())
                .map(|(path, part)| Self::FileContains(path.into(), part.into())),
            ("command", false) => Some(Self::Command(rest.into())),
            _ => None,
        }
    }

    /// Why it does not hold, if it does not. A tool gets past this only once, when it really runs.
    pub(crate) fn check(&self) -> Result<Option<String>> {
        let command =
            if let Self::Command(script) = self { Some(Command::new(script)) } else { None };
        if let Some(command) = approve(command)?.if_any() {
            let (job, report) = command.run(TIME_LIMIT, OUTPUT_BYTES)?;
            if report.alive {
                job.stop()?;
            }
            let ending = match report.ending {
                Some(Ending::Exited(0)) => return Ok(None),
                Some(Ending::Exited(code)) => format!("It exited with {code}."),
                _ => "It was killed, or took over 10 minutes.".into(),
            };
            let gap = if report.output.omitted > 0 { "\n[…]\n" } else { "" };
            return Ok(Some(
                format!("{ending}\n{}{gap}{}", report.output.head, report.output.tail)
                    .trim_end()
                    .into(),
            ));
        }
        let holds = match self {
            Self::FileExists(path) => files::stat(path).map(|info| info.kind.is_some()),
            Self::FileContains(path, part) => {
                files::read(path).map(|file| String::from_utf8_lossy(&file.bytes).contains(part))
            }
            Self::User | Self::Command(_) => Ok(true),
        };
        match holds {
            Ok(holds) => Ok((!holds).then(|| "That is not so.".into())),
            Err(Error::NotFound(why)) => Ok(Some(why)),
            Err(error) => Err(error),
        }
    }
}

/// Completes "it is complete when …".
impl fmt::Display for Acceptance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User => formatter.write_str("the user says so"),
            Self::FileExists(path) => write!(formatter, "{path} exists"),
            Self::FileContains(path, part) => write!(formatter, "{path} contains {part:?}"),
            Self::Command(script) => write!(formatter, "`{script}` succeeds"),
        }
    }
}
