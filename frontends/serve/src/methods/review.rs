//! `review.*`.

use clat_commands::review::{self, Comment, FileDiff, Hunk, LineKind};
use serde_json::{Value, json};

use super::{Call, Outcome};
use crate::fault::Code;
use crate::markup;

const MAX_PATHS: usize = 50;
/// Of one file. The rest has no colour, so that a lock file does not hold up the screen.
const MAX_HIGHLIGHTED_LINES: usize = 2000;

pub(super) async fn diff(call: &Call) -> Outcome {
    let paths: Vec<String> = call.get("paths")?;
    if paths.len() > MAX_PATHS {
        return Err(Code::BadRequest.because(format!("`paths` has at most {MAX_PATHS}")));
    }
    let files = review::diffs(call.session(), &paths).await?;
    let drawn = tokio::task::spawn_blocking(move || Value::from_iter(files.iter().map(draw))).await;
    Ok(json!({ "files": drawn.map_err(|error| Code::Internal.because(error.to_string()))? }))
}

pub(super) async fn revert(call: &Call) -> Outcome {
    let (path, hunk): (String, Option<String>) = (call.get("path")?, call.get("hunk")?);
    let text = review::revert(call.session(), &path, hunk.as_deref()).await?;
    call.server.announce("status");
    Ok(json!({ "text": text }))
}

pub(super) async fn prompt(call: &Call) -> Outcome {
    Ok(json!({ "text": review::prompt(&call.get::<Vec<Comment>>("comments")?) }))
}

fn draw(file: &FileDiff) -> Value {
    let mut room = MAX_HIGHLIGHTED_LINES;
    let mut hunks = Vec::new();
    for hunk in &file.hunks {
        room = room.saturating_sub(hunk.lines.len());
        hunks.push(draw_hunk(hunk, if room > 0 { file.language() } else { "" }));
    }
    json!({
        "path": file.path,
        "remarks": file.remarks,
        "added": file.count(LineKind::Added),
        "removed": file.count(LineKind::Removed),
        "hunks": hunks,
    })
}

fn draw_hunk(Hunk { id, lines }: &Hunk, language: &str) -> Value {
    let coloured = clat_highlight::changed_lines(
        language,
        lines.iter().map(|line| (line.old.is_some(), line.new.is_some(), &*line.text)),
    );
    let mut drawn = Vec::new();
    for (line, parts) in lines.iter().zip(coloured) {
        drawn.push_mut(json!(line))["nodes"] = markup::spans(parts).collect();
    }
    json!({ "id": id, "lines": drawn })
}
