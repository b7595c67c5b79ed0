//! The loop that every session runs, a parent's and a child's alike.
//!
//! Each module uses only those above it in this list:
//!
//! 1. `environment` is what the sessions of a workspace share.
//! 2. `recorder` is the one door to a session's journal and its events.
//! 3. `session` is what a session holds from one run to the next.
//! 4. `context` plans a model request so that it fits, and sends it.
//! 5. `scope` joins those for one run or one command.
//! 6. `pipeline` takes a tool's call through the policy, a person and the hooks.
//! 7. `compaction` has a component summarise old messages.
//! 8. `run` is the loop itself.
//! 9. `children` runs that loop for the sessions that a tool starts.

mod blocking;
mod children;
mod compaction;
mod context;
mod drafts;
mod environment;
mod limits;
mod pipeline;
mod recorder;
mod rules;
mod run;
mod scope;
mod session;

pub use self::blocking::blocking;
pub use self::children::{ChildSession, ChildSessions, Children};
pub use self::compaction::compact;
pub use self::context::{ActiveModel, Lessons};
pub use self::drafts::{Drafts, Submission, check_image_count};
pub use self::environment::Environment;
pub use self::limits::RunLimits;
pub use self::pipeline::{
    CommandResult, account, after_turn, call_tool, end_session, filter_output, list_commands,
    review_prompt, run_command,
};
pub use self::recorder::{Record, Recorder};
pub use self::rules::load_rules;
pub use self::run::Run;
pub use self::scope::{AutoRun, ChildRunner, RunScope, Work};
pub use self::session::{SessionState, titled};
