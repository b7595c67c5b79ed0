//! Notes that people write and the model reads.

mod book;
mod command;
mod rank;

use clat_plugin::hooks::{Contribution, Layer};
use clat_plugin::{Error, Reply, Result, json, tool};

clat_plugin::export!(tools: [memory_search], commands: [command::memory], hooks: [BeforeRun(inject)]);

const INJECTED_BYTES: usize = 8 << 10;
const MAX_QUERY_CHARS: usize = 4096;
const PREFACE: &str = "The user's notes for you. Only the user can change them, with /memory.";
const MORE: &str = "\nThere are more. Find them with memory_search.";

fn inject() -> Result<Contribution> {
    let (notes, mut text, mut is_whole) = (book::visible()?, String::from(PREFACE), true);
    for note in &notes {
        let has_room = |bytes| text.len() + bytes + MORE.len() <= INJECTED_BYTES;
        // A heading may take a read of the note's source, so only one that might fit gets it.
        let line = has_room(note.content.len())
            .then(|| format!("\n- [{}] {}", note.heading(), note.content));
        match line.filter(|line| has_room(line.len())) {
            Some(line) => text += &line,
            None => is_whole = false,
        }
    }
    text += if is_whole { "" } else { MORE };
    Ok(Contribution::of((!notes.is_empty()).then(|| Layer::steady("memory", text)))
        .asleep_if(notes.is_empty()))
}

/// Search the notes that the user has saved about this project and their preferences.
#[tool(effect = Read)]
fn memory_search(
    query: String,
    #[arg(default = 5, min = 1, max = 10)] top_k: usize,
) -> Result<Reply> {
    if query.chars().count() > MAX_QUERY_CHARS {
        return Err(Error::TooLarge(format!("A query has at most {MAX_QUERY_CHARS} characters.")));
    }
    let notes = book::visible()?;
    let mut hits = rank::rank(&query, notes.iter().map(|note| note.content.as_str()));
    hits.truncate(top_k);
    let line =
        |hit: &rank::Hit| format!("[{}] {}", notes[hit.index].heading(), notes[hit.index].content);
    let fact = |hit: &rank::Hit| {
        let note = &notes[hit.index];
        json!({ "id": note.id, "scope": note.scope(), "revision": note.revision, "source": note.source, "stale": note.is_stale(), "score": hit.score, "reason": hit.terms })
    };
    let text = if hits.is_empty() {
        "No note has any of those words.".into()
    } else {
        hits.iter().map(line).collect::<Vec<_>>().join("\n")
    };
    Ok(Reply::text(text)
        .summary(format!("{} of {} notes", hits.len(), notes.len()))
        .facts(json!({ "hits": Vec::from_iter(hits.iter().map(fact)) })))
}
