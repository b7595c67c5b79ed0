//! Where agents keep instructions.

use clat_plugin::{Result, files, repository};

pub(crate) const OVERRIDE: &str = "AGENTS.override.md";
pub(crate) const FILES: [&str; 8] = [
    OVERRIDE,
    "AGENTS.md",
    "CLAUDE.md",
    ".claude/CLAUDE.md",
    "GEMINI.md",
    ".github/copilot-instructions.md",
    ".cursorrules",
    "CLAUDE.local.md",
];
/// Each file in one of these is a rule, whose header may limit it to some files.
pub(crate) const RULE_FOLDERS: [&str; 5] =
    [".clat/rules", ".agents/rules", ".claude/rules", ".cursor/rules", ".github/instructions"];
const AT_HOME: [&str; 4] =
    ["~/.codex/AGENTS.override.md", "~/.codex/AGENTS.md", "~/.claude/CLAUDE.md", "~/.claude/rules"];

/// The files and folders of rules that the user has for every project.
pub(crate) fn of_user() -> Result<Vec<String>> {
    let own = ["AGENTS.md", "CLAUDE.md"].map(|name| format!("{}/{name}", files::storage_root()));
    repository::existing(&Vec::from_iter(AT_HOME.map(String::from).into_iter().chain(own)))
}

/// Those that a folder has. It is absolute, or relative to the project.
pub(crate) fn in_folder(folder: &str) -> Result<Vec<String>> {
    let names = FILES.iter().chain(&RULE_FOLDERS);
    repository::existing(&Vec::from_iter(names.map(|name| format!("{folder}/{name}"))))
}

pub(crate) fn is_rule_folder(path: &str) -> bool {
    RULE_FOLDERS.iter().any(|name| path.ends_with(name))
}
