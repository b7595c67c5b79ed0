//! Restrictions: the deny and ask rules of the user and of the project.
//!
//! They only narrow, so a project's need no approval, and no mode or standing rule lifts one. The
//! kernel reads them itself, since they have to hold before any component runs.

mod claude;
mod commands;
mod files;
mod objections;
mod paths;
mod sandbox;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clat_protocol::{Error, Finding, Standing};
use serde_json::Value;

pub use self::claude::ClaudeSettings;
pub(crate) use self::commands::{GitWork, Operand};
pub use self::files::WrittenRestriction;
pub(crate) use self::objections::Objection;
use self::paths::PathMatcher;
pub(crate) use self::sandbox::Lifted;
use crate::invocations::Reading;
use crate::{Fence, Place};

#[derive(Default)]
pub struct Restrictions {
    /// Denials come first.
    all: Vec<Restriction>,
    paths: PathMatcher,
    /// What the files that they come from hold.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Restriction {
    pub strictness: Strictness,
    subject: Subject,
    /// As its author wrote it.
    text: String,
    /// The file that has it, as people are shown that.
    source: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strictness {
    Deny,
    Ask,
}

/// In the patterns that are no paths, `*` stands for any text.
#[derive(Clone, Debug, PartialEq)]
enum Subject {
    /// Globs of absolute paths. What cannot be read cannot be changed either.
    Read(Vec<String>),
    Edit(Vec<String>),
    Command(String),
    Host(String),
    /// With a pattern, only the calls that have an argument which fits it.
    Tool(String, Option<String>),
}

impl Fence {
    pub fn restrictions(&self) -> Arc<Restrictions> {
        Arc::clone(&self.restrictions.lock())
    }

    /// Reads their files again. An error names a file that may have some and cannot be understood,
    /// and the others hold all the same.
    pub fn load_restrictions(&self) -> Result<(), Error> {
        let files::Loaded { mut all, findings, problem } = files::load(self);
        all.sort_by_key(|restriction| restriction.strictness);
        let held = self.restrictions();
        if held.all != all || held.findings != findings {
            let paths = PathMatcher::new(&all);
            *self.restrictions.lock() = Arc::new(Restrictions { all, paths, findings });
            self.survey.forget();
        }
        problem.map_or(Ok(()), |problem| {
            Err(Error::invalid(format!(
                "no run starts while a file that may have deny rules cannot be read. {problem}"
            )))
        })
    }

    /// Whether the model cannot read it, or only with a person's word.
    pub fn is_restricted(&self, place: &Place) -> bool {
        self.restrictions().on_place(place, false).is_some()
    }
}

impl Restrictions {
    pub fn all(&self) -> &[Restriction] {
        &self.all
    }

    /// The strictest on reading the absolute `path`, or with `writes` on changing it.
    pub fn on_path(&self, path: &Path, writes: bool) -> Option<&Restriction> {
        let matching = self.paths.matches(path).into_iter().map(|index| &self.all[index]);
        let applying = matching.filter(|it| writes || matches!(it.subject, Subject::Read(_)));
        applying.min_by_key(|restriction| restriction.strictness)
    }

    /// A link is restricted by its own name and by its target's.
    pub(crate) fn on_place(&self, place: &Place, writes: bool) -> Option<&Restriction> {
        let named: PathBuf = paths::without_dots(&place.named);
        let both = [&place.path, &named].into_iter().filter_map(|it| self.on_path(it, writes));
        both.min_by_key(|restriction| restriction.strictness)
    }

