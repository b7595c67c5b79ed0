//! Plugins in Claude Code's format: folders of skills, commands, agents, hooks and MCP servers.
//!
//! An install copies the folder, and records what the user has accepted of it. Nothing counts until
//! that record is written, so an install that is killed leaves only files that the next sweeps away.

mod copy;
mod parts;
mod source;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Error, Result, bail};
use clat_protocol::PluginInfo;
use clat_storage::{ClaudePlugin, ClaudePlugins, FolderLock, StorageError, StorageRoot, private};
use tempfile::TempDir;

pub use self::source::{Checkout, ClaudeSource};

const ORIGIN: &str = "claude/unsigned";
const LOCK_PATIENCE: Duration = Duration::from_secs(60);

pub struct ClaudeStore(StorageRoot);

/// A plugin that has been copied and read. Dropping it changes nothing.
pub struct StagedPlugin {
    pub name: String,
    pub plugin: ClaudePlugin,
    /// What it has that CLAT does not use, each in a few words.
    pub unused: Vec<String>,
    copy: TempDir,
}

impl ClaudeStore {
    /// Writes nothing.
    pub fn open(storage_root: &Path) -> Result<Self> {
        Ok(Self(StorageRoot::inspect(storage_root)?))
    }

    pub fn get(&self, name: &str) -> Result<Option<ClaudePlugin>> {
        Ok(self.0.load::<ClaudePlugins>()?.plugins.remove(name))
    }

    pub fn list(&self) -> Result<Vec<PluginInfo>> {
        let info = |(id, plugin): (String, ClaudePlugin)| PluginInfo {
            id,
            capabilities: parts::programs(&plugin),
            problem: (!self.0.path().join(&plugin.folder).is_dir())
                .then(|| "its files are gone; install it again".into()),
            version: plugin.version,
            description: plugin.description,
            origin: ORIGIN.into(),
            enabled: !plugin.disabled,
            ..PluginInfo::default()
        };
        Ok(self.0.load::<ClaudePlugins>()?.plugins.into_iter().map(info).collect())
    }

    pub fn install(&self, StagedPlugin { name, mut plugin, copy, .. }: StagedPlugin) -> Result<()> {
        self.change(|plugins| {
            let folder = self.0.path().join(&plugin.folder);
            copy::tree(copy.path(), &folder, copy.path())?;
            crate::package::sync_folder(&folder)?;
            plugin.disabled = plugins.plugins.get(&name).is_some_and(|earlier| earlier.disabled);
            plugins.plugins.insert(name, plugin);
            Ok(())
        })
    }

    pub fn switch(&self, name: &str, on: bool) -> Result<()> {
        self.change(|ClaudePlugins { plugins }| {
            plugins.get_mut(name).with_context(|| format!("{name} is not installed"))?.disabled =
                !on;
            Ok(())
        })
    }

    pub fn uninstall(&self, name: &str) -> Result<()> {
        self.change(|ClaudePlugins { plugins }| match plugins.remove(name) {
            Some(_) => Ok(()),
            None => bail!("{name} is not installed"),
        })
    }

    fn change(&self, change: impl FnOnce(&mut ClaudePlugins) -> Result<()>) -> Result<()> {
        let folder = self.0.path().join(ClaudePlugins::FOLDER);
        self.0.mount()?;
        private::create_folder(&folder)?;
        let _lock = FolderLock::take(&folder, LOCK_PATIENCE)?
            .ok_or(StorageError::Locked(folder.clone()))?;
        // Copying may take long, and the root's own lock is for short writes.
        let mut plugins: ClaudePlugins = self.0.load()?;
        let outcome = change(&mut plugins).and_then(|()| {
            self.0.update(|held: &mut ClaudePlugins| {
                *held = plugins;
                Ok::<_, Error>(())
            })
        });
        let kept = self.0.load::<ClaudePlugins>()?.plugins.into_values();
        let kept: Vec<PathBuf> = kept.map(|plugin| self.0.path().join(plugin.folder)).collect();
        for entry in fs::read_dir(&folder)?.flatten().map(|entry| entry.path()) {
            if entry.is_dir() && !kept.contains(&entry) {
                fs::remove_dir_all(&entry)
                    .with_context(|| format!("cannot remove {}", entry.display()))?;
            }
        }
        outcome
    }
}

impl StagedPlugin {
    /// Each completes "it may …".
    pub fn powers(&self) -> Vec<String> {
        let ClaudePlugin { skills, commands, agents, .. } = &self.plugin;
        let kinds = [("skills", skills), ("commands", commands), ("agents", agents)];
        let kinds: Vec<_> =
            kinds.iter().filter(|(_, paths)| !paths.is_empty()).map(|it| it.0).collect();
        let texts = (!kinds.is_empty())
            .then(|| format!("instruct the model, with its {}", kinds.join(" and ")));
        let inline = parts::inline_commands(self.copy.path(), &self.plugin).into_iter();
        let inline = inline.map(|command| {
            format!("run this as your mode allows, when you call its command: {command}")
        });
        texts.into_iter().chain(parts::programs(&self.plugin)).chain(inline).collect()
    }
}
