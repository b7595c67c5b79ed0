//! `/context`.

use clat_plugin::session::{self, RequestSize};
use clat_plugin::{Reply, Result, Row, command};

clat_plugin::export!(commands: [context]);

/// Show the next request's tokens, part by part
#[command]
fn context(_: &str) -> Result<Reply> {
    let RequestSize { parts, reserve, window } = session::next_request()?;
    let input: u64 = parts.iter().map(|part| part.tokens).sum();
    let row = |(name, tokens): (&str, u64)| {
        let share = format!("{:.1}%", tokens as f64 * 100.0 / window.max(1) as f64);
        Row::new([name.into(), format!("{tokens:>7}"), format!("{share:>6}")])
    };
    let used =
        parts.iter().filter(|part| part.tokens > 0).map(|part| (part.name.as_str(), part.tokens));
    let totals = [
        ("In all", input),
        ("For the reply", reserve),
        ("Free", window.saturating_sub(input + reserve)),
    ];
    Ok(Reply::table(["Part", " Tokens", "Window"], used.chain(totals).map(row).collect()))
}
