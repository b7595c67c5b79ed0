//! What a script plainly deletes or overwrites.
//! It guards against mistakes, not against a command that hides what it does.

use std::path::{Component, Path, PathBuf};

use globset::{Glob, GlobMatcher};

use crate::disk::{Look, entries, real_path};
use crate::invocations::{Invocation, invocations};
use crate::shell::{Expansion, OVERWRITE, Word};

const DELETERS: [&str; 6] = ["rimraf", "rm", "shred", "trash", "truncate", "unlink"];
/// Each replaces its last argument, or the others' namesakes in it if that is a folder.
const REPLACERS: [&str; 5] = [OVERWRITE, "cp", "install", "mv", "rsync"];
/// The other words without which a script destroys nothing plainly.
const SIGNS: [&str; 6] = ["-delete", "clean", "of=", "perl", "sed", "tee"];

pub struct Deletion {
    /// Absolute. No folder on the way is a link.
    pub path: PathBuf,
    /// It is not merely given other contents.
    pub is_removal: bool,
    /// If there are any, only what has one of these names goes.
    names: Vec<GlobMatcher>,
}

impl Deletion {
    /// Whether a file at or below its path goes.
    pub fn takes(&self, file: &Path) -> bool {
        let inside = file.ancestors().take_while(|it| it.starts_with(&self.path));
        let is_named = |name| self.names.iter().any(|pattern| pattern.is_match(name));
        self.names.is_empty() || inside.filter_map(Path::file_name).any(is_named)
    }
}

/// For a script that starts in `folder`.
pub fn deletions(source: &str, folder: &Path, home: Option<&Path>) -> Vec<Deletion> {
    if !DELETERS.iter().chain(&REPLACERS).chain(&SIGNS).any(|word| source.contains(word)) {
        return Vec::new();
    }
    let all = invocations(source, folder, home);
    // As in `find … | xargs rm` and `rm $(find …)`.
    let is_fed = |it: &Invocation| {
        DELETERS.contains(&&*it.program) && operands(&it.arguments).all(|word| word.text.is_empty())
    };
    let has_fed_deleter = all.iter().any(is_fed);
    let mut found = Vec::new();
    for Invocation { program, arguments, folder } in &all {
        let has = |wanted: &str| arguments.iter().any(|word| word.text == wanted);
        let mut names = Vec::new();
        let mut paths: Vec<_> = operands(arguments).flat_map(|word| expand(word, folder)).collect();
        match program.as_str() {
            program if DELETERS.contains(&program) => {}
            program if REPLACERS.contains(&program) => {
                let last = operands(arguments).last();
                let targets = last.map(|word| expand(word, folder)).unwrap_or_default();
                let sources = &paths[..paths.len().saturating_sub(targets.len())];
                paths = targets.iter().flat_map(|target| replaced(sources, target)).collect();
            }
            "tee" if !has("-a") && !has("--append") => {}
            "perl" | "sed" if arguments.iter().any(is_in_place) => {
                paths.retain(|path| path.is_regular_file());
            }
            "dd" => {
                let outputs = arguments.iter().filter_map(|word| word.text.strip_prefix("of="));
                paths = outputs.filter_map(|name| real_path(&folder.join(name))).collect();
            }
            "find" if has_fed_deleter || has("-delete") || DELETERS.into_iter().any(has) => {
                let starts: Vec<_> = arguments
                    .iter()
                    .take_while(|word| !word.text.starts_with(['-', '!']))
                    .collect();
                paths = starts.iter().flat_map(|word| expand(word, folder)).collect();
                paths.extend(real_path(folder).filter(|_| starts.is_empty()));
                let patterns = arguments
                    .windows(2)
                    .filter(|pair| pair[0].text == "-name" && !has("!") && !has("-not"));
                names = patterns.filter_map(|pair| matcher(&pair[1].pattern)).collect();
            }
            "git" if has("clean") && arguments.iter().any(is_ignored_too) => {
                paths = operands(arguments)
                    .skip_while(|word| word.text != "clean")
                    .skip(1)
                    .flat_map(|word| expand(word, folder))
                    .collect();
                paths.extend(real_path(folder).filter(|_| paths.is_empty()));
            }
            _ => continue,
        }
        let is_removal = DELETERS.iter().chain(&["find", "git"]).any(|it| it == program);
        let deletion = |path| Deletion { path, is_removal, names: names.clone() };
        found.extend(paths.into_iter().map(deletion));
    }
    found
}

/// The files that copying or moving `sources` to `target` replaces.
fn replaced(sources: &[PathBuf], target: &Path) -> Vec<PathBuf> {
    let mut paths = vec![target.to_owned()];
    if target.is_folder() {
        paths = sources.iter().filter_map(|it| Some(target.join(it.file_name()?))).collect();
    }
    paths.retain(|path| path.is_regular_file());
    paths
}

/// With an ending after it, the flag keeps the old file.
fn is_in_place(word: &Word) -> bool {
    let is_short = word.text.starts_with('-') && !word.text.starts_with("--");
    (is_short && word.text.ends_with('i')) || word.text == "--in-place"
}

