//! Reading `{EVENT: [{matcher, hooks: [{type, command, …}]}]}`.

use std::collections::BTreeMap;

use clat_plugin::programs::Program;
use clat_plugin::survey::Findings;
use clat_plugin::{config, definitions, files, json, user};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The user's comes first.
const SETTINGS: [&str; 3] =
    ["~/.claude/settings.json", ".claude/settings.json", ".claude/settings.local.json"];
/// Those that CLAT does not have. Any other name is a slip.
const OTHER_EVENTS: &str = "ConfigChange CwdChanged DirectoryAdded Elicitation ElicitationResult FileChanged \
    InstructionsLoaded Interrupt MessageDisplay Notification PermissionDenied PermissionRequest PostCompact \
    PostModelSwitch PostToolBatch PreModelSwitch PreSkillShellCommand Setup StopFailure SubagentStart \
    TaskCompleted TaskCreated TeammateIdle UserPromptExpansion WorktreeCreate WorktreeRemove";
const USUAL_SECONDS: f64 = 600.0;
pub(crate) const ASKS_FIRST: &str = "hooks, each of which asks before it first runs in the sandbox";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Event {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    Stop,
    SubagentStop,
    PreCompact,
    SessionEnd,
}

#[derive(PartialEq)]
pub(crate) struct Hook {
    pub(crate) event: Event,
    pub(super) matcher: String,
    /// Such as `Bash(git *)`.
    pub(super) condition: Option<String>,
    pub(super) program: Program,
    pub(super) seconds: u32,
    /// Any failure counts as a no.
    pub(super) fails_closed: bool,
    /// It was written to run in the background, so it decides nothing.
    pub(super) is_async: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    #[serde(default)]
    hooks: Value,
    #[serde(default)]
    disable_all_hooks: bool,
}

#[derive(Deserialize)]
struct Group {
    matcher: Option<String>,
    hooks: Vec<Handler>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Handler {
    r#type: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    r#if: Option<String>,
    timeout: Option<f64>,
    on_failure: Option<String>,
    #[serde(default)]
    r#async: bool,
}

impl Event {
    /// The hooks of this component that serve it.
    pub(crate) fn moments(self) -> &'static [&'static str] {
        match self {
            Self::SessionStart => &["session_start", "after_compaction"],
            Self::UserPromptSubmit => &["review_prompt"],
            Self::PreToolUse => &["review_call"],
            Self::PostToolUse | Self::PostToolUseFailure => &["after_tool"],
            Self::Stop | Self::SubagentStop => &["before_finish"],
            Self::PreCompact => &["before_compaction"],
            Self::SessionEnd => &["session_end"],
        }
    }
}

/// From a `hooks.json`, which was written for CLAT. An error completes "it has a mistake: …".
pub(crate) fn add_own(hooks: &Value, path: &str, all: &mut Vec<Hook>) -> Result<(), String> {
    let text = hooks.to_string();
    if text.contains("CLAUDE_PLUGIN_ROOT") && !text.contains("CLAUDE_PLUGIN_ROOT=") {
        return Err(
            "CLAUDE_PLUGIN_ROOT is not set here; install its plugin with `clat plugin install`"
                .into(),
        );
    }
    for event in add(hooks, path, all)? {
        if !OTHER_EVENTS.split_whitespace().any(|other| other == event) {
            return Err(format!(
                "under hooks go the events of Claude Code, such as PreToolUse, and {event} is none"
            ));
        }
        user::warn(&format!(
            "{path} has hooks for {event}, which never happens in CLAT, so they never run."
        ));
    }
    Ok(())
}

/// Those files were written for another agent, which has more events and passes over a broken file too.
pub(crate) fn add_from_settings(all: &mut Vec<Hook>) {
    let mut files = Vec::new();
    for path in SETTINGS {
        match config::of_other::<Settings>(path) {
            Ok(Some(settings)) if settings.disable_all_hooks && path == SETTINGS[0] => return,
            Ok(settings) => files.extend(settings.map(|it| (path, it))),
            Err(error) => user::warn(&format!("{} Its hooks do not run.", error.message())),
        }
    }
    // A project cannot turn off the user's.
    if files.iter().any(|(_, settings)| settings.disable_all_hooks) {
        files.retain(|(path, _)| *path == SETTINGS[0]);
    }
    for (path, settings) in files {
        if let Err(mistake) = add(&settings.hooks, path, all) {
            user::warn(&format!("{path} has a mistake: {mistake}. Its hooks do not run."));
        }
    }
}

