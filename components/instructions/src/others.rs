//! Names what a project has for agents beside its instructions, so that nothing is passed over
//! without a word. Whichever plugin uses one of these says so, and its word stands.

use clat_plugin::scan::{self, Tree};
use clat_plugin::survey::Findings;
use clat_plugin::{Result, definitions, files, repository};

use crate::places;

/// CLAT uses some of what these hold.
const SHARED_FOLDERS: [&str; 6] =
    [".agents", ".claude", ".codex", ".cursor", ".gemini", ".opencode"];
const OTHERS: &str = ".ai .aider.conf.yml .amazonq .augment .clinerules .continue .github/agents \
    .github/chatmodes .github/hooks .github/prompts .github/skills .junie .kiro .pi .qwen .roo .roomodes \
    .rules .rulesync .trae .windsurf .windsurfrules .zed/settings.json AGENT.md QWEN.md WARP.md";
const IGNORE_FILES: &str =
    ".aiderignore .aiexclude .aiignore .claudeignore .cursorignore .geminiignore .rooignore";
const MAX_DEPTH: u32 = 6;
const MAX_NESTED: u32 = 200;

pub(crate) fn add(findings: &mut Findings) -> Result<()> {
    for folder in repository::folders() {
        let existing = |names: &str| {
            repository::existing(&Vec::from_iter(
                names.split_whitespace().map(|it| format!("{folder}/{it}")),
            ))
        };
        let mut others = existing(OTHERS)?;
        for shared in existing(&SHARED_FOLDERS.join(" "))? {
            let inside =
                repository::check_reach(&shared).and_then(|()| definitions::entries(&shared, 1));
            others.extend(inside.unwrap_or_default().iter().map(|name| format!("{shared}/{name}")));
        }
        for path in others {
            findings.unused_unless_claimed(
                &path,
                "CLAT does not read it, unless another file names it",
            );
        }
        for path in existing(IGNORE_FILES)? {
            findings.unused(
                &path,
                "",
                "it hides nothing from CLAT; a deny rule in .clat/rules.toml does",
            );
        }
        for path in existing(".claude-plugin")? {
            findings.offered(&path, "", "plugins, which `clat plugin install` takes");
        }
    }
    add_nested(findings);
    Ok(())
}

/// What the folders below the project have.
fn add_nested(findings: &mut Findings) {
    let instructions = Vec::from_iter(places::FILES.into_iter().chain(places::RULE_FOLDERS));
    let settings = [
        ".mcp.json",
        ".claude/settings.json",
        ".claude/skills",
        ".claude/commands",
        ".claude/agents",
        ".agents/skills",
    ];
    let include_globs =
        instructions.iter().chain(&settings).map(|name| format!("/*/**/{name}")).collect();
    let tree = Tree { include_hidden: true, include_globs, ..Tree::new(".", MAX_DEPTH) };
    let found = scan::named(&tree, MAX_NESTED).map(|listing| listing.entries).unwrap_or_default();
    for entry in found {
        let path = format!("{}/{}", files::project(), entry.path);
        let is_among =
            |names: &[&str]| names.iter().any(|name| path.ends_with(&format!("/{name}")));
        if is_among(&instructions) {
            findings.used(&path, "", "instructions, once the model works there");
        } else if is_among(&settings) {
            findings.unused_unless_claimed(&path, "it counts only if CLAT starts in that folder");
        }
    }
}
