//! `/review`: one run that only reads, and ends in findings with their files and lines.

mod target;

use clat_plugin::hooks::{Contribution, Layer};
use clat_plugin::{Reply, Result, View, check_idle, command, json, run, state, tool, user};
use schemars::JsonSchema;
use serde::Deserialize;

use self::target::Target;

clat_plugin::export!(tools: [report_findings], commands: [review_changes], hooks: [BeforeRun(narrow)]);

/// The change that the next run is to review.
const NEXT: &str = "next";
/// The change that the latest run is about, if that is a review.
const PRESENT: &str = "present";
const REFUSAL: &str = "This run is a review, so nothing can be changed. Report it as a finding.";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Severity {
    High,
    Medium,
    Low,
}

#[derive(Deserialize, JsonSchema)]
struct Finding {
    path: String,
    /// In the changed version.
    line: u32,
    severity: Severity,
    /// What goes wrong, when, and how to mend it.
    text: String,
}

/// Review a change, and alter nothing: /review [uncommitted|commit REV|branch [BASE]] [what to look for]
#[command(name = "review-changes", alias = "review")]
fn review_changes(arguments: &str) -> Result<Reply> {
    check_idle()?;
    let (target, focus) = Target::parse(arguments)?;
    let Some(change) = target.load()? else {
        return Ok(Reply::text(format!("There is nothing to review in {}.", target.name())));
    };
    state::save_for_now(NEXT, &change)?;
    run::start(format!("Review {}. {focus}", target.name()).trim_end(), None)?;
    Ok(Reply::text(""))
}

/// End the review with all that you have found.
#[tool(effect = SessionWrite)]
fn report_findings(
    mut findings: Vec<Finding>,
    /// A sentence or two on whether the change is sound.
    verdict: String,
) -> Result<Reply> {
    findings.sort_by_key(|finding| finding.severity);
    let mut text = format!("{}\n", verdict.trim());
    for Finding { path, line, severity, text: words } in &findings {
        let severity = ["High", "Medium", "Low"][*severity as usize];
        text +=
            &format!("\n- **{severity}** `{path}:{line}`: {}", words.trim().replace('\n', "\n  "));
    }
    user::show(&View::Markdown { text })?;
    run::end()?;
    let summary = match findings.len() {
        0 => "No findings".into(),
        1 => "1 finding".into(),
        count => format!("{count} findings"),
    };
    Ok(Reply::text("The user has your findings.")
        .summary(summary)
        .facts(json!({ "findings": findings.len() })))
}

/// It is asked again during a run, after a call of its tool, and must then keep to its word.
fn narrow() -> Result<Contribution> {
    if !run::is_active() {
        state::save_for_now(PRESENT, &state::load::<Option<String>>(NEXT))?;
        state::save_for_now(NEXT, &())?;
    }
    let Some(change) = state::load::<Option<String>>(PRESENT) else {
        return Ok(Contribution::default().asleep_if(true));
    };
    let layer = Layer::current("review", format!("{}\n{change}", include_str!("guidance.md")));
    Ok(Contribution::of([layer]).only_reads(REFUSAL))
}
