//! `model.*`. A key can be set here, and never read.

use clat_profiles::presets;
use clat_protocol::{Command, Profile};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Outcome};
use crate::fault::Code;

/// Each field that can be overridden, with its name in a profile.
const FIELDS: [(&str, &str); 5] = [
    ("output_limit", "max_output_tokens"),
    ("max_context_tokens", "context_tokens"),
    ("temperature", "temperature"),
    ("parallel_tool_calls", "parallel_tool_calls"),
    ("thinking_level", "reasoning"),
];

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Inherit,
    Set,
    Clear,
}

pub(super) async fn settings(call: &Call) -> Outcome {
    let status = call.status().await?;
    let overrides: Value = FIELDS
        .into_iter()
        .map(|(field, own)| (field, described(status.overrides.get(own))))
        .collect();
    Ok(json!({
        "model": status.model,
        "in_use": status.profile,
        "overrides": overrides,
        "profiles": call.server.profiles.list()?,
        "presets": presets(),
    }))
}

pub(super) async fn set_override(call: &Call) -> Outcome {
    let field: String = call.get("field")?;
    let unknown = || {
        Code::BadRequest
            .because(format!("`field` is one of {}", FIELDS.map(|(name, _)| name).join(", ")))
    };
    let (_, own) = FIELDS.into_iter().find(|(name, _)| *name == field).ok_or_else(unknown)?;
    let value = match (call.get("state")?, call.get::<Option<Value>>("value")?) {
        (State::Inherit, None) => None,
        (State::Clear, None) => Some(Value::Null),
        (State::Set, Some(value)) => Some(value),
        _ => {
            return Err(
                Code::BadRequest.because("`value` goes with the state `set`, and with no other")
            );
        }
    };
    call.session()
        .command(Command::OverrideModel { field: own.into(), value: value.clone() })
        .await?;
    call.server.announce("models");
    Ok(json!({ "field": field, "override": described(value.as_ref()) }))
}

pub(super) async fn cycle_thinking(call: &Call) -> Outcome {
    call.server.client.run_in(call.session(), "/reasoning next").await?;
    Ok(json!({ "thinking_level": call.status().await?.model.reasoning }))
}

/// It uses the profile that is named after the preset, which is made if need be.
pub(super) async fn select_preset(call: &Call) -> Outcome {
    let (id, book): (String, _) = (call.get("id")?, &call.server.profiles);
    let held = book.get(&id).unwrap_or(Profile { preset: Some(id.clone()), ..Profile::default() });
    let profile =
        call.get::<Option<String>>("model")?.map_or(held.clone(), |model| held.with_model(&model));
    book.save(&id, &profile, call.get::<Option<String>>("key")?.as_deref())?;
    use_profile(call, &id).await
}

pub(super) async fn get(call: &Call) -> Outcome {
    let (name, book): (String, _) = (call.get("name")?, &call.server.profiles);
    book.get(&name)?;
    Ok(json!(book.list()?.into_iter().find(|profile| profile.name == name)))
}

/// The fields that are given replace the saved ones, so that what `get` has masked need not be sent back.
pub(super) async fn save(call: &Call) -> Outcome {
    let (name, book): (String, _) = (call.get("name")?, &call.server.profiles);
    let mut profile = call.get::<Profile>("profile")?.or(book.get(&name).unwrap_or_default());
    for (field, value) in call.parameters["profile"].as_object().into_iter().flatten() {
        if !Profile::FIELDS.contains(&field.as_str()) || (value.is_null() && !profile.unset(field))
        {
            return Err(Code::BadRequest.because(format!("a profile has no field {field:?}")));
        }
    }
    book.save(&name, &profile, call.get::<Option<String>>("key")?.as_deref())?;
    follow(call, &name, &name).await?;
    get(call).await
}

pub(super) async fn rename(call: &Call) -> Outcome {
    let (name, to): (String, String) = (call.get("name")?, call.get("to")?);
    call.server.profiles.rename(&name, &to)?;
    follow(call, &name, &to).await
}

/// If the model is made from the profile that was called `name`, makes it anew.
async fn follow(call: &Call, name: &str, new_name: &str) -> Outcome {
    let reloaded = match call.status().await?.profile {
        Some(in_use) if in_use == name => {
            call.session().command(Command::ReloadProfile(new_name.into())).await.map(drop)
        }
        _ => Ok(()),
    };
    call.server.announce("models");
    if let Err(error) = reloaded {
        tracing::info!(%error, "the model stays as it was, since its saved profile cannot be used");
    }
    Ok(json!({}))
}

pub(super) async fn activate(call: &Call) -> Outcome {
    use_profile(call, &call.get::<String>("name")?).await
}

pub(super) async fn delete(call: &Call) -> Outcome {
    call.server.profiles.remove(&call.get::<String>("name")?)?;
    call.server.announce("models");
    Ok(json!({}))
}

async fn use_profile(call: &Call, name: &str) -> Outcome {
    call.session().command(Command::UseProfile(name.into())).await?;
    call.server.announce("models");
    Ok(json!({ "model": call.status().await?.model }))
}

fn described(value: Option<&Value>) -> Value {
    match value {
        None => json!({ "state": "inherit" }),
        Some(Value::Null) => json!({ "state": "clear" }),
        Some(value) => json!({ "state": "set", "value": value }),
    }
}
