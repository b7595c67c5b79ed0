//! Reminds a model, once, that it is about to finish with changes which nothing has checked.

use std::collections::BTreeSet;

use clat_plugin::hooks::{Action, Finish};
use clat_plugin::{Result, Value, files};

clat_plugin::export!(hooks: [BeforeFinish(remind)]);

/// A folder with one of these has a build or tests.
const BUILD_FILES: &str = "
    build.gradle build.gradle.kts Cargo.toml CMakeLists.txt go.mod justfile Makefile meson.build
    mix.exs Package.swift pom.xml pyproject.toml pytest.ini Rakefile setup.py tox.ini
";
const NPM_SCRIPTS: [&str; 5] = ["build", "check", "lint", "test", "typecheck"];
/// Programs that look at files or move text about, and so check nothing.
const NO_CHECKS: &str = "
    [ [[ awk cat cd chmod cp cut date diff done echo fi find for git grep head ls mkdir mv nl printf
    pwd rg rm sed sleep sort stat tail tee test touch tr tree true uniq wc which xargs
";
const KEYWORDS: [&str; 7] = ["!", "do", "elif", "else", "if", "then", "while"];
const PROSE: &str = ".adoc .gitignore .markdown .md .rst .txt LICENSE";
const MAX_NAMED: usize = 5;

fn remind(finish: Finish) -> Result<Option<String>> {
    // A run that goes on by itself has a check of its own.
    if finish.continued > 0 || finish.is_leased {
        return Ok(None);
    }
    let is_check = |action: &&Action| action.commands.iter().any(|script| checks_something(script));
    let since_check = finish.actions.iter().rev().take_while(|action| !is_check(action));
    let mut changed: BTreeSet<&str> =
        since_check.flat_map(|action| &action.changed).map(String::as_str).collect();
    changed.retain(|path| !path.starts_with('/') && !is_prose(path) && !is_folder(path));
    let folders: BTreeSet<&str> = changed.iter().flat_map(|path| folders_above(path)).collect();
    if !folders.into_iter().any(has_something_to_run) {
        return Ok(None);
    }
    let named = Vec::from_iter(changed.iter().copied().take(MAX_NAMED)).join(", ");
    let more = if changed.len() > MAX_NAMED { " and more" } else { "" };
    Ok(Some(format!(
        "Nothing has checked your last changes, to {named}{more}. Run the tests or the build that \
         covers them, unless the user has said not to. If they cannot be checked, say so."
    )))
}

fn checks_something(script: &str) -> bool {
    // What is in quotes is an argument.
    let commands = without_here_documents(script);
    let unquoted: String = commands.split(['\'', '"']).step_by(2).collect();
    let unquoted = unquoted.replace(">&", ">");
    let mut programs = unquoted
        .split([';', '|', '&', '\n'])
        .filter_map(|it| it.split_whitespace().find(|word| !KEYWORDS.contains(word)));
    programs.any(|program| !NO_CHECKS.split_whitespace().any(|known| known == program))
}

fn without_here_documents(script: &str) -> String {
    let (mut lines, mut commands) = (script.lines(), Vec::new());
    while let Some(line) = lines.next() {
        commands.push(line);
        let end = line.split_once("<<").and_then(|(_, rest)| rest.split_whitespace().next());
        if let Some(end) = end.filter(|end| !end.starts_with('<')) {
            lines.find(|line| line.trim() == end.trim_matches(['-', '\'', '"']));
        }
    }
    commands.join("\n")
}

fn is_prose(path: &str) -> bool {
    PROSE.split(' ').any(|ending| path.ends_with(ending)) && !path.ends_with("CMakeLists.txt")
}

fn is_folder(path: &str) -> bool {
    files::stat(path).is_ok_and(|info| info.kind == Some(files::Kind::Directory))
}

fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end]).chain(["."])
}

fn has_something_to_run(folder: &str) -> bool {
    let has = |name| files::stat(&format!("{folder}/{name}")).is_ok_and(|it| it.kind.is_some());
    let has_script = || {
        let package = files::read_json::<Value>(&format!("{folder}/package.json"));
        let scripts = package.ok().flatten().unwrap_or_default()["scripts"].take();
        // `npm init` writes a test script that only fails.
        let is_real = |script: &str| !script.contains("no test specified");
        NPM_SCRIPTS.iter().any(|name| scripts[name].as_str().is_some_and(is_real))
    };
    BUILD_FILES.split_whitespace().any(has) || has_script()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looking_at_a_change_is_no_check() {
        for script in ["cargo test", "cd web && npm test 2>&1 | tail", "cat >x <<'E'\na\nE\nmake"] {
            assert!(checks_something(script), "{script}");
        }
        for script in
            ["git diff 2>&1 | head", "if [ -f a ]; then grep -E 'a|b' x; fi", "cat >x <<E\nmake\nE"]
        {
            assert!(!checks_something(script), "{script}");
        }
    }
}
