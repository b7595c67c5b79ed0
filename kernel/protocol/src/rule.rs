//! A standing rule: an approval that the user gave once, for good.

use std::fmt;
use std::ops::Not;

use serde::{Deserialize, Serialize};

/// It has exactly one of `command`, `connect`, `folder`, `read`, `program`, `tool`, `sampling`,
/// `mount`, `server`, `variable`, `partial_sandbox` and a `host` alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
// A misspelt restriction would make a rule wider than it was meant to be.
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The project's canonical path, or `*` for all.
    pub project: String,
    /// The first words of the commands that may run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// No further words may follow `command`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub exact: bool,
    /// The command may use the network.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub network: bool,
    /// The command may go on running after its turn.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub keep_alive: bool,
    /// The secret files and `$VARIABLES` that the command gets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// Only URLs on this host may follow `command`. Alone, it lets tools reach the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// A host that commands may connect to, perhaps with `*.` before it or a port after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connect: Option<String>,
    /// An absolute path that may be written to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// The `folder` was only added to the session, so a change there asks as one in the project.
    #[serde(skip)]
    pub is_added: bool,
    /// An absolute path in a closed folder that tools and commands may read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read: Option<String>,
    /// The exact text of a program that the project configures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    /// An MCP tool that may be called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// A plugin or an MCP server that may ask the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<String>,
    /// A folder that `plugin` may write to directly, for as long as its code has that `sha256`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mount: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// An MCP server of the project's, and how it is to `run` while its entry has that `sha256`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<ServerRun>,
    /// `NAME=value`, which every command gets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
    /// Commands may run unasked in a sandbox that cannot guard paths in the project.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub partial_sandbox: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServerRun {
    Sandbox,
    SandboxWithNetwork,
    /// With the user's rights, or for a server at a URL simply connected to.
    Unconfined,
    Never,
}

/// Completes "always allow …".
impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let network = if self.network { " with the network" } else { "" };
        match (&self.command, &self.host, &self.folder) {
            (Some(command), Some(host), _) => write!(formatter, "`{command}` of URLs on {host}"),
            (Some(command), ..) if self.exact => write!(formatter, "`{command}`{network}"),
            (Some(command), ..) => write!(formatter, "`{command} …`{network}"),
            (_, _, Some(folder)) if self.is_added => write!(formatter, "working in {folder}"),
            (_, _, Some(folder)) => write!(formatter, "writing in {folder}"),
            (_, Some(host), _) => write!(formatter, "reaching {host}"),
            _ => match self {
                Self { program: Some(program), .. } => {
                    write!(formatter, "the configured program `{program}`")
                }
                Self { server: Some(name), run, .. } => formatter.write_str(&match run {
                    Some(ServerRun::Never) => format!("doing without the MCP server {name}"),
                    Some(ServerRun::Sandbox) => format!("the MCP server {name}, in the sandbox"),
                    Some(ServerRun::SandboxWithNetwork) => {
                        format!("the MCP server {name}, in the sandbox with the network")
                    }
                    _ => format!("the MCP server {name}"),
                }),
                Self { variable: Some(variable), .. } => {
                    write!(formatter, "commands to have {variable}")
                }
                Self { connect: Some(host), .. } => write!(formatter, "connecting to {host}"),
                Self { read: Some(folder), .. } => write!(formatter, "reading {folder}"),
                Self { tool: Some(tool), .. } => write!(formatter, "the tool {tool}"),
                Self { sampling: Some(package), .. } => {
                    write!(formatter, "{package} to ask the model")
                }
                Self {
                    mount: Some(folder), plugin: Some(plugin), sha256: Some(sha256), ..
                } => {
                    write!(formatter, "the build {sha256:.12} of {plugin} to write in {folder}")
                }
                _ => formatter.write_str("commands in the partial sandbox"),
            },
        }?;
        if !self.secrets.is_empty() {
            write!(formatter, " to have {}", self.secrets.join(" and "))?;
        }
        formatter.write_str(if self.keep_alive { ", left running" } else { "" })
    }
}
