//! The programs that a script plainly runs, each with the folder that it runs in.

use std::path::{Path, PathBuf};

use crate::disk::expand_home;
use crate::shell::{Script, Word};

const WRAPPERS: &str =
    "builtin command doas env exec nice nohup npx setsid stdbuf sudo time timeout watch xargs";
const SHELLS: &[&str] = &["bash", "dash", "eval", "sh", "zsh"];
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
            source = source.replace("${HOME}", home).replace("$HOME/", &format!("{home}/"));
        }
        let mut reading = Self::default();
        reading.add(&source, folder.into(), home, 0);
        reading
    }

    fn add(&mut self, source: &str, mut folder: PathBuf, home: Option<&Path>, nesting: u32) {
        let Script { commands, redirections, .. } = Script::parse(source);
        let (mut outer_folders, mut folders) = (Vec::new(), Vec::new());
        for words in &commands {
            folders.push(folder.clone());
            let Some((program, arguments)) = unwrapped(words).split_first() else { continue };
            let mut arguments: Vec<_> = arguments.iter().map(|word| at_home(word, home)).collect();
            match name(program) {
                "cd" => folder.extend(arguments.first().map(|word| &word.text)),
                "(" => outer_folders.push(folder.clone()),
                ")" => folder = outer_folders.pop().unwrap_or(folder),
                name if is_shell(program) && nesting < MAX_NESTING => {
                    self.add(&inner_script(name, &arguments), folder.clone(), home, nesting + 1);
                }
                name => {
                    let mut folder = folder.clone();
                    if name == "git" {
                        let options: Vec<_> = arguments.drain(..git_options(&arguments)).collect();
                        let moves = options.windows(2).filter(|pair| pair[0].text == "-C");
                        folder.extend(moves.map(|pair| &pair[1].text));
                    }
                    self.invocations.push(Invocation { program: name.into(), arguments, folder });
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

/// What a shell is given to run. The options before its `-c` may take values, as `-o pipefail` does.
fn inner_script(shell: &str, arguments: &[Word]) -> String {
    let is_c = |word: &Word| {
        word.text
            .strip_prefix('-')
            .is_some_and(|flags| !flags.starts_with('-') && flags.contains('c'))
    };
    let start = arguments.iter().position(is_c).filter(|_| shell != "eval").unwrap_or(0);
    let texts = arguments[start..].iter().map(|word| word.text.as_str());
    Vec::from_iter(texts.skip_while(|text| text.starts_with('-'))).join(" ")
}

fn at_home(word: &Word, home: Option<&Path>) -> Word {
    // In quotes, `~` is only a name.
    if !word.source.starts_with('~') {
        return word.clone();
    }
    let expanded = |text: &str| {
        let end = if text.ends_with('/') { "/" } else { "" };
        format!("{}{end}", expand_home(text, home).to_string_lossy().trim_end_matches('/'))
    };
    Word { text: expanded(&word.text), pattern: expanded(&word.pattern), ..word.clone() }
}

fn name(program: &Word) -> &str {
    program.text.rsplit('/').next().unwrap_or_default()
}

fn unwrapped(words: &[Word]) -> &[Word] {
    &words[words.iter().take_while(|word| is_prelude(word)).count()..]
}
