//! Protected paths: those whose contents would run later, outside any sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use crate::fence::{expand_home, real_path};

/// Anything in a `.git` or `.clat`, at any depth. Case is ignored, as some file
/// systems ignore it.
pub(crate) fn by_name(path: &Path) -> bool {
    path.iter().any(|part| part.eq_ignore_ascii_case(".git") || part.eq_ignore_ascii_case(".clat"))
}

/// The places that serve as the project's hooks and configuration under another
/// name: through a link, or because git's configuration says so.
pub(crate) fn targets(project: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let worktree =
        project.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(project);
    let git = worktree.join(".git");
    let mut configs = vec![git.join("config")];
    configs.extend(home.iter().flat_map(|h| [h.join(".gitconfig"), h.join(".config/git/config")]));

    let mut targets = vec![project.join(".clat"), git.clone()];
    let mut hook_folders = vec![git.join("hooks")];
    // Bounded, since includes can form a loop.
    for _ in 0..32 {
        let Some(config) = configs.pop() else { break };
        let folder = config.parent().unwrap_or(project);
        let bytes = config.is_file().then(|| fs::read(&config).ok()).flatten().unwrap_or_default();
        for (key, value) in settings(&String::from_utf8_lossy(&bytes)) {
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
        targets.extend(hooks.map(|hook| hook.path()).filter(|hook| hook.is_symlink()));
        // Husky's generated hooks, in `_`, run the scripts in the folder above.
        targets.push(if folder.ends_with("_") { folder.join("..") } else { folder });
    }
    targets
        .iter()
        .filter_map(|path| real_path(path))
        .filter(|path| !project.starts_with(path))
        .collect()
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
