//! What the servers make of an edit. An edit never waits long, and silence is not taken for a clean result.

use clat_plugin::hooks::{Note, ToolUse};
use clat_plugin::{Result, clock, excerpt, user};
use serde_json::{Value, json};

use crate::config::{self, Server};
use crate::link::Link;
use crate::wire;

const PATIENCE_MS: u64 = 5000;
const PATIENCE_WITH_THE_SLOW_MS: u64 = 1000;
const MAX_FILES: usize = 16;
const MAX_PROBLEMS: usize = 20;
const ERROR: u64 = 1;
const WARNING: u64 = 2;

pub(crate) fn check(call: ToolUse) -> Result<Option<Note>> {
    if call.changed.is_empty() {
        return Ok(None);
    }
    let (began, mut lines, mut is_quiet) = (clock::now_ms(), Vec::new(), true);
    for server in config::load()? {
        let paths: Vec<_> = call
            .changed
            .iter()
            .map(String::as_str)
            .filter(|path| server.language(path).is_some())
            .take(MAX_FILES)
            .collect();
        if paths.is_empty() {
            continue;
        }
        let results = Link::with(&server, |link| collect(link, &server, &paths, began));
        let Ok(results) = results.inspect_err(|error| user::warn(error.message())) else {
            continue;
        };
        for (path, diagnostics) in paths.into_iter().zip(results) {
            let name = &server.name;
            match diagnostics.map(|all| problems(path, &all)) {
                None => {
                    is_quiet = false;
                    lines.push(format!("{name} has no answer yet, so {path} is unchecked."));
                }
                Some(found) if found.is_empty() => {
                    lines.push(format!("{name} finds no problem in {path}."))
                }
                Some(found) => {
                    is_quiet = false;
                    lines.push(format!("{name} finds:"));
                    lines.extend(found);
                }
            }
        }
    }
    Ok((!lines.is_empty()).then(|| Note::new(lines.join("\n")).quiet_if(is_quiet)))
}

/// For each file its diagnostics, or None if they have not come in time.
fn collect(
    link: &mut Link,
    server: &Server,
    paths: &[&str],
    began_ms: u64,
) -> Result<Vec<Option<Value>>> {
    let deadline = began_ms + if link.is_slow { PATIENCE_WITH_THE_SLOW_MS } else { PATIENCE_MS };
    let mut results = vec![None; paths.len()];
    if link.is_ready_by(deadline)? {
        link.synchronise(server, paths)?;
        for (path, result) in paths.iter().zip(&mut results) {
            *result = if link.offers("diagnosticProvider") {
                let params = json!({ "textDocument": { "uri": wire::uri(path) } });
                // One that is still loading may answer with an error.
                let report =
                    link.request("textDocument/diagnostic", params, deadline).ok().flatten();
                report.map(|mut report| report["items"].take()).filter(Value::is_array)
            } else {
                link.listen(deadline, |link| link.documents.fresh.contains_key(*path))?;
                link.documents.fresh.remove(*path)
            };
        }
    }
    link.is_slow = results.contains(&None);
    Ok(results)
}

/// Errors, then warnings. Hints would only be noise.
fn problems(path: &str, diagnostics: &Value) -> Vec<String> {
    let severity = |diagnostic: &Value| diagnostic["severity"].as_u64().unwrap_or(ERROR);
    let mut found: Vec<_> = diagnostics
        .as_array()
        .into_iter()
        .flatten()
        .filter(|each| severity(each) <= WARNING)
        .collect();
    found.sort_by_key(|each| (severity(each), wire::start(&each["range"])));
    let line = |each: &&Value| {
        let ((line, character), kind) = (
            wire::start(&each["range"]),
            if severity(each) == WARNING { "warning" } else { "error" },
        );
        format!(
            "{path}:{line}:{character} {kind}: {}",
            excerpt(each["message"].as_str().unwrap_or_default(), 300)
        )
    };
    let more =
        (found.len() > MAX_PROBLEMS).then(|| format!("… and {} more", found.len() - MAX_PROBLEMS));
    found.iter().take(MAX_PROBLEMS).map(line).chain(more).collect()
}
