//! What a team has set up for other agents.

pub(crate) mod account;
mod at_scale;
mod claude_plugins;
mod cloned;
mod commands;
mod import;
mod project_servers;
mod restrictions;
