//! Skills, of which the model sees a list and loads what it needs, and commands that are prompts.

mod catalogue;
mod header;
mod prompts;
mod standing;
mod template;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use clat_plugin::hooks::{Contribution, Layer, Listed};
use clat_plugin::survey::Findings;
use clat_plugin::{
    Error, Reply, Result, Row, check_idle, definitions, excerpt, first_word, run, state, tool,
};

use self::catalogue::{Catalogue, Skill};
use self::standing::{Standing, text_of};
use self::template::Template;

clat_plugin::export!(
    tools: [skill],
    commands: [slash::skill],
    hooks: [BeforeRun(offer), ListCommands(list, run_listed), Survey(survey)],
);

/// The skill that the user has picked for the next run, and its arguments.
const ARMED: &str = "armed";
/// Each skill's fingerprint as the run began.
const FROZEN: &str = "frozen";
const MAX_INDEX_BYTES: usize = 16 << 10;
const MAX_MATCHES: usize = 8;

/// Load a skill from the list of skills, or with resource a file that the skill names.
#[tool(effect = Read)]
fn skill(
    #[arg(alias = "skill")] name: String,
    resource: Option<String>,
    #[arg(hidden)] _args: Option<String>,
) -> Result<Reply> {
    let (catalogue, frozen) = (Catalogue::load()?, state::load::<BTreeMap<String, u64>>(FROZEN));
    let offered = catalogue.skills.values().filter(|skill| frozen.contains_key(&skill.name));
    let skill = catalogue.find(&name).filter(|skill| frozen.contains_key(&skill.name));
    let skill = skill.ok_or_else(|| unknown(&name, offered))?;
    if frozen[&skill.name] != fingerprint(skill) {
        return Err(Error::Stale(format!(
            "The skill {name} has changed during this run. The next run can load it."
        )));
    }
    if let Some(resource) = resource.filter(|resource| !resource.is_empty()) {
        return Ok(Reply::text(skill.resource(&resource)?).summary(resource));
    }
    Standing::load().add_loaded(skill)?;
    Ok(Reply::text(text_of(skill, None)).summary(format!("loaded, {}", skill.layer())))
}

fn offer() -> Result<Contribution> {
    let (catalogue, mut standing) = (Catalogue::load()?, Standing::load());
    catalogue.findings.warn("A skill is left out.");
    if let Some((name, arguments)) = state::load(ARMED) {
        standing.set_asked(name, arguments)?;
        state::save_for_now(ARMED, &())?;
    }
    let skills = catalogue.skills.values();
    let loadable = skills.clone().filter(|it| it.is_for_model || standing.is_asked(&it.name));
    state::save_for_now(
        FROZEN,
        &BTreeMap::from_iter(loadable.map(|it| (&it.name, fingerprint(it)))),
    )?;

    let listed = skills.filter(|skill| skill.is_for_model).map(|it| (&*it.name, &*it.description));
    let (index, is_shortened) = definitions::index(&Vec::from_iter(listed), MAX_INDEX_BYTES);
    let search = if is_shortened {
        " With any other words for its name, it shows whole descriptions."
    } else {
        ""
    };
    let list = format!(
        "When a task fits one of these skills, load it with the skill tool first.{search}\n{index}"
    );
    Ok(Contribution::of(
        [Layer::steady("skills", list)].into_iter().chain(standing.layers(&catalogue)),
    ))
}

fn survey() -> Result<Findings> {
    let mut findings = Catalogue::load()?.findings;
    prompts::load(&mut findings)?;
    Ok(findings)
}

/// A prompt wins over a skill of its name. A plugin's is also listed without the plugin's name.
fn list() -> Result<Vec<Listed>> {
    let mut findings = Findings::default();
    let prompts =
        prompts::load(&mut findings)?.into_iter().map(|(name, it)| (name, it.description));
    findings.warn("A command is left out.");
    let skills = Catalogue::load()?.skills.into_values().filter(|skill| skill.is_for_user);
    let all: Vec<_> =
        prompts.chain(skills.map(|it| (it.name, excerpt(&it.description, 100)))).collect();
    let plugins = definitions::claude_plugins()?;
    let short = all.iter().filter_map(|(name, about)| {
        let (plugin, name) = name.split_once(':')?;
        plugins.contains_key(plugin).then(|| Listed::new(name, about))
    });
    Ok(all.iter().map(|(name, about)| Listed::new(name, about)).chain(short).collect())
}

