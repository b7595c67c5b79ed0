//! `/perm`.

use clat_protocol::{Action, Command, CommandOutcome, Error, Form, Mode, Row, SessionHandle, View};

use crate::forms::Forms;

pub(crate) async fn command(
    session: &dyn SessionHandle,
    tag: &str,
) -> Result<CommandOutcome, Error> {
    let status = session.status().await?;
    if tag.is_empty() && status.ignores_mode {
        return Ok(String::from("No mode was given here, so every edit and command asks.").into());
    } else if tag.is_empty() {
        return Ok(picker(status.mode));
    }
    // A key does that, and no slip of a finger may lead to Full Access.
    let mode = match (tag, status.mode) {
        ("next", Mode::ProjectWrite) => Mode::ReadOnly,
        ("next", _) => Mode::ProjectWrite,
        _ => tag.parse().map_err(Error::invalid)?,
    };
    if mode == Mode::FullAccess && status.mode != mode {
        let text = "Commands will run with no sandbox and all your rights, and neither an \
                    edit nor reading a secret file will ask. It lasts for this session.";
        let form = Form::new("Turn on Full Access?", text);
        if !Forms::InSession(session).confirm(form, "Yes, turn it on").await? {
            return Ok(format!("The mode stays {}.", status.mode).into());
        }
    }
    let outcome = session.command(Command::SetMode(mode)).await?;
    Ok(CommandOutcome { text: format!("The mode is {mode}."), ..outcome })
}

fn picker(present: Mode) -> CommandOutcome {
    let row = |mode: Mode| Row {
        cells: vec![
            if mode == present { "●" } else { " " }.into(),
            mode.to_string(),
            mode.meaning().into(),
        ],
        actions: vec![Action { label: "Use".into(), command: format!("/perm {}", mode.tag()) }],
    };
    let columns = ["", "Mode", ""].map(Into::into).into();
    let text =
        format!("The mode is {present}. The modes are {}.", Mode::ALL.map(Mode::tag).join(", "));
    CommandOutcome::new(text, vec![View::Table { columns, rows: Mode::ALL.map(row).into() }])
}
