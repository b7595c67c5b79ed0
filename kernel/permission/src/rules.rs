//! Standing rules: what they cover, and the narrowest ones to propose.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clat_protocol::Rule;

use crate::connection::check_pattern;
use crate::disk::{Look, expand_home, is_within, real_path};
use crate::shell::{Script, Word, quote};
use crate::{Command, Connection, Fence, Mounting, Place};

const MAX_PROPOSED: usize = 4;
/// Programs whose second word is one of their own verbs. For any other, more
/// words could mean anything, so a rule is proposed for the exact command.
const WITH_VERBS: &[&str] = &[
    "brew", "bun", "bundle", "cargo", "composer", "deno", "dotnet", "gem", "gh", "git", "go",
    "gradle", "just", "make", "mix", "mvn", "npm", "pip", "pip3", "pnpm", "poetry", "swift", "uv",
    "yarn",
];
/// Verbs that only lead to the word which says what happens.
const LEADING_VERBS: &[&str] =
    &["dlx", "eval", "exec", "mod", "pip", "run", "run-script", "tool", "x"];
/// Programs that fetch URLs, with the flags that send nothing and go nowhere else.
const FETCHERS: &[(&str, &str)] = &[("curl", "fiILOsSv"), ("wget", "cq")];

/// The rules that apply in one project.
pub struct Rules<'a> {
    pub(crate) held: Vec<Rule>,
    pub(crate) fence: &'a Fence,
    /// Someone may be asked, and offered rules for a command.
    proposes: bool,
}

/// The secrets that rules give to a script.
#[derive(Default)]
pub(crate) struct Handed {
    places: Vec<Place>,
    pub(crate) variables: Vec<String>,
}

/// Says what is wrong with a rule that a person wrote.
pub fn check_rule(rule: &Rule) -> Result<(), &'static str> {
    let is_absolute = |path: &str| path.starts_with('/') || path.starts_with("~/");
    let kinds = [
        rule.command.is_some() || rule.host.is_some(),
        rule.connect.is_some(),
        rule.folder.is_some(),
        rule.read.is_some(),
        rule.program.is_some(),
        rule.tool.is_some(),
        rule.sampling.is_some(),
        rule.mount.is_some(),
        rule.server.is_some(),
        rule.variable.is_some(),
        rule.partial_sandbox,
    ];
    if rule.project != "*" && !is_absolute(&rule.project) {
        Err("`project` must be an absolute path, or \"*\"")
    } else if rule
        .folder
        .iter()
        .chain(&rule.read)
        .chain(&rule.secrets)
        .chain(Some(&rule.project).filter(|project| *project != "*"))
        .any(|path| path.contains('*'))
    {
        Err("a path cannot have wildcards")
    } else if kinds.iter().filter(|&&present| present).count() != 1 {
        Err(
            "it needs exactly one of `command`, `host`, `connect`, `folder`, `read`, `program`, `tool`, `sampling`, `mount`, `server`, `variable` and `partial_sandbox`",
        )
    } else if rule.server.is_some() != rule.run.is_some()
        || (rule.server.is_some() && rule.sha256.is_none())
    {
        Err("`server`, `run` and `sha256` go together")
    } else if rule.plugin.is_some() != rule.mount.is_some()
        || rule.sha256.is_some() != (rule.mount.is_some() || rule.server.is_some())
    {
        Err("`mount`, `plugin` and `sha256` go together")
    } else if rule.variable.as_deref().is_some_and(|text| assignment(text).is_none()) {
        Err("`variable` must be NAME=value")
    } else if rule.command.is_none() && (rule.exact || rule.network || rule.keep_alive) {
        Err("`exact`, `network` and `keep_alive` go with `command`")
    } else if rule.command.is_none() && !rule.secrets.is_empty() {
        Err("`secrets` goes with `command`")
    } else if !rule.secrets.iter().all(|secret| is_secret_entry(secret)) {
        Err("each of `secrets` must be a path, or a variable such as \"$GITHUB_TOKEN\"")
    } else if rule.read.as_deref().is_some_and(|folder| !is_absolute(folder) && folder != "~") {
        Err("`read` must be an absolute path")
    } else if rule.host.as_deref().is_some_and(|host| !is_host(host)) {
        Err("`host` must be a host's name alone, such as docs.rs")
    } else if rule.host.is_some()
        && rule.command.is_some()
        && !FETCHERS.iter().any(|(name, _)| {
            rule.command.as_deref().and_then(|command| command.split(' ').next()) == Some(name)
        })
    {
        Err("`host` goes with curl or wget")
    } else if rule.command.as_deref().is_some_and(|command| words_of(command).is_none()) {
        Err("`command` must be the plain first words of one command")
    } else if rule.folder.as_deref().is_some_and(|folder| !is_absolute(folder)) {
        Err("`folder` must be an absolute path")
    } else {
        rule.connect.as_deref().map_or(Ok(()), check_pattern)
    }
}

