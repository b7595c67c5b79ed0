//! Ranks texts for a query, by BM25.

use std::collections::BTreeSet;

const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;

pub(crate) struct Hit {
    pub(crate) index: usize,
    pub(crate) score: f64,
    /// The query's terms that it has.
    pub(crate) terms: Vec<String>,
}

/// The texts that share a term with the query, the best first.
pub(crate) fn rank<'a>(query: &str, texts: impl Iterator<Item = &'a str>) -> Vec<Hit> {
    let texts: Vec<_> = texts.map(terms).collect();
    let (count, words) = (texts.len() as f64, texts.iter().map(Vec::len).sum::<usize>() as f64);
    let mut hits: Vec<_> =
        (0..texts.len()).map(|index| Hit { index, score: 0.0, terms: Vec::new() }).collect();
    for term in BTreeSet::from_iter(terms(query)) {
        let uses: Vec<_> = texts
            .iter()
            .map(|text| text.iter().filter(|&each| *each == term).count() as f64)
            .collect();
        let users = uses.iter().filter(|&&uses| uses > 0.0).count() as f64;
        let rarity = (1.0 + (count - users + 0.5) / (users + 0.5)).ln();
        for (hit, uses) in hits.iter_mut().zip(uses).filter(|(_, uses)| *uses > 0.0) {
            let length =
                1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * texts[hit.index].len() as f64 * count / words;
            hit.score += rarity * uses * (SATURATION + 1.0) / (uses + SATURATION * length);
            hit.terms.push(term.clone());
        }
    }
    hits.retain(|hit| hit.score > 0.0);
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits
}

/// Words, and for scripts with no spaces each character and each pair of them.
fn terms(text: &str) -> Vec<String> {
    let characters: Vec<_> = text.to_lowercase().chars().collect();
    let kind = |character: &char| (character.is_alphanumeric(), is_unspaced(*character));
    let mut terms = Vec::new();
    for run in characters.chunk_by(|a, b| kind(a) == kind(b)) {
        match kind(&run[0]) {
            (true, true) => {
                terms.extend(run.windows(1).chain(run.windows(2)).map(String::from_iter))
            }
            (true, false) => terms.push(stem(&String::from_iter(run)).into()),
            (false, _) => {}
        }
    }
    terms
}

/// Enough for "tests" to find "testing".
fn stem(word: &str) -> &str {
    let mut stems =
        ["ing", "ed", "es", "e", "s"].into_iter().filter_map(|ending| word.strip_suffix(ending));
    stems.find(|stem| stem.len() >= 3).unwrap_or(word)
}

/// Han, kana, Hangul and Thai.
fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}
