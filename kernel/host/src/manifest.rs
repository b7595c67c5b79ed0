//! `clat-plugin.json`, which built-ins and installed packages have alike.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Capabilities;
use crate::capabilities::lacking;
use crate::captions::CaptionTemplate;

const VERSION: u64 = 1;
const MAX_ID_BYTES: usize = 128;
/// The journal has to stay one that DSH reads, so a package cannot add types of its own.
const EVENTS: [&str; 2] = ["plan/mode", "todo/write"];
const MAX_PROMPTS: usize = 32;
const MAX_PROMPT_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Manifest {
    pub manifest_version: u64,
    pub id: String,
    pub name: String,
    pub version: Version,
    #[serde(default)]
    pub description: String,
    pub runtime: Runtime,
    #[serde(default)]
    pub capabilities: Capabilities,
    /// They join the model's instructions.
    #[serde(default)]
    pub prompts: Vec<Prompt>,
    pub config_schema: Option<Value>,
    #[serde(default)]
    pub dependencies: BTreeMap<String, Range>,
    #[serde(default)]
    pub compatibility: Compatibility,
    /// Without it, the component is always awake.
    pub wakes_on: Option<Waking>,
    /// The names that other agents have for each of its tools, by which a deny or ask rule may mean it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub known_as: BTreeMap<String, Vec<String>>,
    /// The words in which people are shown the calls of each of its tools.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub captions: BTreeMap<String, Vec<CaptionTemplate>>,
    /// The types of the journal's events that it owns.
    #[serde(default)]
    pub events: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Runtime {
    pub kind: RuntimeKind,
    /// A path in the package.
    pub entry: String,
    pub sha256: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RuntimeKind {
    WasmComponent,
    McpStdio,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prompt {
    pub name: String,
    pub description: Option<String>,
    pub system: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Compatibility {
    pub min_clat: Option<Version>,
    pub max_clat: Option<Version>,
    /// The system that it was ported from, and its revision.
    pub kind: Option<String>,
    pub revision: Option<String>,
}

/// A component that sleeps costs a run nothing: it offers no tool and gets no hook.
/// Its commands still work. Any of these wakes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Waking {
    /// The session has a value or an event of its own.
    pub state: bool,
    /// One of these files is in the storage root.
    pub storage: Vec<String>,
    /// One of these is in the user's home folder.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub home: Vec<String>,
    /// One of these is in the project.
    pub project: Vec<String>,
    /// An MCP server is configured.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub servers: bool,
    /// A prompt has one of these texts. That wakes only its `review_prompt` hook, for that prompt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub prompt: Vec<String>,
}

/// Versions, as Cargo writes them, but that a bare `1.2.3` means only itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Range(VersionReq);

impl Manifest {
    /// An error says what is wrong with it.
    pub fn parse(json: &str) -> Result<Self, String> {
        let fields: Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
        if let Some(version) = fields["manifestVersion"].as_u64().filter(|&n| n != VERSION) {
            return Err(format!("it has manifestVersion {version}, and this CLAT reads {VERSION}"));
        }
        if fields["capabilities"]["mount"].is_boolean() {
            return Err(r#"its capability `mount` is "read" or "write""#.into());
        }
        let manifest: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        manifest.check().map(|()| manifest)
    }

    pub fn check(&self) -> Result<(), String> {
        [&self.id].into_iter().chain(self.dependencies.keys()).try_for_each(|id| check_id(id))?;
        let is_long = |prompt: &Prompt| prompt.system.len() > MAX_PROMPT_BYTES;
        if self.prompts.len() > MAX_PROMPTS || self.prompts.iter().any(is_long) {
            return Err(format!("it may have {MAX_PROMPTS} prompts, of 64 KiB each"));
        } else if !self.prompts.is_empty() && !self.capabilities.prompts {
            return Err(lacking("it has prompts", r#""prompts": true"#));
        } else if let Some(event) =
            self.events.iter().find(|event| !EVENTS.contains(&event.as_str()))
        {
            return Err(format!(
                "{event:?} is not one of the events {EVENTS:?}; keep your own with \"state\": true"
            ));
        }
        self.capabilities.check(self.runtime.kind)
    }
}

/// An id names a folder, so it is as plain as one.
pub fn check_id(id: &str) -> Result<(), String> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let is_id = id.bytes().next().is_some_and(is_plain)
        && id.len() <= MAX_ID_BYTES
        && id.bytes().all(|byte| is_plain(byte) || b"._-".contains(&byte));
    is_id.then_some(()).ok_or_else(|| {
        format!(
            "{id:?} is not an id; use up to {MAX_ID_BYTES} lower-case letters and digits, \
             with . _ or - between them"
        )
    })
}

impl fmt::Display for RuntimeKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Range {
    pub fn matches(&self, version: &Version) -> bool {
        self.0.matches(version)
    }
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let exact = if Version::parse(text.trim()).is_ok() { "=" } else { "" };
        VersionReq::parse(&format!("{exact}{text}")).map(Self).map_err(|_| {
            format!("{text:?} is not a range such as *, 1.2.3, ^1.2, ~1.2 or \">=1.2, <2\"")
        })
    }
}

impl TryFrom<String> for Range {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Range {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