impl<'a> Rules<'a> {
    pub fn new(mut all: Vec<Rule>, fence: &'a Fence) -> Self {
        let project = |rule: &Rule| real_path(&expand_home(&rule.project, fence.home.as_deref()));
        let is_here = |it: PathBuf| it == fence.project() || it == fence.main_project();
        all.retain(|rule| rule.project == "*" || project(rule).is_some_and(is_here));
        for folder in all.iter_mut().filter_map(|rule| rule.folder.as_mut()) {
            if let Some(own) = fence.counterpart(&expand_home(folder, fence.home())) {
                *folder = own.to_string_lossy().into();
            }
        }
        Self { held: all, fence, proposes: true }
    }

    /// Without proposals, and with no rule held, a command's script need not be parsed.
    pub fn with_proposals(self, proposes: bool) -> Self {
        Self { proposes, ..self }
    }

    pub fn into_held(self) -> Vec<Rule> {
        self.held
    }

    /// Those that every command gets.
    pub(crate) fn variables(&self) -> Vec<(String, String)> {
        let all = self.held.iter().filter_map(|rule| assignment(rule.variable.as_deref()?));
        all.map(|(name, value)| (name.into(), value.into())).collect()
    }

    pub(crate) fn accept_partial_sandbox(&self) -> bool {
        self.held.iter().any(|rule| rule.partial_sandbox)
    }

    pub(crate) fn for_partial_sandbox(&self) -> Rule {
        Rule { partial_sandbox: true, ..self.blank() }
    }

    pub(crate) fn cover_host(&self, host: &str) -> bool {
        let alone = self.held.iter().filter(|rule| rule.command.is_none());
        alone.filter_map(|rule| rule.host.as_ref()).any(|held| held.eq_ignore_ascii_case(host))
    }

    pub(crate) fn for_host(&self, host: &str) -> Option<Rule> {
        is_host(host).then(|| Rule { host: Some(host.into()), ..self.blank() })
    }

    pub(crate) fn cover_connection(&self, connection: &Connection) -> bool {
        let mut patterns = self.held.iter().filter_map(|rule| rule.connect.as_deref());
        patterns.any(|pattern| connection.is_covered_by(pattern))
    }

    pub(crate) fn for_connection(&self, connection: &Connection) -> Vec<Rule> {
        let rule = |pattern| Rule { connect: Some(pattern), ..self.blank() };
        connection.patterns().into_iter().map(rule).collect()
    }

    /// For the kinds of rule that cover only what they say, word for word.
    pub(crate) fn has(&self, rule: &Rule) -> bool {
        self.held.iter().any(|held| *held == Rule { project: held.project.clone(), ..rule.clone() })
    }

    pub(crate) fn for_tool(&self, name: &str) -> Rule {
        Rule { tool: Some(name.into()), ..self.blank() }
    }

    pub(crate) fn for_sampling(&self, package: &str) -> Rule {
        Rule { sampling: Some(package.into()), ..self.blank() }
    }

    pub(crate) fn for_mounting(
        &self,
        Mounting { package, sha256, folders }: &Mounting,
    ) -> Vec<Rule> {
        let rule = |folder: &PathBuf| Rule {
            mount: Some(folder.to_string_lossy().into()),
            plugin: Some(package.clone()),
            sha256: Some(sha256.clone()),
            ..self.blank()
        };
        folders.iter().map(rule).collect()
    }

    pub(crate) fn for_program(&self, text: &str) -> Rule {
        Rule { program: Some(text.into()), ..self.blank() }
    }

    pub(crate) fn cover_place(&self, place: &Place) -> bool {
        let answering = self.held.iter().filter(|rule| !rule.is_added);
        let mut folders = answering.filter_map(|rule| rule.folder.as_deref());
        folders
            .any(|folder| place.path.starts_with(expand_home(folder, self.fence.home.as_deref())))
    }

    pub(crate) fn for_folder(&self, folder: &Path) -> Option<Rule> {
        Some(Rule { folder: Some(folder.to_str()?.into()), ..self.blank() })
    }

    pub(crate) fn cover_reading(&self, place: &Place) -> bool {
        self.readable().any(|folder| is_within(&place.path, &folder.path))
            || (self.is_in_further_folder(&place.path)
                && !self.fence.is_claimed_by_clat(&place.path))
    }

    /// For the folder of a file. A whole home folder gets none, so a file at its top gets its own.
    pub(crate) fn for_reading(&self, place: &Place) -> Option<Rule> {
        let mut candidates =
            place.path.ancestors().skip(usize::from(!place.path.is_folder())).take(1);
        let is_narrow = |path: &&Path| !self.fence.holds_closed_folder(path);
        let path = candidates.find(is_narrow).or(Some(&*place.path).filter(is_narrow))?;
        Some(Rule { read: Some(path.to_str()?.into()), ..self.blank() })
    }

