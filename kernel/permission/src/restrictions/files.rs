//! Finds and reads the files that have restrictions.

use std::path::{Path, PathBuf};

use clat_protocol::{Error, Finding, Standing};
use clat_storage::private::{read_edited, read_settings};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::claude::ClaudeSettings;
use super::paths::Anchors;
use super::{Restriction, Strictness, Subject};
use crate::disk::{Look, expand_home, path_variable, real_path};
use crate::{Fence, Place};

const MANAGED: &str = match cfg!(target_os = "macos") {
    true => "/Library/Application Support/ClaudeCode/managed-settings.json",
    false => "/etc/claude-code/managed-settings.json",
};
const CLAUDE_FILES: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];

#[derive(Default)]
pub(super) struct Loaded {
    pub(super) all: Vec<Restriction>,
    pub(super) findings: Vec<Finding>,
    /// What is wrong with a file that may have some.
    pub(super) problem: Option<String>,
}

/// A `rules.toml`.
#[derive(Deserialize)]
struct OwnFile {
    #[serde(default)]
    deny: Vec<Entry>,
    #[serde(default)]
    ask: Vec<Entry>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    project: Option<String>,
    read: Option<String>,
    edit: Option<String>,
    command: Option<String>,
    host: Option<String>,
    tool: Option<String>,
}

/// A restriction as a `rules.toml` has it, whichever project it is for.
pub struct WrittenRestriction {
    pub strictness: Strictness,
    /// A path, or `*` for all.
    pub project: String,
    /// Such as `read` or `command`.
    pub key: &'static str,
    pub value: String,
}

pub(super) fn load(fence: &Fence) -> Loaded {
    let (mut loaded, project, home) = (Loaded::default(), fence.project(), fence.home());
    let claudes = fence.claude_folder();
    let of_user = |slash| Anchors { folder: project, slash, home };
    loaded.add_claudes(fence, Path::new(MANAGED), &of_user(project));
    if let Some(folder) = &claudes {
        loaded.add_claudes(fence, &folder.join("settings.json"), &of_user(folder));
    }
    loaded.add_own(fence, &fence.named_storage_root.join("rules.toml"), &of_user(Path::new("/")));
    for (folder, in_main) in fence.setup_folders_with_mains() {
        let anchors = Anchors { folder: &folder, slash: &folder, home };
        // A worktree lacks the files that git ignores, and those that are not committed yet.
        for holder in [&folder].into_iter().chain(&in_main).filter(|it| Some(it.as_path()) != home)
        {
            for name in CLAUDE_FILES {
                loaded.add_claudes(fence, &holder.join(name), &anchors);
            }
            let anchors = Anchors { slash: Path::new("/"), ..anchors };
            loaded.add_own(fence, &holder.join(".clat/rules.toml"), &anchors);
        }
    }
    // Rules that a link leads to hold, but nothing of a file outside the repository is shown.
    let is_astray = |finding: &Finding| fence.leads_out(Path::new(&finding.path));
    for Finding { path, .. } in Vec::from_iter(loaded.findings.extract_if(.., |it| is_astray(it))) {
        let why =
            "it is a link that leads out of the repository, so only its deny and ask rules count";
        loaded.note(Standing::Used, Path::new(&path), "", why.into());
    }
    loaded
}

impl WrittenRestriction {
    /// Those of the `rules.toml` at `path`, denials first.
    pub fn all_in(path: &Path) -> Result<Vec<Self>, Error> {
        let Some(OwnFile { deny, ask, .. }) = read_settings(path)? else { return Ok(Vec::new()) };
        let mistaken = |why| Error::invalid(format!("{} has a rule that {why}", path.display()));
        let mut all = Vec::new();
        for (strictness, entries) in [(Strictness::Deny, deny), (Strictness::Ask, ask)] {
            for entry in entries {
                let (key, value) = entry.only_key().map_err(mistaken)?;
                let project = entry.project.as_deref().unwrap_or("*").into();
                all.push(Self { strictness, project, key, value: value.into() });
            }
        }
        Ok(all)
    }
}

impl Fence {
    /// Whether it is named as a file of the project's repository, and is really elsewhere.
    pub fn leads_out(&self, path: &Path) -> bool {
        let folders = self.setup_folders();
        let top = folders
            .first()
            .filter(|top| path.starts_with(top) && !path.starts_with(&self.named_storage_root));
        top.is_some_and(|top| real_path(path).is_some_and(|real| !real.starts_with(top)))
    }

    /// Whether it is one of the files in which users configure hooks.
    pub fn holds_hooks(&self, Place { named, .. }: &Place) -> bool {
        *named == self.named_storage_root.join("hooks.json")
            || named.ends_with(".clat/hooks.json")
            || CLAUDE_FILES.iter().any(|name| named.ends_with(name))
    }

    /// Where Claude Code keeps the user's own settings.
    pub fn claude_folder(&self) -> Option<PathBuf> {
        path_variable("CLAUDE_CONFIG_DIR").or_else(|| Some(self.home()?.join(".claude")))
    }
}

