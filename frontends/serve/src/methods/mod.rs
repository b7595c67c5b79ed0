//! `POST /api/METHOD`. Each takes a JSON object and gives one.

mod models;
mod prompts;
mod questions;
mod sessions;
mod wechat;
mod workbench;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Server;
use crate::fault::{Code, Fault};

type Outcome = Result<Value, Fault>;

struct Call {
    server: Arc<Server>,
    parameters: Value,
    /// Who is asking, as the transport knows them.
    actor: String,
}

macro_rules! methods {
    ($($name:literal => $function:path,)*) => {
        const NAMES: &[&str] = &[$($name),*];

        async fn dispatch(method: &str, call: &Call) -> Outcome {
            match method {
                $($name => $function(call).await,)*
                _ => Err(Code::BadRequest.because(format!("there is no method {method:?}; workbench.info lists them"))),
            }
        }
    };
}

methods! {
    "approval.respond" => questions::approve,
    "command.run" => prompts::command,
    "draft.discard" => prompts::discard_draft,
    "draft.open" => prompts::open_draft,
    "market.list" => workbench::markets,
    "markup.render" => workbench::render,
    "model.overrides.set" => models::set_override,
    "model.preset.select" => models::select_preset,
    "model.profile.activate" => models::activate,
    "model.profile.delete" => models::delete,
    "model.profile.get" => models::get,
    "model.profile.save" => models::save,
    "model.settings.get" => models::settings,
    "model.thinking.cycle" => models::cycle_thinking,
    "permission.set" => questions::set_mode,
    "plugin.list" => workbench::plugins,
    "project.paths" => workbench::paths,
    "prompt.send" => prompts::send,
    "question.respond" => questions::reply,
    "run.cancel" => prompts::cancel,
    "session.changes" => sessions::changes,
    "session.compact" => sessions::compact,
    "session.fork" => sessions::fork,
    "session.history" => sessions::history,
    "session.info" => sessions::info,
    "session.list" => sessions::list,
    "session.new" => sessions::new,
    "session.rename" => sessions::rename,
    "session.switch" => sessions::switch,
    "steer.send" => prompts::steer,
    "wechat.binding.poll" => wechat::poll,
    "wechat.binding.start" => wechat::start,
    "wechat.binding.status" => wechat::status,
    "wechat.binding.unbind" => wechat::unbind,
    "wechat.pairing.create" => wechat::pair,
    "wechat.user.allow" => wechat::allow,
    "wechat.user.remove" => wechat::remove,
    "workbench.info" => workbench::info,
}

pub(crate) async fn call(
    server: Arc<Server>,
    method: String,
    parameters: Value,
    actor: String,
) -> Outcome {
    let call = Call { server, parameters, actor };
    let expected: Option<u64> = call.get("expected_selection_generation")?;
    if expected.is_some_and(|expected| expected != call.server.hub.generation()) {
        return Err(Code::Busy.because("another session is open now; look at it first"));
    }
    dispatch(&method, &call).await
}

impl Call {
    /// One that is left out reads as null.
    fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T, Fault> {
        T::deserialize(&self.parameters[name]).map_err(|error| match self.parameters.get(name) {
            Some(_) => Code::BadRequest.because(format!("`{name}` is wrong: {error}")),
            None => Code::BadRequest.because(format!("`{name}` is missing")),
        })
    }

    fn project(&self) -> &clat_app::Project {
        &self.server.project
    }
}
