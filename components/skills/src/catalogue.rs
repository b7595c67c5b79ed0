//! The skills of all layers.

use std::collections::BTreeMap;

use clat_plugin::definitions::{self, Document, Kind, MAX_BYTES, Source};
use clat_plugin::survey::{Findings, count};
use clat_plugin::{Error, Result, excerpt, files, session};

use crate::header;

const BUNDLED: [&str; 5] = [
    include_str!("../bundled/bug-diagnosis.md"),
    include_str!("../bundled/change-verification.md"),
    include_str!("../bundled/code-review.md"),
    include_str!("../bundled/docs-sync.md"),
    include_str!("../bundled/grill-me.md"),
];
const MAX_NAME_CHARS: usize = 64;
/// Twice what the format allows.
const MAX_DESCRIPTION_CHARS: usize = 2048;
/// People sort their skills into folders.
const MAX_DEPTH: u32 = 3;

#[derive(Default)]
pub(crate) struct Catalogue {
    pub(crate) skills: BTreeMap<String, Skill>,
    pub(crate) findings: Findings,
}

pub(crate) struct Skill {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) body: String,
    /// The names that its header gives to its arguments.
    pub(crate) arguments: Vec<String>,
    /// Its source and its own folder. None for a bundled one.
    pub(crate) place: Option<(Source, String)>,
    /// Otherwise only a person can call for it.
    pub(crate) is_for_model: bool,
    pub(crate) is_for_user: bool,
    runs_programs: bool,
}

impl Catalogue {
    /// One that is broken costs only itself.
    pub(crate) fn load() -> Result<Self> {
        let mut catalogue = Self::default();
        for document in BUNDLED.into_iter().filter_map(definitions::parse) {
            catalogue.skills.extend(Skill::of(&document, None).map(|it| (it.name.clone(), it)));
        }
        for source in definitions::sources(Kind::Skills)? {
            match catalogue.add(&source, &source.path, 0) {
                0 => {}
                added => catalogue.findings.used(&source.path, "", count(added, "skill")),
            }
        }
        catalogue.skills.retain(|_, skill| !skill.runs_programs || session::has_sandbox());
        Ok(catalogue)
    }

    /// A plugin's is also found without the plugin's name.
    pub(crate) fn find(&self, name: &str) -> Option<&Skill> {
        let name = name.trim().trim_start_matches(['/', '$']);
        let in_plugin = || {
            self.skills.values().find(|it| it.name.split_once(':').is_some_and(|it| it.1 == name))
        };
        self.skills.get(name).or_else(in_plugin)
    }

    /// Returns how many there are in `folder` and below it.
    fn add(&mut self, source: &Source, folder: &str, depth: u32) -> usize {
        self.try_to_add(source, folder, depth).unwrap_or_else(|error| {
            let file = format!("{folder}/SKILL.md");
            self.findings
                .broken(if error.message().starts_with(&file) { &file } else { folder }, &error);
            0
        })
    }

    fn try_to_add(&mut self, source: &Source, folder: &str, depth: u32) -> Result<usize> {
        source.check(folder)?;
        if files::stat(folder)?.kind != Some(files::Kind::Directory) {
            return Ok(0);
        }
        let path = format!("{folder}/SKILL.md");
        let path =
            if files::stat(&path)?.kind.is_some() { path } else { format!("{folder}/skill.md") };
        let Some(text) = source.read(&path)? else {
            let found = if depth < MAX_DEPTH { self.add_below(source, folder, depth)? } else { 0 };
            if found == 0 && depth == 1 {
                self.findings.unused_unless_claimed(folder, "it has no SKILL.md");
            }
            return Ok(found);
        };
        let invalid = |problem: &str| Error::Invalid(format!("{path} {problem}."));
        let document = definitions::parse(&text)
            .ok_or_else(|| invalid("has no second --- to end its header"))?;
        let skill = Skill::of(&document, Some((source.clone(), folder.into()))).map_err(invalid)?;
        header::note_unused(&document, &path, &mut self.findings);
        let body = skill.body.clone();
        if let Some(Skill { place: Some((_, other)), body: its_body, .. }) =
            self.skills.insert(skill.name.clone(), skill)
            && its_body != body
        {
            self.findings.unused(&other, "", format!("{folder} has a skill of the same name"));
        }
        // A collection may be a skill itself.
        Ok(1 + if depth < 2 { self.add_below(source, folder, MAX_DEPTH - 1)? } else { 0 })
    }

    fn add_below(&mut self, source: &Source, folder: &str, depth: u32) -> Result<usize> {
        let inside =
            definitions::entries(folder, 1)?.into_iter().filter(|name| !name.ends_with(".md"));
        Ok(inside.map(|name| self.add(source, &format!("{folder}/{name}"), depth + 1)).sum())
    }
}

impl Skill {
    fn of(
        document: &Document<'_>,
        place: Option<(Source, String)>,
    ) -> std::result::Result<Self, &'static str> {
        let plain = |name: &str| {
            let name = name.to_lowercase().replace([' ', '_', '.'], "-");
            let is_plain = name.chars().all(|each| each.is_alphanumeric() || "-:".contains(each));
            (is_plain && (1..=MAX_NAME_CHARS).contains(&name.chars().count())).then_some(name)
        };
        let by_folder = || plain(place.as_ref()?.1.rsplit('/').next()?);
        let name = document.field("name").and_then(plain).or_else(by_folder);
        let name = name.ok_or("needs a name of at most 64 letters, digits and hyphens")?;
        if document.description().is_empty() {
            return Err("is empty");
        }
        let when = document.field("when_to_use").unwrap_or_default();
        Ok(Self {
            name: place.as_ref().map_or(name.clone(), |(source, _)| source.qualify(&name)),
            description: excerpt(
                format!("{} {when}", document.description()).trim(),
                MAX_DESCRIPTION_CHARS,
            ),
            body: document.body.into(),
            arguments: header::argument_names(document),
            place,
            is_for_model: document.flag("disable-model-invocation") != Some(true),
            is_for_user: document.flag("user-invocable") != Some(false),
            runs_programs: document.flag("requires-execution") == Some(true),
        })
    }

    pub(crate) fn layer(&self) -> &'static str {
        self.place.as_ref().map_or("bundled", |(source, _)| source.layer)
    }

    pub(crate) fn variables(&self) -> Vec<(&'static str, String)> {
        let Some((source, folder)) = &self.place else { return Vec::new() };
        [source.variables(), vec![("CLAUDE_SKILL_DIR", folder.clone())]].concat()
    }

    /// A file in its folder.
    pub(crate) fn resource(&self, name: &str) -> Result<String> {
        let outside = || {
            Error::Denied(
                "A resource is a file in the skill's folder. Read any other as a file.".into(),
            )
        };
        let (source, folder) = self.place.as_ref().ok_or_else(outside)?;
        let name = name.strip_prefix(folder).unwrap_or(name).trim_start_matches('/');
        if name.split('/').any(|part| part == "..") {
            return Err(outside());
        }
        let path = format!("{folder}/{name}");
        source.check(&path)?;
        files::read_text(&path, MAX_BYTES)?
            .ok_or_else(|| Error::NotFound(format!("{folder} has no {name}.")))
    }
}
