//! `/overview`: the live sessions of every process, and starting one beside them.

use std::path::Path;

use clat_protocol::{
    Action, Checkout, Command, CommandOutcome, Delivery, Error, FieldKind, Form, LiveSession,
    LiveState, Mode, Row, RunEvent, SessionChoice, SessionHandle, View, WorkspaceHandle, new_id,
    one_line,
};
use serde_json::json;

use crate::forms::Forms;
use crate::sessions;

/// A narrow screen loses the last ones.
const COLUMNS: [&str; 6] = ["Session", "State", "Latest", "Lines", "Cost", "Where"];
const MAX_TITLE_CHARS: usize = 22;
const MAX_STEP_CHARS: usize = 30;

pub(crate) async fn command(
    workspace: &dyn WorkspaceHandle,
    present: &dyn SessionHandle,
    arguments: &str,
) -> Result<CommandOutcome, Error> {
    let (word, task) = arguments.split_once(char::is_whitespace).unwrap_or((arguments, ""));
    match word {
        "" => {}
        "start" => start(workspace, present, Checkout::Main, task).await?,
        "worktree" => start(workspace, present, Checkout::Worktree(None), task).await?,
        _ => {
            return Err(Error::invalid(
                "use /overview, /overview start TASK or /overview worktree TASK",
            ));
        }
    }
    let mut rows =
        Vec::from_iter(workspace.overview().await?.iter().map(|it| row(it, present.id())));
    let lines = Vec::from_iter(rows.iter().map(|row| row.cells.join("  ")));
    let text = if lines.is_empty() { "No session is live.".into() } else { lines.join("\n") };
    for (label, word) in [("+ New task", "start"), ("+ New task, worktree", "worktree")] {
        let actions = vec![Action { label: "Start".into(), command: format!("/overview {word}") }];
        rows.push(Row { cells: [label, "", "", "", "", ""].map(Into::into).into(), actions });
    }
    let table = View::Table { columns: COLUMNS.map(Into::into).into(), rows };
    Ok(CommandOutcome {
        facts: json!({ "refresh": "/overview" }),
        ..CommandOutcome::new(text, vec![table])
    })
}

/// The user stays where they are, and the session lasts as long as its work.
async fn start(
    workspace: &dyn WorkspaceHandle,
    present: &dyn SessionHandle,
    checkout: Checkout,
    task: &str,
) -> Result<(), Error> {
    let task = match task.trim() {
        "" => {
            let form = Form::new("What is the task?", "")
                .field("", FieldKind::Text { initial: String::new() });
            let Some([task]) = Forms::InSession(present).ask(form).await? else { return Ok(()) };
            task
        }
        task => task.into(),
    };
    let project = sessions::place_of(workspace, present).await.map(|(project, _)| project);
    // Full Access was given for one session alone.
    let mode = present.status().await?.mode.min(Mode::ProjectWrite);
    let session = workspace.open(SessionChoice::NewIn { project, checkout }).await?;
    let started = async {
        session.command(Command::SetMode(mode)).await?;
        session.submit(&new_id(), (&task).into(), Delivery::Start).await
    };
    let started = started.await;
    workspace.release(&*session).await?;
    started.map(drop)
}

fn row(live: &LiveSession, present: &str) -> Row {
    let LiveSession { info, depth, lines_added, lines_removed, .. } = live;
    let title = one_line(info.title.as_deref().unwrap_or(info.short_id()), MAX_TITLE_CHARS);
    let indent = if *depth > 0 { "  ".repeat(depth - 1) + "↳ " } else { String::new() };
    let (state, label) = match info.state {
        LiveState::Waiting => ("needs you", "Answer"),
        LiveState::Running => ("running", "Open"),
        _ if live.has_failed => ("✗ failed", "Open"),
        LiveState::Idle => ("idle", "Open"),
        LiveState::Closed => ("done", "Open"),
    };
    let folder = info.project.as_deref().and_then(|it| Path::new(it).file_name()?.to_str());
    let place = Vec::from_iter(folder.into_iter().chain(live.branch.as_deref())).join(":");
    let lines =
        (lines_added + lines_removed > 0).then(|| format!("+{lines_added} -{lines_removed}"));
    let question = live.questions.first().and_then(|question| match question {
        RunEvent::FormRequested { form } => Some(form.title.clone()),
        _ => None,
    });
    let mark = if info.id == present { "● " } else { "" };
    let cells = [
        format!("{indent}{mark}{title}"),
        state.into(),
        one_line(&question.or(live.step.clone()).unwrap_or_default(), MAX_STEP_CHARS),
        lines.unwrap_or_default(),
        info.usage.brief().unwrap_or_default(),
        place,
    ];
    let action = Action { label: label.into(), command: format!("/resume {}", info.id) };
    Row { cells: cells.into(), actions: vec![action] }
}
