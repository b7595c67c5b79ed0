//! `/jobs`.

use clat_plugin::process::{self, Job};
use clat_plugin::{Action, Error, Reply, Result, Row, View, command};

/// List the running commands. `/jobs stop ID` or `/jobs stop all` stops them.
#[command]
pub(crate) fn jobs(arguments: &str) -> Result<Reply> {
    let usage = || Error::Invalid("Use /jobs, /jobs stop ID or /jobs stop all.".into());
    let ids: Vec<u32> = match arguments.split_whitespace().collect::<Vec<_>>()[..] {
        [] => return Ok(list()),
        ["stop", "all"] => process::jobs().iter().map(|job| job.id).collect(),
        ["stop", id] => vec![id.parse().map_err(|_| usage())?],
        _ => return Err(usage()),
    };
    ids.iter().try_for_each(|&id| Job(id).stop())?;
    let lines: Vec<_> = ids.iter().map(|id| format!("Stopped job {id}.")).collect();
    Ok(if lines.is_empty() { list() } else { Reply::text(lines.join("\n")) })
}

fn list() -> Reply {
    let row = |job: process::ListedJob| Row {
        cells: vec![
            job.id.to_string(),
            format!("{}:{:02}", job.seconds / 60, job.seconds % 60),
            if job.outlives_run { "session" } else { "turn" }.into(),
            job.script.lines().next().unwrap_or_default().into(),
        ],
        actions: vec![Action { label: "Stop".into(), command: format!("/jobs stop {}", job.id) }],
    };
    let rows: Vec<Row> = process::jobs().into_iter().map(row).collect();
    if rows.is_empty() {
        return Reply::text("No job is running.");
    }
    let lines: Vec<_> = rows.iter().map(|row| row.cells.join("  ")).collect();
    let columns = ["Job", "Running", "Ends with", "Command"].map(Into::into).into();
    Reply::text(lines.join("\n")).view(View::Table { columns, rows })
}
