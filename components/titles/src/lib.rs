//! Names a session in the background, once it has had a turn.

use clat_plugin::hooks::Turn;
use clat_plugin::model::{self, Request};
use clat_plugin::{Result, session};

clat_plugin::export!(hooks: [AfterTurn(name_session)]);

const INSTRUCTIONS: &str = "Write a title of at most six words for the conversation below, in the \
    user's language. Do not answer the conversation. Reply with the title alone.";
/// An attempt may fail or be cancelled, so it gets a few turns.
const LAST_TURN: u32 = 3;
const EXCERPT_CHARS: usize = 1000;
const MAX_TITLE_CHARS: usize = 80;

fn name_session(turn: Turn) -> Result<()> {
    if turn.turn > LAST_TURN || session::title().is_some() {
        return Ok(());
    }
    let start = |text: &str| text.chars().take(EXCERPT_CHARS).collect::<String>();
    let conversation =
        format!("User: {}\n\nAssistant: {}", start(&turn.prompt), start(&turn.answer));
    let request = Request::new(INSTRUCTIONS, conversation);
    let answer =
        model::sample(&Request { max_tokens: Some(256), timeout_seconds: Some(15), ..request })?;
    let is_dress =
        |character: char| character.is_whitespace() || "#*`\"“”「」.。".contains(character);
    let line = answer.conclusion().lines().next().unwrap_or_default().trim_matches(is_dress);
    let title = line.strip_prefix("Title:").unwrap_or(line).trim_matches(is_dress);
    // A longer one is an answer, and the start of the prompt makes a better name.
    match title.chars().count() {
        1..=MAX_TITLE_CHARS => session::set_title(title),
        _ => Ok(()),
    }
}
