//! The one place where commands are started, confined and stopped.
//!
//! [`ProcessService`] belongs to a session and hands each run a
//! [`ProcessScope`]. Closing either ends every [`Job`] that it owns, with all of
//! the job's processes.

mod activity;
mod apparmor;
mod approved;
mod attempts;
mod browser;
mod capture;
mod connections;
mod descriptors;
mod git;
mod job;
mod kept;
mod listeners;
mod memory;
mod output;
mod peer;
mod refusal;
mod restore;
mod sandbox;
mod server;
mod service;
mod shell;
mod spool;
mod tree;
mod watch;

pub use activity::Activity;
pub use apparmor::install_apparmor_profile;
pub use browser::{Callback, open_in_browser, query_value};
pub use capture::{Captured, capture};
pub use connections::{Denied, Gatekeeper};
pub use descriptors::allow_descriptors;
pub use git::Git;
pub use job::{Ending, Job, Report};
pub use kept::KeptOutputs;
pub use output::Output;
pub use peer::{Launch, Peer, Pipes};
pub use refusal::Refusal;
pub use sandbox::{Probe, SeatbeltProfile, cached_bytes};
pub use server::Server;
pub use service::{ProcessError, ProcessScope, ProcessService, Settings};
