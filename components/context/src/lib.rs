//! `/context`.

use clat_plugin::session::{self, Part, RequestSize};
use clat_plugin::{Reply, Result, Row, command};

clat_plugin::export!(commands: [context]);

/// Show the next request's tokens, part by part
#[command]
fn context(_: &str) -> Result<Reply> {
    let RequestSize { parts, reserve, window } = session::next_request()?;
    let input: u64 = parts.iter().map(|part| part.tokens).sum();
    let row = |(name, tokens): (String, u64)| {
        let share = format!("{:.1}%", tokens as f64 * 100.0 / window.max(1) as f64);
        Row::new([name, format!("{tokens:>7}"), format!("{share:>6}")])
    };
    let used = parts.into_iter().filter_map(|Part { name, tokens, detail }| match &*detail {
        "" => (tokens > 0).then_some((name, tokens)),
        _ => Some((format!("{name} ({detail})"), tokens)),
    });
    let totals = [
        ("In all", input),
        ("For the reply", reserve),
        ("Free", window.saturating_sub(input + reserve)),
    ];
    let totals = totals.map(|(name, tokens)| (name.into(), tokens));
    Ok(Reply::table(["Part", " Tokens", "Window"], used.chain(totals).map(row).collect()))
}
