//! Gives the model the files that a prompt names with `@`, as far as it could read them itself.

use clat_plugin::definitions::markdown;
use clat_plugin::hooks::Prompt;
use clat_plugin::{Error, Result, files, user};

clat_plugin::export!(hooks: [ReviewPrompt(attach)]);

/// A pasted log may have any number of words that begin with `@`.
const MAX_LOOKED_FOR: usize = 200;
const MAX_BYTES: usize = 512 << 10;

/// It never fails, as that would block the prompt.
fn attach(Prompt { text, .. }: Prompt) -> Result<Option<String>> {
    let mut parts = Vec::<String>::new();
    for path in markdown::mentions(&text).iter().take(MAX_LOOKED_FOR) {
        // A command file attaches its own.
        if text.contains(&format!("<file path={path:?}>")) || !path.contains(char::is_alphanumeric)
        {
            continue;
        }
        let used: usize = parts.iter().map(String::len).sum();
        let why = match attachment(path) {
            Ok(Some(file)) if used + file.len() > MAX_BYTES => {
                "The others take all the room.".into()
            }
            Ok(file) => {
                parts.extend(file);
                continue;
            }
            Err(error) => error.message().to_owned(),
        };
        let news = format!("@{path} is not attached. {why}");
        user::warn(&news);
        parts.push(news);
    }
    let lead = "The user's next message names these files, so you need not read them.";
    Ok((!parts.is_empty()).then(|| format!("{lead}\n\n{}", parts.join("\n\n"))))
}

/// None for a word that names no file.
fn attachment(path: &str) -> Result<Option<String>> {
    match files::stat(path) {
        Err(refusal @ Error::Denied(_)) => Err(refusal),
        _ => markdown::attachment(path),
    }
}
