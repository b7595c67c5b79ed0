//! The programs that a script plainly runs, each with the folder that it runs in.

use std::path::{Path, PathBuf};

use crate::disk::expand_home;
use crate::shell::{Script, Word};

const WRAPPERS: &str =
    "builtin command doas env exec nice nohup npx setsid stdbuf sudo time timeout watch xargs";
const SHELLS: &[&str] = &["bash", "dash", "eval", "sh", "zsh"];
/// The options of wrappers that take the next word, where that need not be a number.
const WRAPPER_OPTIONS: [(&str, &str); 6] = [
    ("doas", "-u"),
    ("env", "-u -C --unset --chdir"),
    ("npx", "-p --package"),
    ("sudo", "-u -g -D --user --group"),
    ("timeout", "-s --signal"),
    ("xargs", "-a -d -I"),
];
/// Git's own options that take the next word.
const GIT_OPTIONS: [&str; 5] = ["-C", "-c", "--git-dir", "--namespace", "--work-tree"];
const MAX_NESTING: u32 = 4;

pub(crate) struct Invocation {
    /// Without its folder.
    pub(crate) program: String,
    /// Git's start with its verb.
    pub(crate) arguments: Vec<Word>,
    pub(crate) folder: PathBuf,
}

/// What can be seen of a script without running it.
#[derive(Default)]
pub(crate) struct Reading {
    pub(crate) invocations: Vec<Invocation>,
    /// The words of each simple command, with its wrappers.
    pub(crate) commands: Vec<Vec<Word>>,
    /// Each redirection's folder and file, and whether that is written.
    pub(crate) redirections: Vec<(PathBuf, Word, bool)>,
}

/// For a script that starts in `folder`. With a `home`, the paths that begin with it are spelt out.
pub(crate) fn invocations(source: &str, folder: &Path, home: Option<&Path>) -> Vec<Invocation> {
    Reading::of(source, folder, home).invocations
}

impl Reading {
    pub(crate) fn of(source: &str, folder: &Path, home: Option<&Path>) -> Self {
        let here = ["$PWD", "${PWD}", "$(pwd)"];
        let mut source = here.iter().fold(source.to_owned(), |text, name| text.replace(name, "."));
        if let Some(home) = home.and_then(Path::to_str) {
            source = with_home(&source, home);
        }
        let mut reading = Self::default();
        reading.add(&source, folder.into(), home, 0);
        reading
    }

    fn add(&mut self, source: &str, mut folder: PathBuf, home: Option<&Path>, nesting: u32) {
        let Script { commands, redirections, mut documents, .. } = Script::parse(source);
        let (mut outer_folders, mut folders) = (Vec::new(), Vec::new());
        for words in &commands {
            folders.push(folder.clone());
            let words: Vec<_> = words.iter().map(|word| at_home(word, home)).collect();
            let (prelude, rest) = words.split_at(prelude_length(&words));
            let Some((program, mut arguments)) = rest.split_first() else { continue };
            let mut own_folder = moved(&folder, prelude);
            match name(program) {
                "cd" => folder = entered(&folder, arguments, home),
                "pushd" => {
                    outer_folders.push(folder.clone());
                    folder = entered(&folder, arguments, None);
                }
                "(" => outer_folders.push(folder.clone()),
                ")" | "popd" => folder = outer_folders.pop().unwrap_or(folder),
                _ if is_shell(program) && nesting < MAX_NESTING => {
                    // With nothing else to run, a shell reads its input.
                    let script = inner_script(arguments)
                        .unwrap_or_else(|| std::mem::take(&mut documents).join("\n"));
                    self.add(&script, own_folder, home, nesting + 1);
                }
                name => {
                    if name == "git" {
                        let options;
                        (options, arguments) = arguments.split_at(git_options(arguments));
                        own_folder = moved(&own_folder, options);
                    }
                    let (program, arguments) = (name.into(), arguments.into());
                    self.invocations.push(Invocation { program, arguments, folder: own_folder });
                }
            }
        }
        for (index, file, writes) in redirections {
            let folder = folders.get(index).unwrap_or(&folder).clone();
            self.redirections.push((folder, at_home(&file, home), writes));
        }
        self.commands.extend(commands);
    }
}