    /// The strictest on a call of the tool with these names. With no `arguments`, on all its calls.
    pub fn on_tool(&self, names: &[&str], arguments: &Value) -> Option<&Restriction> {
        let plain = |text: &str| text.trim().to_lowercase().replace([' ', '_'], "-");
        let has_argument = |pattern: &String| {
            let mut fields = arguments.as_object().into_iter().flatten();
            fields.any(|(key, value)| {
                let value = value.as_str().map_or(value.to_string(), Into::into);
                // A plugin's skills and agents are found with and without the plugin's name.
                let bare = |name: &str| plain(name.rsplit(':').next().unwrap_or(name));
                let is_short = !value.contains(':') || !pattern.contains(':');
                (is_short
                    && !pattern.contains('*')
                    && bare(pattern) == bare(value.trim_start_matches(['/', '$'])))
                    || [format!("{key}:{value}"), value]
                        .iter()
                        .any(|it| fits(&plain(pattern), &plain(it)))
            })
        };
        self.all.iter().find(|restriction| {
            let Subject::Tool(tool, argument) = &restriction.subject else { return false };
            let is_meant = |name: &&str| fits(&tool.to_lowercase(), &name.to_lowercase());
            names.iter().any(is_meant) && argument.as_ref().is_none_or(has_argument)
        })
    }

    /// For each rule about a tool that is none of these, and no MCP server's.
    pub fn without_effect(&self, names: &[&str]) -> Vec<Finding> {
        let is_idle = |restriction: &&Restriction| {
            let Subject::Tool(tool, _) = &restriction.subject else { return false };
            let tool = tool.to_lowercase();
            !tool.starts_with("mcp_") && !names.iter().any(|name| fits(&tool, &name.to_lowercase()))
        };
        let finding = |it: &Restriction| {
            Finding::new(
                Standing::Unused,
                it.source.as_ref(),
                &it.text,
                "CLAT has no tool of that name",
            )
        };
        self.all.iter().filter(is_idle).map(finding).collect()
    }

    pub(crate) fn on_host(&self, host: &str) -> Option<&Restriction> {
        let name = host.rsplit_once(':').map_or(host, |(name, _)| name).trim_end_matches('.');
        let has_it =
            |pattern: &str| [host, name].iter().any(|it| fits(pattern, &it.to_ascii_lowercase()));
        self.all.iter().find(|it| matches!(&it.subject, Subject::Host(host) if has_it(host)))
    }

    pub(crate) fn on_any_host(&self) -> Option<&Restriction> {
        self.all.iter().find(|restriction| matches!(restriction.subject, Subject::Host(_)))
    }

    pub(crate) fn has_paths(&self) -> bool {
        !self.paths.is_empty()
    }

    pub(crate) fn on_script(&self, script: &str) -> Option<&Restriction> {
        let mut patterns = self.all.iter().filter_map(|it| match &it.subject {
            Subject::Command(pattern) => Some((pattern, it)),
            _ => None,
        });
        // A script need not be parsed for no pattern.
        if patterns.clone().count() == 0 {
            return None;
        }
        let spellings = commands::spellings(script, &Reading::of(script, Path::new(""), None));
        let is_met = |pattern: &str| spellings.iter().any(|it| commands::matches(pattern, it));
        patterns.find(|(pattern, _)| is_met(pattern)).map(|(_, restriction)| restriction)
    }
}

impl Restriction {
    /// For the model. `what` completes "you may not …".
    pub fn refusal(&self, what: &str) -> String {
        format!(
            "Refused: {self} does not let you {what}. Do not work around it. If the task needs \
             it, tell the user."
        )
    }

    /// Completes "the tool wants to …".
    pub fn reason(&self, what: &str) -> String {
        match self.strictness {
            Strictness::Deny => format!("{what}, in spite of {self}"),
            Strictness::Ask => format!("{what}, as {self} says"),
        }
    }
}

impl fmt::Display for Restriction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the {} rule {} in {}", self.strictness, self.text, self.source)
    }
}

impl fmt::Display for Strictness {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Deny => "deny",
            Self::Ask => "ask",
        })
    }
}

/// Whether all of `text` fits a pattern in which `*` stands for any text.
fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    let find_each = |inner| {
        middle.split('*').try_fold(inner, |rest: &str, piece| Some(rest.split_once(piece)?.1))
    };
    inner.and_then(find_each).is_some()
}

#[cfg(test)]
mod tests;
