//! Text from models, tools and files, made harmless for a terminal.

/// Spells out whatever a terminal would obey or hide. Newlines and tabs stay.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders_text || (character.is_control() && !matches!(character, '\n' | '\t')) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// The start of a text on one line, with an ellipsis if there was more.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let spaced = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars()));
    let mut characters = spaced.skip(1);
    let line: String = characters.by_ref().take(max_chars).collect();
    if characters.next().is_some() { line.trim_end().to_owned() + "…" } else { line }
}

/// Escapes what JSON lets through raw but terminals and line splitters act on, and ends the line.
pub fn harmless_json(json: &str) -> String {
    let mut line = String::with_capacity(json.len() + 1);
    for character in json.chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' => {
                line += &format!("\\u{:04x}", u32::from(character))
            }
            _ => line.push(character),
        }
    }
    line + "\n"
}
