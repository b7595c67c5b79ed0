//! One tool or command, tried outside any turn.

use clat_app::{Error, Project};
use clat_protocol::{CommandOutcome, printable};
use serde_json::Value;

use crate::follower::Follower;
use crate::{Exit, Options, close, output};

/// Calls a tool of a plugin or an MCP server, and closes the project.
pub async fn call_tool(
    project: &Project,
    (owner, tool): (&str, &str),
    arguments: Value,
    options: Options,
    interrupt: impl Future<Output = u8>,
) -> Exit {
    attend(
        project,
        project.call_tool(owner, tool, arguments, options.for_run()),
        options,
        interrupt,
    )
    .await
}

/// Unlike [`run_command`](crate::run_command), it does not mind that nothing lasts, and lets no run go on.
pub async fn try_command(
    project: &Project,
    line: &str,
    options: Options,
    interrupt: impl Future<Output = u8>,
) -> Exit {
    attend(project, project.run_command_with(line, options.for_run()), options, interrupt).await
}

async fn attend(
    project: &Project,
    work: impl Future<Output = Result<CommandOutcome, Error>>,
    options: Options,
    interrupt: impl Future<Output = u8>,
) -> Exit {
    let mut follower = Follower::new(project, options);
    options.mode.inspect(|&mode| project.set_mode(mode));
    let exit = match follower.follow(work, interrupt).await {
        Ok(Ok(outcome)) => output::finish_with(&printable(&outcome.text)),
        Ok(Err(error)) => Exit::Failure(error.to_string()),
        Err(interrupted) => interrupted,
    };
    close(project, exit).await
}
