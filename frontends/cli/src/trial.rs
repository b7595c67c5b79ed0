//! One call to a plugin or an MCP server, through the real pipeline, with no model to make it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clat_app::internal::Lineup;
use clat_app::{Bootstrap, ModelBook, SessionChoice, Setup, Trust};
use clat_exec::{Exit, Options};
use clat_protocol::Mode;
use serde_json::{Map, Value};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A tool's name, or a /command
    tool: String,
    /// A JSON object for a tool; for a command, the rest of its line, in quotes
    arguments: Option<String>,
    /// Approve whatever asks, but no secret file or protected path
    #[arg(long, short)]
    yes: bool,
    /// What may happen without asking [default: only reading]
    #[arg(long, value_parser = crate::flags::modes())]
    mode: Option<Mode>,
    /// The project to run it in
    #[arg(short = 'C', value_name = "DIR", default_value = ".", hide_default_value = true)]
    directory: PathBuf,
}

/// `owner` is the plugin's id, or the server's name.
pub(crate) fn run(plugins: Lineup, owner: &str, call: &Arguments) -> Result<Exit> {
    let (root, options) =
        (crate::storage_root()?, Options { yes: call.yes, mode: call.mode, ..Options::default() });
    // Only a tool that samples needs one.
    let model = ModelBook::open(&root)?.route_or_unset(None)?;
    let mut setup = Setup::new("clat", plugins, model);
    setup.only_server = Some(owner.into());
    let project =
        Bootstrap::open(&call.directory, &root)?.mount(Trust::Later, setup, SessionChoice::New)?;
    let (interrupt, rest) = (crate::signals::interrupt()?, call.arguments.as_deref());
    crate::block_on(async {
        if call.tool.starts_with('/') {
            let line = format!("{} {}", call.tool, rest.unwrap_or_default());
            return Ok(clat_exec::try_command(&project, &line, options, interrupt).await);
        }
        let arguments: Map<String, Value> = serde_json::from_str(rest.unwrap_or("{}"))
            .context(r#"the arguments are not a JSON object, such as '{"path": "a.txt"}'"#)?;
        Ok(clat_exec::call_tool(
            &project,
            (owner, &call.tool),
            arguments.into(),
            options,
            interrupt,
        )
        .await)
    })
}
