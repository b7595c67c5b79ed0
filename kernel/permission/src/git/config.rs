//! What git's configuration makes git run and read.
//!
//! Every included file counts, whatever its condition: a command could make the condition true.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gix_config::File;
use gix_config::file::Metadata;

use crate::disk::{expand_home, path_variable, read_small, real_path};

/// Keys whose value is a command, without their subsection. `*` is every key of the section.
const PROGRAMS: &[&str] = &[
    "alias.*",
    "browser.cmd",
    "core.alternaterefscommand",
    "core.askpass",
    "core.editor",
    "core.fsmonitor",
    "core.gitproxy",
    "core.pager",
    "core.sshcommand",
    "credential.helper",
    "diff.command",
    "diff.external",
    "diff.textconv",
    "difftool.cmd",
    "filter.clean",
    "filter.process",
    "filter.smudge",
    "gpg.defaultkeycommand",
    "gpg.program",
    "hook.command",
    "interactive.difffilter",
    "merge.driver",
    "mergetool.cmd",
    "pager.*",
    "remote.receivepack",
    "remote.uploadpack",
    "sequence.editor",
    "submodule.update",
    "trailer.cmd",
];
/// Keys whose value is a file that git reads and does not run.
const DATA_FILES: &[&str] =
    &["commit.template", "core.attributesfile", "core.excludesfile", "gpg.allowedsignersfile"];

/// Its paths are as they were written: a relative one is meant from a worktree.
#[derive(Clone, Default)]
pub(crate) struct Config {
    /// The files that it is made of. They need not exist.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) hook_folders: Vec<PathBuf>,
    /// The words of the commands that it runs, any of which may name a script.
    pub(crate) command_words: Vec<PathBuf>,
    pub(crate) data_files: Vec<PathBuf>,
    pub(crate) attribute_files: Vec<PathBuf>,
    pub(crate) converts_line_endings: bool,
    pub(crate) is_sha256: bool,
    /// Where a submodule's files are, from its git folder.
    pub(crate) worktree: Option<PathBuf>,
}

#[derive(PartialEq)]
pub(super) struct Setting {
    /// `section.name`, in lower case.
    pub(super) key: String,
    pub(super) subsection: Option<String>,
    pub(super) value: String,
}

impl Config {
    /// The system's and the user's.
    pub(crate) fn shared(home: Option<&Path>) -> Self {
        let system = ["/etc/gitconfig", "/usr/local/etc/gitconfig", "/opt/homebrew/etc/gitconfig"];
        let mut files = Vec::from(system.map(PathBuf::from));
        files.extend(
            ["GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"].into_iter().filter_map(path_variable),
        );
        files.extend(path_variable("XDG_CONFIG_HOME").map(|folder| folder.join("git/config")));
        for name in [".gitconfig", ".config/git/config"] {
            files.extend(home.map(|home| home.join(name)));
        }
        let mut config = Self::default();
        let numbered =
            |what: &str, number| std::env::var(format!("GIT_CONFIG_{what}_{number}")).ok();
        for (key, value) in
            (0..).map_while(|number: u32| numbered("KEY", number).zip(numbered("VALUE", number)))
        {
            let (section, name) = (key.split('.').next(), key.rsplit('.').next());
            let key = format!("{}.{}", section.unwrap_or_default(), name.unwrap_or_default());
            files.extend(config.add(&key.to_lowercase(), &value, home));
        }
        config.with_files(files, home)
    }

    pub(crate) fn with_files(mut self, mut pending: Vec<PathBuf>, home: Option<&Path>) -> Self {
        // Includes can form a loop.
        let mut read = BTreeSet::new();
        while let Some(file) = pending.pop() {
            let text = read_small(&file);
            if !text.is_empty() && read.insert(real_path(&file)) {
                // Git runs nothing from a file that it cannot parse.
                for Setting { key, value, .. } in settings(text.as_bytes()).unwrap_or_default() {
                    let included = self.add(&key, &value, home);
                    pending.extend(included.zip(file.parent()).map(|(name, at)| at.join(name)));
                }
            }
            self.files.push(file);
        }
        self
    }

    /// Returns the file that the setting includes, if any.
    fn add(&mut self, key: &str, value: &str, home: Option<&Path>) -> Option<PathBuf> {
        let all_of_section = key.split_once('.').map(|(section, _)| format!("{section}.*"))?;
        self.attribute_files
            .extend((key == "core.attributesfile").then(|| expand_home(value, home)));
        match key {
            "core.autocrlf" => self.converts_line_endings |= value != "false",
            "core.worktree" => self.worktree = Some(value.into()),
            "extensions.objectformat" => self.is_sha256 = value == "sha256",
            "include.path" | "includeif.path" => return Some(expand_home(value, home)),
            "core.hookspath" => self.hook_folders.push(expand_home(value, home)),
            // A clone copies one of git's own words from `.gitmodules`.
            "submodule.update" if !value.starts_with('!') => {}
            _ if DATA_FILES.contains(&key) => self.data_files.push(expand_home(value, home)),
            _ if PROGRAMS.contains(&key) || PROGRAMS.contains(&all_of_section.as_str()) => {
                let words = shlex::split(value.trim_start_matches('!')).unwrap_or_default();
                self.command_words.extend(words.iter().map(|word| expand_home(word, home)));
            }
            _ => {}
        }
        None
    }
}

/// None if the text cannot be parsed.
pub(super) fn settings(text: &[u8]) -> Option<Vec<Setting>> {
    let parsed = File::from_bytes_no_includes(text, Metadata::api(), Default::default()).ok()?;
    let mut settings = Vec::new();
    for section in parsed.sections() {
        let header = section.header();
        for (name, value) in section.body() {
            settings.push(Setting {
                key: format!("{}.{name}", header.name()).to_lowercase(),
                subsection: header.subsection_name().map(ToString::to_string),
                value: value.to_string(),
            });
        }
    }
    Some(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_read_in_every_form_that_git_takes() {
        let cases = [
            ("[core] hooksPath = tools/hooks", "tools/hooks"),
            ("[core]\n\thooksPath = \"c#/hooks\" ; why", "c#/hooks"),
            ("\u{feff}[CORE]\r\nHOOKSPATH=a\\\r\nb\r\n", "ab"),
            ("[user]name=x\n[core]hookspath=\"a \\\"b\\\"\"", "a \"b\""),
        ];
        for (text, folder) in cases {
            let Setting { key, value, .. } = settings(text.as_bytes()).unwrap().pop().unwrap();
            assert_eq!((&*key, &*value), ("core.hookspath", folder));
        }
    }
}
