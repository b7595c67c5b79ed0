//! What a plugin's folder offers, by its manifest and the usual places.

use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use clat_storage::private::{read_edited_text, read_settings};
use clat_storage::{ClaudePlugin, ClaudePlugins};
use serde_json::{Map, Value, json};

const ROOT: &str = "${CLAUDE_PLUGIN_ROOT}";
const EVENTS: &str = "PostToolUse PostToolUseFailure PreCompact PreToolUse SessionEnd SessionStart Stop SubagentStop UserPromptSubmit";
const URL_KEYS: [&str; 3] = ["url", "serverUrl", "httpUrl"];
const UNUSED_KEYS: [&str; 6] =
    ["channels", "dependencies", "lspServers", "outputStyles", "userConfig", "workflows"];
const UNUSED_FILES: [&str; 7] =
    [".lsp.json", "bin", "monitors", "output-styles", "settings.json", "themes", "workflows"];

/// Returns its name, its record and what of it is not used. `entry` is the marketplace's.
pub(super) fn read(
    folder: &Path,
    entry: &Value,
    usual_name: &str,
) -> Result<(String, ClaudePlugin, Vec<String>)> {
    let manifest = read_settings::<Map<String, Value>>(&folder.join(".claude-plugin/plugin.json"))?;
    let manifest = Value::Object(manifest.unwrap_or_default());
    let text = |key: &str| manifest[key].as_str().or(entry[key].as_str());
    let name = entry["name"]
        .as_str()
        .or(text("name"))
        .unwrap_or(usual_name)
        .to_lowercase()
        .replace(' ', "-");
    clat_host::check_id(&name).map_err(anyhow::Error::msg)?;
    let named =
        |key: &str| Vec::from_iter([&manifest[key], &entry[key]].into_iter().flat_map(items));
    let paths = |key: &str| -> Result<Vec<String>> {
        named(key).into_iter().map(|it| inside(folder, it)).collect()
    };
    let or_usual =
        |paths: Vec<String>, usual: &str| match paths.is_empty() && folder.join(usual).is_dir() {
            true => vec![usual.into()],
            false => paths,
        };

    let mut skills = paths("skills")?;
    // Several entries of a marketplace can share one folder, each with some of its skills.
    if entry["skills"].is_null()
        && folder.join("skills").is_dir()
        && !skills.contains(&"skills".into())
    {
        skills.push("skills".into());
    } else if skills.is_empty() && folder.join("SKILL.md").is_file() {
        skills.push(String::new());
    }
    let mut plugin = ClaudePlugin {
        version: text("version").unwrap_or("-").into(),
        description: text("description").unwrap_or_default().into(),
        // A new one each time, so that the old one serves until the record is replaced.
        folder: format!("{}/{name}-{:.8}", ClaudePlugins::FOLDER, clat_protocol::new_id()),
        skills,
        commands: or_usual(paths("commands")?, "commands"),
        agents: or_usual(paths("agents")?, "agents"),
        ..ClaudePlugin::default()
    };
    let mut unused = Vec::new();
    for table in tables(folder, "hooks/hooks.json", named("hooks"), "hooks")? {
        add_hooks(&mut plugin.hooks, table, (&name, &plugin.folder), &mut unused)?;
    }
    plugin.servers = tables(folder, ".mcp.json", named("mcpServers"), "mcpServers")?
        .into_iter()
        .flatten()
        .collect();
    unused.extend(UNUSED_KEYS.into_iter().filter(|key| !named(key).is_empty()).map(String::from));
    unused.extend(
        UNUSED_FILES.into_iter().filter(|name| folder.join(name).exists()).map(String::from),
    );
    let ClaudePlugin { skills, commands, agents, hooks, servers, .. } = &plugin;
    ensure!(
        skills.len() + commands.len() + agents.len() + hooks.len() + servers.len() > 0,
        "{name} has no skill, command, agent, hook or MCP server that CLAT could use{}",
        if unused.is_empty() {
            String::new()
        } else {
            format!("; it has only {}", unused.join(", "))
        }
    );
    Ok((name, plugin, unused))
}

/// Each completes "it may …".
pub(super) fn programs(plugin: &ClaudePlugin) -> Vec<String> {
    let mut lines = Vec::new();
    for (event, groups) in &plugin.hooks {
        for handler in items(groups).into_iter().flat_map(|group| items(&group["hooks"])) {
            let script = handler["command"].as_str().unwrap_or_default();
            let own = script.split_once('\n').map_or(script, |(_, own)| own);
            lines.push(format!("run this in the sandbox at each {event}: {own}"));
        }
    }
    lines.extend(plugin.servers.iter().map(|(name, server)| server_in_words(name, server)));
    lines
}

fn server_in_words(name: &str, server: &Value) -> String {
    let address = URL_KEYS.into_iter().find_map(|key| Some((key, server[key].as_str()?)));
    let (mut line, said) = match address {
        Some((key, url)) => {
            (format!("connect to the MCP server {name} at {url}"), vec!["type", key])
        }
        None => {
            let words = items(&server["command"]).into_iter().chain(items(&server["args"]));
            let command = Vec::from_iter(words.filter_map(Value::as_str)).join(" ");
            let line = format!(
                "start the MCP server {name} in the sandbox, where it reads the project and has the network: {command}"
            );
            (line, vec!["type", "command", "args"])
        }
    };
    // Every other key, as each agent's dialect has its own for variables and headers.
    for (key, value) in server.as_object().into_iter().flatten() {
        if !said.contains(&key.as_str()) {
            line += &format!(", with the {key} {value}");
        }
    }
    line
}