    /// The secrets that every command of the script may have.
    pub(crate) fn secrets_for(&self, script: &str) -> Handed {
        let rules: Vec<_> = self.held.iter().filter(|rule| !rule.secrets.is_empty()).collect();
        let script = (!rules.is_empty()).then(|| Script::parse(script)).filter(|it| it.is_plain);
        let of_one = |words: &Vec<&str>| {
            let matching = rules.iter().filter(|rule| names(rule, words, false));
            matching.flat_map(|rule| &rule.secrets).collect::<BTreeSet<_>>()
        };
        let commands = script.as_ref().map(principal).unwrap_or_default();
        let common = commands.iter().map(of_one).reduce(|all, one| &all & &one);
        let mut handed = Handed::default();
        for secret in common.unwrap_or_default() {
            match secret.strip_prefix('$') {
                Some(name) => handed.variables.push(name.into()),
                None => handed.places.extend(self.steady_place(secret)),
            }
        }
        handed
    }

    /// The rules that would hand the script all the secrets that it asks for.
    pub(crate) fn for_secrets(&self, command: &Command) -> Option<Vec<Rule>> {
        let script = self.proposes.then(|| Script::parse(&command.script))?;
        let variables = command.variables.iter().map(|name| format!("${name}"));
        let files = command.secret_places().map(|place| place.shown.clone());
        let secrets: Vec<_> = files.chain(variables).collect();
        let rule =
            |words: Vec<&str>| Rule { secrets: secrets.clone(), ..self.narrowest(&words, false) };
        sound(&script, principal(&script).into_iter().map(rule))
    }

    /// The command with the folders and secrets that it has by rule, which it can only read.
    pub(crate) fn widen(&self, mut command: Command) -> Command {
        let handed = self.secrets_for(&command.script);
        command.paths.retain(|place| !handed.has(place) || self.fence.is_protected(place));
        command
            .reads
            .extend(self.readable().filter(|it| !it.secret && !self.fence.is_restricted(it)));
        command.reads.extend(handed.places);
        command.variables.extend(handed.variables);
        command
    }

    /// The same for a configured program, whose `text` stands in the place of a script.
    pub fn widen_program(&self, mut command: Command, text: &str) -> Command {
        let Handed { places, variables } = self.secrets_for(text);
        command.reads.extend(places.into_iter().chain(self.fence.named_in(text)));
        command.variables.extend(variables);
        command
    }

    fn readable(&self) -> impl Iterator<Item = Place> {
        self.held.iter().filter_map(|rule| self.steady_place(rule.read.as_deref()?))
    }

    fn steady_place(&self, path: &str) -> Option<Place> {
        let named = self.fence.project().join(expand_home(path, self.fence.home()));
        self.fence.steady_path(&named).filter(|(real, _)| real.is_present())?;
        self.fence.place(named)
    }

    /// Whether each of the script's commands has a rule, and the rules to propose otherwise.
    /// One that `discards` work is covered only word for word, and gets no proposal.
    pub(crate) fn weigh_script(
        &self,
        command: &Command,
        discards: bool,
    ) -> (bool, Option<Vec<Rule>>) {
        if self.held.is_empty() && !self.proposes {
            return (false, None);
        }
        let script = Script::parse(&command.script);
        let is_covered = script.is_plain
            && principal(&script).iter().all(|words| self.cover(words, command, discards));
        (is_covered, self.for_script(&script, command).filter(|_| self.proposes && !discards))
    }

    /// The rules that would cover the rest of the script, if there are a few such.
    fn for_script(&self, script: &Script, command: &Command) -> Option<Vec<Rule>> {
        let rule = |words: Vec<&str>| Rule {
            keep_alive: command.outlives_run,
            ..self.narrowest(&words, command.network)
        };
        let commands = principal(script).into_iter();
        sound(script, commands.filter(|words| !self.cover(words, command, false)).map(rule))
    }

    fn cover(&self, words: &[&str], command: &Command, discards: bool) -> bool {
        let grants_enough = |rule: &&Rule| {
            (rule.network || rule.host.is_some() || !command.network)
                && (rule.keep_alive || !command.outlives_run)
        };
        self.held.iter().filter(grants_enough).any(|rule| names(rule, words, discards))
    }

