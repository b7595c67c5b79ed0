//! `/model` and `/reasoning`.

use clat_profiles::ModelBook;
use clat_protocol::{
    Action, Command, CommandOutcome, Error, Form, ModelInfo, ProfileInfo, Reasoning, Row,
    SessionHandle, View,
};

use crate::forms::Forms;
use crate::model_setup::{Chosen, ModelSetup};

/// `/model`, `/model NAME`, or one of `add`, `use NAME`, `edit NAME` and `remove NAME`.
pub(crate) async fn command(
    session: &dyn SessionHandle,
    book: &ModelBook,
    arguments: &str,
) -> Result<CommandOutcome, Error> {
    let forms = Forms::InSession(session);
    let chosen = match arguments.split_whitespace().collect::<Vec<_>>()[..] {
        [] => {
            let status = session.status().await?;
            let changed = Vec::from_iter(status.overrides.into_keys());
            return Ok(model_picker(
                &status.model,
                status.profile.as_deref(),
                &changed,
                &book.list()?,
            ));
        }
        ["add"] => ModelSetup::new(book, forms).add().await?,
        ["edit", name] => return edit(session, book, name).await,
        ["remove", name] => return remove(forms, book, name).await,
        ["use", name] => Some(Chosen::named(name)),
        _ => Some(Chosen::named(arguments)),
    };
    let Some(Chosen { name, report }) = chosen else { return Ok(CommandOutcome::default()) };
    let used = session.command(Command::UseProfile(name)).await?;
    Ok(report.into_iter().chain([used.text]).collect::<Vec<_>>().join("\n").into())
}

/// A saved profile that can be used.
pub struct ModelChoice {
    pub name: String,
    pub model: String,
}

pub fn model_choices(book: &ModelBook) -> Result<Vec<ModelChoice>, Error> {
    let usable = book.list()?.into_iter().filter(|info| info.problem.is_none());
    let choice = |info: ProfileInfo| ModelChoice {
        name: info.name,
        model: info.profile.model.unwrap_or_default(),
    };
    Ok(usable.map(choice).collect())
}

/// The model changes only if that profile is in use.
async fn edit(
    session: &dyn SessionHandle,
    book: &ModelBook,
    name: &str,
) -> Result<CommandOutcome, Error> {
    let changed = ModelSetup::new(book, Forms::InSession(session)).change(name).await?;
    let Some(Chosen { name, report }) = changed else { return Ok(CommandOutcome::default()) };
    let done = if session.status().await?.profile.as_ref() == Some(&name) {
        session.command(Command::ReloadProfile(name.clone())).await?;
        format!("Saved {name}, which is in use.")
    } else {
        format!("Saved {name}. /model {name} switches to it.")
    };
    Ok(Vec::from_iter(report.into_iter().chain([done])).join("\n").into())
}

/// The level `next` goes round them all.
pub(crate) async fn reasoning_command(
    session: &dyn SessionHandle,
    level: &str,
) -> Result<CommandOutcome, Error> {
    let present = session.status().await?.model.reasoning;
    let unknown = |_| Error::invalid("the levels are low, medium, high and max");
    let level = match level {
        "" => return Ok(reasoning_picker(present)),
        "next" => {
            Reasoning::ALL[present.map_or(0, |level| (level as usize + 1) % Reasoning::ALL.len())]
        }
        name => name.parse().map_err(unknown)?,
    };
    session.command(Command::SetReasoning(level)).await?;
    Ok(format!("Reasoning is {level}.").into())
}

async fn remove(forms: Forms<'_>, book: &ModelBook, name: &str) -> Result<CommandOutcome, Error> {
    let form = Form::new(format!("Remove the profile {name} and its key?"), "");
    if !forms.confirm(form, "Yes, remove it").await? {
        return Ok(CommandOutcome::default());
    }
    book.remove(name)?;
    Ok(format!("Removed {name}.").into())
}

/// `changed` are the fields in which the present model differs from its profile.
fn model_picker(
    present: &ModelInfo,
    in_use: Option<&str>,
    changed: &[String],
    profiles: &[ProfileInfo],
) -> CommandOutcome {
    let row = |ProfileInfo { name, profile, problem, .. }: &ProfileInfo| {
        let model = problem.clone().or(profile.model.clone()).unwrap_or_default();
        let (mark, model) = match changed {
            _ if in_use != Some(name) => (" ", model),
            [] => ("●", model),
            _ => ("○", format!("{model}, now with other {}", changed.join(" and "))),
        };
        let action = |label: &str| Action {
            label: label.into(),
            command: format!("/model {} {name}", label.to_lowercase()),
        };
        Row {
            cells: vec![mark.into(), name.clone(), model],
            actions: ["Use", "Edit", "Remove"].map(action).into(),
        }
    };
    let mut rows: Vec<_> = profiles.iter().map(row).collect();
    let heading = format!("The model is {} ({}).", present.model, present.provider);
    let text = match rows.is_empty() {
        true => format!("{heading} Add others with `clat model add`."),
        false => rows.iter().fold(heading, |text, row| format!("{text}\n{}", row.cells.join("  "))),
    };
    rows.push(Row {
        cells: [" ", "Add a model…", ""].map(Into::into).into(),
        actions: vec![Action { label: "Add".into(), command: "/model add".into() }],
    });
    let columns = ["", "Profile", "Model"].map(Into::into).into();
    CommandOutcome::new(text, vec![View::Table { columns, rows }])
}

fn reasoning_picker(present: Option<Reasoning>) -> CommandOutcome {
    let row = |level: Reasoning| Row {
        cells: vec![if present == Some(level) { "●" } else { " " }.into(), level.to_string()],
        actions: vec![Action { label: "Use".into(), command: format!("/reasoning {level}") }],
    };
    let text = present
        .map_or("No reasoning level is set.".into(), |level| format!("Reasoning is {level}."));
    let columns = ["", "Reasoning"].map(Into::into).into();
    CommandOutcome::new(text, vec![View::Table { columns, rows: Reasoning::ALL.map(row).into() }])
}
