//! Connects a crate's slash commands to the `commands` export.

use crate::bindings::clat::plugin::types;
use crate::bindings::commands_export::exports::clat::plugin::commands;
use crate::tool::Plugin;
use crate::{Error, Reply, Result};

pub struct Command {
    pub name: &'static str,
    pub description: &'static str,
    pub run: fn(&str) -> Result<Reply>,
}

impl<P: Plugin> commands::Guest for P {
    fn run(name: String, arguments: String) -> Result<types::Reply> {
        let command = (P::COMMANDS.iter().find(|command| command.name == name))
            .ok_or_else(|| Error::NotFound(format!("This component has no command /{name}.")))?;
        (command.run)(&arguments).map(|reply| reply.0)
    }
}
