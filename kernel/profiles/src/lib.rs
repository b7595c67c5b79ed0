//! The user's model profiles with their keys. A profile says how to reach one model.
//!
//! Start at [`ModelBook::route`], which turns a profile into a model that can be asked.

mod book;
mod checks;
mod error;
mod key_command;
mod login;
mod tokens;
mod unset;
mod variables;

pub use clat_provider::{
    Key, Model, Reply, Request, Route, RouteError, Sink, Source, catalogue, complete, has_login,
    origin, presets,
};

pub use self::book::ModelBook;
pub use self::checks::{Trial, probe_vision, try_model};
pub use self::error::ProfileError;
pub use self::login::PendingLogin;
pub use self::variables::key as key_in_variable;
pub use unset::no_model;
