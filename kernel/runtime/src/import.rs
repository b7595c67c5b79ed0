//! What the settings of Claude Code and Codex could become in CLAT. No key is ever copied: where
//! one stands, the copy names a variable.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clat_mcp::{Entry, entries_in};
use clat_permission::{ClaudeSettings, may_be_credential};
use clat_protocol::{Error, Profile, Protocol, Rule};
use clat_storage::private::read_settings;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::confinement::confine;
use crate::storage::{ProjectStorage, users_home};

/// No header is copied as it stands but these.
const PLAIN_HEADERS: [&str; 3] = ["accept", "content-type", "user-agent"];

#[derive(Default)]
pub struct Import {
    /// Each with the file that it comes from.
    pub offers: Vec<(String, Offer)>,
    /// What cannot be imported, in sentences.
    pub left_out: Vec<String>,
}

pub enum Offer {
    /// With the variables that stand where its keys did.
    Server {
        name: String,
        entry: Box<Entry>,
        variables: Vec<String>,
    },
    Rule(Box<Rule>),
    Profile {
        name: String,
        profile: Box<Profile>,
    },
}

impl Import {
    /// From the user's own files.
    pub fn of_user(storage: &ProjectStorage) -> Result<Self, Error> {
        let home =
            users_home().ok_or_else(|| Error::invalid("there is no home folder to look in"))?;
        let moved =
            |variable| std::env::var_os(variable).filter(|it| !it.is_empty()).map(PathBuf::from);
        let (claude, codex) = (moved("CLAUDE_CONFIG_DIR"), moved("CODEX_HOME"));
        let mut import = Self::default();

        let file = claude.as_ref().unwrap_or(&home).join(".claude.json");
        if let Some(state) = import.read::<Value>(&file) {
            import.add_servers(&file, &state["mcpServers"]);
            import.add_servers(&file, &state["projects"][&storage.project]["mcpServers"]);
        }
        let file = claude.unwrap_or(home.join(".claude")).join("settings.json");
        if let Some(settings) = import.read::<ClaudeSettings>(&file) {
            import.add_rules(&file, settings.offers("*", &home));
            import.add_claudes_model(&file, &json!(settings.others));
        }
        let file = codex.unwrap_or(home.join(".codex")).join("config.toml");
        if let Some(settings) = import.read::<Value>(&file) {
            import.add_servers(&file, &settings["mcp_servers"]);
            import.add_codexs_model(&file, &settings);
        }
        Ok(import)
    }

    /// What the project's files allow, as rules for this project alone.
    pub fn of_project(storage: &ProjectStorage) -> Result<Self, Error> {
        let fence = confine(storage, None, users_home().as_deref(), Duration::ZERO)?.fence;
        let mut import = Self::default();
        for folder in fence.setup_folders() {
            for file in
                ["settings.json", "settings.local.json"].map(|it| folder.join(".claude").join(it))
            {
                if fence.leads_out(&file) {
                    import.left_out.push(format!(
                        "{} is a link that leads out of the repository.",
                        file.display()
                    ));
                } else if let Some(settings) = import.read::<ClaudeSettings>(&file) {
                    import.add_rules(&file, settings.offers(&storage.project, &folder));
                }
            }
        }
        Ok(import)
    }

    fn read<T: DeserializeOwned>(&mut self, file: &Path) -> Option<T> {
        read_settings(file).unwrap_or_else(|error| {
            self.left_out.push(format!("{error}."));
            None
        })
    }

    fn offer(&mut self, file: &Path, offer: Offer) {
        self.offers.push((file.display().to_string(), offer));
    }

    fn add_servers(&mut self, file: &Path, table: &Value) {
        if !table.is_object() {
            return;
        }
        let table = serde_json::Map::from_iter([("mcpServers".to_owned(), table.clone())]);
        for (name, entry) in entries_in(&table) {
            let is_offered = |(_, it): &(_, Offer)| matches!(it, Offer::Server { name: held, .. } if *held == name);
            match entry {
                _ if self.offers.iter().any(is_offered) => {
                    self.left_out
                        .push(format!("{} has a second MCP server {name}.", file.display()));
                }
                Ok(mut entry) if !entry.disabled => {
                    let taken = self.offers.iter().flat_map(|(_, offer)| match offer {
                        Offer::Server { variables, .. } => variables.clone(),
                        _ => Vec::new(),
                    });
                    let variables = take_keys(&name, &mut entry, &Vec::from_iter(taken));
                    self.offer(file, Offer::Server { name, entry: entry.into(), variables });
                }
                Ok(_) => self.left_out.push(format!("The MCP server {name} is switched off.")),
                Err(why) => self.left_out.push(format!("The MCP server {name}: {why}.")),
            }
        }
    }

    fn add_rules(&mut self, file: &Path, offers: Vec<(String, Option<Rule>)>) {
        let mut unusable = Vec::new();
        for (text, rule) in offers {
            let command =
                rule.as_ref().and_then(|rule| rule.command.as_deref()).unwrap_or_default();
            match rule.clone() {
                // People approve commands with keys in them, and that agent keeps the whole line.
                _ if may_be_credential("", &text) || may_hold_key("", command) => {
                    unusable.push("a rule that may hold a key".into());
                }
                Some(rule) => self.offer(file, Offer::Rule(rule.into())),
                None => unusable.push(text),
            }
        }
        if !unusable.is_empty() {
            let (file, list) = (file.display(), unusable.join(", "));
            self.left_out.push(format!("Of {file}, CLAT has no rule for: {list}."));
        }
    }

