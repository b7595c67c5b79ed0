//! `clat --bg`, and the life of a process that has left its terminal.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use clat_commands::{Client, command_line};
use clat_exec::Exit;
use clat_protocol::{Delivery, LiveState, Prompt, WorkspaceHandle, new_id};
use clat_runtime::Router;

use crate::detach::StandIn;
use crate::local::Local;

const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Starts the work, prints the session's id, and goes on alone. A failure to start is reported.
pub(crate) async fn run(
    Local { client, router }: Local,
    prompt: Prompt,
    stand_in: StandIn,
) -> Result<Exit> {
    let client = Arc::new(client);
    let started = async {
        router.listen()?;
        start(&client, prompt).await?;
        let info = client.session().status().await?.session;
        crate::print(&format!("{}\n", info.id))?;
        let id = info.short_id();
        eprintln!(
            "It runs in the background. `clat attach {id}` joins it, and `clat session stop {id}` ends it."
        );
        anyhow::Ok(router.release(&*client.session()).await?)
    };
    if let Err(error) = started.await {
        router.close().await?;
        return Err(error);
    }
    go_on_alone(&router, stand_in).await
}

/// Ends once the sessions are idle and nobody is attached, or at a signal.
pub(crate) async fn go_on_alone(router: &Router, stand_in: StandIn) -> Result<Exit> {
    stand_in.detach()?;
    tokio::select! {
        () = router.until_unused() => {}
        _ = crate::signals::interrupt()? => {}
    }
    router
        .close()
        .await
        .inspect_err(|error| tracing::error!(%error, "a session did not close well"))?;
    Ok(Exit::Success)
}

/// Returns once the session is on the disk, so that it can be found.
async fn start(client: &Arc<Client>, prompt: Prompt) -> Result<()> {
    let (own, turns_before) = (Arc::clone(client), client.session().status().await?.session.turns);
    let is_command = command_line(&prompt.text).is_some();
    let mut work = tokio::spawn(async move {
        if is_command {
            own.run(prompt).await.map(Some)
        } else {
            own.session().submit(&new_id(), prompt, Delivery::Any).await.map(|_| None)
        }
    });
    loop {
        if let Ok(outcome) = tokio::time::timeout(LOOK_EVERY, &mut work).await {
            let has_begun = client.session().status().await?.session.turns > turns_before;
            if let Some(outcome) = outcome??.filter(|it| !it.started_run && !has_begun) {
                bail!(
                    "that command leaves nothing to do in the background. It said: {}",
                    outcome.text
                );
            }
            return Ok(());
        }
        let info = client.session().status().await?.session;
        // A command may go on for as long as the run that it has started.
        if is_command && info.turns > turns_before {
            return Ok(());
        } else if info.state == LiveState::Waiting {
            bail!(
                "there is a question before the work can start; begin it in `clat`, and then /detach"
            );
        }
    }
}
