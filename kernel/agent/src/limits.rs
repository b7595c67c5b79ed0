//! What whoever has started the process asks of each of its runs.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use clat_host::Tool;
use clat_protocol::{Effect, Error};

#[derive(Clone, Default)]
pub struct RunLimits {
    /// The only tools that the model may have. A name here or below may end in `*`.
    pub tools: Option<Vec<String>>,
    pub without_tools: Vec<String>,
    /// How many requests its runs may make together, those of children aside.
    pub max_steps: Option<u32>,
    pub steps_taken: Arc<AtomicU32>,
    /// They join the usual ones.
    pub instructions: Option<String>,
}

impl RunLimits {
    pub(crate) fn allows(&self, tool: &Tool) -> bool {
        self.tools.as_ref().is_none_or(|wanted| wanted.iter().any(|it| names(it, tool)))
            && !self.without_tools.iter().any(|it| names(it, tool))
    }

    /// The tools that still run commands, if another that does has been taken away.
    pub(crate) fn other_shells<'a>(
        &self,
        known: impl Iterator<Item = &'a Tool> + Clone,
    ) -> Vec<&'a str> {
        let shells = known.filter(|tool| tool.effect == Effect::Execute && !tool.is_external());
        let has_lost_one =
            shells.clone().any(|tool| self.without_tools.iter().any(|it| names(it, tool)));
        shells
            .filter(|tool| has_lost_one && self.allows(tool))
            .map(|tool| &*tool.spec.name)
            .collect()
    }

    /// A misspelt name would leave the model a tool that it was meant to lose.
    pub(crate) fn check<'a>(
        &self,
        known: impl Iterator<Item = &'a Tool> + Clone,
    ) -> Result<(), Error> {
        let mut patterns = self.tools.iter().flatten().chain(&self.without_tools);
        // A server's tools may not have arrived yet.
        let is_known = |it: &str| {
            (it.starts_with("mcp_") && it.ends_with('*'))
                || known.clone().any(|tool| names(it, tool))
        };
        let Some(unknown) = patterns.find(|it| !is_known(it)) else { return Ok(()) };
        let all = Vec::from_iter(known.clone().map(|tool| tool.spec.name.as_str())).join(", ");
        Err(Error::invalid(format!("there is no tool {unknown}; the tools are {all}")))
    }
}

fn names(pattern: &str, tool: &Tool) -> bool {
    tool.names().any(|name| fits(pattern, name))
}

/// A pattern may end in `*`.
pub(crate) fn fits(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
}