/// One of `git clean`'s flags that take in ignored files, other than for a trial.
fn is_ignored_too(word: &Word) -> bool {
    let is_short = word.text.starts_with('-') && !word.text.starts_with("--");
    is_short && word.text.contains(['x', 'X']) && !word.text.contains('n')
}

fn operands(arguments: &[Word]) -> impl Iterator<Item = &Word> {
    arguments.iter().filter(|word| !word.text.starts_with('-'))
}

/// The paths that a word names. None if that depends on a variable.
fn expand(word: &Word, folder: &Path) -> Vec<PathBuf> {
    if word.expansion == Some(Expansion::Other) || word.pattern.is_empty() {
        return Vec::new();
    }
    let mut paths = vec![folder.to_owned()];
    for part in Path::new(&word.pattern).components() {
        let text = part.as_os_str().to_string_lossy();
        let is_glob = word.expansion.is_some() && text.contains(['*', '?', '[', '{']);
        match (part, is_glob.then(|| matcher(&text)).flatten()) {
            (Component::Normal(_), Some(pattern)) => {
                // As in the shell, a name that starts with a dot has to be asked for.
                let is_hidden = |name: &std::ffi::OsStr| {
                    name.as_encoded_bytes().starts_with(b".") && !text.starts_with(['.', '{'])
                };
                let listed = paths.iter().flat_map(|path| entries(path));
                let named = listed
                    .filter(|it| pattern.is_match(it.file_name()) && !is_hidden(&it.file_name()));
                paths = named.map(|entry| entry.path()).collect();
            }
            _ => paths.iter_mut().for_each(|path| path.push(part)),
        }
    }
    // A link at the end is itself what goes.
    let real = |path: PathBuf| match path.parent().zip(path.file_name()) {
        Some((above, name)) if !word.pattern.ends_with('/') => Some(real_path(above)?.join(name)),
        _ => real_path(&path),
    };
    paths.into_iter().filter_map(real).collect()
}

fn matcher(pattern: &str) -> Option<GlobMatcher> {
    Some(Glob::new(pattern).ok()?.compile_matcher())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_that_a_script_would_destroy_are_found() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().canonicalize().unwrap();
        let files = [".hidden.db", "a.db", "b.txt", "data/c.db"];
        std::fs::create_dir(folder.join("data")).unwrap();
        files.iter().for_each(|file| std::fs::write(folder.join(file), "").unwrap());
        let cases = [
            ("rm -f a.db; cat b.txt", "a.db"),
            ("rm *.db", "a.db"),
            ("cd data && sudo rm -r ../b.{txt,md} .", "b.txt data/c.db"),
            ("bash -c 'unlink data/c.db'", "data/c.db"),
            ("find . -name '*.db' -delete", ".hidden.db a.db data/c.db"),
            ("find data -type f | xargs rm", "data/c.db"),
            ("find -name data -exec rm -r {} +", "data/c.db"),
            ("git clean -fdx data", "data/c.db"),
            ("git -C data clean -fdx", "data/c.db"),
            ("rm ~/c.db ~/../*.txt", "b.txt data/c.db"),
            ("rm '~/c.db' $HOMEWORK/c.db", ""),
            ("rm \"$HOME\"/c.db", "data/c.db"),
            ("cd $HOME; rm c.db", "data/c.db"),
            ("cd && rm c.db", "data/c.db"),
            ("cd -- ~ && rm c.db", "data/c.db"),
            ("pushd ~ && rm c.db && popd && rm a.db", "a.db data/c.db"),
            ("dd of=~/c.db", "data/c.db"),
            ("env -u A -C data timeout -s KILL 5 rm c.db", "data/c.db"),
            ("bash -c -o pipefail 'rm a.db'; sh rm -f b.txt", "a.db b.txt"),
            ("bash -euo pipefail <<'X'\ncd data\nrm c.db\nX\n", "data/c.db"),
            ("cat <<X\nrm a.db\nX\n", ""),
            ("cd ~ && rm c.db; echo >\"$HOME/../a.db\"", "a.db data/c.db"),
            ("bash -euo pipefail -c 'rm a.db'", "a.db"),
            ("echo >a.db; echo >>b.txt 2>&1", "a.db"),
            ("mv a.db b.txt; cp a.db data", "b.txt"),
            ("cp /elsewhere/c.db data; mv /elsewhere/a.db .", "a.db data/c.db"),
            ("echo | tee a.db | tee -a b.txt; dd if=b.txt of=data/c.db", "a.db data/c.db"),
            ("sed -i s/a/b/ a.db; sed -i.old s/a/b/ b.txt; perl -pi -e 1 data/*", "a.db data/c.db"),
            ("rm \"$unknown\" $dir/a.db", ""),
            ("find . -name a.db; git clean -nx", ""),
        ];
        for (script, expected) in cases {
            let found = deletions(script, &folder, Some(&folder.join("data")));
            let goes = |file: &&str| {
                let path = folder.join(file);
                found.iter().any(|it| path.starts_with(&it.path) && it.takes(&path))
            };
            assert_eq!(
                files.into_iter().filter(goes).collect::<Vec<_>>().join(" "),
                expected,
                "{script}"
            );
        }
    }
}
