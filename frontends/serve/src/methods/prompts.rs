//! What the user sends: messages, their images and commands.

use clat_app::{Error, RunOptions};
use clat_protocol::Prompt;
use serde_json::json;

use super::{Call, Outcome};
use crate::fault::Code;
use crate::receipts::{Receipt, State};

const MAX_ID_BYTES: usize = 256;

pub(super) async fn send(call: &Call) -> Outcome {
    admit(call, async |prompt| {
        call.project().start_run(prompt, RunOptions::default()).await.map(|()| State::Committed)
    })
    .await
}

pub(super) async fn steer(call: &Call) -> Outcome {
    admit(call, async |prompt| call.project().steer(prompt).map(|()| State::Reserved)).await
}

pub(super) async fn cancel(call: &Call) -> Outcome {
    call.project().cancel();
    Ok(json!({}))
}

pub(super) async fn command(call: &Call) -> Outcome {
    let outcome = call.project().run_command(&call.get::<String>("command")?).await;
    call.project().announce_notices();
    call.server.hub.announce("status", json!({}));
    Ok(json!(outcome?))
}

pub(super) async fn open_draft(call: &Call) -> Outcome {
    let id = short(call.get("client_draft_id")?)?;
    Ok(call.server.drafts.open(id, call.server.hub.generation(), &call.project().session_id()))
}

pub(super) async fn discard_draft(call: &Call) -> Outcome {
    call.project().discard_image(&call.get::<String>("upload_id")?);
    Ok(json!({}))
}

async fn admit(call: &Call, deliver: impl AsyncFnOnce(Prompt) -> Result<State, Error>) -> Outcome {
    let (server, id) =
        (&call.server, call.get::<Option<String>>("client_message_id")?.map(short).transpose()?);
    let prompt = Prompt {
        text: call.get("text")?,
        drafts: call.get::<Option<_>>("attachments")?.unwrap_or_default(),
    };
    let answer =
        |receipt: Receipt| json!({ "prompt_rpc_id": receipt.prompt_rpc_id, "receipt": receipt });

    let _alone = server.admission.lock().await;
    if let Some(first) = server.hub.state().receipts.repeat(id.as_deref(), &prompt)? {
        return Ok(answer(first));
    }
    if !prompt.drafts.is_empty() {
        server.drafts.check(
            &call.get::<String>("draft_scope_id")?,
            &prompt.drafts,
            server.hub.generation(),
        )?;
    }
    // The run's first event may come before `deliver` returns.
    let mut receipt = server.hub.state().receipts.reserve(id, &prompt);
    let delivered = deliver(prompt).await;
    receipt.state = delivered.inspect_err(|_| server.hub.state().receipts.withdraw(&receipt))?;
    Ok(answer(receipt))
}

fn short(id: String) -> Result<String, crate::fault::Fault> {
    Some(id)
        .filter(|id| id.len() <= MAX_ID_BYTES)
        .ok_or_else(|| Code::BadRequest.because(format!("an id is at most {MAX_ID_BYTES} bytes")))
}
