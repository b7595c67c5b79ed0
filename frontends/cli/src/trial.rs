//! One call to a plugin or an MCP server, through the real pipeline, with no model to make it.
//!
//! It asks for no trust, since the user names the one call and no model reads the project.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clat_exec::{Exit, Options};
use clat_profiles::ModelBook;
use clat_protocol::{Command, Mode, SessionChoice};
use clat_runtime::{PackageSet, Reach, Storage, Trust, WorkspaceSetup};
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
pub(crate) fn run(plugins: PackageSet, owner: &str, call: &Arguments) -> Result<Exit> {
    let rest = call.arguments.as_deref();
    let command = if call.tool.starts_with('/') {
        Command::Line(format!("{} {}", call.tool, rest.unwrap_or_default()).as_str().into())
    } else {
        let arguments: Map<String, Value> = serde_json::from_str(rest.unwrap_or("{}"))
            .context(r#"the arguments are not a JSON object, such as '{"path": "a.txt"}'"#)?;
        Command::Tool { owner: owner.into(), name: call.tool.clone(), arguments: arguments.into() }
    };
    let options = Options { yes: call.yes, mode: call.mode, ..Options::default() };
    let storage = Storage::inspect(&crate::storage_root()?)?;
    // Only a tool that samples needs one.
    let model = ModelBook::new(storage.root.clone()).route_or_unset(None)?;
    let runtime = crate::local::runtime(storage, plugins, options.client("clat"))?;
    let setup = WorkspaceSetup {
        only_server: Some(owner.into()),
        ..WorkspaceSetup::new(Trust::Later, model)
    };
    crate::block_on(async {
        let opened = crate::local::open(
            &runtime,
            &call.directory,
            setup,
            SessionChoice::New,
            Reach::OneProject,
        );
        let client = opened.await?.client;
        Ok(clat_exec::try_command(&client, command, options, crate::signals::interrupt()?).await)
    })
}
