//! What the servers make of an edit. An edit waits long only for a server that says it is at work,
//! and silence is not taken for a clean result.

use clat_plugin::hooks::{Note, ToolUse};
use clat_plugin::{Error, Result, clock, user};
use serde_json::json;

use crate::config::{self, Server};
use crate::link::Link;
use crate::problems::Problems;
use crate::wire;

const PATIENCE_MS: u64 = 5000;
const PATIENCE_WITH_THE_BUSY_MS: u64 = 90_000;
const PATIENCE_WITH_THE_SLOW_MS: u64 = 1000;
/// A server that checks on save has begun by then, unless the user has switched that off.
const CHECK_BEGINS_MS: u64 = 2000;
const MAX_FILES: usize = 16;
const TYPESCRIPT_REQUEST: &str = "typescript.tsserverRequest";

pub(crate) fn check(call: ToolUse) -> Result<Option<Note>> {
    if call.changed.is_empty() {
        return Ok(None);
    }
    let (mut lines, mut is_quiet) = (Vec::new(), true);
    for server in config::load()? {
        let own = call.changed.iter().filter(|path| server.language(path).is_some());
        let paths: Vec<_> = own.map(String::as_str).take(MAX_FILES).collect();
        if paths.is_empty() {
            continue;
        }
        let collected = Link::with(&server, |link| {
            let results = collect(link, &server, &paths)?;
            Ok((results, link.activity.trouble().map(String::from)))
        });
        let (results, trouble) = match collected {
            Ok(collected) => collected,
            Err(Error::Denied(_)) => continue,
            Err(error) => {
                user::warn(error.message());
                continue;
            }
        };
        for (path, problems) in paths.into_iter().zip(results) {
            let name = &server.name;
            is_quiet &= trouble.is_none() && problems.as_ref().is_some_and(Problems::is_empty);
            match (problems, &trouble) {
                (None, _) => {
                    lines.push(format!("{name} has no answer yet, so {path} is unchecked."))
                }
                (Some(found), _) if !found.is_empty() => {
                    lines.push(format!("{name} finds:"));
                    lines.extend(found.lines(path));
                }
                (_, Some(why)) => lines.push(format!("{path} is unchecked, as {name} says: {why}")),
                (_, None) => lines.push(format!("{name} finds no problem in {path}.")),
            }
        }
    }
    Ok((!lines.is_empty()).then(|| Note::new(lines.join("\n")).quiet_if(is_quiet)))
}

/// For each file its problems, or None if they have not come in time.
fn collect(link: &mut Link, server: &Server, paths: &[&str]) -> Result<Vec<Option<Problems>>> {
    let after = |ms| clock::now_ms() + ms;
    let patience = if link.is_slow { PATIENCE_WITH_THE_SLOW_MS } else { PATIENCE_MS };
    let (mut deadline, mut results) = (after(patience), vec![None; paths.len()]);
    if link.is_ready_by(deadline)? {
        link.listen(0, |_| false)?;
        // One that has missed a deadline is waited for again once it has caught up.
        let is_behind = link.is_slow && link.activity.is_busy();
        let last_deadline = after(if is_behind { patience } else { PATIENCE_WITH_THE_BUSY_MS });
        let was_loading = link.activity.is_loading;
        link.activity.has_begun_work = false;
        link.synchronise(server, paths)?;
        if link.activity.checks_on_save && !was_loading {
            link.listen(after(CHECK_BEGINS_MS), |link| link.activity.has_begun_work)?;
        }
        if link.activity.is_busy() {
            link.listen(last_deadline, |link| !link.activity.is_busy())?;
            deadline = after(patience);
        }
        for (path, result) in paths.iter().zip(&mut results) {
            let problems = problems_of(link, path, deadline, last_deadline)?;
            *result = problems.filter(|it| !it.is_empty() || !link.activity.is_busy());
        }
    }
    link.is_slow = results.iter().any(Option::is_none);
    Ok(results)
}

/// `last_deadline` is for a server that answers only once it has loaded the project.
fn problems_of(
    link: &mut Link,
    path: &str,
    deadline: u64,
    last_deadline: u64,
) -> Result<Option<Problems>> {
    if link.offers_command(TYPESCRIPT_REQUEST) {
        return from_typescript(link, path, last_deadline);
    } else if !link.offers("diagnosticProvider") {
        link.listen(deadline, |link| link.documents.is_fresh(path))?;
        return Ok(link.documents.pushed(path).filter(|_| link.documents.is_fresh(path)));
    }
    let params = json!({ "textDocument": { "uri": wire::uri(path) } });
    let deadline = if link.activity.checks_on_save { last_deadline } else { deadline };
    // A change that it hears of meanwhile makes it answer with an error.
    let mut answers =
        (0..3).map(|_| link.request("textDocument/diagnostic", params.clone(), deadline));
    let answer = answers.find(|it| !matches!(it, Err(Error::Invalid(_)))).transpose()?;
    let report = answer.flatten().filter(|it| it["items"].is_array());
    // A compiler's findings are pushed only when they change.
    let is_current = link.activity.checks_on_save || link.documents.is_fresh(path);
    let pushed = link.documents.pushed(path).filter(|_| is_current).unwrap_or_default();
    Ok(report.map(|report| Problems::of(&report["items"]).merged(pushed)))
}

/// typescript-language-server pushes nothing for an edit that leaves a file clean, and pushes a
/// file's syntax before its types. So tsserver itself is asked.
fn from_typescript(link: &mut Link, path: &str, deadline: u64) -> Result<Option<Problems>> {
    let mut problems = Problems::default();
    for request in ["syntacticDiagnosticsSync", "semanticDiagnosticsSync"] {
        let arguments = json!([request, { "file": wire::uri(path) }]);
        let params = json!({ "command": TYPESCRIPT_REQUEST, "arguments": arguments });
        match link.request("workspace/executeCommand", params, deadline)? {
            Some(answer) if answer["body"].is_array() => {
                problems = problems.merged(Problems::of_typescript(&answer["body"]));
            }
            _ => return Ok(None),
        }
    }
    Ok(Some(problems))
}
