//! What a script plainly does that a restriction may be about. What a program does once it runs
//! is left to the sandbox.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::fits;
use crate::disk::{entries, expand_home};
use crate::invocations::{Invocation, Reading, is_wrapper};
use crate::shell::{Expansion, Word};
use crate::{Command, Fence, Place};

/// Programs that show or copy what their operands hold.
const READERS: &str = "base64 bat cat cmp comm cut diff head hexdump less more nl od paste rev sort \
    strings tac tail tar uniq wc xxd zcat zip";
/// The same, but their first operand is a pattern or a script.
const SEARCHERS: &str = "awk egrep fgrep grep jq rg sed yq";
const WRITERS: &str = "chmod mv patch rm rmdir shred tee touch truncate unlink";
/// They read all of their operands but the last, which they write.
const COPIERS: &str = "cp install ln rsync";
const GIT_READERS: &str = "blame cat-file diff grep log show";
const GIT_WRITERS: &str = "checkout mv restore rm";
/// Git's own options that take the next word.
const GIT_OPTIONS: [&str; 5] = ["-C", "-c", "--git-dir", "--namespace", "--work-tree"];
const MAX_OPERANDS: usize = 1024;

/// A file that a script names for reading or for writing.
#[derive(Clone, PartialEq)]
pub(crate) struct Operand {
    pub(crate) place: Place,
    pub(crate) writes: bool,
}

impl Operand {
    /// The paths that a command asks for beside its script.
    pub(crate) fn asked_by(command: &Command) -> impl Iterator<Item = Self> {
        let (written, read) = (command.paths.iter().map(|it| (it, true)), command.reads.iter());
        let all = written.chain(read.map(|place| (place, false)));
        all.map(|(place, writes)| Self { place: place.clone(), writes })
    }
}

/// `ls *` also stands for `ls` alone, and `ls:*` is another way to write it.
pub(super) fn matches(pattern: &str, command: &str) -> bool {
    match pattern.strip_suffix(":*").or(pattern.strip_suffix(" *")) {
        Some(start) => fits(start, command) || fits(&format!("{start} *"), command),
        None => fits(pattern, command),
    }
}

/// The script, its lines, and each of its commands in every way that a rule may have spelt it.
pub(super) fn spellings(script: &str, reading: &Reading) -> Vec<String> {
    let mut all: Vec<String> = script.lines().chain([script]).map(|it| it.trim().into()).collect();
    for words in &reading.commands {
        // A wrapper's own options may take values, so any later word may be the program.
        let is_wrapped = words.first().is_some_and(is_wrapper);
        let after_exec = |index: usize| index > 0 && words[index - 1].text.starts_with("-exec");
        let starts = (0..words.len()).filter(|&it| it == 0 || is_wrapped || after_exec(it));
        for words in starts.take(32).map(|start| &words[start..]) {
            let mut plain: Vec<_> = words.iter().map(plain_text).collect();
            all.push(Vec::from_iter(words.iter().map(|word| &*word.source)).join(" "));
            all.push(plain.join(" "));
            plain[0] = plain[0].rsplit('/').next().unwrap_or_default().into();
            if plain[0] == "git" {
                plain.drain(1..=git_options(&words[1..]));
            }
            all.push(plain.join(" "));
        }
    }
    all
}

fn plain_text(word: &Word) -> String {
    word.source.replace(['"', '\'', '\\'], "")
}

/// How many words come before git's verb.
fn git_options(arguments: &[Word]) -> usize {
    let mut count = 0;
    while let Some(word) = arguments.get(count).filter(|word| word.text.starts_with('-')) {
        count += 1 + usize::from(GIT_OPTIONS.contains(&word.text.as_str()));
    }
    count.min(arguments.len())
}

impl Fence {
    /// Those of a script that starts in `folder`. None if no path is restricted.
    pub(crate) fn operands(&self, script: &str, folder: &Path) -> Vec<Operand> {
        if self.restrictions().paths.is_empty() {
            return Vec::new();
        }
        let reading = Reading::of(script, folder);
        let redirected = reading.redirections.iter().map(|(at, file, writes)| (at, file, *writes));
        let given = reading.invocations.iter().flat_map(|invocation| {
            files_of(invocation)
                .into_iter()
                .map(|(file, writes)| (&invocation.folder, file, writes))
        });
        let mut operands = Vec::new();
        for (folder, word, writes) in redirected.chain(given).take(MAX_OPERANDS) {
            let places = self.expand(word, folder).into_iter().filter_map(|path| self.place(path));
            operands.extend(places.map(|place| Operand { place, writes }));
        }
        operands
    }

    /// The paths that the shell would make of a word, as far as that is plain.
    fn expand(&self, word: &Word, folder: &Path) -> Vec<PathBuf> {
        let text = plain_text(word).replace("${HOME}", "~").replace("$HOME", "~");
        // Git names a file of a commit as `HEAD:path`.
        let text = text.split_once(':').map_or(&*text, |(_, path)| path);
        let path = folder.join(expand_home(text, self.home()));
        if word.expansion != Some(Expansion::Glob) {
            return vec![path];
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let glob = GlobBuilder::new(&name).build().ok().map(|glob| glob.compile_matcher());
        let is_meant = |entry: &std::fs::DirEntry| {
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            glob.as_ref().is_some_and(|glob| glob.is_match(entry.file_name()))
                && (!is_hidden || name.starts_with('.'))
        };
        let found = entries(path.parent().unwrap_or(folder)).filter(is_meant);
        found.take(MAX_OPERANDS).map(|entry| entry.path()).chain([path.clone()]).collect()
    }
}

/// Each with whether it is written.
fn files_of(Invocation { program, arguments, .. }: &Invocation) -> Vec<(&Word, bool)> {
    let is = |list: &str, name: &str| list.split_whitespace().any(|each| each == name);
    let start = if program == "git" { git_options(arguments) } else { 0 };
    let (flags, operands): (Vec<_>, Vec<_>) =
        arguments[start..].iter().partition(|word| word.text.starts_with('-'));
    let edits_in_place = ["perl", "sed"].contains(&program.as_str())
        && flags.iter().any(|it| it.text.starts_with("--in-place") || is_short_flag(&it.text, 'i'));
    let verb = operands.first().filter(|_| program == "git").map_or("", |verb| &verb.text);
    let (skipped, first_written) = match () {
        () if edits_in_place || is(GIT_WRITERS, verb) => (1, 0),
        () if is(SEARCHERS, program) || is(GIT_READERS, verb) => (1, usize::MAX),
        () if is(READERS, program) => (0, usize::MAX),
        () if is(WRITERS, program) => (0, 0),
        () if is(COPIERS, program) => (0, operands.len().saturating_sub(1)),
        () => return Vec::new(),
    };
    let files = operands.into_iter().enumerate().skip(skipped);
    files.map(|(index, word)| (word, index >= first_written)).collect()
}

fn is_short_flag(word: &str, letter: char) -> bool {
    !word.starts_with("--") && word.contains(letter)
}
