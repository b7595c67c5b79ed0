//! Between the protocol's content and CLAT's prompts and views.

use std::path::Path;

use agent_client_protocol::Error;
use base64::prelude::{BASE64_STANDARD, Engine};
use clat_commands::Client;
use clat_protocol::{CommandOutcome, Image, ImageSource, Progress, Prompt, Row, View};
use serde_json::{Value, json};
use url::Url;

use crate::refusal;

/// A file that the user has mentioned is named where they did, and what the editor sent of it follows.
pub(crate) async fn prompt(blocks: &Value, client: &Client) -> Result<Prompt, Error> {
    let (mut prompt, mut attached) = (Prompt::default(), String::new());
    for block in blocks.as_array().into_iter().flatten() {
        let body = block.get("resource").unwrap_or(block);
        let field = |name: &str| body[name].as_str().unwrap_or_default();
        let name = shown(field("uri"), client.workspace().project());
        // A mention ends at a space that is not escaped.
        let mention = format!("@{}", name.replace(' ', "\\ "));
        match (block["type"].as_str(), body["text"].as_str()) {
            (Some("text"), Some(text)) => prompt.text += text,
            (_, Some(text)) => {
                prompt.text += &mention;
                attached += &format!("\n\n{name}:\n{}", fenced("", text));
            }
            (Some("resource_link"), _) => prompt.text += &mention,
            _ if field("mimeType").starts_with("image/") => {
                let bytes = BASE64_STANDARD
                    .decode([field("data"), field("blob")].concat())
                    .map_err(|_| refusal("an image is not valid base64"))?;
                let name = Some(name).filter(|name| !name.is_empty()).unwrap_or("image".into());
                prompt.drafts.push(
                    client
                        .session()
                        .stage_image(ImageSource::Bytes { name, bytes })
                        .await
                        .map_err(refusal)?
                        .id,
                );
            }
            _ => return Err(refusal("CLAT takes text, files and images; leave the rest out")),
        }
    }
    prompt.text += &attached;
    Ok(prompt)
}

/// One of the editor's MCP servers, as `mcp.json` would have it.
pub(crate) fn server(server: &Value) -> (String, Value) {
    let pairs = |key: &str| {
        server[key]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|pair| Some((pair["name"].as_str()?, pair["value"].clone())))
            .collect::<Value>()
    };
    let mut fields = server.clone();
    (fields["env"], fields["headers"]) = (pairs("env"), pairs("headers"));
    (server["name"].as_str().unwrap_or_default().into(), fields)
}

pub(crate) fn image(image: &Image, bytes: &[u8]) -> Value {
    json!({ "type": "image", "mimeType": image.media_type, "data": BASE64_STANDARD.encode(bytes) })
}

/// As a tool call's content. The editor draws a diff itself, a hunk at a time.
pub(crate) fn views(views: &[View], project: &str) -> Value {
    let content = |view: &View| match view {
        View::Diff { path: Some(path), hunks, .. } if !hunks.is_empty() => {
            let diff = |hunk: &str| {
                let side = |other: char| {
                    hunk.lines()
                        .skip(1)
                        .filter(|line| !line.starts_with([other, '\\']))
                        .map(|line| format!("{}\n", line.get(1..).unwrap_or_default()))
                        .collect::<String>()
                };
                let old = (!hunk.starts_with("@@ -0,0 ")).then(|| side('+'));
                json!({ "type": "diff", "path": Path::new(project).join(path), "oldText": old, "newText": side('-') })
            };
            hunks.split("\n@@").map(diff).collect()
        }
        other => vec![
            json!({ "type": "content", "content": { "type": "text", "text": markdown(other) } }),
        ],
    };
    views.iter().flat_map(content).collect()
}

pub(crate) fn outcome(outcome: &CommandOutcome) -> String {
    let text = [View::Text { text: outcome.text.clone() }];
    let parts =
        if outcome.views.is_empty() { &text[..] } else { &outcome.views }.iter().map(markdown);
    let returned = outcome
        .returned_prompt
        .iter()
        .map(|prompt| format!("Your message was:\n\n{}", fenced("", prompt)));
    parts.chain(returned).map(|part| part + "\n\n").collect()
}

pub(crate) fn markdown(view: &View) -> String {
    match view {
        View::Markdown { text } => text.clone(),
        View::Text { text } if !text.contains("  ") => escaped(text).replace('\n', "  \n"),
        View::Text { text } | View::Terminal { text } => fenced("", text),
        View::Code { language, text } => fenced(language, text),
        View::Diff { title, hunks, .. } => {
            format!("{}\n\n{}", escaped(title), fenced("diff", hunks))
        }
        View::Checklist { tasks } => {
            let line = |task: &clat_protocol::Task| {
                format!(
                    "- [{}] {}\n",
                    if task.progress == Progress::Completed { 'x' } else { ' ' },
                    escaped(&task.text)
                )
            };
            tasks.iter().map(line).collect()
        }
        View::Table { columns, rows } => {
            let has_actions = rows.iter().any(|row| !row.actions.is_empty());
            let line = |cells: &[String], last: &str| {
                let cells = cells.iter().map(String::as_str).chain(has_actions.then_some(last));
                cells.fold(String::from("|"), |line, cell| {
                    format!("{line} {} |", escaped(cell).replace('\n', " "))
                }) + "\n"
            };
            let row = |row: &Row| {
                line(&row.cells, row.actions.first().map_or("", |action| &action.command))
            };
            let rule = "|---".repeat(columns.len() + usize::from(has_actions)) + "|\n";
            line(columns, "Type") + &rule + &rows.iter().map(row).collect::<String>()
        }
    }
}

/// Text that stays text in an editor that draws Markdown.
pub(crate) fn escaped(text: &str) -> String {
    text.chars()
        .flat_map(|each| "\\`*_[]<>|#&~".contains(each).then_some('\\').into_iter().chain([each]))
        .collect()
}

fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|each| each != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!(
        "{fence}{}\n{}\n{fence}",
        language.replace(['`', '\n'], ""),
        text.trim_end_matches('\n')
    )
}

/// A file of the project by its own path, with the lines that the address names.
fn shown(uri: &str, project: &str) -> String {
    let Some((url, path)) =
        Url::parse(uri).ok().and_then(|url| url.to_file_path().ok().map(|path| (url, path)))
    else {
        return uri.into();
    };
    let lines = url.fragment().map_or(String::new(), |lines| format!("#{lines}"));
    format!("{}{lines}", path.strip_prefix(project).unwrap_or(&path).display())
}
