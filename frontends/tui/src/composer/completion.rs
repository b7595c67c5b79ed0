//! What could stand at the caret: a command after `/`, a path after `@`.

use std::cmp::Reverse;

use clat_protocol::CommandSpec;
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use crate::list::List;

const MAX_PATHS: usize = 50;

pub(super) struct Completion {
    /// Where the word starts, with its `/` or `@`.
    pub(super) start: usize,
    pub(super) is_command: bool,
    pub(super) list: List,
    values: Vec<String>,
}

/// The word before the caret, if it begins with `@`, and where it starts.
pub(super) fn mention(before_caret: &str) -> Option<(usize, &str)> {
    let word = before_caret.rsplit(char::is_whitespace).next()?;
    Some((before_caret.len() - word.len(), word.strip_prefix('@')?))
}

impl Completion {
    pub(super) fn of_command(text: &str, commands: &[CommandSpec]) -> Option<Self> {
        let typed = text.strip_prefix('/').filter(|name| !name.contains(char::is_whitespace))?;
        // Enter runs the first, so a loose match would run what nobody meant.
        let rank = |command: &CommandSpec| {
            let names = [&command.name].into_iter().chain(&command.aliases);
            names
                .filter_map(|name| {
                    Some((name != typed, name.find(typed)? > 0, *name != command.name))
                })
                .min()
        };
        let mut found: Vec<_> = commands.iter().filter(|command| rank(command).is_some()).collect();
        found.sort_by_key(|command| rank(command));
        let cells = |command: &&CommandSpec| {
            vec![format!("/{}", command.name), command.description.clone()]
        };
        Self::new(0, true, found.iter().map(cells).collect())
    }

    pub(super) fn of_path(before_caret: &str, paths: &[String]) -> Option<Self> {
        let (start, typed) = mention(before_caret)?;
        let pattern =
            Pattern::new(typed, CaseMatching::Smart, Normalization::Smart, AtomKind::Fuzzy);
        let (mut matcher, mut buffer) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
        let mut found = Vec::new();
        for path in paths.iter().filter(|path| *path != typed || !path.ends_with('/')) {
            let score = pattern.score(Utf32Str::new(path, &mut buffer), &mut matcher);
            found.extend(
                score.map(|score| (Reverse(score), path.starts_with('.'), path.len(), path)),
            );
        }
        if found.len() > MAX_PATHS {
            found.select_nth_unstable(MAX_PATHS);
            found.truncate(MAX_PATHS);
        }
        found.sort_unstable();
        Self::new(start, false, found.into_iter().map(|(.., path)| vec![path.clone()]).collect())
    }

    pub(super) fn value(&self) -> &str {
        &self.values[self.list.selected().unwrap_or(0)]
    }

    fn new(start: usize, is_command: bool, items: Vec<Vec<String>>) -> Option<Self> {
        let values = items.iter().map(|cells| cells[0].clone()).collect();
        (!items.is_empty()).then(|| Self { start, is_command, list: List::new(items), values })
    }
}