    fn narrowest(&self, words: &[&str], network: bool) -> Rule {
        let rule = |length: usize| Rule {
            command: Some(quote(&words[..length])),
            network,
            ..self.blank()
        };
        let is_verb = |index: usize| {
            let is_part =
                |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_:".contains(c);
            words.get(index).is_some_and(|word| {
                word.starts_with(char::is_alphabetic) && word.chars().all(is_part)
            })
        };
        let Some((program, rest)) = words.split_first() else { return self.blank() };
        let has_verb = WITH_VERBS.contains(program) && is_verb(1);
        match only_host(program, rest).filter(|_| network) {
            Some(host) => Rule { host: Some(host.into()), ..rule(1) },
            // The second word of `gh` only names what the third acts on.
            None if has_verb && *program != "gh" && !LEADING_VERBS.contains(&words[1]) => rule(2),
            None if has_verb
                && is_verb(2)
                && !words[2].starts_with("python")
                && !words[2].ends_with("sh") =>
            {
                rule(3)
            }
            None => Rule { exact: true, ..rule(words.len()) },
        }
    }

    fn blank(&self) -> Rule {
        Rule { project: self.fence.main_project().to_string_lossy().into(), ..Rule::default() }
    }
}

impl Handed {
    pub(crate) fn has(&self, place: &Place) -> bool {
        self.places.iter().any(|handed| is_within(&place.path, &handed.path))
    }
}

/// Whether a rule is about a command with these words. With `exactly`, no other may follow.
fn names(rule: &Rule, words: &[&str], exactly: bool) -> bool {
    let Some(start) = rule.command.as_deref().and_then(words_of) else { return false };
    match words.strip_prefix(&texts(&start)[..]) {
        None => false,
        Some(rest) if rule.exact || exactly => rest.is_empty(),
        Some(rest) => rule.host.as_ref().is_none_or(|host| {
            only_host(words[0], rest).is_some_and(|found| found.eq_ignore_ascii_case(host))
        }),
    }
}

/// The distinct rules for a script, if they are few and would really cover it.
fn sound(script: &Script, rules: impl Iterator<Item = Rule>) -> Option<Vec<Rule>> {
    let mut proposed = Vec::new();
    for rule in rules {
        proposed.extend((!proposed.contains(&rule)).then_some(rule));
    }
    let is_sound = proposed.iter().all(|rule| check_rule(rule).is_ok());
    (script.is_plain && is_sound && proposed.len() <= MAX_PROPOSED).then_some(proposed)
}

fn assignment(text: &str) -> Option<(&str, &str)> {
    text.split_once('=')
        .filter(|(name, _)| is_secret_entry(&format!("${name}")) && !text.contains('\0'))
}

fn is_secret_entry(entry: &str) -> bool {
    let is_part = |c: char| c.is_ascii_alphanumeric() || c == '_';
    match entry.strip_prefix('$') {
        Some(name) => !name.is_empty() && name.chars().all(is_part),
        None => !entry.trim().is_empty(),
    }
}

fn is_host(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || ".-:".contains(c))
}

/// Going down into a folder, or trimming another command's output, does nothing by itself.
fn is_incidental(words: &[&str]) -> bool {
    let is_count = |word: &&str| {
        word.trim_start_matches(['-', '+', 'n', 'c', 'l']).chars().all(|c| c.is_ascii_digit())
    };
    match words {
        ["cd", folder] => folder.starts_with(char::is_alphanumeric) && !folder.contains(".."),
        ["head" | "tail" | "wc", rest @ ..] => rest.iter().all(is_count),
        _ => false,
    }
}

/// The commands of a script that need a rule.
fn principal(script: &Script) -> Vec<Vec<&str>> {
    let mut commands: Vec<_> = script.commands.iter().map(|words| texts(words)).collect();
    if !commands.iter().all(|words| is_incidental(words)) {
        commands.retain(|words| !is_incidental(words));
    }
    commands
}

fn texts(words: &[Word]) -> Vec<&str> {
    words.iter().map(|word| word.text.as_str()).collect()
}

fn words_of(command: &str) -> Option<Vec<Word>> {
    let mut script = Script::parse(command);
    script.commands.pop().filter(|_| script.is_plain && script.commands.is_empty())
}

/// The one host that a fetcher's arguments name, if they are nothing but its
/// URLs and harmless flags.
fn only_host<'w>(program: &str, arguments: &[&'w str]) -> Option<&'w str> {
    let (_, harmless) = FETCHERS.iter().find(|(name, _)| *name == program)?;
    let is_harmless = |word: &&&str| {
        word.strip_prefix('-')
            .is_some_and(|flags| !flags.is_empty() && flags.chars().all(|c| harmless.contains(c)))
    };
    let mut hosts = arguments.iter().filter(|word| !is_harmless(word)).map(|url| {
        let host =
            url.strip_prefix("https://").or(url.strip_prefix("http://"))?.split('/').next()?;
        is_host(host).then_some(host)
    });
    let first = hosts.next()??;
    hosts.all(|host| host == Some(first)).then_some(first)
}
