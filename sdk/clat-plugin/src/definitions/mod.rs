//! The Markdown files in which people define skills, commands and agents: where they are, and
//! how they are read. Finding them takes `readFiles` and `scan`.

mod claude_plugins;
mod front_matter;
mod index;
pub mod markdown;

pub use self::claude_plugins::{ClaudePlugin, claude_plugins};
pub use self::front_matter::{Document, parse};
pub use self::index::index;
use crate::scan::{self, Tree};
use crate::{Error, Result, files, repository};

/// Of any one file.
pub const MAX_BYTES: u32 = 1 << 20;
const MAX_ENTRIES: u32 = 10_000;

#[derive(Clone, Copy)]
pub enum Kind {
    Skills,
    Commands,
    Agents,
}

/// A folder of definitions, or for a plugin perhaps a single one.
#[derive(Clone)]
#[non_exhaustive]
pub struct Source {
    /// `plugin`, `user` or `project`.
    pub layer: &'static str,
    pub path: String,
    /// The name and the folder of the plugin that has it.
    pub plugin: Option<(String, String)>,
}

/// Those that exist. A later one wins over an earlier.
pub fn sources(kind: Kind) -> Result<Vec<Source>> {
    let (name, at_home, in_project) = match kind {
        Kind::Skills => (
            "skills",
            ".gemini .config/opencode .codex .agents .claude",
            ".gemini .opencode .github .cursor .codex .agents .claude .clat",
        ),
        Kind::Commands => {
            ("commands", ".agents .claude", ".opencode .cursor .agents .claude .clat")
        }
        Kind::Agents => ("agents", ".agents .claude", ".agents .claude .clat"),
    };
    let mut sources = Vec::new();
    for (id, plugin) in claude_plugins()? {
        let parts = match kind {
            Kind::Skills => plugin.skills,
            Kind::Commands => plugin.commands,
            Kind::Agents => plugin.agents,
        };
        let root = format!("{}/{}", files::storage_root(), plugin.folder);
        for path in parts.iter().map(|part| format!("{root}/{part}")) {
            let (path, plugin) =
                (path.trim_end_matches('/').into(), Some((id.clone(), root.clone())));
            sources.push(Source { layer: "plugin", path, plugin });
        }
    }
    let own = at_home.split(' ').map(|base| format!("~/{base}")).chain([files::storage_root()]);
    let own = Vec::from_iter(own.map(|base| format!("{base}/{name}")));
    let mut local = Vec::new();
    for folder in repository::folders() {
        local.extend(in_project.split(' ').map(|base| format!("{folder}/{base}/{name}")));
    }
    for (layer, paths) in [("user", own), ("project", local)] {
        let found = repository::existing(&paths)?;
        sources.extend(found.into_iter().map(|path| Source { layer, path, plugin: None }));
    }
    Ok(sources)
}

impl Source {
    /// A project's file cannot lead out of its repository.
    pub fn check(&self, path: &str) -> Result<()> {
        if self.layer == "project" { repository::check_reach(path) } else { Ok(()) }
    }

    /// None if it is not there.
    pub fn read(&self, path: &str) -> Result<Option<String>> {
        self.check(path)?;
        files::read_text(path, MAX_BYTES)
    }

    /// Each Markdown file, with its name below the source, less its ending.
    pub fn markdown_files(&self) -> Result<Vec<(String, String)>> {
        self.check(&self.path)?;
        if let Some(stem) = self.path.strip_suffix(".md") {
            return Ok(vec![(self.path.clone(), stem.rsplit('/').next().unwrap_or(stem).into())]);
        }
        let named = |entry: String| {
            let name = entry.strip_suffix(".md").or(entry.strip_suffix(".MD"))?;
            let is_readme =
                name.rsplit('/').next().is_some_and(|it| it.eq_ignore_ascii_case("readme"));
            (!is_readme).then(|| (format!("{}/{entry}", self.path), name.into()))
        };
        Ok(entries(&self.path, 5)?.into_iter().filter_map(named).collect())
    }

    /// A plugin's definitions have its name before theirs.
    pub fn qualify(&self, name: &str) -> String {
        self.plugin.as_ref().map_or(name.into(), |(plugin, _)| format!("{plugin}:{name}"))
    }

    /// The variables that its texts may name, as in `${CLAUDE_PLUGIN_ROOT}`.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let root = self.plugin.iter().map(|(_, root)| ("CLAUDE_PLUGIN_ROOT", root.clone()));
        root.chain([("CLAUDE_PROJECT_DIR", files::project())]).collect()
    }
}

/// The paths below `folder` and relative to it, down to `max_depth`. Links are among them, and
/// those that lead to folders are followed. None if it is no folder.
pub fn entries(folder: &str, max_depth: u32) -> Result<Vec<String>> {
    let root = files::stat(folder)?;
    if root.kind != Some(files::Kind::Directory) || max_depth == 0 {
        return Ok(Vec::new());
    }
    let tree = Tree { respect_gitignore: false, ..Tree::new(folder, max_depth) };
    let listing = scan::entries(&tree, MAX_ENTRIES)?;
    if listing.total > MAX_ENTRIES.into() {
        return Err(Error::TooLarge(format!("{folder} has over 10,000 entries; move some away.")));
    }
    let mut all = Vec::new();
    for entry in listing.entries {
        let relative =
            entry.path.strip_prefix(&root.path).unwrap_or(&entry.path).trim_start_matches('/');
        all.push(relative.to_owned());
        // One level only, so that a loop of links ends.
        if entry.kind == files::Kind::Symlink && max_depth > 1 {
            let below = entries(&format!("{folder}/{relative}"), 1).unwrap_or_default();
            all.extend(below.iter().map(|name| format!("{relative}/{name}")));
        }
    }
    Ok(all)
}
