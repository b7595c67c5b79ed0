//! A call as Claude Code would have made it. It goes by the call's effect, so a hook for `Bash`
//! hears of every script and one for `Edit|Write` of every changed file, whatever the tool.

use clat_plugin::hooks::ToolUse;
use clat_plugin::{files, json};
use serde_json::Value;

use crate::arguments::{edits, get};
use crate::guards::shows_output;

/// CLAT's other tools, each with its name there and the arguments that scripts look for.
const OTHERS: [(&str, &[&str], &[&str]); 12] = [
    ("read_file", &["Read"], &["file_path"]),
    ("view_image", &["Read"], &["file_path"]),
    ("search", &["Grep"], &["pattern", "path"]),
    ("list_files", &["Glob"], &["pattern", "path"]),
    ("fetch", &["WebFetch"], &[]),
    ("web_search", &["WebSearch"], &[]),
    ("todo_write", &["TodoWrite"], &[]),
    ("delegate", &["Agent", "Task"], &["prompt", "subagent_type"]),
    ("delegate_readonly", &["Agent", "Task"], &[]),
    ("skill", &["Skill"], &["skill"]),
    ("ask_user", &["AskUserQuestion"], &[]),
    ("exit_plan_mode", &["ExitPlanMode"], &[]),
];

pub(super) struct Use {
    /// Any of these may be the one that a matcher has.
    pub(super) names: Vec<String>,
    pub(super) input: Value,
}

/// The other names by which a matcher may mean the tool that has this name there.
pub(super) fn aliases(name: &str) -> Vec<&'static str> {
    match name {
        "Bash" => vec!["run_command", "exec_command"],
        "Edit" => vec!["MultiEdit", "edit_file", "apply_patch"],
        "Write" => vec!["write_file", "apply_patch"],
        _ => OTHERS.iter().filter(|it| it.1.contains(&name)).map(|it| it.0).collect(),
    }
}

/// The first of [`OTHERS`] that has this name there, in any case.
pub(crate) fn tool_called(name: &str) -> Option<&'static str> {
    let has_it = |names: &[&str]| names.iter().any(|other| other.eq_ignore_ascii_case(name));
    OTHERS.iter().find(|it| has_it(it.1)).map(|it| it.0)
}

pub(super) fn before(call: &ToolUse) -> Vec<Use> {
    uses(call, &call.commands, &call.writes)
}

pub(super) fn after(call: &ToolUse) -> Vec<Use> {
    // A hook that hides something in a command's output has to see the rest of it too.
    let later_output =
        Vec::from_iter((call.commands.is_empty() && shows_output(&call.tool)).then(String::new));
    let is_failed_edit = call.is_error && matches!(&*call.tool, "edit_file" | "write_file");
    let attempted =
        get(&call.arguments, "path").as_str().filter(|_| is_failed_edit).map(String::from);
    uses(
        call,
        &[&call.commands[..], &later_output].concat(),
        &[&call.changed[..], attempted.as_slice()].concat(),
    )
}

pub(super) fn response(name: &str, input: &Value, output: &str) -> Value {
    let path = &input["file_path"];
    match name {
        "Bash" => json!({ "stdout": output, "stderr": "", "interrupted": false }),
        "Edit" | "Write" => json!({ "filePath": path, "success": true }),
        "Read" => json!({ "type": "text", "file": { "filePath": path, "content": output } }),
        _ => output.into(),
    }
}

/// The text of a response that a hook has made.
pub(super) fn text_of(response: &Value) -> String {
    if let Some(stdout) = response["stdout"].as_str() {
        return stdout.to_owned() + response["stderr"].as_str().unwrap_or_default();
    }
    let text = response.as_str().or(response["file"]["content"].as_str());
    text.map_or_else(|| response.to_string(), String::from)
}

fn uses(call: &ToolUse, scripts: &[String], paths: &[String]) -> Vec<Use> {
    let with = |names: &[&str], fields: Value| {
        let mut input = call.arguments.as_object().cloned().unwrap_or_default();
        input.extend(fields.as_object().cloned().unwrap_or_default());
        Use { names: names.iter().map(|&name| name.into()).collect(), input: input.into() }
    };
    let mut uses: Vec<_> =
        scripts.iter().map(|script| with(&["Bash"], json!({ "command": script }))).collect();
    for path in paths {
        for (name, mut fields) in changes(call, path) {
            fields["file_path"] = absolute(path).into();
            uses.push(with(&[name], fields));
        }
    }
    if !uses.is_empty() {
        return uses;
    }
    let Some((_, names, keys)) = OTHERS.iter().find(|it| it.0 == call.tool) else {
        return vec![Use { names: names_of_other(&call.tool), input: call.arguments.clone() }];
    };
    let field = |&key: &&str| match get(&call.arguments, key) {
        Value::String(path) if key.ends_with("path") => {
            Some((key.to_owned(), absolute(path).into()))
        }
        Value::Null if key == "pattern" => {
            Some((key.to_owned(), call.arguments["glob"].as_str().unwrap_or("*").into()))
        }
        Value::Null => None,
        value => Some((key.to_owned(), value.clone())),
    };
    vec![with(names, Value::Object(keys.iter().filter_map(field).collect()))]
}

