//! What the sessions in one checkout of a project share.

use std::sync::Arc;

use clat_host::{Host, Tool};
use clat_journal::Sessions;
use clat_mcp::Servers;
use clat_permission::{Fence, Restriction, Strictness};
use clat_protocol::{ClientOptions, Rule, ServerInfo};
use clat_snapshot::Snapshots;
use clat_storage::{Credentials, StorageRoot};

use clat_worktree::Worktrees;
use serde_json::Value;

use crate::drafts::Drafts;
use crate::limits::RunLimits;

pub struct Environment {
    /// The canonical path of the project's folder, in this checkout and in the main one.
    pub project: String,
    pub main_project: String,
    /// The name of this checkout, unless it is the main one.
    pub worktree: Option<String>,
    pub worktrees: Worktrees,
    pub client: ClientOptions,
    pub limits: RunLimits,
    pub root: StorageRoot,
    pub sessions: Sessions,
    pub host: Arc<Host>,
    pub servers: Servers,
    pub fence: Arc<Fence>,
    /// Each session starts with these rules.
    pub added_folders: Vec<Rule>,
    /// Each session gets a process service of its own from these.
    pub processes: clat_process::Settings,
    pub snapshots: Arc<Snapshots>,
    pub drafts: Drafts,
}

/// The project's secret files and the withheld variables, by name.
pub struct Withheld {
    pub(crate) files: Vec<String>,
    /// The project has folders that were not looked into.
    pub(crate) may_have_more: bool,
    pub(crate) variables: Vec<String>,
}

impl Environment {
    /// What is wrong with the plugins and the MCP servers.
    pub fn troubles(&self) -> Vec<String> {
        let known = self.host.left_out.iter().chain(&self.servers.problem).cloned();
        known.chain(self.servers.infos().iter().flat_map(ServerInfo::troubles)).collect()
    }

    /// The strictest on a call. With null for its `arguments`, on all calls of the tool.
    pub(crate) fn restriction_on(&self, tool: &Tool, arguments: &Value) -> Option<Restriction> {
        // A long name is cut short for the model.
        let whole =
            tool.is_external().then(|| clat_mcp::names_in_rules(tool.package(), tool.own_name()));
        let names: Vec<_> =
            tool.names().chain(whole.iter().flatten().map(String::as_str)).collect();
        self.fence.restrictions().on_tool(&names, arguments).cloned()
    }

    pub(crate) fn is_denied(&self, tool: &Tool) -> bool {
        let restriction = self.restriction_on(tool, &Value::Null);
        !self.limits.allows(tool) || restriction.is_some_and(|it| it.strictness == Strictness::Deny)
    }

    /// From here on, the values of what it finds are masked, and so are CLAT's own keys. It blocks.
    pub fn find_secrets(&self) -> Withheld {
        let (fence, own_variables) = (&self.fence, self.processes.scrubbed_now());
        let Credentials { keys, logins, .. } = self.root.load().unwrap_or_default();
        let tokens = logins.values().flat_map(|login| [&login.access_token, &login.refresh_token]);
        for key in keys.values().chain(tokens) {
            fence.learn_secret("API_KEY", key);
        }
        for name in &own_variables {
            fence.learn_secret(name, std::env::var(name).unwrap_or_default().trim());
        }
        let found = fence.glance_at_secrets();
        let mut variables: Vec<String> =
            fence.secrets().withheld_variables().map(Into::into).collect();
        variables.retain(|name| !own_variables.contains(name));
        let files = found.paths.iter().map(|path| fence.show(path)).collect();
        Withheld { files, may_have_more: !found.is_complete, variables }
    }

    /// It names no tool, and nothing in it changes between requests, so a provider can cache it.
    pub(crate) fn base_prompt(&self) -> String {
        format!(
            "{}\nThe project is {}, on {}. Give paths relative to it.",
            include_str!("instructions.md"),
            self.project,
            std::env::consts::OS
        )
    }
}
