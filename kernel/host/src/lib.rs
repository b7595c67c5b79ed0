//! Runs components, trusting nothing that they say.
//!
//! A [`Host`] holds the [`Package`]s and their [`Tool`]s. Each phase of a
//! [`Call`] gets a fresh instance with its own fuel, memory cap and deadline, and
//! each WIT import is a module of the same name under `imports`.

mod bindings;
mod call;
mod engine;
mod host;
mod imports;
mod ledger;
mod limits;
mod package;
mod ports;

pub use call::{Call, CallError, Reply};
pub use engine::{Precompiled, describe, engine_fingerprint, precompile};
pub use host::{Compactor, Hook, Host, HostError, SlashCommand, Tool};
pub use imports::project_paths;
pub use ledger::{Ledger, Wish};
pub use limits::Limits;
pub use package::{Capability, Manifest, Package, Waking, opens_every_run};
pub use ports::{
    Caller, ChildReport, ChildTask, History, Lease, Person, RequestSize, Runs, Sample, Sampled,
    Services, Session,
};
