//! One tool or command, tried outside any turn.

use clat_commands::Client;
use clat_protocol::Command;

use crate::{Exit, Options, finish_command, with_follower};

/// Unlike [`run_command`](crate::run_command), it does not mind that nothing lasts, and lets no
/// run go on. It closes the workspace.
pub async fn try_command(
    client: &Client,
    command: Command,
    options: Options,
    interrupt: impl Future<Output = u8>,
) -> Exit {
    let work = async {
        match command {
            Command::Line(line) => client.run(line).await,
            other => client.session().command(other).await,
        }
    };
    with_follower(client, options, async |follower| match follower.follow(work, interrupt).await {
        Ok(Ok(outcome)) => finish_command(&outcome),
        Ok(Err(error)) => Exit::Failure(error.message),
        Err(interrupted) => interrupted,
    })
    .await
}
