//! What whoever has started the process asks of each of its runs.

use clat_host::Tool;
use clat_protocol::Error;

#[derive(Clone, Default)]
pub struct RunLimits {
    /// The only tools that the model may have. A name here or below may end in `*`.
    pub tools: Option<Vec<String>>,
    pub without_tools: Vec<String>,
    /// How many requests one run may make.
    pub max_steps: Option<u32>,
    /// They join the usual ones.
    pub instructions: Option<String>,
}

impl RunLimits {
    pub(crate) fn allows(&self, tool: &Tool) -> bool {
        self.tools.as_ref().is_none_or(|wanted| wanted.iter().any(|it| names(it, tool)))
            && !self.without_tools.iter().any(|it| names(it, tool))
    }

    /// A misspelt name would leave the model a tool that it was meant to lose.
    pub(crate) fn check<'a>(
        &self,
        known: impl Iterator<Item = &'a Tool> + Clone,
    ) -> Result<(), Error> {
        let mut patterns = self.tools.iter().flatten().chain(&self.without_tools);
        let is_unknown =
            |it: &&String| !it.ends_with('*') && !known.clone().any(|tool| names(it, tool));
        let Some(unknown) = patterns.find(is_unknown) else { return Ok(()) };
        let all = Vec::from_iter(known.clone().map(|tool| tool.spec.name.as_str())).join(", ");
        Err(Error::invalid(format!("there is no tool {unknown}; the tools are {all}")))
    }
}

fn names(pattern: &str, tool: &Tool) -> bool {
    [&tool.spec.name].into_iter().chain(tool.other_names()).any(|name| fits(pattern, name))
}

/// A pattern may end in `*`.
pub(crate) fn fits(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
}
