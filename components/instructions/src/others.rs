//! Names what a project has for agents beside its instructions, so that nothing is passed over
//! without a word. Whichever plugin uses one of these says so, and its word stands.

use clat_plugin::scan::{self, Tree};
use clat_plugin::survey::Findings;
use clat_plugin::{Result, definitions, files, repository};

use crate::places;

/// CLAT uses some of what these hold.
const SHARED_FOLDERS: [&str; 6] =
    [".agents", ".claude", ".codex", ".cursor", ".gemini", ".opencode"];
const OTHERS: &str = ".ai .aider.conf.yml .amazonq .antigravitycli .augment .clinerules \
    .coderabbit.yaml .codex-plugin .conductor .continue .cursor-plugin .entire .github/agents \
    .github/chatmodes .github/hooks .github/opencode.json .github/prompts .github/skills \
    .github/workflows/copilot-setup-steps.yml .junie .kiro .macroscope .pi .qwen .roo .roomodes \
    .rules .rulesync .superset .trae .windsurf .windsurfrules .zed/settings.json AGENT.md QWEN.md \
    WARP.md gemini-extension.json mcp.json";
const EDITOR_SETTINGS: &str = ".vscode/settings.json";
const IGNORE_FILES: &str =
    ".aiderignore .aiexclude .aiignore .claudeignore .cursorignore .geminiignore .rooignore";
const MAX_DEPTH: u32 = 12;
const MAX_NESTED: u32 = 2000;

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
        for path in existing(EDITOR_SETTINGS)? {
            let text =
                repository::check_reach(&path).and_then(|()| files::read_text(&path, 1 << 20));
            let text = text.ok().flatten().unwrap_or_default();
            if ["\"mcp", "\"chat.", "\"github.copilot"].iter().any(|key| text.contains(key)) {
                findings.unused(
                    &path,
                    "",
                    "CLAT reads no editor's settings; servers go in .vscode/mcp.json",
                );
            }
        }
        for path in existing(".worktreeinclude")? {
            findings.used(&path, "", "what a new worktree gets");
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
    let others =
        OTHERS.split_whitespace().filter(|name| name.starts_with('.') || name.contains('-'));
    let settings =
        Vec::from_iter(others.chain(SHARED_FOLDERS).chain([".mcp.json", ".claude-plugin"]));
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
            findings.unused(&path, "", "below the project, CLAT reads only instructions and rules");
        }
    }
}
