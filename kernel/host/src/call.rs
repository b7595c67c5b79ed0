//! One call into a component: a tool across its two instances, or any other export.

use std::sync::Arc;
use std::time::Duration;

use clat_permission::Intent;
use clat_protocol::{Effect, View};
use clat_wasi::Guest;
use serde::de::DeserializeOwned;
use serde_json::Value;
use wasmtime::component::Instance;
use wasmtime::{Store, Trap, UpdateDeadline};

use crate::bindings::commands::CommandsExport;
use crate::bindings::compaction::CompactionExport;
use crate::bindings::hooks::HooksExport;
use crate::bindings::tools::ToolsExport;
use crate::bindings::{self, Error};
use crate::host::Component;
use crate::imports::{Imports, Phase, mounts};
use crate::limits::Stop;
use crate::{CallEffects, CallServices, Compactor, Hook, SlashCommand};

/// How often a running guest is interrupted to look at its clock.
const TICK: Duration = Duration::from_millis(20);
/// A cancelled call that is stuck in the operating system is left behind after this.
const ABANDON_AFTER: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: usize = 2 << 20;

pub struct Call {
    component: Arc<Component>,
    name: String,
    ceiling: Effect,
    arguments: String,
    services: CallServices,
    pub(crate) effects: CallEffects,
}

#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub summary: Option<String>,
    pub views: Vec<View>,
    pub facts: Value,
    pub journal_text: Option<String>,
}

#[derive(Debug)]
pub struct CallError {
    /// For programs, in upper case.
    pub code: &'static str,
    /// For the model.
    pub message: String,
}

impl Call {
    pub async fn command(
        command: &SlashCommand,
        arguments: &str,
        services: CallServices,
    ) -> (Result<Reply, CallError>, CallEffects) {
        let SlashCommand { component, spec } = command;
        let mut call = Self::of(component, &spec.name, Effect::Execute, arguments.into(), services);
        let reply = call.reply(Phase::Command, |store, instance, name, arguments| {
            CommandsExport::new(&mut *store, instance)?
                .clat_plugin_commands()
                .call_run(store, name, &arguments)
        });
        (reply.await, call.effects)
    }

    /// Returns how many messages are replaced, and by what.
    pub async fn compact(
        compactor: &Compactor,
        job: &Value,
        services: CallServices,
    ) -> Result<(usize, String), CallError> {
        let mut call = Self::of(&compactor.0, "", Effect::Read, job.to_string(), services);
        let summary = call.enter(Phase::Compaction, |store, instance, _, job| {
            CompactionExport::new(&mut *store, instance)?
                .clat_plugin_compaction()
                .call_compact(store, &job)
        });
        summary.await.map(|summary| (summary.replaces as usize, summary.text))
    }

    /// `ceiling` is the strongest effect that a hook may have at this moment.
    pub async fn hook<T: DeserializeOwned>(
        hook: &Hook,
        ceiling: Effect,
        event: &Value,
        services: CallServices,
    ) -> (Result<T, CallError>, CallEffects) {
        let mut call = Self::of(&hook.component, &hook.name, ceiling, event.to_string(), services);
        let returned = call.enter(Phase::Hook, |store, instance, name, event| {
            HooksExport::new(&mut *store, instance)?
                .clat_plugin_hooks()
                .call_on(store, name, &event)
        });
        let unfit = |problem: &str| {
            stopped(&hook.component, &format!("what its {} returned {problem}", hook.name))
        };
        let parsed = returned.await.and_then(|json| match json.len() {
            0..=MAX_REPLY_BYTES => serde_json::from_str(&json)
                .map_err(|error| unfit(&format!("is not usable ({error})"))),
            _ => Err(unfit("is over the limit of 2 MiB")),
        });
        (parsed, call.effects)
    }

    /// What the call wants to do. A tool that cannot act needs no instance for this.
    pub(crate) async fn prepare(&mut self) -> Result<Vec<Intent>, CallError> {
        if self.ceiling >= Effect::Network {
            self.enter(Phase::Prepare, |store, instance, name, arguments| {
                ToolsExport::new(&mut *store, instance)?
                    .clat_plugin_tools()
                    .call_prepare(store, name, &arguments)
            })
            .await?;
        }
        let mount = (self.ceiling >= Effect::Write)
            .then(|| mounts::wanted(&self.component, &self.services));
        Ok(self.effects.proposed.drain(..).chain(mount.flatten()).collect())
    }

    /// Runs the tool, which may do what was `approved` and nothing more.
    pub(crate) async fn run(&mut self, approved: Vec<Intent>) -> Result<Reply, CallError> {
        self.effects.grant.extend(approved);
        self.reply(Phase::Call, |store, instance, name, arguments| {
            ToolsExport::new(&mut *store, instance)?
                .clat_plugin_tools()
                .call_call(store, name, &arguments)
        })
        .await
    }

    pub(crate) fn of(
        component: &Arc<Component>,
        name: &str,
        ceiling: Effect,
        arguments: String,
        services: CallServices,
    ) -> Self {
        let (component, name) = (Arc::clone(component), name.into());
        Self { component, name, ceiling, arguments, services, effects: CallEffects::default() }
    }

    async fn reply(
        &mut self,
        phase: Phase,
        export: Export<bindings::Reply>,
    ) -> Result<Reply, CallError> {
        checked(self.enter(phase, export).await?)
            .map_err(|problem| stopped(&self.component, &problem))
    }

