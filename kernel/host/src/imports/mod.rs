//! The host's side of the ABI, and the checks that all imports share.

mod agents;
mod call;
mod children;
mod config;
mod files;
mod history;
mod http;
mod images;
mod link;
mod model;
pub(crate) mod mounts;
mod process;
mod programs;
mod progress;
mod refusals;
mod repository;
mod run;
mod scan;
mod session;
mod snapshots;
mod state;
mod store;
mod transcripts;
mod user;
mod worktrees;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use clat_permission::{FenceError, Grant, GrantError, Intent, Place, Rules};
use clat_protocol::Effect;
use tokio::runtime::Handle;

pub use self::files::{LandedCommit, finish_commits};
pub(crate) use self::link::{check_imports, link};
pub use self::scan::project_paths;
use crate::bindings::{self, Error};
use crate::limits::{Clock, MemoryCap, Stop};
use crate::{CallEffects, CallError, CallServices, Capabilities, ExternalCall};
use clat_wasi::Wasi;

const MAX_PROPOSALS: usize = 16;
const MAX_JSON_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Prepare,
    Call,
    Command,
    Hook,
    Compaction,
}

/// The phases in which an instance may do more than propose.
const ACTING: [Phase; 4] = [Phase::Call, Phase::Command, Phase::Hook, Phase::Compaction];

/// The state of one instance.
pub(crate) struct Imports {
    pub(crate) component: Arc<crate::host::Component>,
    ceiling: Effect,
    phase: Phase,
    services: CallServices,
    runtime: Handle,
    clock: Clock,
    pub(crate) memory: MemoryCap,
    pub(crate) effects: CallEffects,
    /// Made when it is first needed, which for most guests is never.
    pub(crate) wasi: Option<Wasi>,
    /// What its latest scan has left out.
    left_out: Arc<scan::LeftOut>,
    /// The jobs whose end it has read, which the session no longer holds.
    spent_jobs: Vec<Arc<clat_process::Job>>,
    /// Found when `snapshots` first needs them.
    outside_paths: OnceCell<HashMap<String, bool>>,
    progress: progress::Pace,
    /// The first thing that the guest tried and had no right to.
    pub(crate) violation: Option<String>,
}

impl Imports {
    pub(crate) fn new(
        component: &Arc<crate::host::Component>,
        ceiling: Effect,
        phase: Phase,
        services: &CallServices,
        effects: CallEffects,
    ) -> Self {
        let limits = component.limits;
        Self {
            component: Arc::clone(component),
            ceiling,
            phase,
            services: services.clone(),
            runtime: Handle::current(),
            clock: Clock::start(limits.time, services.cancel.clone()),
            memory: MemoryCap::default(),
            effects,
            wasi: None,
            left_out: Arc::default(),
            spent_jobs: Vec::new(),
            outside_paths: OnceCell::new(),
            progress: progress::Pace::default(),
            violation: None,
        }
    }

    pub(crate) fn tick(&mut self) -> Result<(), Stop> {
        match &self.violation {
            Some(violation) => Err(Stop::Violation(violation.clone())),
            None => self.clock.tick(),
        }
    }

    /// Ends the call, whatever the guest does with the error.
    fn violate(&mut self, what: impl Into<String>) -> Error {
        Error::Denied(self.violation.get_or_insert(what.into()).clone())
    }

    /// Every import that reaches outside the instance starts here.
    fn admit(&mut self, effect: Effect) -> Result<(), Error> {
        self.check_effect(effect)?;
        Ok(self.clock.check()?)
    }

    fn check_effect(&mut self, effect: Effect) -> Result<(), Error> {
        if let Some(violation) = &self.violation {
            return Err(Error::Denied(violation.clone()));
        }
        if effect > self.ceiling {
            let declared = self.ceiling;
            return Err(
                self.violate(format!("it declared the effect {declared} and tried to {effect}"))
            );
        }
        Ok(())
    }

    /// For an import that only some exports may use.
    fn only_in(&mut self, phases: &[Phase], what: &str) -> Result<(), Error> {
        self.admit(Effect::Pure)?;
        if phases.contains(&self.phase) {
            return Ok(());
        }
        let from = match self.phase {
            Phase::Prepare => "before its call was approved",
            Phase::Call => "from a tool",
            Phase::Command => "from a command",
            Phase::Hook => "from a hook",
            Phase::Compaction => "from a compaction",
        };
        Err(self.violate(format!("it tried to {what} {from}")))
    }

    /// A path from the project, or with `~/` from the home folder.
    fn anchored(&self, path: &str) -> Option<std::path::PathBuf> {
        let fence = &self.services.fence;
        match path.strip_prefix("~/") {
            Some(rest) => fence.home().map(|home| home.join(rest)),
            None => Some(fence.project().join(path)),
        }
    }

