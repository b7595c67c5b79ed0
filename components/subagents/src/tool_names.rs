//! The lists of tools in an agent's header, which may have Claude Code's names or CLAT's.

const EDITORS: [&str; 3] = ["edit_file", "write_file", "apply_patch"];

/// The items of `a, b`, `[a, "b"]` or `- a - b`. What is in brackets stays with its name.
pub(crate) fn split(list: &str) -> Vec<String> {
    let (mut items, mut depth) = (vec![String::new()], 0_u32);
    for character in list.chars() {
        depth = match character {
            '(' => depth + 1,
            ')' => depth.saturating_sub(1),
            _ => depth,
        };
        match items.last_mut() {
            Some(item) if depth > 0 || !" \t,[]\"'".contains(character) => item.push(character),
            _ => items.push(String::new()),
        }
    }
    items.retain(|item| !matches!(item.as_str(), "" | "-"));
    items
}

pub(crate) fn allowed_by(name: &str) -> Vec<String> {
    let own: &[&str] = match name.to_lowercase().as_str() {
        "read" => &["read_file", "view_image", "read_output"],
        "grep" => &["search"],
        "glob" | "ls" => &["list_files"],
        "bash" => &["run_command", "exec_command", "write_stdin", "read_output"],
        "edit" | "multiedit" | "notebookedit" => &["edit_file", "apply_patch"],
        "write" => &["write_file"],
        "webfetch" => &["fetch"],
        "websearch" => &["web_search"],
        "todowrite" => &["todo_write"],
        "askuserquestion" => &["ask_user"],
        "agent" | "task" => &["delegate"],
        "skill" => &["skill"],
        "lsp" => &["lsp"],
        _ => return vec![of_server(name).unwrap_or(name.into())],
    };
    own.iter().map(|&name| name.into()).collect()
}

/// A tool that is denied in part is denied in whole, and so is one that could do its work.
pub(crate) fn denied_by(name: &str) -> Vec<String> {
    let mut names = allowed_by(name.split('(').next().unwrap_or(name));
    if names.iter().any(|name| EDITORS.contains(&name.as_str())) {
        names.push("apply_patch".into());
    }
    names
}

/// From `mcp__SERVER__TOOL`, or `mcp__SERVER` for all of its tools.
fn of_server(name: &str) -> Option<String> {
    let rest = name.strip_prefix("mcp__")?;
    let rest = rest.replace(['-', '.'], "_");
    let (server, tool) = rest.split_once("__").unwrap_or((&rest, "*"));
    Some(if server == "*" { "mcp_*".into() } else { format!("mcp_{server}_{tool}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_however_it_is_written() {
        for list in [
            "Read, Bash(a, b)",
            "[\"Read\", 'Bash(a, b)']",
            "- Read - Bash(a, b)",
            "Read Bash(a, b),",
        ] {
            assert_eq!(split(list), ["Read", "Bash(a, b)"], "{list}");
        }
        assert_eq!(split("[]"), [""; 0]);
    }

    #[test]
    fn a_denial_covers_every_way_to_do_the_same() {
        assert_eq!(denied_by("Write"), ["write_file", "apply_patch"]);
        assert!(denied_by("Bash(rm:*)").contains(&"exec_command".into()));
        assert_eq!(denied_by("WebSearch"), ["web_search"]);
        assert_eq!(denied_by("mcp__github"), ["mcp_github_*"]);
    }
}
