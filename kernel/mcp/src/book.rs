//! `mcp.json`. People bring it from other agents, so unknown keys are ignored, and kept.

use std::collections::BTreeMap;
use std::ops::Not;
use std::path::{Path, PathBuf};

use clat_storage::{StorageRoot, private};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::McpError;
use crate::logins::Logins;

/// The keys under which other agents keep the same table.
const WRAPPERS: [&str; 3] = ["mcpServers", "servers", "mcp"];

pub struct ServerBook(pub(crate) StorageRoot);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub command: Option<String>,
    pub args: Vec<String>,
    /// People write numbers and booleans here too.
    pub env: BTreeMap<String, Value>,
    pub cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<String>,
    /// Only to refuse it, as the server would run without its keys.
    pub env_file: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub oauth: Option<OAuth>,
    pub host_tools: Option<Vec<String>>,
    pub startup_seconds: Option<u32>,
    pub call_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Not::not")]
    pub disabled: bool,
    pub enabled: Option<bool>,
    #[serde(rename = "type")]
    pub transport: Option<String>,
}

/// For a server that does not register clients by itself.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    pub callback_port: Option<u16>,
    pub scopes: Vec<String>,
}

impl ServerBook {
    pub fn open(storage_root: &Path) -> Result<Self, McpError> {
        Ok(Self(StorageRoot::inspect(storage_root)?))
    }

    pub fn file(&self) -> PathBuf {
        self.0.path().join("mcp.json")
    }

    pub fn add(&self, name: &str, entry: &Entry) -> Result<(), McpError> {
        entry.check(name)?;
        self.change(|servers| match servers.insert(name.into(), without_blanks(json!(entry))) {
            Some(_) => Err(format!("there is a server named {name} already; remove it first")),
            None => Ok(()),
        })
    }

    pub fn remove(&self, name: &str) -> Result<(), McpError> {
        self.change(|servers| servers.shift_remove(name).map(drop).ok_or_else(|| unknown(name)))?;
        self.log_out(name).map(drop)
    }

    /// Whether there was a login.
    pub fn log_out(&self, name: &str) -> Result<bool, McpError> {
        self.0.update(|logins: &mut Logins| Ok(logins.servers.remove(name).is_some()))
    }

    /// What is wrong with the file, found with no server started.
    pub fn mistakes(&self) -> Vec<String> {
        let mistake =
            |(name, entry): Parsed| Some(format!("The MCP server {name}: {}", entry.err()?));
        self.entries().map_or_else(
            |error| vec![error.to_string()],
            |all| all.into_iter().filter_map(mistake).collect(),
        )
    }

    /// A mistake in one entry costs only that one.
    pub(crate) fn entries(&self) -> Result<Vec<Parsed>, McpError> {
        let parse = |(name, fields): (&String, &Value)| {
            let entry = match fields {
                Value::Object(_) if fields["command"].is_array() => {
                    Err("its `command` is the program alone, and the rest goes in `args`".into())
                }
                Value::Object(_) => Entry::deserialize(without_blanks(fields.clone()))
                    .map_err(|error| error.to_string()),
                _ => Err("it is not an object".into()),
            };
            let entry = entry.and_then(|entry| entry.check(name).map(|()| entry));
            (
                name.clone(),
                entry.map_err(|problem| format!("{problem}; mend it in {}", self.file().display())),
            )
        };
        let mut document = self.read()?;
        Ok(servers_in(&mut document)
            .iter()
            .filter(|(name, _)| !name.starts_with('$'))
            .map(parse)
            .collect())
    }

    fn read(&self) -> Result<Map<String, Value>, McpError> {
        Ok(private::read_edited_json(&self.file())?.unwrap_or_default())
    }

    fn change(
        &self,
        change: impl FnOnce(&mut Map<String, Value>) -> Result<(), String>,
    ) -> Result<(), McpError> {
        self.0.mount()?;
        let _lock = self.0.lock()?;
        let mut document = self.read()?;
        change(servers_in(&mut document))?;
        // It may be a link into the user's dotfiles.
        let file = self.file().canonicalize().unwrap_or(self.file());
        Ok(private::replace(&file, format!("{:#}\n", Value::Object(document)).as_bytes())?)
    }
}

impl Entry {
    pub(crate) fn check(&self, name: &str) -> Result<(), String> {
        let problem = match self {
            _ if name.is_empty() || name.len() > 64 || name.contains(char::is_control) => {
                "a server's name is one line of at most 64 bytes"
            }
            Self { command: Some(_), url: Some(_), .. } => {
                "a server has a `command` or a `url`, not both"
            }
            Self { command: None, url: None, .. } => "a server needs a `command` or a `url`",
            Self { transport: Some(kind), .. } if kind == "sse" => {
                "CLAT does not speak the old SSE transport, so it needs the server's Streamable HTTP address"
            }
            Self { env_file: Some(_), .. } => {
                "CLAT reads no `envFile`; name the variables in `env`, as ${NAME}"
            }
            _ => return Ok(()),
        };
        Err(problem.into())
    }
}

pub(crate) fn unknown(name: &str) -> String {
    format!(
        "there is no MCP server {name:?}; see `clat mcp list`. A new one counts from the next start, and a package's goes with `clat plugin uninstall`"
    )
}

fn servers_in(document: &mut Map<String, Value>) -> &mut Map<String, Value> {
    let is_table = |value: &Value| {
        value.is_object() && !value["command"].is_string() && !value["url"].is_string()
    };
    match WRAPPERS.into_iter().find(|key| document.get(*key).is_some_and(is_table)) {
        Some(key) => document[key].as_object_mut().expect("it has just been seen to be an object"),
        None => document,
    }
}

fn without_blanks(mut value: Value) -> Value {
    if let Value::Object(fields) = &mut value {
        fields.values_mut().for_each(|field| *field = without_blanks(field.take()));
        fields.retain(|_, field| ![json!(null), json!([]), json!({})].contains(field));
    }
    value
}

/// A server's name, with its entry or what is wrong with that.
type Parsed = (String, Result<Entry, String>);
