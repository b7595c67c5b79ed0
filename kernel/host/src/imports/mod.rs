//! The host's side of the ABI, and the checks that all imports share.

mod files;
mod images;
mod model;
mod process;
mod scan;
mod session;
mod state;

use std::sync::Arc;

use clat_permission::{Grant, GrantError, Intent, Place};
use clat_protocol::Effect;
use tokio::runtime::Handle;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Engine, bail};

pub use self::scan::project_paths;
use crate::bindings::{self, Error};
use crate::limits::{Clock, MemoryCap, Stop};
use crate::{Capability, Ledger, Manifest, Services};

type Add = fn(&mut Linker<Imports>, fn(&mut Imports) -> &mut Imports) -> wasmtime::Result<()>;

/// Each interface, the capability that links it, and how.
const INTERFACES: &[(&str, Capability, Add)] = &[
    ("clat:plugin/files", Capability::ReadFiles, bindings::files::add_to_linker::<_, HasSelf<_>>),
    ("clat:plugin/scan", Capability::Scan, bindings::scan::add_to_linker::<_, HasSelf<_>>),
    ("clat:plugin/process", Capability::Process, bindings::process::add_to_linker::<_, HasSelf<_>>),
    ("clat:plugin/state", Capability::State, bindings::state::add_to_linker::<_, HasSelf<_>>),
    ("clat:plugin/model", Capability::Model, bindings::model::add_to_linker::<_, HasSelf<_>>),
    ("clat:plugin/session", Capability::Session, bindings::session::add_to_linker::<_, HasSelf<_>>),
    ("clat:plugin/images", Capability::Images, bindings::images::add_to_linker::<_, HasSelf<_>>),
];
const MAX_PROPOSALS: usize = 16;

pub(crate) fn link(
    engine: &Engine,
    component: &Component,
    manifest: &Manifest,
) -> wasmtime::Result<InstancePre<Imports>> {
    let mut linker = Linker::new(engine);
    for (name, import) in component.component_type().imports(engine) {
        let is_function = |item| matches!(item, ComponentItem::ComponentFunc(_));
        if let ComponentItem::ComponentInstance(instance) = import.ty
            && !instance.exports(engine).any(|(_, export)| is_function(export.ty))
        {
            continue;
        }
        let interface = name.split('@').next().unwrap_or(name);
        match INTERFACES.iter().find(|(known, ..)| *known == interface) {
            Some((_, needed, add)) if manifest.capabilities.contains(needed) => {
                add(&mut linker, |imports| imports)?;
            }
            _ => bail!("it imports {interface}, which its manifest was not granted"),
        }
    }
    linker.instantiate_pre(component)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Prepare,
    Call,
    /// A compaction or a hook, which the kernel starts and no model does.
    Aside,
}

/// The state of one instance.
pub(crate) struct Imports {
    pub(crate) component: Arc<crate::host::Component>,
    ceiling: Effect,
    phase: Phase,
    services: Services,
    runtime: Handle,
    clock: Clock,
    pub(crate) memory: MemoryCap,
    pub(crate) ledger: Ledger,
    /// The first thing that the guest tried and had no right to.
    pub(crate) violation: Option<String>,
}

impl Imports {
    pub(crate) fn new(
        component: &Arc<crate::host::Component>,
        ceiling: Effect,
        phase: Phase,
        services: &Services,
        ledger: Ledger,
    ) -> Self {
        let limits = component.limits;
        Self {
            component: Arc::clone(component),
            ceiling,
            phase,
            services: services.clone(),
            runtime: Handle::current(),
            clock: Clock::start(limits.time, services.cancel.clone()),
            memory: limits.memory_cap(),
            ledger,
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

    fn resolve(&self, path: &str) -> Result<Place, Error> {
        self.services.fence.resolve(path).map_err(|error| Error::Invalid(error.to_string()))
    }

    /// Reads are not proposed. Each goes through the policy when it happens.
    fn authorize_read(&mut self, place: &Place) -> Result<(), Error> {
        if !place.secret || self.ledger.grant.allows_read(place) {
            return Ok(());
        }
        let intents = [Intent::Read(place.clone())];
        let authorized = self.services.caller.authorize(&intents);
        self.clock.pause(|| self.runtime.block_on(authorized)).map_err(Error::Denied)?;
        self.ledger.grant.extend(intents);
        self.ledger.read_a_secret = true;
        Ok(())
    }

    fn propose(&mut self, intent: Intent) -> Result<(), Error> {
        if self.phase != Phase::Prepare {
            return Err(self.violate("it proposed an intent after the call was approved"));
        }
        if self.ledger.proposed.len() == MAX_PROPOSALS {
            return Err(self.violate(format!("it proposed more than {MAX_PROPOSALS} intents")));
        }
        self.ledger.proposed.push(intent);
        Ok(())
    }

    /// Every side effect passes here. None happens before its call is on the disk.
    fn spend(
        &mut self,
        use_grant: impl FnOnce(&mut Grant) -> Result<(), GrantError>,
    ) -> Result<(), Error> {
        use_grant(&mut self.ledger.grant).map_err(|error| self.refuse(error))?;
        self.wait_for_journal()?;
        Ok(self.clock.check()?)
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
