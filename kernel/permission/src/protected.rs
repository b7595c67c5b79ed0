//! Protected paths: those whose contents would run later, outside any sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use crate::fence::expand_home;
use crate::git::{Repository, read_small};

/// Anything in a `.git` or `.clat`, at any depth. Case is ignored, as some file
/// systems ignore it.
pub(crate) fn by_name(path: &Path) -> bool {
    path.iter().any(|part| part.eq_ignore_ascii_case(".git") || part.eq_ignore_ascii_case(".clat"))
}

/// What a login runs, relative to the home folder.
const START_UP_FILES: &[&str] = &[
    ".bash_profile",
    ".bashrc",
    ".config/autostart",
    ".config/fish",
    ".config/systemd",
    ".profile",
    ".zprofile",
    ".zshenv",
    ".zshrc",
];

/// The hooks and configuration that apply to the project, under whatever name.
/// They may be links, or not exist.
pub(crate) fn targets(project: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    targets_in(Repository::around(project).as_ref(), project, home)
}

/// The same, for a caller that has found the project's repository.
pub(crate) fn targets_in(
    repository: Option<&Repository>,
    project: &Path,
    home: Option<&Path>,
) -> Vec<PathBuf> {
    let mut targets = vec![project.join(".clat")];
    targets.extend(home.iter().flat_map(|home| START_UP_FILES.iter().map(|name| home.join(name))));
    let (mut configs, mut hook_folders) = (Vec::new(), Vec::new());
    configs.extend(home.iter().flat_map(|h| [h.join(".gitconfig"), h.join(".config/git/config")]));
    if let Some(repository) = repository {
        targets.extend(repository.control_files());
        configs.push(repository.common.join("config"));
        hook_folders.push(repository.common.join("hooks"));
    }
    let worktree = repository.map_or(project, |repository| &repository.worktree);

    // Bounded, since includes can form a loop.
    for _ in 0..32 {
        let Some(config) = configs.pop() else { break };
        let folder = config.parent().unwrap_or(project);
        for (key, value) in settings(&read_small(&config)) {
            match key.as_str() {
                "core.hookspath" => hook_folders.push(worktree.join(expand_home(value, home))),
                "include.path" | "includeif.path" => {
                    configs.push(folder.join(expand_home(value, home)))
                }
                _ => {}
            }
        }
        targets.push(config);
    }
    for folder in hook_folders {
        let hooks = fs::read_dir(&folder).into_iter().flatten().flatten();
        let links = hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
        targets.extend(links.map(|hook| hook.path()));
        // Husky's generated hooks, in `_`, run the scripts in the folder above.
        targets.push(if folder.ends_with("_") { folder.join("..") } else { folder });
    }
    targets
}

/// The `section.key` and value of each plain setting in a git configuration.
fn settings(config: &str) -> Vec<(String, &str)> {
    let mut section = "";
    let mut settings = Vec::new();
    for line in config.lines().map(str::trim) {
        if let Some(header) = line.strip_prefix('[') {
            section = header.split([' ', ']']).next().unwrap_or_default();
        } else if let Some((key, value)) = line.split_once('=') {
            let value = value.split(['#', ';']).next().unwrap_or_default().trim().trim_matches('"');
            settings.push((format!("{section}.{}", key.trim()).to_lowercase(), value));
        }
    }
    settings
}