    fn add_claudes_model(&mut self, file: &Path, settings: &Value) {
        match settings["model"].as_str() {
            Some(model) if model.starts_with("claude-") => {
                let model = Some(model.trim_end_matches("[1m]").into());
                let profile =
                    Profile { preset: Some("anthropic".into()), model, ..Profile::default() };
                self.offer(file, Offer::Profile { name: "claude".into(), profile: profile.into() });
            }
            Some(alias) => self
                .left_out
                .push(format!("The model {alias} is no model's id; see `clat model add`.")),
            None => {}
        }
    }

    fn add_codexs_model(&mut self, file: &Path, settings: &Value) {
        let text = |value: &Value| value.as_str().map(String::from);
        let Some(model) = text(&settings["model"]) else { return };
        let reasoning =
            settings["model_reasoning_effort"].as_str().map(|it| it.replace("xhigh", "max"));
        let reasoning = reasoning.and_then(|level| level.parse().ok());
        let mut profile = Profile { model: Some(model), reasoning, ..Profile::default() };
        let id = settings["model_provider"].as_str().unwrap_or("openai");
        let provider = &settings["model_providers"][id];
        match text(&provider["base_url"]) {
            Some(url) if may_be_credential("", &url) => {
                return self
                    .left_out
                    .push(format!("The address of Codex's provider {id} may hold a key."));
            }
            Some(url) => {
                let protocol = if provider["wire_api"] == "chat" {
                    Protocol::Chat
                } else {
                    Protocol::Responses
                };
                (profile.base_url, profile.protocol) = (Some(url), Some(protocol));
                profile.key_env = text(&provider["env_key"]);
            }
            None => profile.preset = Some(id.into()),
        }
        self.offer(file, Offer::Profile { name: "codex".into(), profile: profile.into() });
    }
}

/// A key may also stand inside a value: in JSON, in a header's text, or glued to a flag.
fn may_hold_key(name: &str, value: &str) -> bool {
    let is_part = |it: char| it.is_alphanumeric() || "_-.+/$".contains(it);
    let parts = Vec::from_iter(value.split(|it| !is_part(it)).filter(|it| !it.is_empty()));
    let is_glued = |word: &str| {
        let rest = word.strip_prefix("-p").or(word.strip_prefix("-u")).unwrap_or_default();
        rest.len() >= 4
    };
    let is_named = |pair: &[&str]| {
        pair[0].eq_ignore_ascii_case("bearer") || may_be_credential(pair[0], pair[1])
    };
    may_be_credential(name, value)
        || value.split_whitespace().any(is_glued)
        || (value.contains([':', '=']) && parts.windows(2).any(is_named) && !value.contains("${"))
}

/// Puts a variable in the place of each key, and returns their names. Other servers have `taken` some.
fn take_keys(server: &str, entry: &mut Entry, taken: &[String]) -> Vec<String> {
    let mut variables = Vec::<String>::new();
    let mut stand_in = |name: &str| {
        let stem = name.to_uppercase().replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        let (mut name, mut number) = (stem.clone(), 1);
        while variables.contains(&name) || taken.contains(&name) {
            number += 1;
            name = format!("{stem}_{number}");
        }
        format!("${{{}}}", variables.push_mut(name))
    };
    for (name, value) in &mut entry.env {
        if may_hold_key(name, &value.as_str().map_or(value.to_string(), Into::into)) {
            *value = stand_in(name).into();
        }
    }
    for (name, value) in &mut entry.headers {
        if !PLAIN_HEADERS.contains(&name.to_lowercase().as_str()) && !value.contains("${") {
            let scheme = if value.starts_with("Bearer ") { "Bearer " } else { "" };
            *value = format!("{scheme}{}", stand_in(&format!("{server}_{name}")));
        }
    }
    let mut flag = String::new();
    for word in &mut entry.args {
        let (name, value) =
            word.split_once('=').filter(|_| word.starts_with('-')).unwrap_or((&flag, word));
        let replaced =
            may_hold_key(name, value) && (!value.starts_with('-') || may_hold_key("", value));
        let start = word[..word.len() - value.len()].to_owned();
        flag =
            if word.starts_with('-') && !word.contains('=') { word.clone() } else { String::new() };
        if replaced {
            *word = start + &stand_in(&format!("{server}_key"));
        }
    }
    // A key may be any part of an address.
    let has_key = |url: &&mut String| {
        url.split(['/', '?', '&', '=']).chain([url.as_str()]).any(|it| may_be_credential("", it))
    };
    if let Some(url) = entry.url.as_mut().filter(has_key) {
        *url = stand_in(&format!("{server}_url"));
    }
    if let Some(secret) = entry.oauth.as_mut().and_then(|oauth| oauth.client_secret.as_mut()) {
        *secret = stand_in(&format!("{server}_client_secret"));
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_keys_never_get_one_variable() {
        let variable = |taken: &[&str]| {
            let fields =
                serde_json::json!({ "command": "a", "env": { "API_KEY": "hunter2-hunter2" } });
            let mut entry = serde_json::from_value(fields).unwrap();
            take_keys("a", &mut entry, &Vec::from_iter(taken.iter().map(|it| it.to_string())))
        };
        assert_eq!(variable(&["API_KEY_2"]), ["API_KEY"]);
        assert_eq!(variable(&["API_KEY", "API_KEY_2"]), ["API_KEY_3"]);
    }
}
