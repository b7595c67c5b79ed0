//! The patterns of restricted paths, which are read much as in a `.gitignore`.

use std::path::{Component, Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet, escape};

use super::{Restriction, Subject};
use crate::disk::{Look, real_path};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// What a pattern's start refers to.
pub(super) struct Anchors<'a> {
    /// For a relative one.
    pub(super) folder: &'a Path,
    /// For one that starts with a single slash.
    pub(super) slash: &'a Path,
    pub(super) home: Option<&'a Path>,
}

#[derive(Default)]
pub(super) struct PathMatcher {
    globs: GlobSet,
    /// For each glob, the index of its restriction.
    owners: Vec<usize>,
    /// The restricted paths that have no wildcard, wherever they are.
    pub(super) literals: Vec<PathBuf>,
}

impl PathMatcher {
    pub(super) fn new(all: &[Restriction]) -> Self {
        let (mut globs, mut matcher) = (GlobSet::builder(), Self::default());
        for (index, restriction) in all.iter().enumerate() {
            let (Subject::Read(patterns) | Subject::Edit(patterns)) = &restriction.subject else {
                continue;
            };
            for pattern in patterns {
                let below = format!("{}/**", pattern.trim_end_matches('/'));
                for glob in [pattern, &below].into_iter().filter_map(|it| compile(it)) {
                    globs.add(glob);
                    matcher.owners.push(index);
                }
                matcher.literals.extend((!pattern.contains(WILDCARDS)).then(|| pattern.into()));
            }
        }
        Self { globs: globs.build().unwrap_or_default(), ..matcher }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.owners.is_empty()
    }

    /// The indices of the restrictions on `path`, or on a folder above it.
    pub(super) fn matches(&self, path: &Path) -> Vec<usize> {
        if self.is_empty() {
            return Vec::new();
        }
        self.globs.matches(path).into_iter().map(|glob| self.owners[glob]).collect()
    }
}

impl Anchors<'_> {
    /// The globs of absolute paths that a pattern stands for. An error completes "the rule …".
    pub(super) fn globs(&self, pattern: &str) -> Result<Vec<String>, &'static str> {
        // People carry `:*` over from rules for commands, and backslashes from Windows.
        let pattern =
            &*pattern.trim().trim_end_matches(":*").replace("\\ ", " ").replace('\\', "/");
        let whole = ["/**/*", "/**", "/*", "/"].iter().find_map(|it| pattern.strip_suffix(it));
        let stem = whole.filter(|stem| stem.len() > 1 || *stem == "~").unwrap_or(pattern);
        let (anchor, rest) = match stem {
            "" => return Err("names no path"),
            _ if stem.starts_with('!') => return Err("has a !, and nothing makes an exception"),
            _ if stem.starts_with("//") => (Path::new("/"), stem[2..].into()),
            _ if stem == "~" || stem.starts_with("~/") => {
                (self.home.ok_or("is about a home folder, and there is none")?, stem[1..].into())
            }
            _ if stem.starts_with('/') => (self.anchor_of_slash(stem), stem.into()),
            _ if stem.contains('/') || stem == "." || stem == ".." => (self.folder, stem.into()),
            _ => (self.folder, format!("**/{stem}")),
        };
        let parts: Vec<_> = rest.split('/').filter(|part| !part.is_empty()).collect();
        let (fixed, wild) =
            parts.split_at(parts.iter().take_while(|it| !it.contains(WILDCARDS)).count());
        let named = without_dots(&anchor.join(fixed.join("/")));
        // The start may be a link, and what it leads to is just as restricted.
        let mut starts = vec![named.clone()];
        starts.extend(real_path(&named).filter(|real| *real != named));
        let glob = |start: PathBuf| {
            let start = escape(&start.to_string_lossy());
            let glob = wild
                .iter()
                .fold(start, |glob, part| format!("{}/{part}", glob.trim_end_matches('/')));
            compile(&glob).map(|_| glob).ok_or("has a bracket that is never closed")
        };
        starts.into_iter().map(glob).collect()
    }

    /// People write `/etc/passwd` and mean it, although Claude Code looks for that in the project.
    fn anchor_of_slash(&self, pattern: &str) -> &Path {
        let first = pattern.split('/').nth(1).unwrap_or_default();
        // A project may get a folder with one of these names, and no command runs without the system's.
        let is_ambiguous = ["bin", "dev", "lib", "sbin", "tmp", "usr"].contains(&first);
        let is_systems = !self.slash.join(first).has_entry()
            && Path::new("/").join(first).is_folder()
            && !is_ambiguous;
        if is_systems { Path::new("/") } else { self.slash }
    }
}

fn compile(glob: &str) -> Option<Glob> {
    let ignores_case = cfg!(target_os = "macos");
    GlobBuilder::new(glob).literal_separator(true).case_insensitive(ignores_case).build().ok()
}

/// The same path as its text reads, whatever links are on the way.
pub(super) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}
