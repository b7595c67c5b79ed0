//! `POST /api/METHOD`. Each takes a JSON object and gives one.

mod models;
mod prompts;
mod questions;
mod review;
mod sessions;
mod wechat;
mod workbench;

use std::sync::Arc;
use std::time::Instant;

use clat_protocol::{SessionHandle, Status, WorkspaceHandle};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Server;
use crate::fault::{Code, Fault};
use crate::sessions::Target;

type Outcome = Result<Value, Fault>;

struct Call {
    server: Arc<Server>,
    target: Arc<Target>,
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
    "message.send" => prompts::send_or_steer,
    "message.withdraw" => prompts::withdraw,
    "model.overrides.set" => models::set_override,
    "model.preset.select" => models::select_preset,
    "model.profile.activate" => models::activate,
    "model.profile.delete" => models::delete,
    "model.profile.get" => models::get,
    "model.profile.rename" => models::rename,
    "model.profile.save" => models::save,
    "model.settings.get" => models::settings,
    "model.thinking.cycle" => models::cycle_thinking,
    "permission.set" => questions::set_mode,
    "plugin.list" => workbench::plugins,
    "project.list" => workbench::projects,
    "project.paths" => workbench::paths,
    "prompt.send" => prompts::send,
    "question.respond" => questions::reply,
    "review.diff" => review::diff,
    "review.prompt" => review::prompt,
    "review.revert" => review::revert,
    "rule.list" => workbench::rules,
    "rule.remove" => workbench::remove_rule,
    "run.cancel" => prompts::cancel,
    "session.changes" => sessions::changes,
    "session.compact" => sessions::compact,
    "session.delete" => sessions::delete,
    "session.fork" => sessions::fork,
    "session.history" => sessions::history,
    "session.info" => sessions::info,
    "session.list" => sessions::list,
    "session.new" => sessions::new,
    "session.overview" => sessions::overview,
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
    // Opening a session takes its lock, which these have no need of.
    let reads_only = matches!(
        method.as_str(),
        "session.history" | "session.fork" | "session.delete" | "session.overview"
    );
    let named = parameter::<Option<String>>(&parameters, "session_id")?.filter(|_| !reads_only);
    let target = server.sessions.find(named.as_deref()).await?;
    let call = Call { server, target, parameters, actor };
    let expected: Option<u64> = call.get("expected_selection_generation")?;
    if expected.is_some_and(|expected| expected != call.generation()) {
        return Err(Code::Busy.because("another session is open now; look at it first"));
    }
    let began = Instant::now();
    let outcome = dispatch(&method, &call).await;
    if NAMES.contains(&method.as_str()) {
        tracing::debug!(method, ms = began.elapsed().as_millis(), ok = outcome.is_ok(), "API call");
    }
    outcome
}

/// One that is left out reads as null.
fn parameter<T: DeserializeOwned>(parameters: &Value, name: &str) -> Result<T, Fault> {
    T::deserialize(&parameters[name]).map_err(|error| match parameters.get(name) {
        Some(_) => Code::BadRequest
            .because(format!("`{name}` is wrong: {}", clat_protocol::in_plain_words(&error))),
        None => Code::BadRequest.because(format!("`{name}` is missing")),
    })
}

impl Call {
    fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T, Fault> {
        parameter(&self.parameters, name)
    }

    fn session(&self) -> &dyn SessionHandle {
        &*self.target.session
    }

    fn workspace(&self) -> &dyn WorkspaceHandle {
        &**self.server.client.workspace()
    }

    async fn status(&self) -> Result<Status, Fault> {
        Ok(self.server.client.status(self.session()).await?)
    }

    /// The one that the call names, or else that of its session.
    async fn project(&self) -> Result<String, Fault> {
        let Some(named) = self.get::<Option<String>>("project")? else {
            let own = self.session().status().await?.session.project;
            return Ok(own.unwrap_or_else(|| self.workspace().project().into()));
        };
        if !self.workspace().projects().await?.contains(&named) {
            let refusal = format!("{named} is no trusted project; project.list has those that are");
            return Err(Code::BadRequest.because(refusal));
        }
        Ok(named)
    }

    fn generation(&self) -> u64 {
        self.target.generation.unwrap_or_else(|| self.server.client.selection().generation)
    }
}

fn active_run(status: &Status) -> Value {
    json!(status.activity.run.as_ref().map(|id| json!({ "prompt_rpc_id": id })))
}
