//! Slash commands, which run outside any turn.

use std::sync::Arc;

use clat_host::{Call, Caller, Services};
use clat_permission::{Intent, Policy};
use clat_protocol::CommandOutcome;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::project::Kernel;
use crate::recorder::Recorder;

pub(crate) async fn run(
    kernel: &Kernel,
    session: Arc<Recorder>,
    line: &str,
) -> Result<CommandOutcome, Error> {
    let line = line.trim().trim_start_matches('/');
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let commands = kernel.host.commands();
    let command = commands.iter().find(|command| command.spec.name == name).ok_or_else(|| {
        let known: Vec<_> =
            commands.iter().map(|command| format!("/{}", command.spec.name)).collect();
        Error::UnknownCommand { name: name.into(), known: known.join(", ") }
    })?;
    let services = Services {
        fence: Arc::clone(&kernel.fence),
        processes: Arc::new(kernel.processes.scope()),
        caller: Arc::new(OutsideTurn(session)),
        cancel: CancellationToken::new(),
    };
    let reply = Call::command(command, arguments.trim(), services).await;
    let reply = reply.map_err(|error| Error::Command(error.message))?;
    Ok(CommandOutcome { text: reply.text, views: reply.views })
}

/// Grants nothing that would need an approval.
struct OutsideTurn(Arc<Recorder>);

impl Caller for OutsideTurn {
    fn authorize<'a>(&'a self, _: &'a [Intent]) -> BoxFuture<'a, Result<(), String>> {
        ready(Err("A slash command cannot ask for an approval.".into())).boxed()
    }

    fn policy(&self) -> Policy {
        Policy::AlwaysAsk
    }

    fn value(&self, component: &str, key: &str) -> Option<String> {
        self.0.state().value(component, key).map(Into::into)
    }

    fn reply_id(&self) -> u64 {
        self.0.state().last_reply
    }

    fn show_output(&self, _: String) {}
}