    /// Waits off the clock.
    fn wait<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.clock.pause(|| self.runtime.block_on(work))
    }

    /// The same, for work that a cancel may drop.
    fn wait_unless_cancelled<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Error> {
        let cancel = self.services.cancel.clone();
        Ok(self.wait(cancel.run_until_cancelled(work)).ok_or(Stop::Cancelled)?)
    }

    /// Uses a service that MCP servers have too, off the clock.
    fn with_services<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut ExternalCall<'_>) -> Result<T, CallError>,
    ) -> Result<T, Error> {
        let Self { component, ceiling, services, effects, clock, runtime, .. } = self;
        let (package, granted) = (&component.manifest.id, &component.manifest.capabilities);
        let mut external = ExternalCall { package, granted, ceiling: *ceiling, services, effects };
        Ok(clock.pause(|| runtime.block_on(work(&mut external)))?)
    }

    fn granted(&self) -> &Capabilities {
        &self.component.manifest.capabilities
    }

    fn is_in_further_folder(&self, path: &Path) -> bool {
        Rules::new(self.services.caller.rules(), &self.services.fence).is_in_further_folder(path)
    }

    /// A relative path may leave the project only for a further folder.
    fn resolve(&self, path: &str) -> Result<Place, Error> {
        let fence = &self.services.fence;
        let place = match fence.resolve_as_meant(path) {
            Err(FenceError::Escapes { target, .. }) if self.is_in_further_folder(&target) => {
                fence.resolve_as_meant(&fence.project().join(path).to_string_lossy())
            }
            place => place,
        };
        let place = place.map_err(|error| Error::Invalid(error.to_string()))?;
        if self.services.stays_in_project && !place.in_project {
            return Err(Error::Denied(format!(
                "{path} is outside the project, where this run cannot look."
            )));
        }
        Ok(place)
    }

    /// Reads are not proposed. Each goes through the policy when it happens.
    fn authorize_read(&mut self, place: &Place) -> Result<(), Error> {
        let fence = &self.services.fence;
        // A broad rule, such as one on all hidden files, must not keep a guard from its own settings.
        let is_for_guard = self.granted().review_calls && fence.holds_hooks(place);
        let is_restricted = fence.is_restricted(place) && !is_for_guard;
        let is_open = !place.secret && !fence.is_closed(&place.path) && !is_restricted;
        if is_open || self.effects.grant.allows_read(place) {
            return Ok(());
        }
        self.authorize(Intent::Read(place.clone()))?;
        if place.secret {
            self.services.fence.learn_secret_file(&place.path);
            self.effects.read_a_secret = true;
        }
        Ok(())
    }

    fn propose(&mut self, intent: Intent) -> Result<(), Error> {
        self.effects.proposals += 1;
        if self.effects.proposals > MAX_PROPOSALS {
            return Err(self.violate(format!("it proposed more than {MAX_PROPOSALS} intents")));
        }
        if self.phase != Phase::Prepare {
            return self.authorize(intent);
        }
        self.effects.proposed.push(intent);
        Ok(())
    }

    fn authorize(&mut self, intent: Intent) -> Result<(), Error> {
        let (caller, intents) = (Arc::clone(&self.services.caller), [intent]);
        let verdict = self.wait(caller.authorize(&intents));
        self.clock.check()?;
        verdict.map_err(Error::Denied)?;
        self.effects.grant.extend(intents);
        Ok(())
    }

    /// Every side effect passes here. None happens before its call is on the disk.
    fn spend(
        &mut self,
        use_grant: impl FnOnce(&mut Grant) -> Result<(), GrantError>,
    ) -> Result<(), Error> {
        use_grant(&mut self.effects.grant).map_err(|error| self.refuse(error))?;
        self.wait_for_journal()?;
        self.services.fence.check_project().map_err(|error| Error::Failed(error.to_string()))?;
        Ok(self.clock.check()?)
    }

    /// Before something starts that may change files by itself.
    fn open_span(&mut self, is_required: bool) -> Result<(), Error> {
        if self.effects.span.is_none() {
            let opened = self.clock.pause(|| self.services.caller.open_span(is_required));
            self.effects.span = opened.map_err(Error::Failed)?;
        }
        Ok(())
    }

    fn wait_for_journal(&mut self) -> Result<(), Error> {
        let recorded = self.services.caller.recorded();
        self.clock.pause(|| self.runtime.block_on(recorded)).map_err(Error::Failed)
    }

    fn refuse(&mut self, error: GrantError) -> Error {
        match error {
            GrantError::NotApproved(_) => self.violate(error.to_string()),
            GrantError::ChangedMeanwhile(_) => Error::Stale(format!("{error}. Read it again.")),
        }
    }
}

impl bindings::clock::Host for Imports {
    fn now_ms(&mut self) -> u64 {
        clat_storage::now_ms()
    }
}

impl bindings::log::Host for Imports {
    fn write(&mut self, line: String) {
        self.effects.add_to_log(&line);
    }
}

/// Reads JSON that a guest has passed.
fn parse<T: serde::de::DeserializeOwned>(what: &str, json: &str) -> Result<T, Error> {
    if json.len() > MAX_JSON_BYTES {
        return Err(Error::TooLarge(format!("{what} is over the limit of 16 MiB.")));
    }
    serde_json::from_str(json)
        .map_err(|error| Error::Invalid(format!("{what} is not usable: {error}.")))
}
