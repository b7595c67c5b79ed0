//! `session.*`.

use std::sync::Arc;

use clat_protocol::{Checkout, Command, RunEvent, SessionChoice, Switch};
use serde::Deserialize;
use serde_json::json;

use super::{Call, Outcome, active_run};
use crate::fault::{Code, Fault};

pub(super) async fn list(call: &Call) -> Outcome {
    let query = call.get::<Option<String>>("query")?.filter(|query| !query.trim().is_empty());
    Ok(json!({ "sessions": call.workspace().sessions_in(&call.project().await?, query).await? }))
}

pub(super) async fn overview(call: &Call) -> Outcome {
    Ok(json!({ "sessions": call.workspace().overview().await? }))
}

pub(super) async fn delete(call: &Call) -> Outcome {
    call.workspace().delete(&named_id(call)?).await?;
    call.server.announce("sessions");
    Ok(json!({}))
}

pub(super) async fn info(call: &Call) -> Outcome {
    let status = call.status().await?;
    Ok(json!({
        "session_id": status.session.id,
        "title": status.session.title,
        "last_seq": status.next_seq.checked_sub(1),
        "active_run": active_run(&status),
    }))
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "give true, or a worktree's name")]
enum Worktree {
    IsWanted(bool),
    Named(String),
}

pub(super) async fn new(call: &Call) -> Outcome {
    let checkout = match call.get("worktree")? {
        None | Some(Worktree::IsWanted(false)) => Checkout::Main,
        Some(Worktree::IsWanted(true)) => Checkout::Worktree(None),
        Some(Worktree::Named(name)) => Checkout::Worktree(Some(name)),
    };
    let to = SessionChoice::NewIn { project: Some(call.project().await?), checkout };
    let switch = Switch { to, mode: None };
    let session = match call.get::<Option<bool>>("select")? {
        Some(false) => Arc::clone(&call.server.sessions.open(switch).await?.session),
        _ => call.server.client.switch(switch).await?,
    };
    Ok(json!({ "session_id": session.id() }))
}

pub(super) async fn switch(call: &Call) -> Outcome {
    let switch = Switch { to: SessionChoice::Id(named_id(call)?), mode: None };
    Ok(json!({ "session_id": call.server.client.switch(switch).await?.id() }))
}

/// The copy is not opened.
pub(super) async fn fork(call: &Call) -> Outcome {
    let id = call.workspace().fork(&named_id(call)?, call.get("turn")?).await?;
    call.server.announce("sessions");
    Ok(json!({ "id": id }))
}

pub(super) async fn rename(call: &Call) -> Outcome {
    let (id, rename) = (named_id(call)?, Command::Rename(call.get("title")?));
    if id == call.session().id() {
        call.session().command(rename).await?;
    } else {
        call.server.sessions.find(Some(&id)).await?.session.command(rename).await?;
    }
    call.server.announce("sessions");
    Ok(json!({}))
}

pub(super) async fn history(call: &Call) -> Outcome {
    let messages = call.get::<Option<usize>>("max_messages")?.unwrap_or(50);
    if !(1..=200).contains(&messages) {
        return Err(Code::BadRequest.because("`max_messages` is from 1 to 200"));
    }
    let id = given_id(call)?.unwrap_or_else(|| call.session().id().into());
    Ok(json!(call.workspace().history_of(&id, call.get("before_seq")?, messages).await?))
}

pub(super) async fn changes(call: &Call) -> Outcome {
    Ok(json!({ "files": call.session().changed_files().await? }))
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Start,
    Cancel,
}

pub(super) async fn compact(call: &Call) -> Outcome {
    match call.get::<Option<Action>>("action")? {
        Some(Action::Cancel) => cancel_compaction(call).await,
        _ => start_compaction(call).await,
    }
}

/// It returns once the compaction has begun. Events say how it ends.
async fn start_compaction(call: &Call) -> Outcome {
    let line = format!("/compact {}", call.get::<Option<String>>("focus")?.unwrap_or_default());
    let (_, mut events) = call.session().attach(0).await?;
    let target = Arc::clone(&call.target);
    let mut work =
        tokio::spawn(async move { target.session.command(Command::Line((&line).into())).await });
    let begun = async {
        while let Some(event) = events.next().await {
            if matches!(event, RunEvent::CompactionStarted { .. }) {
                break;
            }
        }
    };
    tokio::select! {
        biased;
        Ok(Err(refusal)) = &mut work => Err(refusal.into()),
        () = begun => Ok(json!({ "status": "started" })),
    }
}

async fn cancel_compaction(call: &Call) -> Outcome {
    let activity = call.status().await?.activity;
    if !activity.is_compacting || activity.run.is_some() {
        return Ok(json!({ "status": "idle" }));
    }
    call.session().cancel().await?;
    Ok(json!({ "status": "cancelling" }))
}

/// The session that `id`, or else `session_id`, names.
fn given_id(call: &Call) -> Result<Option<String>, Fault> {
    Ok(call.get::<Option<String>>("id")?.or(call.get("session_id")?))
}

/// The same, where one of them has to.
fn named_id(call: &Call) -> Result<String, Fault> {
    given_id(call)?.ok_or_else(|| Code::BadRequest.because("`id` is missing"))
}
