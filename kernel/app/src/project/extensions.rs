//! Plugins and MCP servers: their state, and their tools with no model in between.

use std::sync::Arc;

use clat_host::{RuntimeKind, Tool};
use clat_journal::new_id;
use clat_permission::Change;
use clat_protocol::{CommandOutcome, Row, ServerState, ToolCall, View};
use serde_json::Value;

use super::Project;
use crate::guests::{Asker, Gate, Note, Performed};
use crate::recorder::Record;
use crate::{Error, RunOptions};

impl Project {
    /// Starts the MCP servers now, and not with the first run.
    pub fn start_servers(&self) {
        self.kernel.servers.start();
    }

    pub fn servers(&self) -> Vec<clat_protocol::ServerInfo> {
        self.kernel.servers.infos()
    }

    /// Takes one call through the pipeline, outside any turn. Its diagnostics become notices.
    pub async fn call_tool(
        &self,
        owner: &str,
        name: &str,
        arguments: Value,
        options: RunOptions,
    ) -> Result<CommandOutcome, Error> {
        let (context, _over) = self.command_context(options)?;
        self.kernel.servers.settled().await;
        let tool = self.tool_of(owner, name)?;
        context.compose().await?;
        let call = ToolCall { id: new_id(), name: tool.spec.name.clone(), arguments };
        let gate = Gate::new(&context, call, Asker::Component { depth: 0 });
        let Performed { outcome, mut ledger, notes } = gate.perform(&tool, Record::default()).await;
        context.processes.close().await;
        context
            .session
            .recorder
            .commit_once_begun(context.keep(tool.package(), &mut ledger))
            .await?;
        ledger.log.into_iter().for_each(|line| context.session.recorder.notify_later(line));
        let reply = outcome.map_err(|error| Error::Command(Note::append(&notes, error.message)))?;
        let views = ledger.committed.iter().map(Change::diff).chain(reply.views).collect();
        Ok(CommandOutcome::new(Note::append(&notes, reply.text), views))
    }

    /// An MCP server's tool may be named as the server names it.
    fn tool_of(&self, owner: &str, name: &str) -> Result<Arc<Tool>, Error> {
        let (host, servers) = (&self.kernel.host, &self.kernel.servers);
        let own: Vec<_> = host
            .tools()
            .iter()
            .cloned()
            .chain(servers.offer().0)
            .filter(|tool| tool.package() == owner)
            .collect();
        let found = own.iter().find(|tool| tool.spec.name == name || tool.own_name() == name);
        found.cloned().ok_or_else(|| {
            let names: Vec<_> = own.iter().map(|tool| tool.own_name()).collect();
            Error::Command(match (&names[..], &self.kernel.troubles()[..]) {
                ([], []) => {
                    format!("{owner} offers no tools; see `clat plugin list` and `clat mcp list`")
                }
                ([], troubles) => troubles.join("\n"),
                _ => format!("{owner} has no tool {name}; it has {}", names.join(", ")),
            })
        })
    }

    pub(super) async fn mcp_command(
        &self,
        arguments: &str,
        options: RunOptions,
    ) -> Result<CommandOutcome, Error> {
        let servers = &self.kernel.servers;
        match arguments.split_once(' ') {
            Some(("restart", name)) if !self.current().session.live().is_running => {
                servers.restart(name.trim()).await?
            }
            Some(("restart", _)) => return Err(Error::Busy),
            None if arguments.is_empty() && options.stays_open => _ = servers.start(),
            None if arguments.is_empty() => servers.settled().await,
            _ => return Err(Error::Command("use /mcp, or /mcp restart NAME".into())),
        }
        let (infos, host) = (servers.infos(), &self.kernel.host);
        let mut rows: Vec<_> = infos
            .iter()
            .map(|info| {
                let [transport, protocol] =
                    [&info.transport, &info.protocol].map(|text| text.clone().unwrap_or_default());
                [
                    info.name.clone(),
                    info.state.to_string(),
                    transport,
                    protocol,
                    info.tools.len().to_string(),
                ]
            })
            .collect();
        let mut troubles = self.kernel.troubles();
        for manifest in
            host.installed().filter(|manifest| manifest.runtime.kind == RuntimeKind::WasmComponent)
        {
            let (id, failure) = (&manifest.id, host.failure(&manifest.id));
            let state = if failure.is_some() { ServerState::Failed } else { ServerState::Ready };
            let tools = host.tools().iter().filter(|tool| tool.package() == id).count();
            rows.push([
                id.clone(),
                state.to_string(),
                "wasm".into(),
                manifest.version.to_string(),
                tools.to_string(),
            ]);
            troubles.extend(failure.map(|problem| format!("The plugin {id} failed: {problem}")));
        }
        if rows.is_empty() {
            troubles.push("There is no MCP server and no plugin. See `clat mcp add` and `clat plugin install`.".into());
            return Ok(troubles.join("\n").into());
        }
        let text = rows
            .iter()
            .map(|row| row.join("  "))
            .chain(troubles.iter().cloned())
            .collect::<Vec<_>>()
            .join("\n");
        let columns = ["Name", "State", "Transport", "Version", "Tools"].map(Into::into).into();
        let rows = rows
            .into_iter()
            .map(|cells| Row { cells: cells.into(), actions: Vec::new() })
            .collect();
        let troubles = troubles.into_iter().map(|text| View::Text { text });
        Ok(CommandOutcome::new(
            text,
            [View::Table { columns, rows }].into_iter().chain(troubles).collect(),
        ))
    }
}
