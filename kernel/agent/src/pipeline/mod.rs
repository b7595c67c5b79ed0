//! The kernel's dealings with components.
//!
//! Every call takes the way in `call`, whoever makes it: the model, a command, the user or another
//! tool. A `gate` decides what the call may do, with a person's `approval` if need be.

mod approval;
mod call;
mod children;
mod commands;
mod compose;
mod connections;
mod filters;
mod gate;
mod hooks;
mod lifecycle;
mod own_turn;
mod project_setup;
mod remarks;
mod review;
mod risks;
mod sampling;
mod session_services;

pub(crate) use self::call::{Performed, PipelineCall, hooks_of, reading_services};
pub use self::commands::{CommandResult, after_turn, call_tool, list_commands, run_command};
pub(crate) use self::compose::compose;
pub(crate) use self::gate::Granted;
pub(crate) use self::hooks::Note;
pub(crate) use self::lifecycle::{before_compaction, start_session};
pub use self::lifecycle::{end_session, filter_output, review_prompt};
pub use self::project_setup::account;
pub(crate) use self::project_setup::approve_servers;
pub(crate) use self::remarks::Continuations;
pub(crate) use self::session_services::SECRET_NOT_SAVED;
