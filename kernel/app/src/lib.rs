//! The facade: the one way in for every frontend.
//!
//! There are three scopes, which close in the reverse of the order they open:
//!
//! 1. [`Bootstrap`] looks at the storage root and the project's trust. It writes
//!    nothing and reads nothing of the project.
//! 2. [`Project`] is a trusted project with its components and one open session.
//! 3. A run, from [`Project::start_run`] to its one terminal event.
//!
//! A frontend subscribes to events, and answers the questions among them. [`LocalPort`]
//! offers all three scopes as the protocol's one port.
//!
//! What these pages show keeps working in every later release, on the terms of [`clat_protocol`].
//! A model and the plugins are opaque: take them from [`ModelBook::route`] and `clat_bundle::packages`.

mod approvals;
mod archive;
mod bootstrap;
mod companion;
mod context;
mod doctor;
mod drafts;
mod error;
mod forms;
mod guests;
mod instructions;
mod kernel;
mod local;
mod models;
mod preferences;
mod project;
mod recorder;
#[doc(hidden)]
pub mod remote;
mod rules;
mod run;
mod session;
mod subscribers;

pub use archive::{Archive, Scope};
pub use bootstrap::{Bootstrap, Setup, Trust};
pub use clat_journal::Fork;
pub use error::Error;
pub use local::{Launch, LocalPort};
pub use models::ModelBook;
pub use preferences::PreferenceBook;
pub use project::{Project, SessionChoice};
pub use rules::RuleBook;
pub use run::RunOptions;
pub use subscribers::Events;

/// What only CLAT's own frontends need. It is no part of the API, and may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use clat_host::Lineup;
    pub use clat_mcp::{Entry, Login, McpError, OAuth, ServerBook};
    pub use clat_provider::{
        Key, Model, Reply, Request, Route, RouteError, Sink, Source, catalogue, complete, origin,
        presets,
    };

    pub use crate::bootstrap::{TRUST_MEANS, owners};
    pub use crate::companion::Companion;
    pub use crate::doctor::diagnose;
    pub use crate::drafts::read_image;
    pub use crate::models::{Trial, probe_vision, try_model};
}
