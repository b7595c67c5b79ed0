//! What the workbench shows around the conversation.

use clat_protocol::Rule;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, NAMES, Outcome, active_run};
use crate::fault::Code;
use crate::markup;

pub(super) async fn info(call: &Call) -> Outcome {
    let status = call.status().await?;
    Ok(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "project": status.session.project.as_deref().unwrap_or(call.workspace().project()),
        "session": status.session,
        "selection_generation": call.generation(),
        "model": Some(&status.model).filter(|model| !model.model.is_empty()),
        "permission": { "mode": status.mode, "label": status.mode.to_string(), "sandbox": status.sandbox },
        "context": status.context,
        "mcp": status.servers,
        "mcp_problem": status.servers_problem,
        "active_run": active_run(&status),
        "active_compaction": status.activity.is_compacting,
        "standing_views": status.standing_views,
        "status_items": ([&status.jobs[..], &status.items].concat()),
        "job_count": status.jobs.len(),
        "commands": status.commands,
        "methods": NAMES,
        "capabilities": { "images": status.model.images != Some(false) },
    }))
}

pub(super) async fn paths(call: &Call) -> Outcome {
    Ok(json!({ "paths": call.session().paths().await? }))
}

pub(super) async fn projects(call: &Call) -> Outcome {
    Ok(json!({ "projects": call.workspace().projects().await? }))
}

pub(super) async fn plugins(call: &Call) -> Outcome {
    call.server.catalogue.plugins().await.map_err(|problem| Code::Internal.because(problem))
}

pub(super) async fn markets(call: &Call) -> Outcome {
    call.server.catalogue.markets().await.map_err(|problem| Code::Internal.because(problem))
}

/// A rule is its own id, so one that has been edited meanwhile is not removed.
pub(super) async fn rules(call: &Call) -> Outcome {
    let row = |rule: &Rule| {
        let place = if rule.project == "*" { "every project" } else { &rule.project };
        json!({ "id": json!(rule).to_string(), "text": format!("{rule}, in {place}") })
    };
    Ok(json!({ "rules": Value::from_iter(call.server.catalogue.rules()?.iter().map(row)) }))
}

pub(super) async fn remove_rule(call: &Call) -> Outcome {
    let (id, catalogue): (String, _) = (call.get("id")?, &call.server.catalogue);
    let wanted = serde_json::from_str::<Rule>(&id).ok();
    let rule = catalogue.rules()?.into_iter().find(|rule| Some(rule) == wanted.as_ref());
    catalogue.remove_rule(&rule.ok_or_else(|| Code::NotFound.because("there is no such rule"))?)?;
    Ok(json!({}))
}

#[derive(Deserialize)]
struct Item {
    text: String,
    /// With one, the text is code.
    language: Option<String>,
    #[serde(default)]
    growing: bool,
}

pub(super) async fn render(call: &Call) -> Outcome {
    let items: Vec<Item> = call.get("items")?;
    let render = |Item { text, language, growing }| match language {
        Some(language) => json!({ "nodes": [markup::code(&language, &text)] }),
        None => markup::markdown(&text, growing),
    };
    let rendered =
        tokio::task::spawn_blocking(move || items.into_iter().map(render).collect::<Value>()).await;
    Ok(Value::from_iter([(
        "items",
        rendered.map_err(|error| Code::Internal.because(error.to_string()))?,
    )]))
}