fn changes(call: &ToolUse, path: &str) -> Vec<(&'static str, Value)> {
    let text = |arguments: &Value, name| match get(arguments, name) {
        // The tools take a number for its digits.
        Value::Number(number) => number.to_string(),
        value => value.as_str().unwrap_or_default().to_owned(),
    };
    let edit = |it: &Value| {
        (
            "Edit",
            json!({ "old_string": text(it, "old_string"), "new_string": text(it, "new_string") }),
        )
    };
    match (&*call.tool, edits(&call.arguments)) {
        ("write_file", _) => {
            vec![("Write", json!({ "content": text(&call.arguments, "content") }))]
        }
        ("apply_patch", _) => vec![of_patch(&text(&call.arguments, "patch"), path)],
        ("edit_file", edits) if !edits.is_empty() => edits.iter().map(edit).collect(),
        _ => vec![edit(&call.arguments)],
    }
}

/// From the file's own section, or from the whole patch if none is headed by that path.
fn of_patch(patch: &str, path: &str) -> (&'static str, Value) {
    let is_its = |section: &&str| {
        section
            .lines()
            .next()
            .is_some_and(|header| header.trim_end().ends_with(&format!(": {path}")))
    };
    let section = patch.split("\n*** ").find(|it| is_its(it) && it.contains('\n')).unwrap_or(patch);
    let lines = |sign| {
        section.lines().filter_map(|line| line.strip_prefix(sign)).collect::<Vec<_>>().join("\n")
    };
    if section.starts_with("Add File") {
        ("Write", json!({ "content": lines('+') + "\n" }))
    } else {
        ("Edit", json!({ "old_string": lines('-'), "new_string": lines('+') }))
    }
}

/// `mcp_a_b_c` may be `mcp__a__b_c` or `mcp__a_b__c`.
fn names_of_other(tool: &str) -> Vec<String> {
    let rest = tool.strip_prefix("mcp_").unwrap_or_default();
    let splits =
        rest.match_indices('_').map(|(at, _)| format!("mcp__{}__{}", &rest[..at], &rest[at + 1..]));
    splits.chain([tool.into()]).collect()
}

fn absolute(path: &str) -> String {
    match path {
        "." => files::project(),
        _ if path.starts_with(['/', '~']) => path.into(),
        _ => format!("{}/{}", files::project(), path.trim_start_matches("./")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(call: Value) -> Vec<(String, Value)> {
        before(&serde_json::from_value(call).unwrap())
            .into_iter()
            .map(|it| (it.names.join(" "), it.input))
            .collect()
    }

    #[test]
    fn a_patch_is_a_write_or_an_edit_of_each_file() {
        let patch = "*** Begin Patch\n*** Add File: a\n+one\n*** Update File: b/a\n@@\n keep\n-two\n+three\n*** End Patch";
        let uses = seen(
            json!({ "tool": "apply_patch", "arguments": { "input": patch }, "writes": ["a", "b/a"] }),
        );
        let [(write, added), (edit, changed)] = &uses[..] else { panic!("{uses:?}") };
        assert_eq!(
            (&**write, &added["file_path"], &added["content"]),
            ("Write", &json!("/project/a"), &json!("one\n"))
        );
        assert_eq!(
            (&**edit, &changed["old_string"], &changed["new_string"]),
            ("Edit", &json!("two"), &json!("three"))
        );
    }

    #[test]
    fn arguments_have_their_usual_names_whichever_the_model_has_used() {
        let read = seen(json!({ "tool": "read_file", "arguments": { "filePath": "./a" } }));
        assert_eq!((&*read[0].0, &read[0].1["file_path"]), ("Read", &json!("/project/a")));
        let edits = json!([{ "old_str": "a", "new_str": "b" }, { "oldText": "c", "newText": "d" }]);
        let edited = seen(
            json!({ "tool": "edit_file", "arguments": { "path": "a", "edits": edits }, "writes": ["a"] }),
        );
        assert_eq!(Vec::from_iter(edited.iter().map(|it| &it.1["new_string"])), ["b", "d"]);
        let typed = seen(
            json!({ "tool": "write_stdin", "arguments": { "chars": "ls\n" }, "commands": ["ls\n"] }),
        );
        assert_eq!((&*typed[0].0, &typed[0].1["command"]), ("Bash", &json!("ls\n")));
    }

    #[test]
    fn an_edit_is_shown_in_whichever_form_the_tool_takes_it() {
        let edit = json!({ "old_str": "a", "new_str": "7" });
        for arguments in [
            json!({ "edits": json!([edit]).to_string() }),
            json!({ "edits": edit }),
            json!({ "edits": [["a", "7"]] }),
            json!({ "edits": ["a", "7"] }),
            json!({ "edits": [], "old_str": "a", "new_str": 7 }),
        ] {
            let uses =
                seen(json!({ "tool": "edit_file", "arguments": arguments, "writes": ["f"] }));
            assert_eq!(
                Vec::from_iter(uses.iter().map(|it| &it.1["new_string"])),
                ["7"],
                "{arguments}"
            );
        }
    }

    #[test]
    fn a_servers_tool_has_each_name_that_it_could_have_had() {
        assert_eq!(names_of_other("mcp_a_b_c"), ["mcp__a__b_c", "mcp__a_b__c", "mcp_a_b_c"]);
        assert_eq!(names_of_other("lsp"), ["lsp"]);
    }
}
