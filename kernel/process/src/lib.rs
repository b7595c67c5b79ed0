//! The one place where commands are started and stopped.
//!
//! [`ProcessService`] belongs to the project and hands each run a
//! [`ProcessScope`]. Closing the scope ends every [`Job`] that it started, with
//! the job's whole process group.

mod job;
mod output;
mod service;
mod spawn;

pub use job::{Ending, Job};
pub use output::Output;
pub use service::{ProcessError, ProcessScope, ProcessService};
