//! Which calls a guard is for. One that names a tool is for every way to that tool's effect.

use std::path::{Component, PathBuf};

use clat_plugin::hooks::ToolUse;
use clat_plugin::{excerpt, files};
use serde_json::Value;

use crate::config::Hook;
use crate::{arguments, claude};

const RUNNING: [&str; 3] = ["run_command", "exec_command", "write_stdin"];
const WRITING: [&str; 3] = ["write_file", "edit_file", "apply_patch"];
const READING: [&str; 3] = ["read_file", "search", "view_image"];
/// What other agents call the tools that run and write. [`claude::tool_called`] has the rest.
const OTHER_NAMES: [(&str, &str); 5] = [
    ("Bash", "run_command"),
    ("Edit", "edit_file"),
    ("MultiEdit", "edit_file"),
    ("Write", "write_file"),
    ("shell", "run_command"),
];
/// The tools of an MCP server are known only while it runs.
const OF_SERVERS: &str = "mcp_";

fn own_name(name: &str) -> &str {
    let known = OTHER_NAMES.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
    known.map(|it| it.1).or_else(|| claude::tool_called(name)).unwrap_or(name)
}

/// Whether the hook names this tool, or names none. A plugin's may be called as another agent's is.
pub(crate) fn is_for_tool(hook: &Hook, tool: &str) -> bool {
    hook.tools.is_empty() || hook.tools.iter().any(|name| name == tool || own_name(name) == tool)
}

/// Whether its result may be what a command has printed.
pub(crate) fn shows_output(tool: &str) -> bool {
    RUNNING.contains(&tool) || tool == "read_output"
}

/// What the guard is asked about, once for each: the call's arguments, with the script under
/// `command` and the file under `path`, whatever the tool itself calls them.
pub(crate) fn arguments(hook: &Hook, call: &ToolUse) -> Vec<Value> {
    let names: Vec<_> = hook.tools.iter().map(|name| own_name(name)).collect();
    let is_named = is_for_tool(hook, &call.tool);
    let is_for = |tools: [&str; 3]| is_named || tools.iter().any(|tool| names.contains(tool));
    let with = |key: &str, value: &str| {
        let mut fields = call.arguments.as_object().cloned().unwrap_or_default();
        fields.insert(key.into(), value.into());
        Value::Object(fields)
    };

    let mut asked = Vec::new();
    if is_for(RUNNING) {
        let key = if names.contains(&"exec_command") && call.tool != "exec_command" {
            "cmd"
        } else {
            "command"
        };
        for command in &call.commands {
            let mut arguments = with(key, command);
            arguments["command"] = command.as_str().into();
            asked.push(arguments);
        }
    }
    if is_for(WRITING) {
        asked.extend(call.writes.iter().map(|path| with("path", path)));
    }
    let only_reads = READING.contains(&call.tool.as_str());
    if asked.is_empty() && (is_named || (only_reads && is_for(READING))) {
        let path = arguments::get(&call.arguments, "path").as_str();
        asked.push(path.map_or(call.arguments.clone(), |path| with("path", &relative(path))));
    }
    asked
}

/// As the path of a change is given.
fn relative(path: &str) -> String {
    let project = PathBuf::from(files::project());
    let mut whole = PathBuf::new();
    for component in project.join(path).components() {
        if component == Component::ParentDir {
            whole.pop();
        } else {
            whole.push(component);
        }
    }
    match whole.strip_prefix(&project).map(|it| it.to_string_lossy()) {
        Ok(inside) if inside.is_empty() => ".".into(),
        Ok(inside) => inside.into(),
        Err(_) => whole.to_string_lossy().into(),
    }
}

/// A sentence for each name in a hook that is not among the `tools`.
pub(crate) fn mistakes<'a>(hook: &'a Hook, tools: &'a [String]) -> impl Iterator<Item = String> {
    let unknown = hook.tools.iter().filter(|name| !tools.contains(name));
    unknown.filter_map(move |name| {
        let is_servers = |tool: &String| tool.split('_').take(2).eq(name.split('_').take(2));
        let remedy = match own_name(name) {
            own if own != name => format!("so it is taken to mean {own}"),
            _ if name.starts_with(OF_SERVERS)
                && !name.contains("__")
                && !tools.iter().any(is_servers) =>
            {
                return None;
            }
            _ => format!("so it never runs for that. The tools are {}", tools.join(", ")),
        };
        let command = excerpt(&hook.command, 60);
        Some(format!("The hook `{command}` names {name}, which is no tool here, {remedy}."))
    })
}

#[cfg(test)]
mod tests {
    use clat_plugin::json;

    use super::*;

    #[test]
    fn a_hook_names_a_tool_as_any_agent_does() {
        for (name, tool, expected) in [
            ("read", "read_file", true),
            ("WebSearch", "web_search", true),
            ("Task", "delegate", true),
            ("task", "task", true),
            ("Glob", "search", false),
        ] {
            let hook: Hook =
                serde_json::from_value(json!({ "command": "", "tools": [name] })).unwrap();
            assert_eq!(is_for_tool(&hook, tool), expected, "{name}");
        }
    }
}
