//! Connects a crate's slash commands to the `commands` export.

use crate::bindings::clat::plugin::types;
use crate::bindings::commands_export::exports::clat::plugin::commands;
use crate::hooks::Hook;
use crate::tool::Plugin;
use crate::{Error, Reply, Result, run};

pub struct Command {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub description: &'static str,
    pub run: fn(&str) -> Result<Reply>,
}

impl<P: Plugin> commands::Guest for P {
    fn run(name: String, arguments: String) -> Result<types::Reply> {
        crate::diagnostics::log_panics();
        let run_listed = P::HOOKS.iter().find_map(|hook| match hook {
            Hook::ListCommands(_, run) => Some(run),
            _ => None,
        });
        let reply = match (P::COMMANDS.iter().find(|command| command.name == name), run_listed) {
            (Some(command), _) => (command.run)(&arguments),
            (None, Some(run)) => run(&name, &arguments),
            (None, None) => Err(Error::NotFound(format!("This component has no command /{name}."))),
        };
        reply.map(|reply| reply.0)
    }
}

/// Fails during a run, for a command that has to wait for its end. It takes the `run` capability.
pub fn check_idle() -> Result<()> {
    if run::is_active() {
        return Err(Error::Denied("A run is in progress. Cancel it, or wait for its end.".into()));
    }
    Ok(())
}

/// The first word of a command's arguments, and the rest.
pub fn first_word(arguments: &str) -> (&str, &str) {
    let (word, rest) =
        arguments.trim().split_once(char::is_whitespace).unwrap_or((arguments.trim(), ""));
    (word, rest.trim_start())
}
