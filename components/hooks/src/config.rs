//! The files that name hooks: the user's `hooks.json`, the project's, and Claude Code's settings.

use clat_plugin::hooks::ToolUse;
use clat_plugin::survey::Findings;
use clat_plugin::{Error, Result, files, repository};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::claude::{self, Event};
use crate::guards::is_for_tool;

#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) own: Own,
    pub(crate) claude: Vec<claude::Hook>,
}

/// Those in CLAT's format.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Own {
    pub(crate) session_start: Vec<Hook>,
    pub(crate) review_prompt: Vec<Hook>,
    pub(crate) review_call: Vec<Hook>,
    pub(crate) before_tool: Vec<Hook>,
    pub(crate) filter_result: Vec<Hook>,
    pub(crate) after_tool: Vec<Hook>,
    pub(crate) before_finish: Vec<Hook>,
    pub(crate) turn_end: Vec<Hook>,
    pub(crate) before_compaction: Vec<Hook>,
    pub(crate) session_end: Vec<Hook>,
}

#[derive(Deserialize)]
pub(crate) struct Hook {
    pub(crate) command: String,
    #[serde(default)]
    pub(crate) tools: Vec<String>,
    /// With any, it runs only after a change to a file whose name ends in one.
    #[serde(default)]
    files: Vec<String>,
    #[serde(default = "usual_seconds", alias = "timeout")]
    pub(crate) timeout_seconds: u32,
}

fn usual_seconds() -> u32 {
    60
}

fn paths() -> [String; 2] {
    [files::storage_root() + "/hooks.json", files::project() + "/.clat/hooks.json"]
}

pub(crate) fn load() -> Result<Hooks> {
    let mut all = Hooks::default();
    for path in paths() {
        add_file(&path, &mut all)?;
    }
    claude::add_from_settings(&mut all.claude);
    claude::add_from_plugins(&mut all.claude)?;
    Ok(all)
}

fn add_file(path: &str, all: &mut Hooks) -> Result<()> {
    let mistake = |what: String| Error::Invalid(format!("{path} has a mistake: {what}."));
    // Read apart, so that an error names its own line.
    let mut own: Own = files::read_json(path)?.unwrap_or_default();
    let mut others: Map<String, Value> = files::read_json(path)?.unwrap_or_default();
    let hooks = others.remove("hooks").unwrap_or_default();
    others.retain(|key, _| own.lists().iter().all(|(name, _)| name != key));
    // Passing over a misspelt key would leave a guard silently off.
    if let Some((key, _)) = others.iter().find(|(key, value)| may_be_hooks(key, value)) {
        let names = own.lists().map(|(name, _)| name).join(", ");
        return Err(mistake(format!(
            "hooks go under {names} or, in Claude Code's format, hooks; not under {key}"
        )));
    }
    for ((name, hooks), (_, kept)) in own.lists().into_iter().zip(all.own.lists()) {
        if name != "after_tool" && hooks.iter().any(|hook| !hook.files.is_empty()) {
            return Err(mistake("`files` goes with after_tool".into()));
        }
        if name == "filter_result" && hooks.iter().any(|hook| !hook.tools.is_empty()) {
            return Err(mistake(
                "a filter takes no `tools`, since any tool may quote what it hides".into(),
            ));
        }
        kept.append(hooks);
    }
    claude::add_own(&hooks, path, &mut all.claude).map_err(mistake)
}

pub(crate) fn survey() -> Result<Findings> {
    let (mut findings, [own, projects]) = (Findings::default(), paths());
    for path in repository::existing(&paths())? {
        match add_file(&path, &mut Hooks::default()) {
            Err(error) => findings.broken(&path, &error),
            Ok(()) if path == own => findings.used(&own, "", "hooks"),
            Ok(()) => findings.offered(&projects, "", claude::ASKS_FIRST),
        }
    }
    claude::survey(&mut findings);
    Ok(findings)
}

/// A list is taken for a comment only under a key that marks one.
fn may_be_hooks(key: &str, value: &Value) -> bool {
    let is_comment =
        key.starts_with(['_', '$', '/']) || key.starts_with("comment") || key.starts_with("note");
    value.to_string().contains("\"command\":") || (value.is_array() && !is_comment)
}

/// For when the files cannot be loaded.
pub(crate) fn may_guard_prompts() -> bool {
    let names_one = |text: &str| text.to_lowercase().contains("prompt");
    paths().iter().any(|path| {
        files::read(path).is_ok_and(|file| names_one(&String::from_utf8_lossy(&file.bytes)))
    })
}

impl Hooks {
    /// Each of this component's own hooks, and whether there is a program for it.
    pub(crate) fn moments(mut self) -> Vec<(&'static str, bool)> {
        let names_tools = !self.own.review_call.is_empty() || !self.own.after_tool.is_empty();
        let own = self.own.lists().map(|(name, hooks)| (name, !hooks.is_empty()));
        let has_claudes =
            |name| self.claude.iter().any(|hook| Event::moments(hook.event).contains(&name));
        // The guard also reports the names that are no tool's.
        let moment = |(name, has_own)| {
            (name, has_own || has_claudes(name) || (name == "before_tool" && names_tools))
        };
        own.into_iter().chain([("after_compaction", false)]).map(moment).collect()
    }
}

impl Own {
    fn lists(&mut self) -> [(&'static str, &mut Vec<Hook>); 10] {
        [
            ("session_start", &mut self.session_start),
            ("review_prompt", &mut self.review_prompt),
            ("review_call", &mut self.review_call),
            ("before_tool", &mut self.before_tool),
            ("filter_result", &mut self.filter_result),
            ("after_tool", &mut self.after_tool),
            ("before_finish", &mut self.before_finish),
            ("turn_end", &mut self.turn_end),
            ("before_compaction", &mut self.before_compaction),
            ("session_end", &mut self.session_end),
        ]
    }
}

impl Hook {
    /// The changed files that it is about, or None if it is not for this call.
    pub(crate) fn operands(&self, call: &ToolUse) -> Option<Vec<String>> {
        let is_wanted = |path: &&String| {
            self.files.iter().any(|end| path.ends_with(end.trim_start_matches('*')))
        };
        // No name may pass for a flag.
        let operand =
            |path: &String| if path.starts_with('-') { format!("./{path}") } else { path.clone() };
        let paths: Vec<_> = call.changed.iter().filter(is_wanted).map(operand).collect();
        let is_its_tool = is_for_tool(self, &call.tool);
        (is_its_tool && (self.files.is_empty() || !paths.is_empty())).then_some(paths)
    }
}
