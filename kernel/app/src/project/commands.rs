//! Slash commands, which run outside any turn: the kernel's own, and the components'.

use std::sync::Arc;

use clat_host::{Call, Caller, Services};
use clat_permission::{Intent, Policy};
use clat_protocol::{Action, CommandOutcome, CommandSpec, Row, SessionInfo, View};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use tokio_util::sync::CancellationToken;

use super::{Project, Session, SessionChoice};
use crate::Error;
use crate::recorder::Recorder;

/// No component may take these names.
pub(crate) const KERNEL_COMMANDS: &[(&str, &str)] = &[
    ("new", "Start an empty session"),
    ("clear", "The same as /new"),
    ("resume", "List this project's sessions, or go on with one: /resume ID"),
    ("rename", "Name this session: /rename TITLE"),
];

impl Project {
    pub fn commands(&self) -> Vec<CommandSpec> {
        let own = KERNEL_COMMANDS.iter().map(|&(name, description)| CommandSpec {
            name: name.into(),
            description: description.into(),
        });
        own.chain(self.kernel.host.commands().iter().map(|command| command.spec.clone())).collect()
    }

    /// Runs a line such as `/jobs stop 1`. Only those that change the session wait for a run to end.
    pub async fn run_command(&self, line: &str) -> Result<CommandOutcome, Error> {
        let line = line.trim().trim_start_matches('/');
        let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let text = match (name, arguments.trim()) {
            ("new" | "clear", _) => {
                self.switch_session(SessionChoice::New).await?;
                "Started a new session.".into()
            }
            ("resume", "") => return Ok(session_picker(&self.sessions().await?)),
            ("resume", id) => {
                self.switch_session(SessionChoice::Id(id.into())).await?;
                let SessionInfo { id, title, .. } = self.session_info();
                [vec![format!("Resumed: {}", title.unwrap_or(id))], self.take_notices()]
                    .concat()
                    .join("\n")
            }
            ("rename", title) => {
                self.rename_session(title).await?;
                let when =
                    if self.recorder().has_turns() { "" } else { ", from its first prompt on" };
                format!(
                    "Named the session “{}”{when}.",
                    self.session_info().title.unwrap_or_default()
                )
            }
            (name, arguments) => return self.run_component_command(name, arguments).await,
        };
        Ok(CommandOutcome { text, views: Vec::new() })
    }

    async fn run_component_command(
        &self,
        name: &str,
        arguments: &str,
    ) -> Result<CommandOutcome, Error> {
        let mut commands = self.kernel.host.commands().iter();
        let command = commands.find(|command| command.spec.name == name).ok_or_else(|| {
            let known: Vec<_> =
                self.commands().iter().map(|command| format!("/{}", command.name)).collect();
            Error::UnknownCommand { name: name.into(), known: known.join(", ") }
        })?;
        let Session { recorder, processes } = self.current().session.clone();
        let services = Services {
            fence: Arc::clone(&self.kernel.fence),
            processes: Arc::new(processes.scope()),
            caller: Arc::new(OutsideTurn(recorder)),
            cancel: CancellationToken::new(),
        };
        let reply = Call::command(command, arguments, services).await;
        let reply = reply.map_err(|error| Error::Command(error.message))?;
        Ok(CommandOutcome { text: reply.text, views: reply.views })
    }
}

fn session_picker(sessions: &[SessionInfo]) -> CommandOutcome {
    let now = clat_storage::now_ms();
    let row = |info: &SessionInfo| {
        let title = info.problem.clone().or(info.title.clone()).unwrap_or_default();
        Row {
            cells: vec![info.short_id().into(), info.age(now), info.turns.to_string(), title],
            actions: vec![Action {
                label: "Resume".into(),
                command: format!("/resume {}", info.id),
            }],
        }
    };
    let rows: Vec<Row> = sessions.iter().map(row).collect();
    if rows.is_empty() {
        return CommandOutcome {
            text: "This project has no sessions yet.".into(),
            views: Vec::new(),
        };
    }
    let text = rows.iter().map(|row| row.cells.join("  ")).collect::<Vec<_>>().join("\n");
    let columns = ["Session", "Used", "Turns", "Title"].map(Into::into).into();
    CommandOutcome { text, views: vec![View::Table { columns, rows }] }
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
