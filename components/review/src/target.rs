//! What a review is about, as git shows it.

use clat_plugin::process::quoted;
use clat_plugin::{Error, Result, call, first_word, json, repository};

/// No setting of the repository's may run a program or change what the diff looks like.
const PLAIN: &str = "--no-ext-diff --no-textconv --no-color --relative";
const GIT: &str = "git -c core.quotePath=false";
/// Prints the first of the usual base branches that there is.
const USUAL_BASE: &str =
    "for it in origin/HEAD main master; do git rev-parse -q --verify \"$it\" && break; done";
const EMPTY_TREE: &str = "git hash-object -t tree /dev/null";

#[derive(Debug, PartialEq)]
pub(crate) enum Target<'a> {
    Uncommitted,
    Commit(&'a str),
    /// With its base, unless that is the usual one.
    Branch(Option<&'a str>),
}

impl<'a> Target<'a> {
    /// Returns the rest of the words too.
    pub(crate) fn parse(arguments: &'a str) -> Result<(Self, &'a str)> {
        let (kind, rest) = first_word(arguments);
        let (revision, focus) = first_word(rest);
        match (kind, revision) {
            ("uncommitted", _) => Ok((Self::Uncommitted, rest)),
            ("commit" | "branch", _) if revision.starts_with('-') => {
                Err(Error::Invalid(format!("{revision} is no name of a commit.")))
            }
            ("commit", "") => Ok((Self::Commit("HEAD"), "")),
            ("commit", _) => Ok((Self::Commit(revision), focus)),
            ("branch", "" | "default") => Ok((Self::Branch(None), focus)),
            ("branch", _) => Ok((Self::Branch(Some(revision)), focus)),
            _ => Ok((Self::Uncommitted, arguments)),
        }
    }

    pub(crate) fn name(&self) -> String {
        match self {
            Self::Uncommitted => "the uncommitted changes".into(),
            Self::Commit(revision) => format!("the commit {revision}"),
            Self::Branch(base) => format!("this branch against {}", base.unwrap_or("its base")),
        }
    }

    /// The change, for the model. None if it is empty.
    pub(crate) fn load(&self) -> Result<Option<String>> {
        let names = self.names(&self.script("--name-only --no-renames", ""))?;
        let new = match self {
            Self::Uncommitted => {
                self.names(&format!("{GIT} ls-files --others --exclude-standard"))?
            }
            _ => String::new(),
        };
        if names.is_empty() && new.is_empty() {
            return Ok(None);
        }
        // Git has a secret file's earlier contents, and would show them.
        let private = repository::private(&Vec::from_iter(
            names.lines().map(|it| it.trim_matches('"').into()),
        ));
        let exclusion =
            |path: &String| format!(" {}", quoted(&format!(":(exclude,glob){}", as_glob(path))));
        let diff = self.run(
            &self.script("--stat --patch", &String::from_iter(private.iter().map(exclusion))),
        )?;
        let mut parts = vec![format!("This is {}.", self.name()), diff];
        parts.extend(new.lines().map(|path| format!("New, so read it: {path}")));
        parts.extend(
            private.iter().map(|path| format!("Changed too, and not for you to read: {path}")),
        );
        Ok(Some(parts.join("\n")))
    }

    fn script(&self, options: &str, exclusions: &str) -> String {
        let command = match self {
            Self::Uncommitted => {
                format!(
                    "{GIT} diff {PLAIN} {options} \"$(git rev-parse -q --verify HEAD || {EMPTY_TREE})\""
                )
            }
            Self::Commit(revision) => {
                let format = if options.contains("--patch") { "medium" } else { "" };
                format!(
                    "{GIT} show {PLAIN} --first-parent --format={format} {options} {}",
                    quoted(revision)
                )
            }
            Self::Branch(base) => {
                let base = base.map_or(format!("\"$({USUAL_BASE})\""), quoted);
                format!(
                    "base=$(git merge-base {base} HEAD) && {GIT} diff {PLAIN} {options} \"$base\" HEAD"
                )
            }
        };
        format!("git rev-parse --git-dir >/dev/null && {command} -- .{exclusions}")
    }

    /// The list of files that it prints, which is of no use if it is cut.
    fn names(&self, script: &str) -> Result<String> {
        let names = self.run(script)?;
        if names.contains(" bytes left out …") {
            return Err(Error::TooLarge(format!("There are too many files in {}.", self.name())));
        }
        Ok(names)
    }

    /// What it prints.
    fn run(&self, script: &str) -> Result<String> {
        let result = call::tool("run_command", &json!({ "command": script }).to_string())?;
        // What the sandbox has to say follows the status.
        let (printed, status) = result.rsplit_once("[Exit code ").unwrap_or((&result, ""));
        if status.starts_with('0') {
            return Ok(printed.trim().into());
        }
        let why = printed.lines().next_back().unwrap_or("there is no common commit");
        let advice = match self {
            Self::Branch(_) => " Name a base that this clone has, with its history.",
            _ => "",
        };
        Err(Error::Invalid(format!(
            "Git cannot show {}: {}.{advice}",
            self.name(),
            why.trim_end_matches('.')
        )))
    }
}

/// Git writes some characters of a name as escapes, and a wildcard stands for those.
fn as_glob(path: &str) -> String {
    let mut parts = path.split('\\');
    let start = parts.next().unwrap_or_default().to_owned();
    let whole = parts.fold(start, |glob, part| {
        glob + "*" + part.get(1..).unwrap_or_default().trim_start_matches(char::is_numeric)
    });
    whole.replace(['[', ']'], "?")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_after_the_target_say_what_to_look_for() {
        for (arguments, expected) in [
            ("", (Target::Uncommitted, "")),
            ("for races", (Target::Uncommitted, "for races")),
            ("commit abc for races", (Target::Commit("abc"), "for races")),
            ("branch", (Target::Branch(None), "")),
            ("branch origin/main", (Target::Branch(Some("origin/main")), "")),
        ] {
            assert_eq!(Target::parse(arguments).unwrap(), expected);
        }
        assert!(Target::parse("commit --output=a").is_err());
    }
}
