//! What a review is about, as git shows it.

use clat_plugin::{Error, Result, call, first_word, json};

/// No setting of the repository's may run a program or change what the diff looks like.
const PLAIN: &str = "--no-ext-diff --no-textconv --no-color --relative";
const USAGE: &str = "Use /review, /review commit REV or /review branch [BASE].";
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
                Err(Error::Invalid(USAGE.into()))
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
        let quoted = |word: &str| format!("'{}'", word.replace('\'', r"'\''"));
        let script = match self {
            Self::Uncommitted => format!(
                "git ls-files --others --exclude-standard | sed 's/^/New, so read it: /'; \
                 git diff {PLAIN} --stat --patch \"$(git rev-parse -q --verify HEAD || {EMPTY_TREE})\" --"
            ),
            Self::Commit(revision) => {
                format!("git show {PLAIN} --first-parent --stat --patch {} --", quoted(revision))
            }
            Self::Branch(base) => {
                let base = base.map_or(format!("\"$({USUAL_BASE})\""), quoted);
                format!(
                    "base=$(git merge-base {base} HEAD) && git diff {PLAIN} --stat --patch \"$base\" HEAD --"
                )
            }
        };
        let script = format!("git rev-parse --git-dir >/dev/null || exit; {script}");
        let printed = call::tool("run_command", &json!({ "command": script }).to_string())?;
        // What the sandbox has to say follows the status.
        let status = printed.lines().rfind(|line| line.starts_with("[Exit code "));
        match status {
            Some("[Exit code 0; no output]") => Ok(None),
            Some("[Exit code 0]") => Ok(Some(format!("This is {}:\n\n{printed}", self.name()))),
            _ => Err(Error::Invalid(format!(
                "Git cannot show {}: {} {USAGE} A shallow clone needs the base's history.",
                self.name(),
                printed.lines().next().unwrap_or_default()
            ))),
        }
    }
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
