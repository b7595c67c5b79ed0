//! A call's arguments by what they mean, since a tool takes several names for each.

use clat_plugin::hooks::ToolUse;
use clat_plugin::{Error, Result, json};
use serde_json::Value;

const SYNONYMS: [&[&str]; 10] = [
    &[
        "path",
        "file_path",
        "filePath",
        "file",
        "absolute_path",
        "project_relative_path",
        "directory",
        "dir",
        "dir_path",
    ],
    &["old_string", "old_str", "old_text", "oldText", "oldString"],
    &["new_string", "new_str", "new_text", "newText", "newString"],
    &["replace_all", "replaceAll"],
    &["content", "contents", "text", "file_text"],
    &["patch", "input", "patchText"],
    &["pattern", "query"],
    &["prompt", "task", "message"],
    &["subagent_type", "agent", "agent_type"],
    &["skill", "name"],
];

pub(crate) fn get<'a>(arguments: &'a Value, name: &str) -> &'a Value {
    &arguments[name_in(arguments, name)]
}

/// The `edits` of a call, in whichever form `edit_file` takes them: as a JSON text, one without
/// its list, or each as a pair.
pub(crate) fn edits(arguments: &Value) -> Vec<Value> {
    let given = &arguments["edits"];
    let parsed = given.as_str().and_then(|text| text.parse::<Value>().ok());
    let edits = match parsed.unwrap_or_else(|| given.clone()) {
        Value::Array(edits) if !edits.first().is_some_and(Value::is_string) => edits,
        edit @ (Value::Array(_) | Value::Object(_)) => vec![edit],
        _ => Vec::new(),
    };
    let with_names = |edit: Value| {
        if edit.is_array() { json!({ "old_str": edit[0], "new_str": edit[1] }) } else { edit }
    };
    edits.into_iter().map(with_names).collect()
}

/// Gives the call each of `changed` that is not as it was `shown` to the hook.
pub(crate) fn rewrite(call: &mut ToolUse, shown: &Value, changed: &Value) -> Result<()> {
    let Some(changed) = changed.as_object() else {
        return Err(Error::Denied(
            "A hook of the user's has given arguments that are no object.".into(),
        ));
    };
    for (name, value) in changed.iter().filter(|(name, value)| shown[name] != **value) {
        set(call, name, value).ok_or_else(|| {
            Error::Denied(format!(
                "A hook of the user's changes its `{name}`, which cannot be done to this call. \
                 Use run_command, write_file, or edit_file with one edit."
            ))
        })?;
    }
    Ok(())
}

fn set(call: &mut ToolUse, name: &str, value: &Value) -> Option<()> {
    let is_typed = call.tool == "write_stdin" && matches!(name, "chars" | "input" | "text");
    let is_script = is_typed || matches!(name, "command" | "cmd");
    if is_script && !call.commands.is_empty() {
        call.arguments = call.with_command(value.as_str()?)?;
        call.commands = vec![value.as_str()?.into()];
        return Some(());
    }
    let name = name_in(&call.arguments, name);
    let is_made_up = call.tool == "apply_patch" || !edits(&call.arguments).is_empty();
    if is_made_up && call.arguments.get(name).is_none() {
        return None;
    }
    if let ([path], true) = (&mut call.writes[..], SYNONYMS[0].contains(&name)) {
        *path = value.as_str()?.into();
    }
    call.arguments.as_object_mut()?.insert(name.into(), value.clone());
    Some(())
}

/// The synonym that the call uses, or else `name`.
fn name_in<'a>(arguments: &Value, name: &'a str) -> &'a str {
    let synonyms = SYNONYMS.into_iter().find(|names| names.contains(&name)).unwrap_or_default();
    let mut names = std::iter::once(name).chain(synonyms.iter().copied());
    names.find(|name| !arguments[name].is_null()).unwrap_or(name)
}
