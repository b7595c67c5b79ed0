//! The agents: the bundled one, and the Markdown files in `agents/`, in Claude Code's format.

use std::collections::BTreeMap;

use clat_plugin::children::Task;
use clat_plugin::definitions::{self, Document, Kind, Source};
use clat_plugin::survey::{Findings, count};
use clat_plugin::{Error, Result, excerpt, user};

use crate::tool_names;

pub(crate) const BUNDLED: &str = "bundled";
const WORKER: &str = "worker";
/// What models that know other agents call the usual one.
const WORKER_ALIASES: [&str; 3] = ["", "default", "general-purpose"];
const READER_ALIASES: [&str; 3] = ["explore", "explorer", "plan"];
const MANNER: &str = "You are a child agent. Another agent has given you one task, and sees only \
    your final message. Do that task and no other, check your work, and then report briefly what \
    you did, what you found and what is left.";
/// Claude Code's names for sizes of model. Here they count if a profile has that name.
const MODEL_SIZES: [&str; 4] = ["fable", "haiku", "opus", "sonnet"];
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;

pub(crate) struct Agent {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) layer: &'static str,
    pub(crate) is_in_background: bool,
    /// All but its prompt.
    pub(crate) task: Task,
    /// What of its header is not used.
    doubts: Vec<String>,
    /// Empty for the bundled one.
    path: String,
}

pub(crate) fn find(name: &str) -> Result<Agent> {
    let (mut agents, name) = (load(&mut Findings::default())?, normal(name));
    let names = Vec::from_iter(agents.keys().cloned());
    let only_reads = READER_ALIASES.contains(&name.as_str());
    let is_usual = only_reads || WORKER_ALIASES.contains(&name.as_str());
    // A plugin's is also found without the plugin's name.
    let in_plugin = names.iter().find(|it| it.split_once(':').is_some_and(|it| it.1 == name));
    let found = agents.remove(&name).or_else(|| agents.remove(in_plugin?)).or_else(|| {
        let mut worker = agents.remove(WORKER).filter(|_| is_usual)?;
        worker.task.only_reads |= only_reads;
        Some(worker)
    });
    let agent = found.ok_or_else(|| {
        Error::NotFound(format!(
            "There is no agent {name:?}. The agents are: {}.",
            names.join(", ")
        ))
    })?;
    for doubt in &agent.doubts {
        user::warn(&format!("In {}, {doubt}.", agent.path));
    }
    Ok(agent)
}

/// By name. One that is broken costs only itself.
pub(crate) fn load(findings: &mut Findings) -> Result<BTreeMap<String, Agent>> {
    let mut agents = BTreeMap::from([(WORKER.into(), worker())]);
    for source in definitions::sources(Kind::Agents)? {
        let files =
            source.markdown_files().inspect_err(|error| findings.broken(&source.path, error));
        let mut added = 0;
        for (path, name) in files.unwrap_or_default() {
            let stem = name.rsplit('/').next().unwrap_or(&name);
            let Ok(agent) = read(&source, &path, stem).inspect_err(|it| findings.broken(&path, it))
            else {
                continue;
            };
            agent.doubts.iter().for_each(|doubt| findings.unused(&path, "", doubt));
            let instructions = agent.task.instructions.clone();
            let other = agents.insert(agent.name.clone(), agent);
            if let Some(other) =
                other.filter(|it| it.layer != BUNDLED && it.task.instructions != instructions)
            {
                findings.unused(&other.path, "", format!("{path} is an agent of the same name"));
            }
            added += 1;
        }
        if added > 0 {
            findings.used(&source.path, "", count(added, "agent"));
        }
    }
    Ok(agents)
}

fn worker() -> Agent {
    let mut task = Task::new(WORKER, "");
    task.instructions = MANNER.into();
    let description = "Does any task, with the parent's tools and model".into();
    Agent {
        name: WORKER.into(),
        description,
        layer: BUNDLED,
        is_in_background: false,
        task,
        doubts: Vec::new(),
        path: String::new(),
    }
}

fn read(source: &Source, path: &str, stem: &str) -> Result<Agent> {
    let fill =
        |text: String, (name, value): (&str, String)| text.replace(&format!("${{{name}}}"), &value);
    let text = source.variables().into_iter().fold(source.read(path)?.unwrap_or_default(), fill);
    let agent = parse(&text, stem, source.layer)
        .map_err(|problem| Error::Invalid(format!("{path} {problem}.")))?;
    Ok(Agent { name: source.qualify(&agent.name), path: path.into(), ..agent })
}

