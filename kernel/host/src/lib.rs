//! Runs components, trusting nothing that they say.
//!
//! A [`Host`] holds the [`Package`]s and their [`Tool`]s. Each phase of a
//! [`Call`] gets a fresh instance with its own fuel, memory cap and deadline, and
//! each WIT import is a module of the same name under `imports`.

mod bindings;
mod call;
mod capabilities;
mod captions;
mod children;
mod code_cache;
mod effects;
mod external_call;
mod host;
mod imports;
mod inspect;
mod limits;
mod manifest;
mod owners;
mod package;
mod services;
mod tool;
mod tool_call;

pub use call::{Call, CallError, Reply};
pub use capabilities::{Capabilities, Mount};
pub use children::{ChildKind, ChildReport, ChildTask, Parent};
pub use clat_engine::{Paged, Precompiled, componentize, is_too_deep, portable_schema};
pub use code_cache::CodeCache;
pub use effects::{CallEffects, RunRequest};
pub use external_call::ExternalCall;
pub use host::{Compactor, Hook, Host, HostError, SlashCommand};
pub use imports::{LandedCommit, finish_commits, project_paths};
pub use inspect::{ABI, has_abi};
pub use limits::Limits;
pub use manifest::{Manifest, Range, RuntimeKind, check_id};
pub use owners::{Owners, Taken};
pub use package::{
    Code, Description, EXTERNAL_PREFIX, Lazy, MAX_TOOL_NAME_BYTES, Package, PackageSet,
    ToolDescription,
};
pub use services::{
    AutoRunBudget, CallServices, Caller, History, OpenSpan, Person, RequestSize, Runs, Sample,
    Sampled, SessionServices,
};
pub use tool::{External, Tool};
pub use tool_call::ToolRun;
