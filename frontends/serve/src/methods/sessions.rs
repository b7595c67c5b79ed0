//! `session.*`.

use std::sync::Arc;

use clat_app::SessionChoice;
use serde::Deserialize;
use serde_json::json;

use super::{Call, Outcome};
use crate::fault::Code;

pub(super) async fn list(call: &Call) -> Outcome {
    let query: Option<String> = call.get("query")?;
    let sessions = match query.filter(|query| !query.trim().is_empty()) {
        Some(query) => call.project().search_sessions(query).await?,
        None => call.project().sessions().await?,
    };
    Ok(json!({ "sessions": sessions }))
}

pub(super) async fn info(call: &Call) -> Outcome {
    let (session, last_seq) =
        (call.project().session_info(), call.project().entries().checked_sub(1));
    Ok(
        json!({ "session_id": session.id, "title": session.title, "last_seq": last_seq, "active_run": call.server.hub.active_run() }),
    )
}

pub(super) async fn new(call: &Call) -> Outcome {
    open(call, SessionChoice::New).await
}

pub(super) async fn switch(call: &Call) -> Outcome {
    open(call, SessionChoice::Id(call.get("id")?)).await
}

/// The copy is not opened.
pub(super) async fn fork(call: &Call) -> Outcome {
    let id = call.project().fork_session(call.get("id")?, call.get("turn")?).await?;
    call.server.hub.announce("sessions", json!({}));
    Ok(json!({ "id": id }))
}

pub(super) async fn rename(call: &Call) -> Outcome {
    if call.get::<String>("id")? != call.project().session_id() {
        return Err(
            Code::BadRequest.because("only the open session can be renamed; switch to it first")
        );
    }
    call.project().rename_session(&call.get::<String>("title")?).await?;
    Ok(json!({}))
}

pub(super) async fn history(call: &Call) -> Outcome {
    match call.get::<Option<usize>>("max_messages")?.unwrap_or(50) {
        messages @ 1..=200 => {
            let id = call.get::<Option<String>>("id")?.unwrap_or(call.project().session_id());
            Ok(json!(call.project().history_of(id, call.get("before_seq")?, messages).await?))
        }
        _ => Err(Code::BadRequest.because("`max_messages` is from 1 to 200")),
    }
}

pub(super) async fn changes(call: &Call) -> Outcome {
    Ok(json!({ "files": call.project().changed_files() }))
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Start,
    Cancel,
}

/// It returns once the compaction has begun. Events say how it ends.
pub(super) async fn compact(call: &Call) -> Outcome {
    let (hub, project) = (&call.server.hub, Arc::clone(&call.server.project));
    let status = match call.get::<Option<Action>>("action")?.unwrap_or(Action::Start) {
        Action::Cancel if hub.is_compacting() && hub.active_run().is_null() => {
            project.cancel();
            "cancelling"
        }
        Action::Cancel => "idle",
        Action::Start => {
            let (mut events, focus) =
                (project.subscribe(), call.get::<Option<String>>("focus")?.unwrap_or_default());
            let mut work = tokio::spawn(async move { project.compact(&focus).await });
            let begun = async {
                while events.next().await.is_some_and(|event| {
                    !matches!(event, clat_protocol::RunEvent::CompactionStarted { .. })
                }) {}
            };
            tokio::select! {
                biased;
                Ok(Err(refusal)) = &mut work => return Err(refusal.into()),
                () = begun => "started",
            }
        }
    };
    Ok(json!({ "status": status }))
}

async fn open(call: &Call, choice: SessionChoice) -> Outcome {
    call.project().switch_session(choice).await?;
    call.project().announce_notices();
    Ok(json!({}))
}