impl Loaded {
    fn add_claudes(&mut self, fence: &Fence, path: &Path, anchors: &Anchors<'_>) {
        let Some(settings) = self.read::<ClaudeSettings>(path) else { return };
        let before = self.all.len();
        for (strictness, text, subject) in settings.restrictions(anchors) {
            match subject {
                Ok(subject) => self.add(fence, path, (strictness, text, subject)),
                Err(why) => self.note(Standing::Unused, path, &text, format!("the rule {why}")),
            }
        }
        self.count(path, "permissions", before);
        self.findings.extend(settings.findings(path, path.starts_with(anchors.folder)));
    }

    fn add_own(&mut self, fence: &Fence, path: &Path, anchors: &Anchors<'_>) {
        let Some(OwnFile { deny, ask, others }) = self.read(path) else { return };
        let before = self.all.len();
        let denials = deny.into_iter().map(|entry| (Strictness::Deny, entry));
        for (strictness, entry) in denials.chain(ask.into_iter().map(|it| (Strictness::Ask, it))) {
            match entry.subject(anchors) {
                Ok(_) if !entry.is_for(fence) => {}
                Ok((text, subject)) => self.add(fence, path, (strictness, text, subject)),
                Err(why) => self.fail(path, format!("{} has a rule that {why}", path.display())),
            }
        }
        self.count(path, "", before);
        for key in others.keys().filter(|key| key.starts_with("den") || key.starts_with("ask")) {
            self.fail(
                path,
                format!("{} has `{key}`, where rules go under [[deny]] or [[ask]]", path.display()),
            );
        }
        for key in others.keys().filter(|_| !path.starts_with(&fence.named_storage_root)) {
            let why = "a project can only deny or ask; what it may do is for your own rules.toml";
            self.note(Standing::Unused, path, key, why.into());
        }
    }

    fn read<T: DeserializeOwned>(&mut self, path: &Path) -> Option<T> {
        let read = path.is_regular_file().then(|| read_settings(path))?;
        let error = match read {
            Ok(settings) => return settings,
            Err(error) => error.to_string(),
        };
        let may_restrict = read_edited(path).map_or(true, |bytes| {
            let text = String::from_utf8_lossy(&bytes.unwrap_or_default()).replace('\0', "");
            text.split(|it: char| !it.is_alphabetic()).any(|word| ["deny", "ask"].contains(&word))
        });
        match may_restrict {
            true => self.fail(path, error),
            false => self.note(Standing::Unused, path, "", error),
        }
        None
    }

    fn add(&mut self, fence: &Fence, path: &Path, rule: (Strictness, String, Subject)) {
        let (strictness, text, subject) = rule;
        if !self.all.iter().any(|held| held.strictness == strictness && held.subject == subject) {
            self.all.push(Restriction {
                strictness,
                subject,
                text,
                source: fence.show_setup(path),
            });
        }
    }

    fn count(&mut self, path: &Path, part: &str, before: usize) {
        match self.all.len() - before {
            0 => {}
            1 => self.note(Standing::Used, path, part, "1 deny or ask rule".into()),
            count => self.note(Standing::Used, path, part, format!("{count} deny and ask rules")),
        }
    }

    fn fail(&mut self, path: &Path, problem: String) {
        self.note(Standing::Unused, path, "", format!("no run starts, as {problem}"));
        self.problem.get_or_insert(problem);
    }

    fn note(&mut self, standing: Standing, path: &Path, part: &str, detail: String) {
        self.findings.push(Finding::new(standing, path, part, detail));
    }
}

impl Entry {
    fn is_for(&self, fence: &Fence) -> bool {
        let Some(project) = self.project.as_deref().filter(|it| *it != "*") else { return true };
        let real = real_path(&expand_home(project, fence.home()));
        real.is_some_and(|it| {
            fence.project().starts_with(&it) || fence.main_project().starts_with(it)
        })
    }

    /// With its value. An error completes "a rule that …".
    fn only_key(&self) -> Result<(&'static str, &str), &'static str> {
        let Self { read, edit, command, host, tool, .. } = self;
        let keys =
            [("read", read), ("edit", edit), ("command", command), ("host", host), ("tool", tool)];
        let given: Vec<_> =
            keys.iter().filter_map(|(key, it)| Some((*key, it.as_deref()?))).collect();
        let [only] = given[..] else {
            return Err("needs exactly one of `read`, `edit`, `command`, `host` and `tool`");
        };
        if self.project.as_ref().is_some_and(|it| !it.starts_with(['/', '~', '*'])) {
            return Err("needs an absolute path or \"*\" as its `project`");
        }
        if only.1.trim().is_empty() { Err("has an empty value") } else { Ok(only) }
    }

    /// With its text. An error completes "a rule that …".
    fn subject(&self, anchors: &Anchors<'_>) -> Result<(String, Subject), &'static str> {
        let (key, value) = self.only_key()?;
        let subject = match key {
            "read" => Subject::Read(anchors.globs(value)?),
            "edit" => Subject::Edit(anchors.globs(value)?),
            // As in a standing rule, these are a command's first words.
            "command" => match Vec::from_iter(value.split_whitespace()).join(" ") {
                words if words.ends_with('*') => Subject::Command(words),
                words => Subject::Command(words + " *"),
            },
            "host" if value.contains('/') => {
                return Err("needs a host's name alone, such as example.com");
            }
            "host" => Subject::Host(value.to_ascii_lowercase()),
            _ => Subject::Tool(value.into(), None),
        };
        Ok((format!("{key} = {value:?}"), subject))
    }
}
