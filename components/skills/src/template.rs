//! Fills in the text of a command or a skill: its arguments, its variables and its inline commands.
//!
//! It goes through once, so what an argument or an output holds is never expanded. A `$1` that
//! belongs to a program or a price stays, and so does one that no argument is given for. Arguments
//! that have found no place follow the text.

use std::ops::Range;

use clat_plugin::Result;
use clat_plugin::definitions::markdown::{self, Code};
use clat_plugin::process::quoted;

const ALL: &str = "ARGUMENTS";
/// In a block of any other language, `$1` is that language's.
const PLAIN_LANGUAGES: [&str; 13] = [
    "", "bash", "console", "json", "markdown", "md", "sh", "shell", "text", "toml", "yaml", "yml",
    "zsh",
];

pub(crate) struct Template<'a> {
    text: &'a str,
    code: Vec<Code<'a>>,
    /// Each inline command, with where it stands.
    commands: Vec<(Range<usize>, &'a str)>,
    names: &'a [String],
    variables: Vec<(&'static str, String)>,
}

enum Placeholder<'a> {
    All,
    /// Counted as the text counts.
    Numbered(usize),
    /// Counted from 0. One with a name stands for nothing if it is not given.
    Indexed(usize, bool),
    Variable(&'a str),
}

impl<'a> Template<'a> {
    /// `names` are those of its arguments.
    pub(crate) fn new(
        text: &'a str,
        names: &'a [String],
        variables: Vec<(&'static str, String)>,
    ) -> Self {
        let code = markdown::code(text);
        let commands = code.iter().flat_map(|code| commands_in(text, code)).collect();
        Self { text, code, commands, names, variables }
    }

    pub(crate) fn has_commands(&self) -> bool {
        !self.commands.is_empty()
    }

    /// `run` gets each inline command as it is written and as a script, and returns what takes its
    /// place. Without `arguments`, their placeholders stay.
    pub(crate) fn fill(
        &self,
        arguments: Option<&str>,
        mut run: impl FnMut(&str, &str) -> Result<String>,
    ) -> Result<String> {
        let words = words_of(arguments.unwrap_or_default());
        let first = self.first_number(words.len());
        let (mut filled, mut at, mut unplaced) = (String::new(), 0, vec![true; words.len()]);
        while let Some(found) = self.text[at..].find(['$', '!', '`', '~']).map(|offset| at + offset)
        {
            filled += &self.text[at..found];
            at = found + 1;
            if let Some((range, command)) =
                self.commands.iter().find(|(range, _)| range.start == found)
            {
                filled += &run(&self.text[range.clone()], &self.script(command, arguments, first))?;
                at = range.end;
                continue;
            }
            let Some((placeholder, length)) = self.placeholder_at(found) else {
                filled += &self.text[found..at];
                continue;
            };
            let written = &self.text[found..found + length];
            at = found + length;
            if filled.ends_with('\\')
                && !filled.ends_with("\\\\")
                && !matches!(placeholder, Placeholder::Variable(_))
            {
                filled.pop();
                filled += written;
                continue;
            }
            let mut take =
                |index: usize| words.get(index).inspect(|_| unplaced[index] = false).copied();
            filled += match placeholder {
                Placeholder::Variable(value) => value,
                _ if arguments.is_none() => written,
                Placeholder::Numbered(number) => {
                    number.checked_sub(first).and_then(take).unwrap_or(written)
                }
                Placeholder::Indexed(index, is_named) => {
                    take(index).unwrap_or(if is_named { "" } else { written })
                }
                Placeholder::All => {
                    unplaced.fill(false);
                    arguments.unwrap_or_default()
                }
            };
        }
        filled += &self.text[at..];
        if let Some(arguments) = arguments.filter(|_| unplaced.contains(&true)) {
            filled += &format!("\n\n{arguments}");
        }
        Ok(filled)
    }

    /// Claude Code has counted from 1 and from 0, and there are files of both kinds. If the
    /// `given` arguments just fill the places from 1 on, a `$0` is a price.
    fn first_number(&self, given: usize) -> usize {
        let number = |(at, _)| match self.placeholder_at(at) {
            Some((Placeholder::Numbered(number), _)) => Some(number),
            _ => None,
        };
        let numbers = Vec::from_iter(self.text.match_indices('$').filter_map(number));
        usize::from(!numbers.contains(&0) || (given > 0 && numbers.iter().max() == Some(&given)))
    }

    /// With its length.
    fn placeholder_at(&self, at: usize) -> Option<(Placeholder<'_>, usize)> {
        let rest = self.text[at..].strip_prefix('$')?;
        if let Some((name, _)) = rest.strip_prefix('{').and_then(|it| it.split_once('}')) {
            let (_, value) = self.variables.iter().find(|(known, _)| *known == name)?;
            return Some((Placeholder::Variable(value), name.len() + "${}".len()));
        }
        let end =
            rest.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(rest.len());
        let (word, after) = rest.split_at(end);
        let index =
            after.strip_prefix('[').and_then(|it| it.split_once(']')).map(|(index, _)| index);
        let is_amount = after
            .strip_prefix(['.', ','])
            .is_some_and(|it| it.starts_with(|it: char| it.is_ascii_digit()));
        let is_escaped = self.text[..at].ends_with('\\');
        let placeholder = match (word, index.and_then(|it| Some((it.parse().ok()?, it.len())))) {
            (ALL, Some((index, digits))) => {
                return Some((Placeholder::Indexed(index, false), end + digits + "$[]".len()));
            }
            (ALL, None) => Placeholder::All,
            _ if self.names.iter().any(|name| name == word) => {
                Placeholder::Indexed(self.names.iter().position(|name| name == word)?, true)
            }
            _ if is_escaped && !self.is_programs_own(at) => {
                Placeholder::Numbered(word.parse().ok()?)
            }
            _ if word.len() > 1 || is_amount || self.is_programs_own(at) => return None,
            _ => Placeholder::Numbered(word.parse().ok()?),
        };
        Some((placeholder, 1 + end))
    }

    fn is_programs_own(&self, at: usize) -> bool {
        let line = self.text[..at].rsplit('\n').next().unwrap_or_default();
        let in_quotes =
            line.rsplit_once('\'').filter(|(before, _)| before.matches('\'').count() % 2 == 0);
        let is_in_program = in_quotes.is_some_and(|(before, inside)| {
            !before.ends_with(char::is_alphanumeric)
                && (inside.contains('{')
                    || ["awk", "perl", "sed"].iter().any(|it| before.contains(it)))
        });
        let is_in_script = |code: &Code<'_>| {
            let block = &self.text[code.range.clone()];
            let defines = ["#!", "() {", "function "].iter().any(|sign| block.contains(sign));
            code.range.contains(&at)
                && code.language.is_some_and(|it| defines || !PLAIN_LANGUAGES.contains(&it))
        };
        is_in_program || self.code.iter().any(is_in_script)
    }

    /// The shell itself fills in the arguments, so that they stay text whatever they hold.
    fn script(&self, command: &str, arguments: Option<&str>, first: usize) -> String {
        let (mut command, mut prelude) = (command.to_owned(), String::new());
        let names = self.names.iter().map(String::as_str);
        for name in [ALL, "1", "2", "3"].into_iter().chain((first == 0).then_some("0")).chain(names)
        {
            command = command.replace(&format!("'${name}'"), &format!("\"${name}\""));
        }
        let words = words_of(arguments.unwrap_or_default());
        for index in (0..9).rev() {
            let shells = format!("${{{}}}", index + 1);
            command = command.replace(&format!("${ALL}[{index}]"), &shells);
            if first == 0 {
                command = replace_unquoted(&command, &format!("${index}"), &shells);
            }
        }
        for (index, name) in self.names.iter().enumerate() {
            let is_used =
                [format!("${name}"), format!("${{{name}")].iter().any(|it| command.contains(it));
            // No variable's name starts with a digit.
            if is_used && !name.starts_with(|it: char| it.is_ascii_digit()) {
                let word = words.get(index).copied().unwrap_or_default();
                prelude += &format!("{name}={}; ", quoted(word));
            }
        }
        if command
            .split('$')
            .skip(1)
            .any(|rest| rest.trim_start_matches('{').starts_with(|it: char| it.is_ascii_digit()))
        {
            prelude +=
                &format!("set -- {}; ", Vec::from_iter(words.into_iter().map(quoted)).join(" "));
        }
        let all = (ALL, arguments.unwrap_or_default().to_owned());
        for (name, value) in
            self.variables.iter().chain([&all]).filter(|(name, _)| command.contains(name))
        {
            prelude += &format!("export {name}={}; ", quoted(value));
        }
        prelude + &command
    }
}

/// What stands in single quotes is another program's. With an odd quote, that may be any part.
fn replace_unquoted(command: &str, from: &str, to: &str) -> String {
    let mut pieces = Vec::from_iter(command.split('\'').map(String::from));
    if pieces.len() % 2 == 1 {
        for piece in pieces.iter_mut().step_by(2) {
            *piece = piece.replace(from, to);
        }
    }
    pieces.join("'")
}

/// ``!`command` `` in prose or alone on a line of a block, and a block whose language is `!`.
fn commands_in<'a>(text: &'a str, code: &Code<'_>) -> Vec<(Range<usize>, &'a str)> {
    let (range, whole) = (code.range.clone(), &text[code.range.clone()]);
    match code.language {
        None => {
            let before = text[..range.start].strip_suffix('!');
            let is_marked =
                before.is_some_and(|it| it.chars().next_back().is_none_or(char::is_whitespace));
            let is_span = whole.starts_with('`');
            Vec::from_iter(
                (is_marked && is_span)
                    .then(|| (range.start - 1..range.end, whole.trim_matches('`'))),
            )
        }
        Some("!") => {
            let inside = whole.split_once('\n').map_or("", |(_, rest)| rest);
            vec![(range, inside.trim_end_matches(['`', '~']).trim())]
        }
        Some("markdown" | "md") => Vec::new(),
        Some(_) => {
            let (mut found, mut start) = (Vec::new(), range.start);
            for line in whole.split_inclusive('\n') {
                let command =
                    line.trim_end().strip_prefix("!`").and_then(|it| it.strip_suffix('`'));
                found.extend(command.map(|it| (start..start + line.trim_end().len(), it)));
                start += line.len();
            }
            found
        }
    }
}

