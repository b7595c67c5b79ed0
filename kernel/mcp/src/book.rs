//! The user's `mcp.json`. People edit it and bring it from other agents, so a change keeps their
//! comments and their other keys.

use std::path::{Path, PathBuf};

use clat_storage::{StorageRoot, private};
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Map, Value};

use crate::entry::{Parsed, table_key};
use crate::logins::Logins;
use crate::{Entry, McpError, entries_in};

pub struct ServerBook(pub(crate) StorageRoot);

impl ServerBook {
    pub fn open(storage_root: &Path) -> Result<Self, McpError> {
        Ok(Self(StorageRoot::inspect(storage_root)?))
    }

    pub fn file(&self) -> PathBuf {
        self.0.path().join("mcp.json")
    }

    pub fn has(&self, name: &str) -> Result<bool, McpError> {
        Ok(self.entries()?.iter().any(|(held, _)| held == name))
    }

    pub fn add(&self, name: &str, entry: &Entry) -> Result<(), McpError> {
        entry.check(name)?;
        self.change(|servers| {
            if servers.get(name).is_some() {
                return Err(format!("there is a server named {name} already; remove it first"));
            }
            servers.append(name, input_of(entry.fields().into()));
            Ok(())
        })
    }

    pub fn remove(&self, name: &str) -> Result<(), McpError> {
        self.change(|servers| {
            servers.get(name).map(|it| it.remove()).ok_or_else(|| unknown(name))
        })?;
        self.log_out(name).map(drop)
    }

    /// Whether there was a login.
    pub fn log_out(&self, name: &str) -> Result<bool, McpError> {
        self.0.update(|logins: &mut Logins| Ok(logins.remove(name)))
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

    pub(crate) fn entries(&self) -> Result<Vec<Parsed>, McpError> {
        let with_remedy = |(name, entry): Parsed| {
            (name, entry.map_err(|why| format!("{why}; mend it in {}", self.file().display())))
        };
        Ok(entries_in(&self.read()?).into_iter().map(with_remedy).collect())
    }

    fn read(&self) -> Result<Map<String, Value>, McpError> {
        Ok(private::read_settings(&self.file())?.unwrap_or_default())
    }

    fn change(
        &self,
        change: impl FnOnce(&CstObject) -> Result<(), String>,
    ) -> Result<(), McpError> {
        self.0.mount()?;
        let _lock = self.0.lock()?;
        let key = table_key(&self.read()?);
        let text = private::read_edited_text(&self.file())?.unwrap_or_default();
        let document =
            CstRootNode::parse(&text, &Default::default()).map_err(|it| it.to_string())?;
        let top = document.object_value_or_set();
        change(&key.and_then(|key| top.object_value(key)).unwrap_or(top))?;
        // It may be a link into the user's dotfiles.
        let file = self.file().canonicalize().unwrap_or(self.file());
        Ok(private::replace(&file, document.to_string().as_bytes())?)
    }
}

pub(crate) fn unknown(name: &str) -> String {
    format!(
        "there is no MCP server {name:?}; see `clat mcp list`. A new one counts from the next start, and a package's goes with `clat plugin uninstall`"
    )
}

fn input_of(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input_of).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.into_iter().map(|(key, it)| (key, input_of(it))).collect())
        }
    }
}
