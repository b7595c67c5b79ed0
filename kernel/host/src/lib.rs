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
mod limits;
mod package;

pub use call::{Call, CallError, Caller, Ledger, Reply, Services};
pub use engine::{Precompiled, describe, engine_fingerprint, precompile};
pub use host::{Host, HostError, SlashCommand, Tool};
pub use limits::Limits;
pub use package::{Capability, Manifest, Package};
