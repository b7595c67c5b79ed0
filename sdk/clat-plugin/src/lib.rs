//! Write a CLAT plugin in Rust.
//!
//! A tool is a documented function with typed arguments. The model sees the
//! comments, and a schema derived from the types:
//!
//! ```
//! use clat_plugin::{Reply, Result, files, tool};
//!
//! /// Count the lines of a file.
//! #[tool(effect = Read)]
//! fn count_lines(
//!     /// The file, relative to the project.
//!     path: String,
//! ) -> Result<Reply> {
//!     let bytes = files::read(&path)?.bytes;
//!     let lines = bytes.iter().filter(|&&byte| byte == b'\n').count();
//!     Ok(Reply::text(format!("{path}: {lines} lines")))
//! }
//!
//! clat_plugin::export!(tools: [count_lines]);
//! ```
//!
//! A tool that acts passes what it wants to do through [`approve`] first. [`hooks`] change what
//! other tools do, and [`testing`] stands in for CLAT under `cargo test`.

mod approval;
mod arguments;
mod bindings;
mod command;
mod diagnostics;
mod error;
mod reply;
mod tool;

pub mod children;
pub mod compaction;
pub mod config;
pub mod definitions;
pub mod files;
pub mod hooks;
pub mod http;
pub mod model;
pub mod process;
pub mod scan;
pub mod state;
pub mod survey;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
pub mod user;
pub mod worktrees;

pub use approval::{Approved, Intent, approve};
pub use clat_plugin_macros::{command, tool};
pub use command::{check_idle, first_word};
pub use diagnostics::{log, progress};
pub use error::{Error, Result};
pub use imports::{
    agents, call, clock, history, images, programs, repository, run, session, snapshots, store,
    transcripts,
};
pub use reply::{Action, Progress, Reply, Row, Task, View, excerpt, set_status};
pub use serde_json::{Value, json};
pub use tool::Effect;

#[cfg(any(target_arch = "wasm32", doc))]
use bindings::clat::plugin as imports;
#[cfg(not(any(target_arch = "wasm32", doc)))]
use testing::imports;

/// What the macros expand to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::arguments::{Arguments, Parameter};
    pub use crate::bindings::{
        commands_export, compaction_export, describe_export, hooks_export, tools_export,
    };
    pub use crate::command::Command;
    pub use crate::tool::{Compact, Plugin, Tool};
}

/// Exports what a crate offers. Use it once, with any of these in this order:
/// `tools: […]`, `commands: […]`, `compaction: function`, `hooks: [BeforeRun(function), …]`.
#[macro_export]
macro_rules! export {
    (
        $(tools: [$($($tool:ident)::+),* $(,)?] $(,)?)?
        $(commands: [$($($command:ident)::+),* $(,)?] $(,)?)?
        $(compaction: $compaction:ident $(,)?)?
        $(hooks: [$($hook:ident($($function:path),+)),* $(,)?] $(,)?)?
    ) => {
        /// This crate as a CLAT component.
        pub struct Component;

        impl $crate::__private::Plugin for Component {
            $(const TOOLS: &[$crate::__private::Tool] = &[$($($tool)::+::TOOL),*];)?
            $(const COMMANDS: &[$crate::__private::Command] = &[$($($command)::+::COMMAND),*];)?
            $(const COMPACTION: Option<$crate::__private::Compact> = Some($compaction);)?
            $(const HOOKS: &[$crate::hooks::Hook] = &[$($crate::hooks::Hook::$hook($($function),+)),*];)?
        }

        // WIT's export names are not valid symbols for a native linker.
        #[cfg(target_arch = "wasm32")]
        #[allow(unsafe_code, unused_imports)]
        const _: () = {
            use $crate::__private::{
                commands_export, compaction_export, describe_export, hooks_export, tools_export,
            };
            describe_export::export_describe!(Component with_types_in describe_export);
            // Each `stringify!` only ties its export to the key that calls for it.
            $(
                const _: &str = stringify!($($($tool)+)*);
                tools_export::export_tools!(Component with_types_in tools_export);
            )?
            $(
                const _: &str = stringify!($($($command)+)*);
                commands_export::export_commands!(Component with_types_in commands_export);
            )?
            $(
                const _: &str = stringify!($compaction);
                compaction_export::export_compaction!(Component with_types_in compaction_export);
            )?
            $(
                const _: &str = stringify!($($hook)*);
                hooks_export::export_hooks!(Component with_types_in hooks_export);
            )?
        };
    };
}