fn parse(text: &str, stem: &str, layer: &'static str) -> std::result::Result<Agent, String> {
    let document = definitions::parse(text).ok_or("has no second --- to end its header")?;
    let description = document.field("description");
    let description =
        description.ok_or("needs a header between two --- lines, with a description")?;
    let name = normal(document.field("name").unwrap_or(stem));
    let is_plain = name.chars().all(|each| each.is_alphanumeric() || "-.:".contains(each));
    if !is_plain || name.chars().count() > MAX_NAME_CHARS {
        return Err("needs a name of at most 64 letters, digits and hyphens".into());
    }
    let (mut task, mut doubts) = (Task::new(&name, ""), Vec::new());
    task.instructions = format!("{MANNER}\n\n{}", document.body);
    choose_tools(&document, &mut task, &mut doubts)?;
    match word(&document, "permissionMode") {
        None => {}
        Some("plan") => task.only_reads = true,
        Some(mode) => doubts
            .push(format!("permissionMode {mode} is not used, as a child has its parent's mode")),
    }
    choose_model(&document, &mut task)?;
    if let Some(turns) = word(&document, "maxTurns") {
        let steps = turns.parse().ok().filter(|&steps| steps > 0);
        task.max_steps = Some(steps.ok_or("needs a whole number above 0 for maxTurns")?);
    }
    task.worktree = match word(&document, "isolation").map(str::to_lowercase).as_deref() {
        None | Some("none") => false,
        Some("worktree") => true,
        Some(_) => return Err("can only have worktree as its isolation".into()),
    };
    let unused = ["hooks", "mcpServers", "memory"].into_iter();
    doubts.extend(
        unused
            .filter(|key| document.fields.contains_key(key))
            .map(|key| format!("{key} is not used")),
    );
    let is_in_background = document.flag("background") == Some(true);
    let description = excerpt(description, MAX_DESCRIPTION_CHARS);
    Ok(Agent { name, description, layer, is_in_background, task, doubts, path: String::new() })
}

fn choose_tools(
    document: &Document,
    task: &mut Task,
    doubts: &mut Vec<String>,
) -> std::result::Result<(), &'static str> {
    let list = |key| document.uncommented(key).map(|text| tool_names::split(&text));
    if let Some(listed) = list("tools") {
        if listed.iter().any(|name| name.ends_with(':')) {
            return Err("needs a list of names as its tools, such as Read, Grep");
        }
        let (limited, whole): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|name| name.contains('('));
        doubts.extend(
            limited
                .iter()
                .map(|name| format!("{name} is left out, as a tool cannot be given in part")),
        );
        task.tools = Some(whole.iter().flat_map(|name| tool_names::allowed_by(name)).collect());
    }
    let denied = list("disallowedTools").unwrap_or_default();
    task.without_tools = denied.iter().flat_map(|name| tool_names::denied_by(name)).collect();

    let skills = list("skills").unwrap_or_default();
    if !skills.is_empty() {
        task.instructions += &format!("\n\nFirst load these skills: {}.", skills.join(", "));
        if let Some(tools) = &mut task.tools {
            tools.push("skill".into());
        }
    }
    Ok(())
}

fn choose_model(document: &Document, task: &mut Task) -> std::result::Result<(), &'static str> {
    match word(document, "model") {
        None | Some("inherit") => {}
        Some(size) if MODEL_SIZES.contains(&size.to_lowercase().as_str()) => {
            task.profile = Some(size.to_lowercase())
        }
        Some(name) => task.model = Some(name.into()),
    }
    task.reasoning = match word(document, "effort").map(str::to_lowercase).as_deref() {
        None | Some("inherit") => None,
        Some(level @ ("low" | "medium" | "high" | "max")) => Some(level.into()),
        Some("xhigh") => Some("max".into()),
        Some(_) => return Err("needs low, medium, high or max as its effort"),
    };
    Ok(())
}

/// A field's one word, without a comment after it.
fn word<'a>(document: &'a Document, key: &str) -> Option<&'a str> {
    let word = document.field(key)?.split_whitespace().next()?;
    Some(word.trim_matches(['"', '\''])).filter(|word| !word.starts_with('#'))
}

fn normal(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '_'], "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agent(header: &str) -> std::result::Result<Agent, String> {
        parse(
            &format!("---\ndescription: Reviews\n{header}\n---\nBe strict."),
            "Code_Reviewer",
            "project",
        )
    }

    #[test]
    fn a_header_in_claude_codes_format_shapes_the_task() {
        let header = "tools: Read, Bash(git diff:*) # no Write\nmodel: sonnet # cheaper\neffort: high\nmaxTurns: 5\nisolation: worktree\nskills:\n  - code-review";
        let Agent { name, task, doubts, .. } = agent(header).unwrap();
        assert_eq!(name, "code-reviewer");
        assert_eq!(task.tools.unwrap(), ["read_file", "view_image", "read_output", "skill"]);
        assert_eq!((task.profile.as_deref(), task.model), (Some("sonnet"), None));
        assert_eq!(
            (task.reasoning.as_deref(), task.max_steps, task.worktree),
            (Some("high"), Some(5), true)
        );
        assert!(task.instructions.ends_with("Be strict.\n\nFirst load these skills: code-review."));
        assert_eq!(doubts, ["Bash(git diff:*) is left out, as a tool cannot be given in part"]);
    }

    #[test]
    fn a_limit_that_is_not_understood_costs_the_agent() {
        for (header, words) in [
            ("maxTurns: many", "maxTurns"),
            ("tools:\n  write: false", "a list"),
            ("isolation: docker", "worktree"),
            ("effort: 11", "effort"),
        ] {
            assert!(agent(header).err().unwrap().contains(words), "{header}");
        }
    }
}