/// The distinct ones in its commands' files.
pub(super) fn inline_commands(folder: &Path, plugin: &ClaudePlugin) -> Vec<String> {
    let entries = plugin
        .commands
        .iter()
        .chain(&plugin.skills)
        .flat_map(|path| walkdir::WalkDir::new(folder.join(path)))
        .flatten();
    let is_prompt = |path: &Path| {
        path.ends_with("SKILL.md")
            || plugin.commands.iter().any(|it| path.starts_with(folder.join(it)))
    };
    let entries = entries.filter(|entry| is_prompt(entry.path()));
    let texts = entries.filter_map(|entry| read_edited_text(entry.path()).ok()?);
    let mut commands = Vec::new();
    for text in texts {
        let marked = text
            .match_indices("!`")
            .filter(|(at, _)| text[..*at].chars().next_back().is_none_or(char::is_whitespace));
        commands.extend(
            marked.filter_map(|(at, _)| Some(text[at + 2..].split_once('`')?.0.to_owned())),
        );
        commands.extend(
            text.split("```!")
                .skip(1)
                .filter_map(|rest| Some(rest.split_once("```")?.0.trim().to_owned())),
        );
    }
    commands.sort();
    commands.dedup();
    commands
}

/// A list's items, or a single value as one.
fn items(value: &Value) -> Vec<&Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(all) => all.iter().collect(),
        one => vec![one],
    }
}

/// A path of the manifest's, without its `./`.
fn inside(folder: &Path, path: &Value) -> Result<String> {
    let text =
        path.as_str().with_context(|| format!("its manifest has {path} where a path belongs"))?;
    let text = text.trim_start_matches(ROOT).trim_start_matches("./").trim_matches('/');
    let is_inside = Path::new(text).components().all(|part| part != Component::ParentDir);
    ensure!(
        is_inside && folder.join(text).exists(),
        "its manifest names {path}, which is not in its folder"
    );
    Ok(if text == "." { String::new() } else { text.into() })
}

/// From the `usual` file, and from the files or objects that are `named`. Each may be wrapped in `key`.
fn tables(
    folder: &Path,
    usual: &str,
    named: Vec<&Value>,
    key: &str,
) -> Result<Vec<Map<String, Value>>> {
    let (mut files, mut tables) = (vec![usual.to_owned()], Vec::new());
    for item in named {
        match item.as_object() {
            Some(table) => tables.push(table.clone()),
            None => files.extend(Some(inside(folder, item)?).filter(|file| file != usual)),
        }
    }
    for file in files {
        tables.extend(read_settings::<Map<String, Value>>(&folder.join(file))?);
    }
    let unwrapped = |table: Map<String, Value>| {
        table.get(key).and_then(Value::as_object).cloned().unwrap_or(table)
    };
    Ok(tables.into_iter().map(unwrapped).collect())
}

fn add_hooks(
    all: &mut Map<String, Value>,
    table: Map<String, Value>,
    plugin: (&str, &str),
    unused: &mut Vec<String>,
) -> Result<()> {
    for (event, groups) in table.into_iter().filter(|(_, groups)| groups.is_array()) {
        if !EVENTS.split(' ').any(|known| known == event) {
            unused.push(format!("its hooks for {event}, which never happens in CLAT"));
            continue;
        }
        for group in items(&groups).into_iter().filter(|group| group.is_object()) {
            let mut handlers = Vec::new();
            for handler in items(&group["hooks"]) {
                match handler["command"].as_str() {
                    Some(command) => handlers.push(with_variables(handler, command, plugin)?),
                    None => unused.push(format!("a {event} hook of the type {}", handler["type"])),
                }
            }
            let group = json!({ "matcher": group["matcher"], "hooks": handlers });
            all.entry(&event)
                .or_insert(json!([]))
                .as_array_mut()
                .into_iter()
                .for_each(|it| it.push(group.clone()));
        }
    }
    Ok(())
}

/// The hook as a script whose first line sets the plugin's variables. Its data goes among the caches, which is where the sandbox lets it keep any.
fn with_variables(handler: &Value, command: &str, (plugin, folder): (&str, &str)) -> Result<Value> {
    let mut own = command.to_owned();
    if let Some(arguments) = handler["args"].as_array() {
        let words = [command].into_iter().chain(arguments.iter().filter_map(Value::as_str));
        let quoted = |word: &str| -> Result<String> {
            let parts = word.split(ROOT).map(shlex::try_quote).collect::<Result<Vec<_>, _>>()?;
            Ok(parts.join(&format!("\"{ROOT}\"")))
        };
        own = words.map(quoted).collect::<Result<Vec<_>>>()?.join(" ");
    }
    let root = ClaudePlugins::ROOT_VARIABLE;
    let data = format!("${{XDG_CACHE_HOME:-$HOME/.cache}}/claude-plugins/{plugin}");
    let mut handler = handler.as_object().cloned().unwrap_or_default();
    handler.remove("args");
    let prelude = format!(
        r#"export CLAUDE_PLUGIN_ROOT="${root}/{folder}" CLAUDE_PLUGIN_DATA="{data}"; mkdir -p "$CLAUDE_PLUGIN_DATA" 2>/dev/null"#
    );
    handler.insert("command".into(), format!("{prelude}\n{own}").into());
    Ok(handler.into())
}