fn run_listed(name: &str, arguments: &str) -> Result<Reply> {
    check_idle()?;
    let (prompts, catalogue) = (prompts::load(&mut Findings::default())?, Catalogue::load()?);
    let in_plugin =
        prompts.iter().find(|(whole, _)| whole.split_once(':').is_some_and(|it| it.1 == name));
    let in_plugin =
        in_plugin.map(|(_, prompt)| prompt).filter(|_| !catalogue.skills.contains_key(name));
    let prompt = match prompts.get(name).or(in_plugin) {
        Some(prompt) => prompt.expand(arguments)?,
        None => opening(arm(&catalogue, name, arguments)?, arguments)?,
    };
    run::start(&prompt, None).map(|()| Reply::text(""))
}

fn arm<'a>(catalogue: &'a Catalogue, name: &str, arguments: &str) -> Result<&'a Skill> {
    let skill = catalogue.find(name).ok_or_else(|| unknown(name, catalogue.skills.values()))?;
    state::save_for_now(ARMED, &(&skill.name, arguments))?;
    Ok(skill)
}

/// The prompt that a skill starts with, which has the outputs of its inline commands.
fn opening(skill: &Skill, arguments: &str) -> Result<String> {
    let mut prompt = format!("Use the {} skill. {arguments}", skill.name).trim_end().to_owned();
    Template::new(&skill.body, &skill.arguments, skill.variables()).fill(
        Some(arguments),
        |written, script| {
            prompt += &format!("\n\nIts {written} has printed:\n{}", prompts::run(script)?);
            Ok(String::new())
        },
    )?;
    Ok(prompt)
}

fn fingerprint(skill: &Skill) -> u64 {
    let mut hasher = DefaultHasher::new();
    skill.body.hash(&mut hasher);
    hasher.finish()
}

/// It has the whole descriptions of those that fit the words best.
fn unknown<'a>(words: &str, skills: impl Iterator<Item = &'a Skill>) -> Error {
    let wanted = words.to_lowercase();
    let wanted =
        Vec::from_iter(wanted.split(|it: char| !it.is_alphanumeric()).filter(|it| it.len() > 2));
    let score = |skill: &Skill| {
        let about = skill.description.to_lowercase();
        wanted
            .iter()
            .map(|it| 2 * usize::from(skill.name.contains(it)) + usize::from(about.contains(it)))
            .sum::<usize>()
    };
    let mut ranked = Vec::from_iter(skills.map(|skill| (score(skill), skill)));
    ranked.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    let lines = ranked
        .iter()
        .take(MAX_MATCHES)
        .map(|(_, it)| format!("\n- {}: {}", it.name, it.description));
    Error::NotFound(format!(
        "There is no skill {words:?}. The nearest are:{}",
        lines.collect::<String>()
    ))
}

/// The command has the tool's name.
mod slash {
    use clat_plugin::command;

    use super::*;

    /// List the skills, use one, or put them all away: /skill [NAME [task]|off]
    #[command(alias = "skills")]
    pub(crate) fn skill(arguments: &str) -> Result<Reply> {
        let catalogue = Catalogue::load()?;
        let row = |skill: &Skill| {
            Row::new([skill.name.clone(), skill.layer().into(), skill.description.clone()])
                .action("Use", format!("/skill {}", skill.name))
        };
        match first_word(arguments) {
            ("", _) => {
                catalogue.findings.warn("A skill is left out.");
                Ok(Reply::table(
                    ["Skill", "From", "For"],
                    catalogue.skills.values().map(row).collect(),
                ))
            }
            ("off", "") => {
                if state::get(ARMED).is_some() {
                    state::save_for_now(ARMED, &())?;
                }
                Standing::clear().map(|()| Reply::text("No skill holds any longer."))
            }
            (name, "") => {
                let name = &arm(&catalogue, name, "")?.name;
                Ok(Reply::text(format!("Your next message goes with the skill {name}.")))
            }
            (name, task) => {
                check_idle()?;
                run::start(&opening(arm(&catalogue, name, task)?, task)?, None)
                    .map(|()| Reply::text(""))
            }
        }
    }
}
