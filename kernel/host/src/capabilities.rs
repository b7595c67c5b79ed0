//! What a package may do: the ceiling that the host enforces, and the words that a person accepts.
//!
//! An update's capabilities are compared by those words, so what has grown is exactly what the user
//! has not read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::RuntimeKind;

const ANY: &str = "*";
const OF_PROGRAMS_ALONE: &[&str] = &["network", "paths"];
const OF_EVERY_KIND: &[&str] =
    &["tools", "prompts", "sampling", "elicitation", "hostContext", "hostTools", "readFiles"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Capabilities {
    pub tools: bool,
    pub commands: bool,
    pub hooks: bool,
    pub compaction: bool,
    pub prompts: bool,
    /// It may narrow a run to reading, so a run does not start without its word.
    pub narrow: bool,
    pub continue_turn: bool,
    pub review_calls: bool,
    pub review_prompts: bool,
    pub filter_results: bool,
    pub lifecycle: bool,
    pub defer_tools: bool,
    pub read_files: bool,
    /// For a component, it takes `read_files` as well.
    pub write_files: bool,
    pub scan: bool,
    pub process: bool,
    pub state: bool,
    pub sampling: bool,
    pub elicitation: bool,
    pub host_context: bool,
    pub images: bool,
    pub history: bool,
    pub transcripts: bool,
    pub snapshots: bool,
    pub run: bool,
    pub agents: bool,
    pub children: bool,
    pub worktrees: bool,
    /// The tools that it may call, or `*`.
    pub host_tools: Vec<String>,
    /// The hosts that it may reach. `*` stands for any start of a name.
    pub hosts: Vec<String>,
    /// Its document's file in the storage root.
    pub store: Option<String>,
    /// The file in the storage root in which the user configures programs for it.
    pub programs: Option<String>,
    /// The keys that it may read of other programs' JSON files, by path.
    pub settings_of: BTreeMap<String, Vec<String>>,
    /// The project as a WASI folder, which goes around the `files` import.
    pub mount: Option<Mount>,
    /// Its program's sandbox has the network.
    pub network: bool,
    /// The folders that its program may write to.
    pub paths: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mount {
    Read,
    Write,
}

impl Capabilities {
    /// Each completes "it may …". A package has grown if it has a line that it did not have.
    pub fn in_words(&self, kind: RuntimeKind) -> Vec<String> {
        let is_program = kind == RuntimeKind::McpStdio;
        let reading = if is_program {
            "read the project"
        } else {
            "read your files; a secret file asks first"
        };
        let flags = [
            (
                is_program,
                "run a program in the sandbox, which can read files outside the project, but no secret ones",
            ),
            (self.tools, "offer tools to the model"),
            (self.commands, "add slash commands"),
            (self.prompts, "add to the model's instructions"),
            (
                self.hooks,
                "see your prompts and every tool's result, refuse calls, and instruct the model",
            ),
            (self.compaction, "read and summarise the conversation"),
            (self.narrow, "limit a run to reading"),
            (self.continue_turn, "have the model go on when it would finish, at your cost"),
            (
                self.review_calls,
                "change the model's calls before they are approved, or make them ask",
            ),
            (self.review_prompts, "block your prompts, or add to them"),
            (
                self.filter_results,
                "replace what tools tell the model, and so see secret files that it reads",
            ),
            (self.lifecycle, "act when a session starts or ends, and before a compaction"),
            (
                self.defer_tools,
                "keep the tools of MCP servers out of the model's list until it asks",
            ),
            (self.read_files, reading),
            (self.scan, "search your files"),
            (self.write_files, "change files, as your mode allows"),
            (self.mount.is_some(), "read the project directly, its secret files included"),
            (
                self.mount == Some(Mount::Write),
                "change the project directly, protected paths included, once you grant it",
            ),
            (self.process, "run commands, as your mode allows"),
            (self.network, "use the network freely"),
            (self.sampling, "use your model, at your cost"),
            (self.agents, "start child runs that read the project, at your cost"),
            (self.children, "start child sessions that work as your mode allows, at your cost"),
            (self.worktrees, "see and remove worktrees, and merge them as your mode allows"),
            (self.run, "start, end and rewind runs"),
            (self.elicitation, "ask you questions"),
            (self.host_context, "see the session's project, title, mode and model"),
            (self.history, "see your prompts, and what changed files held before"),
            (self.transcripts, "read the conversations of all this project's sessions"),
            (self.snapshots, "see all that the session has changed, and what those files held"),
            (self.state, "keep values in the session"),
            (self.images, "show images to the model"),
        ];
        let or_any = |name: &str, any: &str| if name == ANY { any.to_owned() } else { name.into() };
        let granted =
            flags.into_iter().filter(|&(is_set, _)| is_set).map(|(_, words)| words.into());
        let (hosts, tools) = (self.hosts.iter(), self.host_tools.iter());
        granted
            .chain(
                hosts
                    .map(|host| format!("reach {}, as your mode allows", or_any(host, "any host"))),
            )
            .chain(
                tools.map(|tool| format!("call {}, as your mode allows", or_any(tool, "any tool"))),
            )
            .chain(
                self.settings_of
                    .iter()
                    .map(|(path, keys)| format!("read {} in {path}", keys.join(" and "))),
            )
            .chain(self.paths.iter().map(|path| format!("write to {path}")))
            .chain(self.store.iter().map(|file| format!("keep {file} in CLAT's storage")))
            .chain(
                self.programs
                    .iter()
                    .map(|file| format!("run the programs that you list in {file}")),
            )
            .collect()
    }

    /// It can both read what is yours and send data out.
    pub fn can_leak(&self) -> bool {
        let Self { read_files, scan, hooks, compaction, history, process, agents, .. } = *self;
        let reads = [read_files, scan, hooks, compaction, history, process, agents].contains(&true)
            || self.children
            || self.worktrees
            || self.snapshots
            || self.transcripts
            || self.mount.is_some()
            || !self.settings_of.is_empty()
            || self.programs.is_some()
            || !self.host_tools.is_empty();
        // A command reaches the network only as the user allows, each time or by a rule.
        // A host tool is only a name here, and may be one that reaches it.
        self.network || (reads && !(self.hosts.is_empty() && self.host_tools.is_empty()))
    }

    /// The user counts on it to hold something back, so no run is safe without it.
    pub fn guards(&self) -> bool {
        self.narrow || self.review_calls || self.review_prompts || self.filter_results
    }

    /// The capability that a hook takes beside `hooks`, if that has not been granted.
    pub(crate) fn missing_for(&self, hook: &str) -> Option<&'static str> {
        let (is_granted, name) = match hook {
            "review_call" => (self.review_calls, "reviewCalls"),
            "review_prompt" => (self.review_prompts, "reviewPrompts"),
            "filter_result" => (self.filter_results, "filterResults"),
            "session_start" | "session_end" | "before_compaction" => (self.lifecycle, "lifecycle"),
            _ => return None,
        };
        (!is_granted).then_some(name)
    }

    pub(crate) fn may_call(&self, tool: &str) -> bool {
        self.host_tools.iter().any(|named| named == ANY || named == tool)
    }

    pub(crate) fn may_reach(&self, host: &str) -> bool {
        self.hosts.iter().any(|named| match named.strip_prefix(ANY) {
            Some(ending) => host.ends_with(ending),
            None => named == host,
        })
    }

    /// Those of the storage root that it owns.
    pub(crate) fn files(&self) -> impl Iterator<Item = &String> {
        self.store.iter().chain(&self.programs)
    }

    pub(crate) fn check(&self, kind: RuntimeKind) -> Result<(), String> {
        let fits = |key: &str| {
            OF_EVERY_KIND.contains(&key)
                || OF_PROGRAMS_ALONE.contains(&key) == (kind == RuntimeKind::McpStdio)
        };
        if let Some(key) = self.granted().keys().find(|key| !fits(key)) {
            Err(format!("a package of the kind {kind} cannot have the capability {key}"))
        } else if let Some(file) = self.files().find(|file| !is_plain_json(file)) {
            Err(format!("{file:?} is not a name such as notes.json"))
        } else if let Some(host) = self.hosts.iter().find(|host| !is_host(host)) {
            Err(format!("{host:?} is not a host such as example.com, *.example.com or *"))
        } else if let Some(path) = self.paths.iter().find(|path| !is_folder(path)) {
            Err(format!("{path:?} is not a folder such as ~/.cache/notes"))
        } else {
            Ok(())
        }
    }

    fn granted(&self) -> Map<String, Value> {
        let all =
            Self::serialize(self, serde_json::value::Serializer).and_then(serde_json::from_value);
        let mut granted: Map<_, _> = all.unwrap_or_default();
        granted
            .retain(|_, value| ![json!(false), json!(null), json!([]), json!({})].contains(value));
        granted
    }
}

/// Only what is granted is written, so that an older CLAT reads it unless it uses something new.
impl Serialize for Capabilities {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.granted().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Capabilities {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)
    }
}

/// Says which line of the manifest would allow `what`.
pub(crate) fn lacking(what: &str, line: &str) -> String {
    format!("{what}, which takes {line} in the capabilities of its manifest")
}

fn is_plain_json(file: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    file.strip_suffix(".json").is_some_and(|stem| stem.bytes().all(is_plain))
}

fn is_host(pattern: &str) -> bool {
    let is_plain =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b".-".contains(&byte);
    let name = pattern.strip_prefix("*.").unwrap_or(pattern);
    pattern == ANY || (!name.is_empty() && name.bytes().all(is_plain))
}

fn is_folder(path: &str) -> bool {
    let rest = path.strip_prefix("~/").or(path.strip_prefix('/'));
    rest.is_some_and(|rest| {
        rest.trim_end_matches('/').split('/').all(|part| !matches!(part, "" | "." | ".."))
    })
}
