//! Where such plugins come from: a folder or a git repository, with one plugin or a marketplace.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clat_storage::private::read_settings;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{StagedPlugin, copy, parts};

const MARKETPLACE: &str = ".claude-plugin/marketplace.json";
/// A folder with no manifest is a plugin if it has one of these.
const MARKS: [&str; 6] =
    [".claude-plugin", "skills", "commands", "agents", "hooks/hooks.json", "SKILL.md"];

/// Puts a git URL's revision, or else its default branch, into an empty folder.
pub type Checkout<'a> = &'a dyn Fn(&str, Option<&str>, &Path) -> io::Result<()>;

pub struct ClaudeSource<'a> {
    /// As an update is to find it again.
    origin: String,
    folder: PathBuf,
    /// None if it is a single plugin.
    marketplace: Option<Value>,
    checkout: Checkout<'a>,
    _clone: Option<TempDir>,
}

impl<'a> ClaudeSource<'a> {
    /// Whether it is a git URL, or a folder in this format that is no package of CLAT's own.
    pub fn is_one(source: &str) -> bool {
        let folder = Path::new(source);
        is_url(source)
            || (!folder.join("clat-plugin.json").exists()
                && MARKS.iter().any(|it| folder.join(it).exists()))
    }

    /// A URL may end in `#` and a branch, a tag or a commit.
    pub fn open(source: &str, checkout: Checkout<'a>) -> Result<Self> {
        let (url, revision) =
            source.split_once('#').map_or((source, None), |(url, it)| (url, Some(it)));
        let clone = is_url(source).then(|| fetch(url, revision, checkout)).transpose()?;
        let folder = clone.as_ref().map_or(Path::new(source), TempDir::path);
        let folder = folder.canonicalize().with_context(|| format!("cannot use {source}"))?;
        let origin = if clone.is_some() { source.into() } else { folder.to_string_lossy().into() };
        ensure!(
            MARKS.iter().any(|mark| folder.join(mark).exists()),
            "{source} is no plugin in Claude Code's format: it has no .claude-plugin, skills, commands or agents"
        );
        Ok(Self {
            origin,
            marketplace: read_settings(&folder.join(MARKETPLACE))?,
            folder,
            checkout,
            _clone: clone,
        })
    }

    /// The name and description of each plugin in its marketplace. None for a single plugin.
    pub fn listed(&self) -> Vec<(String, String)> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        self.entries().map(|entry| (text(&entry["name"]), text(&entry["description"]))).collect()
    }

    /// `name` picks one of a marketplace's.
    pub fn stage(&self, wanted: Option<&str>) -> Result<StagedPlugin> {
        let entry = match wanted.filter(|_| self.entries().next().is_some()) {
            Some("") => bail!("an entry of {MARKETPLACE} has no `name`; give it one"),
            Some(name) => {
                self.entries().find(|it| it["name"] == name).cloned().with_context(|| {
                    format!(
                        "the marketplace has no plugin {name:?}; leave out --plugin to see its list"
                    )
                })?
            }
            None => json!({ "source": "./" }),
        };
        let (clone, relative) = self.locate(&entry["source"])?;
        let top = clone.as_ref().map_or(Ok(self.folder.clone()), |it| it.path().canonicalize())?;
        let folder = top
            .join(&relative)
            .canonicalize()
            .ok()
            .filter(|it| it.starts_with(&top) && it.is_dir());
        let folder = folder
            .with_context(|| format!("its source, {relative}, is no folder of that repository"))?;

        let copy = tempfile::tempdir()?;
        let links = copy::tree(&folder, copy.path(), &top)?;
        let last = self
            .origin
            .split('#')
            .next()
            .unwrap_or_default()
            .trim_end_matches('/')
            .rsplit(['/', ':'])
            .next();
        let (name, mut plugin, mut unused) =
            parts::read(copy.path(), &entry, last.unwrap_or_default().trim_end_matches(".git"))
                .map_err(|error| {
                    // The copy is gone by the time that the user reads this.
                    anyhow::anyhow!(
                        format!("{error:#}").replace(&format!("{}/", copy.path().display()), "")
                    )
                })?;
        if let Some(wanted) = wanted.filter(|it| self.marketplace.is_none() && *it != name) {
            bail!("that is the one plugin {name}, and has no {wanted}; leave out --plugin");
        }
        plugin.source = self.origin.clone();
        unused.extend(links.iter().map(|link| format!("{link}, a link that leads out of it")));
        Ok(StagedPlugin { name, plugin, unused, copy })
    }

    fn entries(&self) -> impl Iterator<Item = &Value> {
        self.marketplace.iter().filter_map(|it| it["plugins"].as_array()).flatten()
    }

    /// Another repository if the entry names one, and the plugin's folder in that or in this one.
    fn locate(&self, source: &Value) -> Result<(Option<TempDir>, String)> {
        if let Some(path) = source.as_str() {
            let root =
                self.marketplace.as_ref().and_then(|it| it["metadata"]["pluginRoot"].as_str());
            return Ok((
                None,
                root.filter(|_| !path.starts_with('.'))
                    .map_or(path.into(), |it| format!("{it}/{path}")),
            ));
        }
        let place = source["url"].as_str().or(source["repo"].as_str());
        let Some(place) = place.filter(|_| {
            ["github", "url", "git", "git-subdir"].iter().any(|it| source["source"] == *it)
        }) else {
            bail!(
                "its source is of the kind {}, and CLAT takes only folders and git repositories",
                source["source"]
            );
        };
        let url =
            if is_url(place) { place.into() } else { format!("https://github.com/{place}.git") };
        let is_own_machine = self._clone.is_none() || self.origin.starts_with("file://");
        ensure!(
            is_own_machine || !url.starts_with("file://"),
            "its source, {url}, is a folder of this machine"
        );
        let clone = fetch(&url, source["sha"].as_str().or(source["ref"].as_str()), self.checkout)?;
        Ok((Some(clone), source["path"].as_str().unwrap_or(".").into()))
    }
}

fn is_url(source: &str) -> bool {
    ["file://", "git://", "git@", "http://", "https://", "ssh://"]
        .iter()
        .any(|it| source.starts_with(it))
}

fn fetch(url: &str, revision: Option<&str>, checkout: Checkout<'_>) -> Result<TempDir> {
    let clone = tempfile::tempdir()?;
    checkout(url, revision, clone.path()).with_context(|| format!("cannot fetch {url}"))?;
    Ok(clone)
}
