//! A list of definitions for the model, which stays small however many there are.

use crate::excerpt;

/// A line for each name and description, and whether any description had to be shortened to stay
/// within `max_bytes`. The longest are shortened first, and no name is ever left out.
pub fn index(entries: &[(&str, &str)], max_bytes: usize) -> (String, bool) {
    let size = |most: usize| -> usize {
        entries
            .iter()
            .map(|(name, about)| name.len() + about.len().min(most) + "- : \n".len())
            .sum()
    };
    let longest = entries.iter().map(|(_, about)| about.len()).max().unwrap_or(0);
    let lengths = Vec::from_iter(1..=longest);
    let most = lengths.partition_point(|&most| size(most) <= max_bytes);
    let line = |&(name, about): &(&str, &str)| match about[..about.floor_char_boundary(most)]
        .chars()
        .count()
    {
        _ if about.len() <= most => format!("- {name}: {about}"),
        // So few characters would say nothing.
        ..20 => format!("- {name}"),
        chars => format!("- {name}: {}", excerpt(about, chars)),
    };
    (Vec::from_iter(entries.iter().map(line)).join("\n"), most < longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_longest_descriptions_give_way() {
        let long = "word ".repeat(100);
        let entries = [("a", "Short."), ("b", long.trim())];
        assert_eq!(index(&entries, 1000), (format!("- a: Short.\n- b: {}", long.trim()), false));
        let (text, is_shortened) = index(&entries, 100);
        assert!(
            is_shortened && text.starts_with("- a: Short.\n- b: word") && text.len() <= 105,
            "{text}"
        );
        assert_eq!(index(&entries, 0).0, "- a\n- b");
    }
}