pub(crate) fn is_wrapper(word: &Word) -> bool {
    WRAPPERS.split(' ').any(|wrapper| wrapper == name(word))
}

pub(crate) fn is_shell(word: &Word) -> bool {
    SHELLS.contains(&name(word))
}

/// Whether a word can stand before the program: a wrapper, its option or number, or a variable.
pub(crate) fn is_prelude(word: &Word) -> bool {
    is_wrapper(word)
        || word.text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        || word.text.contains('=')
}

/// How many words come before git's verb.
pub(crate) fn git_options(arguments: &[Word]) -> usize {
    let mut count = 0;
    while let Some(word) = arguments.get(count).filter(|word| word.text.starts_with('-')) {
        count += 1 + usize::from(GIT_OPTIONS.contains(&word.text.as_str()));
    }
    count.min(arguments.len())
}

/// How many words come before the program.
fn prelude_length(words: &[Word]) -> usize {
    let (mut count, mut options) = (0, "");
    while let Some(word) = words.get(count).filter(|word| is_prelude(word)) {
        if is_wrapper(word) {
            options = WRAPPER_OPTIONS.iter().find(|it| it.0 == name(word)).map_or("", |it| it.1);
        }
        count += 1 + usize::from(options.split_whitespace().any(|option| option == word.text));
    }
    count.min(words.len())
}

/// Where the options of git or of `env` have a program run.
fn moved(folder: &Path, options: &[Word]) -> PathBuf {
    let moves = options.windows(2).filter(|pair| matches!(&*pair[0].text, "-C" | "--chdir"));
    moves.fold(folder.to_owned(), |folder, pair| folder.join(&pair[1].text))
}

/// Where `cd` leads.
fn entered(folder: &Path, arguments: &[Word], home: Option<&Path>) -> PathBuf {
    match arguments.iter().find(|word| !word.text.starts_with('-') || word.text == "-") {
        Some(word) => folder.join(&word.text),
        None => home.unwrap_or(folder).into(),
    }
}

/// What a shell is given to run after its options, of which `-o` takes a value.
fn inner_script(mut arguments: &[Word]) -> Option<String> {
    while let Some(option) = arguments.first().filter(|word| word.text.starts_with(['-', '+'])) {
        let has_value = !option.text.starts_with("--") && option.text.ends_with(['o', 'O']);
        arguments = arguments.get(1 + usize::from(has_value)..)?;
    }
    let texts: Vec<_> = arguments.iter().map(|word| word.text.as_str()).collect();
    (!texts.is_empty()).then(|| texts.join(" "))
}

fn with_home(source: &str, home: &str) -> String {
    let source = source.replace("${HOME}", home);
    let mut pieces = source.split("$HOME");
    let mut spelt = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_longer_name = piece.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        spelt += if is_longer_name { "$HOME" } else { home };
        spelt += piece;
    }
    spelt
}

/// Bash expands `~` at the start of a word and after `NAME=`, but not in quotes.
fn at_home(word: &Word, home: Option<&Path>) -> Word {
    let lead = word.source.split_once('~').map(|(lead, _)| lead);
    let is_name = |name: &str| !name.is_empty() && name.chars().all(char::is_alphanumeric);
    let is_expanded = |lead: &&str| lead.is_empty() || lead.strip_suffix('=').is_some_and(is_name);
    let Some(lead) = lead.filter(is_expanded) else { return word.clone() };
    let expanded = |text: &str| {
        let path = expand_home(text.strip_prefix(lead).unwrap_or(text), home);
        let end = if text.ends_with('/') { "/" } else { "" };
        format!("{lead}{}{end}", path.to_string_lossy().trim_end_matches('/'))
    };
    Word { text: expanded(&word.text), pattern: expanded(&word.pattern), ..word.clone() }
}

fn name(program: &Word) -> &str {
    program.text.rsplit('/').next().unwrap_or_default()
}
