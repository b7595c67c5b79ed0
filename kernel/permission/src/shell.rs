//! Reads a script with bash's grammar.

use tree_sitter::{Node, Parser};

/// The syntax that does no more than chain plain commands.
const PLAIN: &[&str] = &[
    "program",
    "list",
    "pipeline",
    "redirected_statement",
    "command",
    "command_name",
    "&&",
    "||",
    ";",
    "|",
];
const HARMLESS_REDIRECTS: &[&str] =
    &["2>&1", ">&2", "1>&2", ">/dev/null", "2>/dev/null", "&>/dev/null", "</dev/null"];
/// The program of the command that stands for a redirection which empties a file.
pub(crate) const OVERWRITE: &str = ">";

#[derive(Default)]
pub(crate) struct Script {
    /// Every simple command, however deeply it is nested, in order. `(` and `)` mark a subshell's.
    pub(crate) commands: Vec<Vec<Word>>,
    /// Nothing runs but `commands`, with exactly those words, and nothing is
    /// redirected to a file. Only such a script can be covered by a rule.
    pub(crate) is_plain: bool,
    /// Each file that a stream is redirected to or from, and whether it is written. The number is
    /// that of the commands before it.
    pub(crate) redirections: Vec<(usize, Word, bool)>,
    /// The text of each here-document.
    pub(crate) documents: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Word {
    /// Without its quotes, up to the first thing that the shell would expand.
    pub(crate) text: String,
    /// The same, but with its wildcards and all that follows them.
    pub(crate) pattern: String,
    /// As the script has it.
    pub(crate) source: String,
    pub(crate) expansion: Option<Expansion>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Expansion {
    Glob,
    Other,
}

impl Script {
    pub(crate) fn parse(source: &str) -> Self {
        let mut parser = Parser::new();
        let language = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
        let Some(tree) = language.ok().and_then(|()| parser.parse(source, None)) else {
            return Self::default();
        };
        // The grammar and bash itself disagree on where these split words.
        let is_odd =
            |c: char| (c.is_control() || c.is_whitespace()) && !matches!(c, ' ' | '\t' | '\n');
        let mut is_plain =
            !tree.root_node().has_error() && !source.contains(is_odd) && !source.contains('\\');

        let (mut commands, mut redirections, mut documents) = (Vec::new(), Vec::new(), Vec::new());
        let mut pending = vec![tree.root_node()];
        while let Some(node) = pending.pop() {
            let children: Vec<Node<'_>> = node.children(&mut node.walk()).collect();
            match node.kind() {
                "command" => {
                    let is_word = |child: &&Node<'_>| {
                        !child.kind().ends_with("_redirect")
                            && child.kind() != "variable_assignment"
                    };
                    let words: Vec<_> =
                        children.iter().filter(is_word).map(|&child| word(child, source)).collect();
                    is_plain &= words.iter().all(|word| word.expansion.is_none());
                    commands.push(words);
                }
                "file_redirect" => {
                    let redirect = source[node.byte_range()].replace(' ', "");
                    let destinations: Vec<_> =
                        node.children_by_field_name("destination", &mut node.walk()).collect();
                    let is_harmless = HARMLESS_REDIRECTS.contains(&redirect.as_str());
                    is_plain &= is_harmless && destinations.len() == 1;
                    let empties =
                        children.iter().any(|child| matches!(child.kind(), ">" | "&>" | ">|"));
                    if let Some(&file) = destinations.first().filter(|_| !is_harmless) {
                        let writes = children.iter().any(|child| child.kind().contains('>'));
                        redirections.push((commands.len(), word(file, source), writes));
                        commands.extend(
                            empties.then(|| vec![Word::literal(OVERWRITE), word(file, source)]),
                        );
                    }
                }
                "heredoc_body" => {
                    is_plain = false;
                    documents.push(source[node.byte_range()].into());
                }
                kind @ ("(" | "$(" | ")") => {
                    is_plain = false;
                    commands.push(vec![Word::literal(kind.trim_start_matches('$'))]);
                }
                kind if PLAIN.contains(&kind) => {}
                // A command has judged its own words.
                "word" | "number" | "raw_string" | "string" | "string_content"
                | "concatenation" | "\"" => {}
                "file_descriptor" | ">" | ">&" | "&>" | "<" => {}
                _ => is_plain = false,
            }
            pending.extend(children.into_iter().rev());
        }
        Self { is_plain: is_plain && !commands.is_empty(), commands, redirections, documents }
    }
}

impl Word {
    fn literal(text: &str) -> Self {
        Self { text: text.into(), pattern: text.into(), source: text.into(), expansion: None }
    }
}

fn word(node: Node<'_>, source: &str) -> Word {
    let mut word = Word { source: source[node.byte_range()].into(), ..Word::literal("") };
    let parts = match node.kind() {
        "command_name" => return node.child(0).map_or(word, |name| self::word(name, source)),
        "concatenation" => node.children(&mut node.walk()).collect(),
        _ => vec![node],
    };
    for part in parts {
        let text = &source[part.byte_range()];
        let unquoted = text.get(1..text.len().saturating_sub(1)).unwrap_or_default();
        let (literal, special): (&str, &[char]) = match part.kind() {
            "word" | "number" => (
                text,
                &['*', '?', '[', '{', '$', '`', '\\', '\n', '(', ')', '<', '>', '&', ';', '|'],
            ),
            "raw_string" => (unquoted, &[]),
            "string" => (unquoted, &['$', '`', '\\']),
            _ => ("$", &['$']),
        };
        word.pattern.push_str(literal);
        if word.expansion.is_some() {
            continue;
        }
        let Some(at) = literal.find(special) else {
            word.text.push_str(literal);
            continue;
        };
        word.text.push_str(&literal[..at]);
        let is_glob = literal[at..].starts_with(['*', '?', '[', '{']);
        word.expansion = Some(if is_glob { Expansion::Glob } else { Expansion::Other });
    }
    word
}

/// The words as a script that parses back to them.
pub(crate) fn quote(words: &[&str]) -> String {
    let quoted = words.iter().map(|word| {
        let is_safe = |c: char| c.is_alphanumeric() || "_-+=:,./@%~".contains(c);
        if !word.is_empty() && word.chars().all(is_safe) {
            (*word).to_owned()
        } else {
            format!("'{}'", word.replace('\'', r#"'"'"'"#))
        }
    });
    quoted.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn commands(source: &str) -> Vec<String> {
        let words =
            |words: Vec<Word>| words.into_iter().map(|it| it.text).collect::<Vec<_>>().join("·");
        Script::parse(source).commands.into_iter().map(words).collect()
    }

    #[test]
    fn every_command_is_found_however_it_is_nested() {
        assert_eq!(commands("a 'b c' && d | e \"f\"g"), ["a·b c", "d", "e·fg"]);
        assert_eq!(commands("if a; then b; fi"), ["a", "b"]);
        assert_eq!(commands("a $(b c)"), ["a·", "(", "b·c", ")"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn quoted_words_parse_back_to_themselves(arguments in prop::collection::vec(r#"[a-z$`'"*;|&<>()# é]{0,6}"#, 0..5)) {
            let words: Vec<_> = ["run"].into_iter().chain(arguments.iter().map(String::as_str)).collect();
            let source = quote(&words);
            prop_assert!(Script::parse(&source).is_plain, "{}", source);
            prop_assert_eq!(commands(&source), [words.join("·")]);
        }
    }
}
