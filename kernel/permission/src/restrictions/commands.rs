//! What a script plainly does that a restriction may be about. What a program does once it runs
//! is left to the sandbox.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::fits;
use crate::disk::{entries, expand_home};
use crate::invocations::{Invocation, Reading, git_options, is_prelude, is_shell, is_wrapper};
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
/// They hold the files against what git has.
const GIT_COMPARERS: &str = "add commit describe diff status";
const HARMLESS: &str =
    "> [ break cat cut echo exit false head ls printf pwd sort tail test tr true uniq wc";
/// They put in the files' place only what git has.
const GIT_REWRITERS: &str = "checkout cherry-pick merge pull rebase reset revert stash switch";
/// A searcher's options that take the next word.
const SEARCH_OPTIONS: &str = "-A -B -C -m -g -t -T --glob --type --include --exclude --exclude-dir";
const MAX_OPERANDS: usize = 1024;

/// A file that a script names for reading or for writing.
#[derive(Clone, PartialEq)]
pub(crate) struct Operand {
    pub(crate) place: Place,
    pub(crate) writes: bool,
}

/// What a script has git do. Git fails, or stops half way, at a tracked file that it cannot have.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct GitWork {
    pub(crate) compares: bool,
    pub(crate) rewrites: bool,
    /// Beside git, it runs nothing that could read a file which it does not name.
    pub(crate) is_alone: bool,
}

impl GitWork {
    pub(crate) fn of(script: &str, folder: &Path) -> Self {
        let mut work = Self { is_alone: true, ..Self::default() };
        for Invocation { program, arguments, .. } in Reading::of(script, folder, None).invocations {
            let verb = arguments.first().filter(|_| program == "git");
            let verb = verb.map_or("", |word| &word.text);
            let is_recursive = |word: &Word| {
                word.text.starts_with('-')
                    && (word.text == "--recursive"
                        || ['r', 'R'].iter().any(|it| is_short_flag(&word.text, *it)))
            };
            let names_its_files = is_among(HARMLESS, &program)
                || (is_among("grep sed", &program) && !arguments.iter().any(is_recursive));
            work.is_alone &= names_its_files || (program == "git" && verb != "grep");
            work.compares |= is_among(GIT_COMPARERS, verb);
            work.rewrites |= is_among(GIT_REWRITERS, verb);
        }
        Self { compares: work.compares || work.rewrites, ..work }
    }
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

/// The script and each of its commands in every way that a rule may have spelt it.
pub(super) fn spellings(script: &str, reading: &Reading) -> Vec<String> {
    // A line of a here-document is a command only if a shell reads it.
    let feeds_shell = reading.commands.iter().flatten().any(is_shell);
    let lines = script.lines().filter(|_| feeds_shell);
    let mut all: Vec<String> = lines.chain([script]).map(|it| it.trim().into()).collect();
    for words in &reading.commands {
        let wrapped = wrapped_words(words);
        let after_exec = |index: usize| index > 0 && words[index - 1].text.starts_with("-exec");
        let starts = (0..words.len()).filter(|&it| it == 0 || it < wrapped || after_exec(it));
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

/// How many of the first words may be the program. A wrapper's own options may take values.
fn wrapped_words(words: &[Word]) -> usize {
    let only_looks =
        matches!(words, [a, b, ..] if a.text == "command" && ["-v", "-V"].contains(&&*b.text));
    if only_looks || !words.first().is_some_and(is_wrapper) {
        return 0;
    }
    let is_program = |pair: &[Word]| !pair[0].text.starts_with('-') && !is_prelude(&pair[1]);
    words.windows(2).position(is_program).map_or(words.len(), |index| index + 2)
}

fn is_among(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|each| each == name)
}

fn plain_text(word: &Word) -> String {
    word.source.replace(['"', '\'', '\\'], "")
}

impl Fence {
    /// Those of a script that starts in `folder`. None if no path is restricted.
    pub(crate) fn operands(&self, script: &str, folder: &Path) -> Vec<Operand> {
        if !self.restrictions().has_paths() {
            return Vec::new();
        }
        let reading = Reading::of(script, folder, self.home());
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
        // Git names a file of a commit as `HEAD:path`, and a file's own name may have a colon too.
        let in_commit = text.split_once(':').map(|(_, path)| path);
        let is_glob = word.expansion == Some(Expansion::Glob);
        let texts = [&*text].into_iter().chain(in_commit);
        texts.flat_map(|text| self.paths_named(text, is_glob, folder)).collect()
    }

    fn paths_named(&self, text: &str, is_glob: bool, folder: &Path) -> Vec<PathBuf> {
        let path = folder.join(expand_home(text, self.home()));
        if !is_glob {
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
    let is = is_among;
    let is_value = |index: usize| {
        index > 0
            && is("egrep fgrep grep rg", program)
            && is(SEARCH_OPTIONS, &arguments[index - 1].text)
    };
    let words =
        (0..arguments.len()).filter(|index| !is_value(*index)).map(|index| &arguments[index]);
    let (flags, operands): (Vec<_>, Vec<_>) = words.partition(|word| word.text.starts_with('-'));
    // Perl's `-Ilib` and `-Mstrict` have their values in the same word.
    let is_in_place = |flag: &str| {
        let has_value = flag.starts_with("-I") || flag.starts_with("-M");
        flag.starts_with("--in-place") || (is_short_flag(flag, 'i') && !has_value)
    };
    let edits_in_place = is("perl sed", program) && flags.iter().any(|it| is_in_place(&it.text));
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
