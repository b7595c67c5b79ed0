//! Claude Code's settings: the restrictions in them, and the standing rules that they could become.

use std::collections::BTreeMap;
use std::path::Path;

use clat_protocol::{Finding, Rule, Standing};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::paths::Anchors;
use super::{Strictness, Subject};
use crate::check_rule;
use crate::secrets::credentials::may_be_credential;

/// The variables that only steer that agent.
const ITS_VARIABLES: [&str; 5] = ["ANTHROPIC_", "CLAUDE_", "DISABLE_", "MCP_", "OTEL_"];
/// Those whose rules are about a command, a path or a host.
const RULE_TOOLS: [&str; 9] =
    ["Bash", "Edit", "Glob", "Grep", "MultiEdit", "NotebookEdit", "Read", "WebFetch", "Write"];
const APPROVING_KEYS: [&str; 2] = ["enableAllProjectMcpServers", "enabledMcpjsonServers"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaudeSettings {
    permissions: Permissions,
    sandbox: Sandbox,
    env: BTreeMap<String, Value>,
    /// The project's servers that are not to start.
    pub disabled_mcpjson_servers: Vec<String>,
    #[serde(flatten)]
    pub others: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Permissions {
    deny: Vec<String>,
    ask: Vec<String>,
    allow: Vec<String>,
    additional_directories: Vec<String>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sandbox {
    filesystem: Filesystem,
    network: Network,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Filesystem {
    deny_read: Vec<String>,
    deny_write: Vec<String>,
    allow_write: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Network {
    denied_domains: Vec<String>,
    allowed_domains: Vec<String>,
}

/// An error completes "the rule …".
type Understood = Result<Subject, &'static str>;

impl ClaudeSettings {
    /// Each with its text.
    pub(super) fn restrictions(
        &self,
        anchors: &Anchors<'_>,
    ) -> Vec<(Strictness, String, Understood)> {
        let (Permissions { deny, ask, .. }, Sandbox { filesystem, network, .. }) =
            (&self.permissions, &self.sandbox);
        let mut all = Vec::new();
        for (strictness, rules) in [(Strictness::Deny, deny), (Strictness::Ask, ask)] {
            all.extend(rules.iter().map(|it| (strictness, it.clone(), subject(it, anchors))));
        }
        // There, a single slash starts an absolute path.
        let absolute = Anchors { slash: Path::new("/"), ..*anchors };
        let mut deny = |text: &String, subject| all.push((Strictness::Deny, text.clone(), subject));
        for path in &filesystem.deny_read {
            deny(path, absolute.globs(path).map(Subject::Read));
        }
        for path in &filesystem.deny_write {
            deny(path, absolute.globs(path).map(Subject::Edit));
        }
        for host in &network.denied_domains {
            deny(host, Ok(Subject::Host(host.to_ascii_lowercase())));
        }
        all
    }

    /// What it allows, each as it is written and as a rule for `project` if it can be one.
    /// A relative folder is meant from `base`.
    pub fn offers(&self, project: &str, base: &Path) -> Vec<(String, Option<Rule>)> {
        let blank = || Rule { project: project.into(), ..Rule::default() };
        let (
            Permissions { allow, additional_directories, .. },
            Sandbox { filesystem, network, .. },
        ) = (&self.permissions, &self.sandbox);
        let mut offers: Vec<_> =
            allow.iter().map(|it| (it.clone(), allowing(it, blank()))).collect();
        for folder in additional_directories.iter().chain(&filesystem.allow_write) {
            let path = if folder.starts_with("~/") {
                Some(folder.into())
            } else {
                base.join(folder).canonicalize().ok()
            };
            let rule =
                path.map(|path| Rule { folder: Some(path.to_string_lossy().into()), ..blank() });
            offers.push((format!("the folder {folder}"), rule));
        }
        for host in &network.allowed_domains {
            offers.push((
                format!("the host {host}"),
                Some(Rule { connect: Some(host.clone()), ..blank() }),
            ));
        }
        for (name, value) in &self.env {
            let value = value.as_str().map_or(value.to_string(), Into::into);
            let is_for_commands = !ITS_VARIABLES.iter().any(|start| name.starts_with(start))
                && !may_be_credential(name, &value);
            let rule = is_for_commands
                .then(|| Rule { variable: Some(format!("{name}={value}")), ..blank() });
            offers.push((format!("the variable {name}"), rule));
        }
        for (_, rule) in &mut offers {
            rule.take_if(|rule| check_rule(rule).is_err());
        }
        offers
    }

    /// For all but its restrictions.
    pub(super) fn findings(&self, path: &Path, is_projects: bool) -> Vec<Finding> {
        let (Permissions { allow, additional_directories, others, .. }, sandbox) =
            (&self.permissions, &self.sandbox);
        let offered = [
            ("permissions.allow", allow.is_empty()),
            ("permissions.additionalDirectories", additional_directories.is_empty()),
            ("sandbox.filesystem.allowWrite", sandbox.filesystem.allow_write.is_empty()),
            ("sandbox.network.allowedDomains", sandbox.network.allowed_domains.is_empty()),
            ("env", self.env.is_empty()),
        ];
        let how = if is_projects {
            "`clat import --project` offers it"
        } else {
            "`clat import` offers it"
        };
        let offered = offered.into_iter().filter(|(_, is_empty)| !is_empty);
        let mut findings: Vec<_> =
            offered.map(|(key, _)| Finding::new(Standing::Offered, path, key, how)).collect();

        let nested = others.keys().map(|key| format!("permissions.{key}"));
        let nested = nested.chain(sandbox.others.keys().map(|key| format!("sandbox.{key}")));
        for key in self.others.keys().filter(|key| !key.starts_with('$')).cloned().chain(nested) {
            let why = match key.as_str() {
                key if APPROVING_KEYS.contains(&key) => "only you can approve a project's servers",
                "enabledPlugins" | "extraKnownMarketplaces" => {
                    "`clat plugin install` installs such plugins"
                }
                "disableAllHooks" | "hooks" => {
                    "it counts only in the folder where CLAT starts, with the hooks plugin on"
                }
                _ => "CLAT has no such setting",
            };
            findings.push(Finding {
                is_fallback: true,
                ..Finding::new(Standing::Unused, path, &key, why)
            });
        }
        findings
    }
}

/// `Tool(argument)`, or `Tool` with an empty argument.
fn split(rule: &str) -> (&str, String) {
    let parts = rule.trim().strip_suffix(')').and_then(|rule| rule.split_once('('));
    let (tool, argument) = parts.unwrap_or((rule.trim(), ""));
    let tool = RULE_TOOLS
        .into_iter()
        .find(|it| it.eq_ignore_ascii_case(tool.trim()))
        .unwrap_or(tool.trim());
    let words = Vec::from_iter(argument.split_whitespace()).join(" ");
    (tool, words.replace("\\(", "(").replace("\\)", ")"))
}

fn subject(rule: &str, anchors: &Anchors<'_>) -> Understood {
    let (tool, argument) = split(rule);
    Ok(match (tool, argument.as_str()) {
        _ if tool.contains(['(', ')']) => return Err("has a bracket that is never closed"),
        _ if tool.starts_with("mcp__") => Subject::Tool(server_pattern(tool), None),
        ("Bash", "") => Subject::Command("*".into()),
        ("Bash", pattern) => Subject::Command(pattern.into()),
        (_, "" | "*") => Subject::Tool(tool.into(), None),
        ("Read" | "Glob" | "Grep", path) => Subject::Read(anchors.globs(path)?),
        ("Edit" | "MultiEdit" | "NotebookEdit" | "Write", path) => {
            Subject::Edit(anchors.globs(path)?)
        }
        ("WebFetch", pattern) => {
            let host = pattern.strip_prefix("domain:").ok_or("needs `domain:` before its host")?;
            Subject::Host(host.trim_end_matches('.').to_ascii_lowercase())
        }
        (_, pattern) => {
            let name = pattern.strip_suffix(" *").unwrap_or(pattern);
            Subject::Tool(tool.into(), Some(name.into()))
        }
    })
}

/// From `mcp__SERVER__TOOL`, or `mcp__SERVER` for all of its tools. The double underscores stay,
/// as only they tell where the server's name ends.
fn server_pattern(name: &str) -> String {
    // There a plugin's server has this before the plugin's name.
    let rest = name["mcp__".len()..].trim_start_matches("plugin_");
    let (server, tool) = rest.split_once("__").unwrap_or((rest, "*"));
    format!("mcp__{server}__{tool}")
        .replace(|it: char| !it.is_ascii_alphanumeric() && it != '*', "_")
}

fn allowing(rule: &str, blank: Rule) -> Option<Rule> {
    let (tool, argument) = split(rule);
    let rule = match tool {
        "Bash" => {
            let start = argument.strip_suffix(":*").or(argument.strip_suffix(" *"));
            let command = Some(start.unwrap_or(&argument))
                .filter(|it| !it.is_empty() && !it.contains('*'))?;
            Rule { command: Some(command.into()), exact: start.is_none(), ..blank }
        }
        "WebFetch" => Rule { host: Some(argument.strip_prefix("domain:")?.into()), ..blank },
        "Read" => {
            let folder = argument.trim_end_matches("/**");
            let folder = folder.strip_prefix('/').filter(|it| it.starts_with('/'));
            let at_home = Some(argument.trim_end_matches("/**")).filter(|it| it.starts_with("~/"));
            Rule { read: Some(folder.or(at_home)?.into()), ..blank }
        }
        _ if tool.starts_with("mcp__") => Rule {
            tool: Some(server_pattern(tool).replacen("__", "_", 2))
                .filter(|name| !name.contains('*')),
            ..blank
        },
        _ => return None,
    };
    Some(rule)
}
