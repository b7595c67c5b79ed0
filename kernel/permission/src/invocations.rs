//! The programs that a script plainly runs, each with the folder that it runs in.

use std::path::{Path, PathBuf};

use crate::shell::{Script, Word};

const WRAPPERS: &str =
    "builtin command doas env exec nice nohup npx setsid stdbuf sudo time timeout watch xargs";
const SHELLS: &[&str] = &["bash", "dash", "eval", "sh", "zsh"];
const MAX_NESTING: u32 = 4;

pub(crate) struct Invocation {
    /// Without its folder.
    pub(crate) program: String,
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

/// For a script that starts in `folder`.
pub(crate) fn invocations(source: &str, folder: &Path) -> Vec<Invocation> {
    Reading::of(source, folder).invocations
}

impl Reading {
    pub(crate) fn of(source: &str, folder: &Path) -> Self {
        let here = ["$PWD", "${PWD}", "$(pwd)"];
        let source = here.iter().fold(source.to_owned(), |text, name| text.replace(name, "."));
        let mut reading = Self::default();
        reading.add(&source, folder.into(), 0);
        reading
    }

    fn add(&mut self, source: &str, mut folder: PathBuf, nesting: u32) {
        let Script { commands, redirections, .. } = Script::parse(source);
        let (mut outer_folders, mut folders) = (Vec::new(), Vec::new());
        for words in &commands {
            folders.push(folder.clone());
            let Some((program, arguments)) = unwrapped(words).split_first() else { continue };
            let texts = arguments.iter().map(|word| word.text.as_str());
            match name(program) {
                "cd" => folder.extend(texts.take(1)),
                "(" => outer_folders.push(folder.clone()),
                ")" => folder = outer_folders.pop().unwrap_or(folder),
                program if SHELLS.contains(&program) && nesting < MAX_NESTING => {
                    let inner: Vec<_> = texts.skip_while(|text| text.starts_with('-')).collect();
                    self.add(&inner.join(" "), folder.clone(), nesting + 1);
                }
                program => {
                    let (program, arguments, folder) =
                        (program.into(), arguments.into(), folder.clone());
                    self.invocations.push(Invocation { program, arguments, folder });
                }
            }
        }
        for (index, file, writes) in redirections {
            self.redirections.push((folders.get(index).unwrap_or(&folder).clone(), file, writes));
        }
        self.commands.extend(commands);
    }
}

pub(crate) fn is_wrapper(word: &Word) -> bool {
    WRAPPERS.split(' ').any(|wrapper| wrapper == name(word))
}

fn name(program: &Word) -> &str {
    program.text.rsplit('/').next().unwrap_or_default()
}

fn unwrapped(words: &[Word]) -> &[Word] {
    let is_prelude = |word: &&Word| {
        is_wrapper(word)
            || word.text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            || word.text.contains('=')
    };
    &words[words.iter().take_while(is_prelude).count()..]
}
