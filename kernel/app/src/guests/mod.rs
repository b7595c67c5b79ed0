//! The kernel's dealings with components.
//!
//! A [`Gate`] stands between one call and the world, whoever makes the call: the model, a
//! command, a hook, another tool or a child run. `pipeline` takes a tool through it.

mod children;
mod course;
mod gate;
mod hooks;
mod pipeline;
mod port;
mod question;

pub(crate) use self::course::Course;
pub(crate) use self::gate::{Asker, Gate, Granted};
pub(crate) use self::hooks::Note;
pub(crate) use self::pipeline::Performed;
