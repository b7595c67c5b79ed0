//! `recall`: finds what was said earlier, when the model's context no longer has it.

use std::cmp::Reverse;

use clat_plugin::transcripts::{self, Message};
use clat_plugin::{Error, Reply, Result, excerpt, survey, tool};

clat_plugin::export!(tools: [recall]);

const MAX_WORDS: usize = 16;
const MAX_SESSIONS: usize = 100;
const MAX_HITS: usize = 8;
/// How much of a message is shown, around the first word that it matches.
const EXCERPT_BYTES: usize = 1200;
const MAX_WHOLE_BYTES: usize = 32 << 10;
const SHORT_ID_CHARS: usize = 8;

struct Hit {
    /// The share of the query's words that it has, each weighed by its rarity.
    score: u64,
    /// How many sessions are more recent than its own.
    age: usize,
    heading: String,
    seq: u64,
    text: String,
    has_word: Vec<bool>,
}

/// Search this conversation, also the part that was summarised or cut.
#[tool(effect = Read)]
fn recall(
    /// Words to look for, or the #id of a message to see whole.
    query: String,
    /// Search the project's other sessions too. Only if the user refers to one.
    earlier_sessions: Option<bool>,
) -> Result<Reply> {
    if let Some((session, seq)) = message_id(&query) {
        return whole(session, seq);
    }
    let words = words_of(&query);
    if words.is_empty() {
        return Err(Error::Invalid("The query has no word to look for.".into()));
    }
    let mut hits = hits_in(transcripts::messages(None, &words)?, &words, 0, "", "");
    let mut notes = Vec::new();
    if earlier_sessions == Some(true) {
        let mut others = transcripts::sessions()?;
        others.retain(|session| !session.is_open_here);
        let mut unread = others.len().saturating_sub(MAX_SESSIONS);
        for (age, session) in (1..).zip(others.iter().take(MAX_SESSIONS)) {
            let short = session.id.trim_start_matches("session-");
            let short = short.get(..SHORT_ID_CHARS).unwrap_or(short);
            let origin = format!(" of {:?}, {}", excerpt(&session.title, 60), session.date);
            match transcripts::messages(Some(&session.id), &words) {
                Ok(all) => hits.extend(hits_in(all, &words, age, &format!("{short}/"), &origin)),
                Err(Error::NotFound(_)) => unread += 1,
                Err(error) => return Err(error),
            }
        }
        notes.extend(
            (unread > 0)
                .then(|| format!("[{unread} older or damaged sessions were not searched.]")),
        );
    } else if hits.is_empty() {
        notes.push("[Other sessions were not searched; see earlier_sessions.]".into());
    }

    rank(&mut hits, words.len());
    let total = hits.len();
    let mut parts: Vec<_> =
        hits.iter().take(MAX_HITS).map(|it| format!("{}\n{}", it.heading, it.text)).collect();
    match total {
        0 => parts.push("Nothing that was said has those words.".into()),
        _ if total > MAX_HITS => parts.push(format!("[The best {MAX_HITS} of {total} messages.]")),
        _ => {}
    }
    let summary = survey::count(total, "message");
    Ok(Reply::text([parts, notes].concat().join("\n\n")).summary(summary))
}

fn words_of(query: &str) -> Vec<String> {
    let is_apart = |it: char| !it.is_alphanumeric() && !"_-./".contains(it);
    let words = query.split(is_apart).map(|word| word.trim_matches(['.', '-', '/']).to_lowercase());
    let mut words: Vec<_> = words.filter(|word| !word.is_empty()).take(MAX_WORDS).collect();
    words.sort();
    words.dedup();
    words
}

fn hits_in(
    messages: Vec<Message>,
    words: &[String],
    age: usize,
    id: &str,
    origin: &str,
) -> Vec<Hit> {
    let hit = |Message { seq, turn, kind, tool, text }| {
        // In ASCII the offsets stay as they are.
        let (lower, same_offsets) = (text.to_lowercase(), text.to_ascii_lowercase());
        let mut longest_first: Vec<_> = words.iter().collect();
        longest_first.sort_by_key(|word| Reverse(word.len()));
        let at = longest_first.iter().find_map(|word| same_offsets.find(*word)).unwrap_or(0);
        let what = [kind, tool].join(" ");
        Hit {
            score: 0,
            age,
            heading: format!("#{id}{seq}: {}, in turn {turn}{origin}", what.trim_end()),
            seq,
            text: around(&text, at),
            has_word: words.iter().map(|word| lower.contains(word)).collect(),
        }
    };
    // Its own calls and results would only echo the query.
    messages.into_iter().filter(|message| message.tool != "recall").map(hit).collect()
}

/// The best first, and of equals the latest.
fn rank(hits: &mut [Hit], words: usize) {
    for word in 0..words {
        let holders = hits.iter().filter(|hit| hit.has_word[word]).count().max(1);
        let weight = (1000.0 * (1.0 + hits.len() as f64 / holders as f64).ln()) as u64;
        hits.iter_mut().filter(|hit| hit.has_word[word]).for_each(|hit| hit.score += weight);
    }
    hits.sort_by_key(|hit| (Reverse(hit.score), hit.age, Reverse(hit.seq)));
}

fn around(text: &str, at: usize) -> String {
    let start = at.saturating_sub(EXCERPT_BYTES / 3).min(text.len().saturating_sub(EXCERPT_BYTES));
    let (start, end) =
        (text.floor_char_boundary(start), text.floor_char_boundary(start + EXCERPT_BYTES));
    let mark = |is_cut| if is_cut { "[…]" } else { "" };
    format!("{}{}{}", mark(start > 0), &text[start..end], mark(end < text.len()))
}

/// `#12` is a message of this session, and `#1a2b3c4d/12` one of another.
fn message_id(query: &str) -> Option<(Option<&str>, u64)> {
    let id = query.trim().strip_prefix('#')?;
    let (session, seq) = id.split_once('/').map_or((None, id), |(it, seq)| (Some(it), seq));
    Some((session, seq.parse().ok()?))
}

fn whole(session: Option<&str>, seq: u64) -> Result<Reply> {
    let message = transcripts::messages(session, &[])?.into_iter().find(|it| it.seq == seq);
    let unknown = "No message has that id. To look for a number, leave out the #.";
    let mut text = message.ok_or_else(|| Error::NotFound(unknown.into()))?.text;
    let rest = text.split_off(text.floor_char_boundary(MAX_WHOLE_BYTES));
    if !rest.is_empty() {
        text += &format!("\n[{} more bytes. A search shows the part around a word.]", rest.len());
    }
    Ok(Reply::text(text).summary("1 message"))
}
