//! The servers that a project's files propose. None starts until the user has approved its exact
//! entry, and no setting of the project's can do that for them.

use std::path::{Path, PathBuf};

use clat_permission::{ClaudeSettings, Fence};
use clat_protocol::{Choice, FieldKind, Finding, Form, Rule, ServerRun, Standing};
use clat_storage::private::read_settings;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::entry::table_key;
use crate::{Entry, entries_in};

/// Of two servers with one name, that of the earlier file stays. Those in the second list have
/// other settings too.
const SERVER_FILES: [&str; 4] =
    [".clat/mcp.json", ".mcp.json", ".vscode/mcp.json", ".cursor/mcp.json"];
const SETTINGS_FILES: [&str; 4] =
    [".codex/config.toml", ".gemini/settings.json", "opencode.json", "opencode.jsonc"];
/// A longer one could keep what matters out of a person's sight.
const MAX_TEXT_BYTES: usize = 4 << 10;

#[derive(Clone)]
pub struct Proposal {
    pub name: String,
    pub(crate) entry: Entry,
    /// The folder that its file is for.
    pub(crate) folder: PathBuf,
    file: PathBuf,
    /// That, as people are shown it.
    shown: String,
    /// The project, as a rule names it.
    project: String,
}

#[derive(Default)]
pub(crate) struct Found {
    pub(crate) proposals: Vec<Proposal>,
    /// For what has not become a proposal.
    pub(crate) findings: Vec<Finding>,
    /// Those among them that are mistakes, each by its server's or its file's name.
    pub(crate) mistakes: Vec<(String, String)>,
}

/// `is_taken` tells the names of the user's own servers.
pub(crate) fn find(fence: &Fence, is_taken: impl Fn(&str) -> bool) -> Found {
    let (mut found, folders) = (Found::default(), fence.setup_folders());
    for folder in folders.iter().rev().filter(|folder| Some(folder.as_path()) != fence.home()) {
        for name in SERVER_FILES.into_iter().chain(SETTINGS_FILES) {
            let file = folder.join(name);
            if !file.is_file() || fence.is_claimed_by_clat(&file) {
                continue;
            }
            match read(&file, &folders[0]) {
                Ok(document) => {
                    let entries =
                        found.take_servers(&file, document, SETTINGS_FILES.contains(&name));
                    for (name, entry) in entries {
                        found.add(fence, (folder, &file), name, entry, &is_taken);
                    }
                }
                Err(problem) => {
                    found.unused(&file, "", &problem);
                    found.mistakes.push((fence.show_setup(&file), problem));
                }
            }
        }
    }
    if !found.proposals.is_empty() {
        let off = switched_off(fence, &folders);
        for proposal in
            found.proposals.extract_if(.., |it| off.contains(&it.name)).collect::<Vec<_>>()
        {
            found.unused(&proposal.file, &proposal.name, "disabledMcpjsonServers switches it off");
        }
    }
    found
}

fn read(file: &Path, top: &Path) -> Result<Map<String, Value>, String> {
    if !file.canonicalize().is_ok_and(|real| real.starts_with(top)) {
        return Err("it is a link that leads out of the repository".into());
    }
    Ok(read_settings(file).map_err(|error| error.to_string())?.unwrap_or_default())
}

fn switched_off(fence: &Fence, folders: &[PathBuf]) -> Vec<String> {
    let holders = folders.iter().map(|it| it.join(".claude")).chain(fence.claude_folder());
    let files = holders.flat_map(|it| [it.join("settings.json"), it.join("settings.local.json")]);
    let settings = files.filter_map(|file| read_settings::<ClaudeSettings>(&file).ok()?);
    settings.flat_map(|settings| settings.disabled_mcpjson_servers).collect()
}

impl Found {
    /// Notes the file's other keys.
    fn take_servers(
        &mut self,
        file: &Path,
        document: Map<String, Value>,
        has_other_settings: bool,
    ) -> Vec<crate::entry::Parsed> {
        // Gemini's `mcp` has settings about servers, and no server.
        let key =
            table_key(&document).filter(|key| *key != "mcp" || !file.ends_with("settings.json"));
        if key.is_none() && !has_other_settings && !document.contains_key("inputs") {
            return entries_in(&document);
        }
        for other in document.keys().filter(|it| Some(it.as_str()) != key && !it.starts_with('$')) {
            let why = match other.as_str() {
                "inputs" => "CLAT asks for none; ${input:api-key} is your variable API_KEY",
                _ => "CLAT has no such setting",
            };
            self.unused(file, other, why);
        }
        if key.is_some() { entries_in(&document) } else { Vec::new() }
    }

