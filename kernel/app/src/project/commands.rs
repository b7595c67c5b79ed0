//! Slash commands, which run outside any turn: the catalogue, and the kernel's own.

use clat_protocol::{
    Action, CommandOutcome, CommandSpec, FieldKind, Form, Row, SessionInfo, View, grouped,
};

use super::{Project, SessionChoice};
use crate::{Error, RunOptions};

/// Each one's name and aliases, which no component may take, and its description.
pub(crate) const KERNEL_COMMANDS: &[(&[&str], &str)] = &[
    (&["model"], "Switch, add, edit or remove a model"),
    (&["perm", "permission"], "Choose what may happen without asking"),
    (&["reasoning"], "Choose how hard the model thinks"),
    (&["new", "clear"], "Start an empty session"),
    (&["resume"], "Go on with one of this project's sessions"),
    (&["rename"], "Name this session"),
    (&["compact"], "Summarise older messages: /compact [what to keep]"),
    (&["usage"], "Show this session's tokens and cost, and the vendor's quota"),
    (&["mcp"], "Show the MCP servers and plugins: /mcp [restart NAME]"),
    (&["rules"], "Show the standing rules that apply here"),
    (&["vision-probe"], "Find out whether the model can see images"),
];

impl Project {
    pub fn commands(&self) -> Vec<CommandSpec> {
        let is_on = |(names, _): &&(&[&str], _)| {
            names[0] != "compact" || self.kernel.host.compactor().is_some()
        };
        let own = KERNEL_COMMANDS.iter().filter(is_on).map(|&(names, description)| CommandSpec {
            name: names[0].into(),
            description: description.into(),
            aliases: names[1..].iter().map(ToString::to_string).collect(),
        });
        own.chain(self.component_commands().into_iter().map(|command| command.spec)).collect()
    }

    /// Runs a line such as `/jobs stop 1`. Only those that change the session wait for a run to end.
    pub async fn run_command(&self, line: &str) -> Result<CommandOutcome, Error> {
        self.run_command_with(line, RunOptions::default()).await
    }

    /// `options` apply to what the command does, and to a run that it starts.
    pub async fn run_command_with(
        &self,
        line: &str,
        options: RunOptions,
    ) -> Result<CommandOutcome, Error> {
        let _under_way = self.commands.token();
        let line = line.trim().trim_start_matches('/');
        let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let text = match (name, arguments.trim()) {
            ("new" | "clear", _) => {
                self.switch_session(SessionChoice::New).await?;
                "Started a new session.".into()
            }
            ("resume", "") => {
                return Ok(session_picker(&self.sessions().await?, &self.session_id()));
            }
            ("resume", id) => {
                self.switch_session(SessionChoice::Id(id.into())).await?;
                let SessionInfo { id, title, .. } = self.session_info();
                [vec![format!("Resumed: {}", title.unwrap_or(id))], self.take_notices()]
                    .concat()
                    .join("\n")
            }
            ("rename", title) => {
                let Some(title) = self.title_or_ask(title).await? else {
                    return Ok(String::new().into());
                };
                self.rename_session(&title).await?;
                let when =
                    if self.recorder().has_turns() { "" } else { ", from its first prompt on" };
                format!(
                    "Named the session “{}”{when}.",
                    self.session_info().title.unwrap_or_default()
                )
            }
            ("model", name) => return self.model_command(name).await,
            ("perm" | "permission", tag) => return self.mode_command(tag, options).await,
            ("reasoning", level) => return self.reasoning_command(level),
            ("rules", _) => return self.rules_command(),
            ("usage", _) => return self.usage_command().await,
            ("mcp", arguments) => return self.mcp_command(arguments, options).await,
            ("vision-probe", _) => return self.vision_command().await,
            ("compact", focus) if self.kernel.host.compactor().is_some() => {
                let (before, after) = self.compact(focus).await?;
                format!("Compacted from about {} tokens to {}.", grouped(before), grouped(after))
            }
            (name, arguments) => return self.run_component_command(name, arguments, options).await,
        };
        Ok(text.into())
    }

    /// None if the user declines to give one.
    async fn title_or_ask(&self, given: &str) -> Result<Option<String>, Error> {
        if !given.is_empty() {
            return Ok(Some(given.into()));
        }
        let initial = self.session_info().title.unwrap_or_default();
        let form = Form::new("Name this session", "").field("", FieldKind::Text { initial });
        match self.kernel.forms.ask(form).await {
            Err(Error::Unattended) => Err(Error::EmptyTitle),
            answer => Ok(answer?.map(|[title]| title)),
        }
    }
}

fn session_picker(sessions: &[SessionInfo], open_id: &str) -> CommandOutcome {
    let now = clat_storage::now_ms();
    let row = |info: &SessionInfo| {
        let title = info.problem.clone().or(info.title.clone()).unwrap_or_default();
        let title = if info.id == open_id { format!("● {title}") } else { title };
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
        return String::from("This project has no sessions yet.").into();
    }
    let text = rows.iter().map(|row| row.cells.join("  ")).collect::<Vec<_>>().join("\n");
    let columns = ["Session", "Used", "Turns", "Title"].map(Into::into).into();
    CommandOutcome::new(text, vec![View::Table { columns, rows }])
}
