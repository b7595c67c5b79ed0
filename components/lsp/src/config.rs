//! `lsp.json`, which only the user's own folder can have.

use std::collections::BTreeMap;

use clat_plugin::{Error, Result, files};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct File {
    version: Option<u32>,
    servers: BTreeMap<String, Server>,
}

#[derive(Deserialize)]
pub(crate) struct Server {
    #[serde(skip)]
    pub(crate) name: String,
    pub(crate) command: String,
    #[serde(default)]
    pub(crate) args: Vec<String>,
    /// The language of each.
    extensions: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) initialization_options: Value,
}

pub(crate) fn load() -> Result<Vec<Server>> {
    let path = files::storage_root() + "/lsp.json";
    match files::read_json::<File>(&path)? {
        Some(File { version: Some(2..), .. }) => {
            Err(Error::Invalid(format!("{path} is for a later CLAT; this one reads version 1.")))
        }
        file => Ok(file
            .into_iter()
            .flat_map(|file| file.servers)
            .map(|(name, server)| Server { name, ..server })
            .collect()),
    }
}

impl Server {
    /// None if the file is not for this server.
    pub(crate) fn language(&self, path: &str) -> Option<&str> {
        let is_its = |extension: &str| {
            path.strip_suffix(extension.trim_start_matches(['*', '.']))
                .is_some_and(|stem| stem.ends_with('.'))
        };
        self.extensions
            .iter()
            .find(|(extension, _)| is_its(extension))
            .map(|(_, language)| language.as_str())
    }
}
