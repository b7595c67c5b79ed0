//! What the user sends: messages, their images and commands.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use clat_commands::ReturnedImages;
use clat_protocol::{Delivery, ErrorKind, ImageDraft, Prompt, new_id};
use serde_json::json;

use super::{Call, Outcome};
use crate::fault::{Code, Fault};
use crate::sessions::Target;

const MAX_ID_BYTES: usize = 256;

pub(super) async fn send(call: &Call) -> Outcome {
    submit(call, Delivery::Start).await
}

pub(super) async fn steer(call: &Call) -> Outcome {
    submit(call, Delivery::Steer).await
}

pub(super) async fn send_or_steer(call: &Call) -> Outcome {
    submit(call, Delivery::Any).await
}

pub(super) async fn withdraw(call: &Call) -> Outcome {
    let message = call.session().withdraw(&call.get::<String>("id")?).await?;
    let mut result = json!({ "message": message });
    if let Some(message) = message.filter(|message| !message.images.is_empty()) {
        // The scope that they came in may have expired, or ended with an earlier server.
        result["draft_scope_id"] = scope_of(call, &call.target, message.id, &message.images).into();
    }
    Ok(result)
}

/// Opens a scope that has these drafts as its uploads, and returns its id.
fn scope_of(call: &Call, target: &Target, client_id: String, images: &[ImageDraft]) -> String {
    let (id, _) = call.server.drafts.open(client_id, target);
    for image in images {
        call.server.drafts.add(&id, &image.id);
    }
    id
}

pub(super) async fn cancel(call: &Call) -> Outcome {
    call.session().cancel().await?;
    Ok(json!({}))
}

/// A command such as `/new` moves the selection only if the call has named no session.
pub(super) async fn command(call: &Call) -> Outcome {
    let (mut line, server) = (prompt_in(call, "command")?, &call.server);
    let defers_sequel = call.get::<Option<bool>>("defer_sequel")? == Some(true);
    let (mut named, mut session_id) = (Arc::clone(&call.target), None);
    loop {
        let outcome = match call.target.generation {
            Some(_) => server.client.run(line).await,
            None => server.client.run_in(&*named.session, line).await,
        };
        server.announce("status");
        let mut outcome = outcome?;
        if let Some(switch) = outcome.switch.clone() {
            named = match call.target.generation {
                Some(_) => server.sessions.find(None).await?,
                None => {
                    let images = ReturnedImages::take(&*named.session, &outcome).await?;
                    let next = server.sessions.open(switch).await?;
                    outcome.returned_images = images.stage(&*next.session).await;
                    next
                }
            };
            session_id = Some(named.session.id().to_owned());
        }
        let mut result = json!(outcome);
        if let Some(id) = &session_id {
            result["session_id"] = json!(id);
        }
        if !outcome.returned_images.is_empty() {
            result["draft_scope_id"] =
                scope_of(call, &named, new_id(), &outcome.returned_images).into();
        }
        match outcome.sequel {
            Some(sequel) if defers_sequel => {
                result["sequel"] = sequel.into();
                return Ok(result);
            }
            Some(sequel) => line = (&sequel).into(),
            None => return Ok(result),
        }
    }
}

pub(super) async fn open_draft(call: &Call) -> Outcome {
    let client_id = short(call.get("client_draft_id")?)?;
    let (id, expires) = call.server.drafts.open(client_id, &call.target);
    Ok(json!({
        "draft_scope_id": id,
        "selection_generation": call.generation(),
        "target": call.session().id(),
        "expires_at_ms": expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis(),
    }))
}

pub(super) async fn discard_draft(call: &Call) -> Outcome {
    call.session().discard_image(&call.get::<String>("upload_id")?).await;
    Ok(json!({}))
}

async fn submit(call: &Call, delivery: Delivery) -> Outcome {
    let ids = &call.server.message_ids;
    let given = call.get::<Option<String>>("client_message_id")?.map(short).transpose()?;
    let id = ids.make(given.as_deref());
    match call.session().submit(&id, prompt_in(call, "text")?, delivery).await {
        Ok(state) => Ok(json!({ "prompt_rpc_id": id, "receipt": ids.receipt(&id, state) })),
        Err(error) => {
            let ErrorKind::IdReused(state) = error.kind else { return Err(error.into()) };
            let mut fault =
                Code::BadRequest.because("that client_message_id was used for another message");
            fault.receipt = Some(ids.receipt(&id, state));
            Err(fault)
        }
    }
}

/// The text in the parameter `name`, with the call's attachments.
fn prompt_in(call: &Call, name: &str) -> Result<Prompt, Fault> {
    let drafts: Vec<String> = call.get::<Option<_>>("attachments")?.unwrap_or_default();
    if !drafts.is_empty() {
        let scope: String = call.get("draft_scope_id")?;
        call.server.drafts.check(&scope, &drafts, call.session().id())?;
    }
    Ok(Prompt { text: call.get(name)?, drafts })
}

fn short(id: String) -> Result<String, Fault> {
    if id.len() > MAX_ID_BYTES {
        return Err(Code::BadRequest.because(format!("an id is at most {MAX_ID_BYTES} bytes")));
    }
    Ok(id)
}