    /// Runs an export in a fresh instance. The guest gets a thread of its own, so
    /// that its imports can simply block.
    async fn enter<T: Send + 'static>(
        &mut self,
        phase: Phase,
        export: Export<T>,
    ) -> Result<T, CallError> {
        let effects = std::mem::take(&mut self.effects);
        let imports = Imports::new(&self.component, self.ceiling, phase, &self.services, effects);
        let (name, arguments) = (self.name.clone(), self.arguments.clone());
        let (done, instance) = tokio::sync::oneshot::channel();
        tokio::task::spawn_blocking(move || {
            instantiate(imports, &name, arguments, export, |outcome| drop(done.send(outcome)));
        });
        let ticks = async {
            loop {
                tokio::time::sleep(TICK).await;
                self.component.engine.increment_epoch();
            }
        };
        let abandoned = async {
            self.services.cancel.cancelled().await;
            tokio::time::sleep(ABANDON_AFTER).await;
        };
        let (outcome, effects) = tokio::select! {
            joined = instance => joined.map_err(|_| stopped(&self.component, "the host panicked"))?,
            () = abandoned => return Err(CallError::cancelled()),
            never = ticks => never,
        };
        self.effects = effects;
        outcome
    }
}

type Export<T> =
    fn(&mut Store<Guest>, &Instance, &str, String) -> wasmtime::Result<Result<T, Error>>;

/// Calls `done` before it frees the instance, which nobody has to wait for.
fn instantiate<T>(
    imports: Imports,
    name: &str,
    arguments: String,
    export: Export<T>,
    done: impl FnOnce((Result<T, CallError>, CallEffects)),
) {
    let component = Arc::clone(&imports.component);
    let stopped = |reason: &str| stopped(&component, reason);
    let linked = match (component.standing)().and_then(|()| Ok(component.linked()?)) {
        Ok(linked) => linked,
        Err(problem) => return done((Err(stopped(&problem)), imports.effects)),
    };
    let mut store = Store::new(&component.engine, Guest::new(imports));
    store.limiter(|guest| &mut guest.state::<Imports>().memory);
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|mut store| {
        store.data_mut().state::<Imports>().tick()?;
        Ok(UpdateDeadline::Continue(1))
    });
    let outcome = store.set_fuel(component.limits.fuel).and_then(|()| {
        store.data_mut().state::<Imports>().mount()?;
        let instance = linked.instantiate(&mut store)?;
        export(&mut store, &instance, name, arguments)
    });

    let Imports { violation, effects, wasi, .. } = store.data_mut().state();
    wasi.iter().for_each(|wasi| effects.add_to_log(&wasi.errors()));
    let outcome = match (violation.take(), outcome) {
        // The guest may have swallowed the refusal and claimed success.
        (Some(violation), _) => Err(stopped(&violation)),
        (None, Ok(returned)) => returned.map_err(CallError::from),
        (None, Err(trap)) => Err(match (trap.downcast_ref(), trap.downcast_ref()) {
            (Some(Stop::Cancelled), _) => CallError::cancelled(),
            (_, Some(Trap::OutOfFuel)) => stopped("it ran out of fuel, as an endless loop does"),
            (_, Some(trap)) => {
                let crash = stopped(&format!("it crashed ({trap})"));
                let message =
                    effects.log.drain(..).fold(crash.message, |text, line| text + "\n  " + &line);
                CallError { message, ..crash }
            }
            _ => stopped(&trap.root_cause().to_string()),
        }),
    };
    done((outcome, std::mem::take(effects)));
}

fn stopped(component: &Component, reason: &str) -> CallError {
    let message = format!(
        "The component {} was stopped: {reason}. The fault is in the component, not in the call.",
        component.manifest.id
    );
    CallError { code: "STOPPED", message }
}

fn checked(reply: bindings::Reply) -> Result<Reply, String> {
    let bindings::Reply { text, summary, views, facts, journal_text } = reply;
    let parts =
        [&text].into_iter().chain(&summary).chain(&views).chain(&facts).chain(&journal_text);
    if parts.map(String::len).sum::<usize>() > MAX_REPLY_BYTES {
        return Err("its reply is over the limit of 2 MiB".into());
    }
    let facts = facts.map_or(Ok(Value::Null), |facts| serde_json::from_str(&facts));
    let facts = facts.map_err(|error| format!("its facts are not JSON ({error})"))?;
    // A newer component may know kinds of view that this CLAT cannot draw.
    let views = views.iter().filter_map(|view| serde_json::from_str(view).ok()).collect();
    Ok(Reply { text, summary, views, facts, journal_text })
}

impl CallError {
    pub fn failed(message: impl Into<String>) -> Self {
        Error::Failed(message.into()).into()
    }

    pub fn cancelled() -> Self {
        Error::from(Stop::Cancelled).into()
    }
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        let (code, mut message) = match error {
            Error::Invalid(message) => ("INVALID", message),
            Error::NotFound(message) => ("NOT_FOUND", message),
            Error::Denied(message) => ("DENIED", message),
            Error::Stale(message) => ("STALE", message),
            Error::TooLarge(message) => ("TOO_LARGE", message),
            Error::Cancelled(message) => ("CANCELLED", message),
            Error::Failed(message) => ("FAILED", message),
        };
        message.truncate(message.floor_char_boundary(MAX_REPLY_BYTES));
        Self { code, message }
    }
}

impl From<CallError> for Error {
    fn from(CallError { code, message }: CallError) -> Self {
        match code {
            "INVALID" => Self::Invalid(message),
            "NOT_FOUND" => Self::NotFound(message),
            "DENIED" => Self::Denied(message),
            "STALE" => Self::Stale(message),
            "TOO_LARGE" => Self::TooLarge(message),
            "CANCELLED" => Self::Cancelled(message),
            _ => Self::Failed(message),
        }
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Cancelled => {
                Self::Cancelled("This call was interrupted and may have partly run.".into())
            }
            other => Self::Failed(format!("The call was stopped: {other}.")),
        }
    }
}
