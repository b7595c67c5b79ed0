//! What the headers of skills and of commands have in common.

use clat_plugin::definitions::Document;
use clat_plugin::survey::Findings;

/// The keys that change what another agent does, and nothing here.
const UNUSED_KEYS: [&str; 7] =
    ["agent", "context", "disallowed-tools", "effort", "hooks", "model", "paths"];

pub(crate) fn argument_names(document: &Document<'_>) -> Vec<String> {
    let mut names =
        Vec::from_iter(document.list("arguments").join(" ").split_whitespace().map(String::from));
    let is_name = |name: &String| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    if !names.iter().all(is_name) {
        names.clear();
    }
    names
}

pub(crate) fn note_unused(document: &Document<'_>, path: &str, findings: &mut Findings) {
    for key in
        UNUSED_KEYS.into_iter().filter(|key| document.field(key).is_some_and(|it| it != "inherit"))
    {
        findings.unused(path, key, "CLAT has no such key, and uses the rest");
    }
    if document.field("allowed-tools").is_some() {
        let folder = ["/skills/", "/commands/"]
            .iter()
            .find_map(|it| Some(&path[..path.rfind(it)? + it.len() - 1]));
        findings.unused(
            folder.unwrap_or(path),
            "allowed-tools",
            "no header can allow anything, so the usual questions come",
        );
    }
}
