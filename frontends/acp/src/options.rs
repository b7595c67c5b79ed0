//! The pickers that an editor shows for a session: its mode, its model and how hard that thinks.

use agent_client_protocol::Error;
use clat_commands::{Client, model_choices};
use clat_protocol::{Command, Mode, Reasoning, Status};
use serde_json::{Value, json};

use crate::mistake;

/// No profile can have this name. It stands for a model that the environment or a flag has given.
const UNSAVED: &str = "(unsaved)";

/// An editor that shows these leaves the session's `modes` aside, so the mode is among them.
pub(crate) fn list(client: &Client, status: &Status) -> Value {
    let select = |id: &str, name: &str, present: Value, options: Value| json!({ "id": id, "category": id, "name": name, "type": "select", "currentValue": present, "options": options });
    let modes = Mode::ALL
        .map(|it| json!({ "value": it, "name": it.to_string(), "description": it.meaning() }));
    let mut options = vec![select("mode", "Mode", json!(status.mode), json!(modes))];

    let saved = client.profiles().and_then(|book| model_choices(book).ok()).unwrap_or_default();
    let present = status.profile.as_deref().filter(|name| saved.iter().any(|it| it.name == *name));
    let mut models = Vec::from_iter(
        saved
            .iter()
            .map(|it| json!({ "value": it.name, "name": it.name, "description": it.model })),
    );
    if present.is_none() {
        let name = Some(&*status.model.model).filter(|it| !it.is_empty()).unwrap_or("No model");
        models.insert(0, json!({ "value": UNSAVED, "name": name }));
    }
    options.push(select("model", "Model", json!(present.unwrap_or(UNSAVED)), json!(models)));

    if let Some(level) = status.model.reasoning {
        let levels = Reasoning::ALL.map(|level| json!({ "value": level, "name": level }));
        options.push(select("thought_level", "Reasoning", json!(level.to_string()), json!(levels)));
    }
    options.into()
}

pub(crate) async fn set(client: &Client, id: &str, value: &str) -> Result<(), Error> {
    let command = match id {
        "model" if value == UNSAVED => return Ok(()),
        "model" => Command::UseProfile(value.into()),
        "mode" => Command::SetMode(value.parse().map_err(mistake)?),
        "thought_level" => Command::SetReasoning(value.parse().map_err(mistake)?),
        _ => return Err(mistake(format!("there is no option {id}"))),
    };
    client.session().command(command).await.map(drop).map_err(mistake)
}