    fn add(
        &mut self,
        fence: &Fence,
        (folder, file): (&Path, &Path),
        name: String,
        entry: Result<Entry, String>,
        is_taken: impl Fn(&str) -> bool,
    ) {
        let is_too_long = |entry: &Entry| text_of(entry).len() > MAX_TEXT_BYTES;
        let problem = match entry {
            _ if is_taken(&name) => {
                return self.unused(file, &name, "a server of your own has that name");
            }
            _ if self.proposals.iter().any(|held| held.name == name) => {
                return self.unused(
                    file,
                    &name,
                    "another of the project's files has a server of that name",
                );
            }
            Ok(entry) if entry.disabled => {
                return self.unused(file, &name, "it is switched off there");
            }
            Ok(entry) if is_too_long(&entry) => {
                "its entry is over 4 KiB, too long to approve".into()
            }
            Ok(entry) => {
                let (shown, project) =
                    (fence.show_setup(file), fence.main_project().to_string_lossy().into());
                let (folder, file) = (folder.into(), file.into());
                return self.proposals.push(Proposal { name, entry, folder, file, shown, project });
            }
            Err(problem) => problem,
        };
        self.unused(file, &name, &problem);
        self.mistakes.push((name, format!("{problem}; mend it in {}", fence.show_setup(file))));
    }

    fn unused(&mut self, file: &Path, part: &str, why: &str) {
        self.findings.push(Finding::new(Standing::Unused, file, part, why));
    }
}

impl Proposal {
    /// The question for a person, whose answer [`Self::rule_for`] takes.
    pub fn form(&self) -> Form {
        let choice = |run: ServerRun, label: &str, description: &str| {
            Choice::new(json!(run).as_str().unwrap_or_default(), label).described(description)
        };
        let mut choices = vec![Choice::new("later", "Not now")];
        if self.entry.url.is_some() {
            choices.push(choice(
                ServerRun::Unconfined,
                "Connect",
                "It gets what the model sends to its tools",
            ));
        } else {
            choices.extend([
                choice(
                    ServerRun::Sandbox,
                    "Start it in the sandbox",
                    "It can read the project, but no secret",
                ),
                choice(
                    ServerRun::SandboxWithNetwork,
                    "The same, with the network",
                    "As npx, uvx and most servers need",
                ),
                choice(
                    ServerRun::Unconfined,
                    "Start it with my rights",
                    "Also whatever its files hold later",
                ),
            ]);
        }
        choices.push(choice(ServerRun::Never, "Never", "Until its entry changes"));
        let form =
            Form::new(format!("Use this project's MCP server {}?", self.name), self.describe());
        form.field("From now on, in this project", FieldKind::one_of(choices))
    }

    /// Its file and its exact entry.
    pub fn describe(&self) -> String {
        let text = text_of(&self.entry);
        let warning = if text.contains("${") || text.contains("\"$") {
            "\n\nIt gets the values of the variables that it names."
        } else {
            ""
        };
        format!("{} has this entry:\n\n{text}{warning}", self.shown)
    }

    /// None for an answer that decides nothing.
    pub fn rule_for(&self, choice: &str) -> Option<Rule> {
        Some(self.rule(serde_json::from_value(json!(choice)).ok()?))
    }

    pub fn rule(&self, run: ServerRun) -> Rule {
        // There is no sandbox around a server at a URL.
        let run = if self.entry.url.is_some() && run != ServerRun::Never {
            ServerRun::Unconfined
        } else {
            run
        };
        Rule {
            project: self.project.clone(),
            server: Some(self.name.clone()),
            run: Some(run),
            // The entry itself may hold a key.
            sha256: Some(hex::encode(Sha256::digest(format!(
                "{}\n{}",
                self.shown,
                text_of(&self.entry)
            )))),
            ..Rule::default()
        }
    }

    /// What the latest of these rules that is about this very entry says.
    pub(crate) fn run_under(&self, rules: &[Rule]) -> Option<ServerRun> {
        let own = self.rule(ServerRun::Never);
        rules.iter().rev().find(|rule| rule.server == own.server && rule.sha256 == own.sha256)?.run
    }

    pub(crate) fn finding(&self, run: Option<ServerRun>) -> Finding {
        let (standing, detail) = match run {
            None => (Standing::Offered, "MCP servers, which ask before the first run"),
            Some(ServerRun::Never) => {
                (Standing::Unused, "you have declined it; see `clat mcp approve`")
            }
            Some(_) => (Standing::Used, "MCP servers that you have approved"),
        };
        Finding::new(standing, &self.file, &self.name, detail)
    }
}

/// A line for each key, with its value as JSON, in which no character can pass for another.
fn text_of(entry: &Entry) -> String {
    let line = |(key, value): (String, Value)| {
        format!("  {key}: {}", clat_protocol::harmless_json(&value.to_string()).trim_end())
    };
    Vec::from_iter(entry.fields().into_iter().map(line)).join("\n")
}