/// Their install has said which of them never run.
pub(crate) fn add_from_plugins(all: &mut Vec<Hook>) -> clat_plugin::Result<()> {
    for (name, plugin) in definitions::claude_plugins()? {
        if let Err(mistake) = add(&plugin.hooks, &name, all) {
            user::warn(&format!(
                "The plugin {name} has a mistake: {mistake}. Its hooks do not run."
            ));
        }
    }
    Ok(())
}

pub(crate) fn survey(findings: &mut Findings) {
    for name in SETTINGS {
        let Ok(Some(settings)) = config::of_other::<Settings>(name) else { continue };
        let path = if name.starts_with('~') {
            name.into()
        } else {
            format!("{}/{name}", files::project())
        };
        let mut hooks = Vec::new();
        if settings.disable_all_hooks {
            findings.used(&path, "disableAllHooks", "no hook of the project's runs");
        }
        match add(&settings.hooks, name, &mut hooks) {
            _ if settings.hooks.is_null() => {}
            Err(mistake) => {
                findings.unused(&path, "hooks", format!("they have a mistake: {mistake}"))
            }
            Ok(_) if settings.disable_all_hooks => {
                findings.unused(&path, "hooks", "disableAllHooks switches them off")
            }
            Ok(events) => {
                findings.offered(&path, "hooks", ASKS_FIRST);
                for event in events {
                    findings.unused(&path, &format!("hooks.{event}"), "that never happens in CLAT");
                }
            }
        }
    }
}

/// Adds all of them or none. Returns the events that CLAT does not have.
fn add(hooks: &Value, path: &str, all: &mut Vec<Hook>) -> Result<Vec<String>, String> {
    let events = Option::<BTreeMap<String, Value>>::deserialize(hooks)
        .map_err(|error| format!("in hooks, {error}"))?;
    let (mut found, mut unknown) = (Vec::new(), Vec::new());
    for (name, groups) in events.unwrap_or_default() {
        let Ok(event) = Event::deserialize(json!(name)) else {
            unknown.push(name);
            continue;
        };
        for Group { matcher, hooks } in
            Vec::deserialize(groups).map_err(|error| format!("in {name}, {error}"))?
        {
            for handler in hooks {
                match handler.r#type.as_deref() {
                    None | Some("command") => {
                        let hook = handler.into_hook(event, matcher.clone().unwrap_or_default());
                        found
                            .push(hook.ok_or_else(|| format!("a hook for {name} has no command"))?);
                    }
                    Some(other) => user::warn(&format!(
                        "A {name} hook in {path} is of the type {other}, and CLAT runs only commands."
                    )),
                }
            }
        }
    }
    for hook in found {
        if !all.contains(&hook) {
            all.push(hook);
        }
    }
    Ok(unknown)
}

impl Handler {
    fn into_hook(self, event: Event, matcher: String) -> Option<Hook> {
        // With `args`, no shell fills it in.
        let fill = |word: &String| word.replace("${CLAUDE_PROJECT_DIR}", &files::project());
        let program = match (self.command?, self.args) {
            (command, None) => Program { command, args: None },
            (command, Some(args)) => {
                Program { command: fill(&command), args: Some(args.iter().map(fill).collect()) }
            }
        };
        Some(Hook {
            event,
            matcher,
            condition: self.r#if,
            program,
            seconds: self.timeout.unwrap_or(USUAL_SECONDS).clamp(1.0, USUAL_SECONDS).ceil() as u32,
            fails_closed: self.on_failure.as_deref() == Some("block")
                && !matches!(event, Event::Stop | Event::SubagentStop),
            is_async: self.r#async,
        })
    }
}
