//! What every frontend offers a person around a session.
//!
//! Start at [`Client`], which knows the session that the person is in, and runs the slash commands
//! that pick a session, a model or a mode. [`Startup`] asks what comes before the first session.

mod client;
mod forms;
mod input_history;
mod mode;
mod model;
mod model_setup;
mod overview;
pub mod review;
mod sessions;
mod startup;

pub use clat_protocol::command_line;

pub use self::client::{COMMAND_NAMES, Client, ReturnedImages, Selection};
pub use self::input_history::InputHistory;
pub use self::model::{ModelChoice, model_choices};
pub use self::startup::{Startup, trust_question};
