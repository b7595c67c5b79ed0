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
    let lead = "The user's next message names these files. One that is here needs no reading.";
    Ok((!parts.is_empty()).then(|| format!("{lead}\n\n{}", parts.join("\n\n"))))
}

/// None for a word that is not meant as a file's name, such as `alice` or `types/node`.
fn attachment(mention: &str) -> Result<Option<String>> {
    let is_there = |path: &&str| files::stat(path).is_ok_and(|info| info.kind.is_some());
    // People add a line's number, as compilers print it.
    let path = [mention, mention.split(':').next().unwrap_or(mention)].into_iter().find(is_there);
    let in_known_folder = mention.rsplit_once('/').is_some_and(|(folder, _)| is_there(&folder));
    match (path, files::stat(mention)) {
        (Some(path), _) => markdown::attachment(path),
        (None, Err(refusal @ Error::Denied(_))) => Err(refusal),
        (None, _) if in_known_folder => Err(Error::NotFound("There is no such file.".into())),
        (None, _) => Ok(None),
    }
}
