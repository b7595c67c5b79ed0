//! Which tools a query means.

use crate::Tool;

/// A word counts so many times more in a name than in a description.
const NAME_WEIGHT: f64 = 3.0;

/// Their names. Tools that the query names exactly are the only ones.
pub(crate) fn best(tools: &[Tool], query: &str, most: usize) -> Vec<String> {
    let exact = query.trim_start_matches("select:").replace("__", "_").replace('-', "_");
    let is_named = |tool: &&Tool| {
        let mut words = exact.split([',', ' ']).filter(|word| word.contains('_'));
        words.any(|word| tool.name == word || tool.name.ends_with(&format!("_{word}")))
    };
    let named: Vec<_> = tools.iter().filter(is_named).map(|tool| tool.name.clone()).collect();
    if !named.is_empty() {
        return named.into_iter().take(2 * most).collect();
    }
    let texts: Vec<_> = tools.iter().map(|it| (stems(&it.name), stems(&it.description))).collect();
    let mut scores = vec![0.0; tools.len()];
    for word in stems(query) {
        let weight = |(name, about): &(Vec<String>, Vec<String>)| {
            let is_in_text =
                about.iter().any(|it| *it == word || (!word.is_ascii() && it.contains(&word)));
            NAME_WEIGHT * f64::from(name.contains(&word)) + f64::from(is_in_text)
        };
        // A word that most tools have says little.
        let holders = texts.iter().filter(|text| weight(text) > 0.0).count().max(1);
        let rarity = (1.0 + tools.len() as f64 / holders as f64).ln();
        scores.iter_mut().zip(&texts).for_each(|(score, text)| *score += rarity * weight(text));
    }
    let mut ranked: Vec<_> =
        scores.into_iter().zip(tools).filter(|(score, _)| *score > 0.0).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().take(most).map(|(_, tool)| tool.name.clone()).collect()
}

/// In lower case and without a plural's ending. A capital starts a new word.
fn stems(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    for character in text.chars() {
        if character.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(character);
    }
    let words = spaced.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word.to_lowercase().trim_end_matches('s').into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_beats_a_description_and_an_exact_one_stands_alone() {
        let tools = [
            ("mcp_gh_add_comment", "Comment on an issue"),
            ("mcp_gh_createIssue", "Open one"),
            ("mcp_gh_list_repos", "List repositories"),
        ];
        let tools = tools.map(|(name, about)| Tool {
            name: name.into(),
            description: about.into(),
            parameters: Default::default(),
            server: "gh".into(),
        });
        assert_eq!(best(&tools, "create issues", 5), ["mcp_gh_createIssue", "mcp_gh_add_comment"]);
        assert_eq!(best(&tools, "select:mcp__gh__list_repos", 5), ["mcp_gh_list_repos"]);
        assert_eq!(best(&tools, "weather", 5), [""; 0]);
    }
}
