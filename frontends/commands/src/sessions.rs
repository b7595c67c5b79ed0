//! `/new`, `/resume` and `/rename`.

use clat_protocol::{
    Action, Checkout, Command, CommandOutcome, Error, ErrorKind, FieldKind, Form, Row,
    SessionChoice, SessionHandle, SessionInfo, View, WorkspaceHandle,
};

use crate::forms::Forms;

/// A new session in the project and the checkout of this one.
pub(crate) async fn beside(
    workspace: &dyn WorkspaceHandle,
    session: &dyn SessionHandle,
) -> SessionChoice {
    match place_of(workspace, session).await {
        Some((project, worktree)) if project != workspace.project() || worktree.is_some() => {
            let checkout = worktree.map_or(Checkout::Main, |name| Checkout::Worktree(Some(name)));
            SessionChoice::NewIn { project: Some(project), checkout }
        }
        _ => SessionChoice::New,
    }
}

/// Its project and its worktree. None if the workspace opens no sessions there.
pub(crate) async fn place_of(
    workspace: &dyn WorkspaceHandle,
    session: &dyn SessionHandle,
) -> Option<(String, Option<String>)> {
    let SessionInfo { project, worktree, .. } = session.status().await.ok()?.session;
    let project = project?;
    workspace.projects().await.ok()?.contains(&project).then_some((project, worktree))
}

pub(crate) async fn picker(
    workspace: &dyn WorkspaceHandle,
    selected: &dyn SessionHandle,
) -> Result<CommandOutcome, Error> {
    let place = place_of(workspace, selected).await;
    let project = place.as_ref().map_or(workspace.project(), |(project, _)| project);
    let now = clat_storage::now_ms();
    let row = |info: &SessionInfo| {
        let mut title = info.problem.clone().or(info.title.clone()).unwrap_or_default();
        if info.forked_from.is_some() {
            let latest = info.last_prompt.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            title = format!("{title} (fork{latest})");
        }
        if info.parent.is_some() {
            title = format!("↳ {title}");
        }
        if let Some(name) = &info.worktree {
            title = format!("{title} (worktree {name})");
        }
        if info.id == selected.id() {
            title = format!("● {title}");
        }
        if let Some(folder) = info.project.as_ref().filter(|it| *it != project) {
            title = format!("{title} (in {folder})");
        }
        let used = info.state_or_age(now);
        Row {
            cells: vec![info.short_id().into(), used, info.turns.to_string(), title],
            actions: vec![Action {
                label: "Resume".into(),
                command: format!("/resume {}", info.id),
            }],
        }
    };
    let rows: Vec<Row> = workspace.sessions_in(project, None).await?.iter().map(row).collect();
    if rows.is_empty() {
        return Ok(String::from("This project has no sessions yet.").into());
    }
    let text = rows.iter().map(|row| row.cells.join("  ")).collect::<Vec<_>>().join("\n");
    let columns = ["Session", "Used", "Turns", "Title"].map(Into::into).into();
    Ok(CommandOutcome::new(text, vec![View::Table { columns, rows }]))
}

pub(crate) async fn rename(
    session: &dyn SessionHandle,
    given: &str,
) -> Result<CommandOutcome, Error> {
    let title = if given.is_empty() { ask_for_title(session).await? } else { Some(given.into()) };
    let Some(title) = title else { return Ok(CommandOutcome::default()) };
    let outcome = session.command(Command::Rename(title)).await?;
    if !outcome.text.is_empty() {
        return Ok(outcome);
    }
    let info = session.status().await?.session;
    let when = if info.turns > 0 { "" } else { ", from its first prompt on" };
    let text = format!("Named the session “{}”{when}.", info.title.unwrap_or_default());
    Ok(CommandOutcome { text, ..outcome })
}

/// None if the user declines. Where nobody can be asked it is empty, which the session refuses.
async fn ask_for_title(session: &dyn SessionHandle) -> Result<Option<String>, Error> {
    let initial = session.status().await?.session.title.unwrap_or_default();
    let form = Form::new("Name this session", "").field("", FieldKind::Text { initial });
    match Forms::InSession(session).ask(form).await {
        Err(error) if error.kind == ErrorKind::Unattended => Ok(Some(String::new())),
        answer => Ok(answer?.map(|[title]| title)),
    }
}
