//! DSH's cards for a call and its result, as views.

use clat_protocol::{ToolCall, ToolResult, View, one_line};
use serde_json::{Value, json};
use similar::TextDiff;

use crate::translate::text_of;
use crate::{list, string};

const MAX_SUMMARY_CHARS: usize = 120;

/// What a call is about to do.
pub(crate) fn preview(card: &Value) -> Vec<View> {
    match card["card"].as_str().unwrap_or_default() {
        "terminal" => vec![View::Code { language: "sh".into(), text: string(&card["title"]) }],
        _ => list(&card["diffs"]).iter().flat_map(change).collect(),
    }
}

/// Before a write DSH has not read the file, so a diff would hide what is lost.
fn change(file: &Value) -> Vec<View> {
    if !file["oldText"].is_null() {
        return vec![diff(file)];
    }
    let text = format!("All of {}, in place of anything that it holds now:", string(&file["path"]));
    vec![
        View::Text { text },
        View::Code { language: String::new(), text: string(&file["newText"]) },
    ]
}

pub(crate) fn result(call: ToolCall, block: &Value, card: &Value) -> ToolResult {
    let (output, is_error) = (text_of(&block["content"], "text"), block["isError"] == true);
    let (summary, views) = match card["card"].as_str().filter(|_| !is_error).unwrap_or_default() {
        "terminal" => {
            let summary =
                card.get("exitCode").map_or("ended".into(), |code| format!("exit code {code}"));
            (summary, vec![View::Terminal { text: string(&card["output"]) }])
        }
        "diff" => ("changed".into(), list(&card["diffs"]).iter().map(diff).collect()),
        "read" => {
            (format!("{} of {} lines", list(&card["lines"]).len(), card["totalLines"]), Vec::new())
        }
        "search" => (format!("{} found", card["total"]), Vec::new()),
        _ => (one_line(&output, MAX_SUMMARY_CHARS), Vec::new()),
    };
    let facts = card.get("exitCode").map_or(Value::Null, |code| json!({ "exit_code": code }));
    ToolResult {
        call_id: call.id,
        tool_name: call.name,
        output,
        is_error,
        summary,
        views,
        facts,
        content_blocks: Vec::new(),
    }
}

fn diff(file: &Value) -> View {
    let [path, old, new] = ["path", "oldText", "newText"].map(|key| string(&file[key]));
    let hunks =
        TextDiff::from_lines(&old, &new).unified_diff().missing_newline_hint(false).to_string();
    if old.is_empty() {
        return View::Diff { title: path, hunks, path: None };
    }
    // DSH gives an excerpt and not where it stands, so line numbers would be wrong.
    let lines = hunks.lines().map(|line| if line.starts_with("@@") { &path } else { line });
    View::Code { language: "diff".into(), text: lines.collect::<Vec<_>>().join("\n") }
}