/// Quotes group words only where they stand around whole words, since prose has apostrophes.
fn words_of(arguments: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), arguments.trim_start());
    while let Some(first) = rest.chars().next() {
        let is_end = |at: &usize| rest[at + 1..].chars().next().is_none_or(char::is_whitespace);
        let closing = rest
            .match_indices(first)
            .skip(1)
            .map(|(at, _)| at)
            .filter(|_| "\"'".contains(first))
            .find(is_end);
        let end = closing.map_or(rest.find(char::is_whitespace).unwrap_or(rest.len()), |at| at + 1);
        words.push(if closing.is_some() { &rest[1..end - 1] } else { &rest[..end] });
        rest = rest[end..].trim_start();
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(text: &str, arguments: &str) -> String {
        let (names, variables) =
            (["issue".to_owned()], vec![("CLAUDE_SKILL_DIR", "/s".to_owned())]);
        Template::new(text, &names, variables)
            .fill(Some(arguments), |_, script| Ok(format!("<{script}>")))
            .unwrap()
    }

    #[test]
    fn no_text_is_corrupted_and_no_argument_is_dropped() {
        for (text, arguments, expected) in [
            (r"awk '{print $1}' for \$5", "", "awk '{print $1}' for $5"),
            (r"awk '{print $1}' for \$5", "a", "awk '{print $1}' for $5\n\na"),
            ("Fix $1 in '$2', don't $3", "\"a $2\" b", "Fix a $2 in 'b', don't $3"),
            ("Fix $1", "a b", "Fix a\n\na b"),
            ("$0 to $1", "a b", "a to b"),
            ("It costs $0. Fix $1, $2", "'a b' it's", "It costs $0. Fix a b, it's"),
            ("```json\n{\"a\": \"$1\"}\n```", "7", "```json\n{\"a\": \"7\"}\n```"),
            ("$ARGUMENTS[1] of $ARGUMENTS; $issue", "a b", "b of a b; a"),
            ("[$ARGUMENTS$issue]", "", "[]"),
            (
                "$1.50, $1,000, $10, $1x, $HOME, \\$x: $1.",
                "a",
                "$1.50, $1,000, $10, $1x, $HOME, \\$x: a.",
            ),
            ("```sh\ngh pr view $1\n```", "7", "```sh\ngh pr view 7\n```"),
            ("```sh\nf() { echo $1; }\n```", "7", "```sh\nf() { echo $1; }\n```\n\n7"),
            ("```sql\nid = $1\n```\n$1", "7", "```sql\nid = $1\n```\n7"),
            ("${CLAUDE_SKILL_DIR}/a ${OTHER} é!", "", "/s/a ${OTHER} é!"),
        ] {
            assert_eq!(fill(text, arguments), expected, "{text}");
        }
    }

    #[test]
    fn an_inline_command_gets_its_arguments_as_text() {
        for (text, arguments, expected) in [
            ("At !`git log`, no!`x` `!`y``", "", "At <git log>, no!`x` `!`y``"),
            ("```!\na\nb\n```\n```\n!`c`\n```", "", "<a\nb>\n```\n<c>\n```"),
            ("```md\n!`c`\n```", "", "```md\n!`c`\n```"),
            ("!`ls $1` $ARGUMENTS", "a;'b", "<set -- 'a;'\\''b'; ls $1> a;'b"),
            ("!`view $issue` $issue", "a;b", "<issue='a;b'; view $issue> a;b"),
            ("!`view '$issue'`", "", "<issue=''; view \"$issue\">"),
            (
                "!`view $0 | awk '{print $0}'` $0",
                "7",
                "<set -- '7'; view ${1} | awk '{print $0}'> 7",
            ),
            ("$ARGUMENTS", "!`id`", "!`id`"),
        ] {
            assert_eq!(fill(text, arguments), expected, "{text}");
        }
    }
}
