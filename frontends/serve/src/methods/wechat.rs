//! `wechat.*`: the binding, and who may write.

use qrcode::QrCode;
use qrcode::render::svg;
use serde_json::json;

use super::{Call, Outcome};
use crate::fault::Code;

pub(super) async fn status(call: &Call) -> Outcome {
    let mut status = json!(call.server.remote.status().await?);
    status["serving"] = call.server.remote.is_receiving().into();
    Ok(status)
}

pub(super) async fn start(call: &Call) -> Outcome {
    let replace = call.get::<Option<bool>>("replace")?.unwrap_or(false);
    let code = QrCode::new(call.server.remote.begin_binding(replace).await?);
    let code =
        code.map_err(|error| Code::Internal.because(format!("cannot draw the code: {error}")))?;
    Ok(json!({ "qr_svg": code.render::<svg::Color>().build() }))
}

pub(super) async fn poll(call: &Call) -> Outcome {
    let digits: Option<String> = call.get("verify_code")?;
    Ok(json!({ "state": call.server.remote.poll_binding(digits.as_deref()).await? }))
}

pub(super) async fn unbind(call: &Call) -> Outcome {
    if call.parameters["confirm"] != "unbind-wechat" {
        return Err(Code::BadRequest.because(r#"unbinding takes `confirm`: "unbind-wechat""#));
    }
    call.server.remote.unbind().await?;
    Ok(json!({}))
}

pub(super) async fn pair(call: &Call) -> Outcome {
    Ok(json!(call.server.remote.create_pairing().await?))
}

pub(super) async fn allow(call: &Call) -> Outcome {
    call.server.remote.set_allowed(call.get("user_id")?, call.get("allowed")?).await?;
    Ok(json!({}))
}

pub(super) async fn remove(call: &Call) -> Outcome {
    call.server.remote.remove_user(call.get("user_id")?).await?;
    Ok(json!({}))
}
