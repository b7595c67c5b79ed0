//! When a rule applies, by its header in the dialect of Claude Code, Cursor or Copilot.

use clat_plugin::definitions::Document;
use serde::{Deserialize, Serialize};

pub(crate) enum Scope {
    Always,
    Files(Vec<String>),
    /// The model decides by this description.
    Described(String),
    /// Only if the user names it.
    Manual,
}

/// A rule for some files, none of which the model has come to.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Waiting {
    pub(crate) name: String,
    pub(crate) globs: Vec<String>,
    /// The project's path from the folder that the globs are meant from. Empty, or with a final slash.
    pub(crate) project: String,
}

impl Scope {
    pub(crate) fn of(document: &Document<'_>) -> Self {
        let globs = ["paths", "globs", "applyTo"].map(|key| document.list(key)).concat();
        let is_for_all = globs.iter().any(|glob| ["*", "**", "**/*"].contains(&glob.as_str()));
        match (document.flag("alwaysApply"), document.field("description")) {
            (Some(true), _) => Self::Always,
            _ if is_for_all => Self::Always,
            _ if !globs.is_empty() => Self::Files(globs),
            (Some(false), Some(description)) => Self::Described(description.into()),
            (Some(false), None) => Self::Manual,
            (None, _) => Self::Always,
        }
    }
}

impl Waiting {
    /// `file` is relative to the project.
    pub(crate) fn is_for(&self, file: &str) -> bool {
        let path = format!("{}{file}", self.project);
        self.globs.iter().any(|glob| {
            let is_anchored = glob.trim_end_matches('/').contains('/');
            let bare = glob.trim_start_matches("./").trim_matches('/');
            let glob = if is_anchored { bare.into() } else { format!("**/{bare}") };
            fast_glob::glob_match(&glob, &path) || fast_glob::glob_match(glob + "/**", &path)
        })
    }
}

#[cfg(test)]
mod tests {
    use clat_plugin::definitions::parse;

    use super::*;

    #[test]
    fn a_rule_is_for_the_files_that_its_header_names_in_any_dialect() {
        for header in [
            "paths:\n  - \"src/**/*.{ts,tsx}\" # ours\n  - docs",
            "paths: [\"src/**/*.{ts,tsx}\", 'docs/**']",
            "globs: *.tsx,docs/\nalwaysApply: false",
            "applyTo: \"./src/**/*.tsx, /docs/*.md\"",
        ] {
            let text = format!("---\n{header}\n---\nText");
            let Scope::Files(globs) = Scope::of(&parse(&text).unwrap()) else { panic!("{header}") };
            let rule = Waiting { name: String::new(), globs, project: String::new() };
            let applies = ["src/a/b.tsx", "docs/a.md", "src/a.rs"].map(|file| rule.is_for(file));
            assert_eq!(applies, [true, true, false], "{header}");
        }
    }
}
