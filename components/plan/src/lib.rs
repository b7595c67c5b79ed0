//! Plan Mode: `/plan` and `exit_plan_mode`.

use clat_plugin::hooks::{Contribution, Layer};
use clat_plugin::user::{self, Choice, Field};
use clat_plugin::{Error, Reply, Result, Value, View, command, json, run, session, state, tool};

clat_plugin::export!(tools: [exit_plan_mode], commands: [plan], hooks: [BeforeRun(narrow)]);

const EVENT: &str = "plan/mode";
/// The latest approved plan. The model is told it again whenever a compaction has taken it.
const APPROVED: &str = "approved";
const MAX_PLAN_CHARS: usize = 32 << 10;
const NOT_YET: &str = "Not yet";
const APPROVE: &str = "Approve it";

const GUIDANCE: &str = "Plan Mode is on: you can look, but change nothing. Commands run with the project read-only. \
    Study the code, and ask the user what only they can decide. Then call exit_plan_mode with a plan in Markdown: the \
    files to change and how, in order, and how you will verify it. If the user only asks a question, just answer it.";
const REFUSAL: &str = "Plan Mode is on, so nothing can be changed, and a command gets no more than its read-only \
    sandbox. It ends when the user approves a plan, or with /plan off.";

/// Have the model plan before it changes anything: /plan [on|off|what to plan]
#[command]
fn plan(arguments: &str) -> Result<Reply> {
    if run::is_active() {
        return Err(Error::Denied(
            "Plan Mode cannot change during a run. Cancel it, or wait for its end.".into(),
        ));
    }
    let on = match arguments {
        "" => !is_on(),
        _ => !arguments.eq_ignore_ascii_case("off"),
    };
    switch(on)?;
    if on && !arguments.is_empty() && !arguments.eq_ignore_ascii_case("on") {
        run::start(arguments, None)?;
    }
    Ok(Reply::text(if on { "Plan Mode is on." } else { "Plan Mode is off." }))
}

/// Put your finished plan to the user. If they approve, you can change things.
#[tool(effect = SessionWrite)]
fn exit_plan_mode(plan: String) -> Result<Reply> {
    if !(1..=MAX_PLAN_CHARS).contains(&plan.trim().chars().count()) {
        return Err(Error::Invalid(format!("A plan has 1 to {MAX_PLAN_CHARS} characters.")));
    }
    user::show(&View::Markdown { text: plan.clone() })?;
    let choices =
        vec![Choice::new(APPROVE, "Leave Plan Mode"), Choice::new(NOT_YET, "Stay in Plan Mode")];
    let field = Field::Choice {
        label: "Pick one, or type what should change".into(),
        choices,
        allow_custom: true,
    };
    let feedback = match user::ask_one("Go ahead with this plan?", field) {
        Ok(Some(answer)) if answer == APPROVE => {
            switch(false)?;
            state::save(APPROVED, &plan)?;
            return Ok(
                Reply::text("The user approved the plan. Carry it out now.").summary("Approved")
            );
        }
        Ok(answer) => answer.filter(|answer| answer != NOT_YET),
        Err(Error::Denied(_)) => None,
        Err(error) => return Err(error),
    };
    if let Some(feedback) = feedback.filter(|text| !text.trim().is_empty()) {
        return Ok(Reply::text(format!("Not approved yet. The user says: {feedback}"))
            .summary(format!("Keep planning: {feedback}")));
    }
    run::end()?;
    Ok(Reply::text("The plan is not approved yet.")
        .summary("Not approved, so Plan Mode stays on until /plan off"))
}

fn narrow() -> Result<Contribution> {
    if is_on() {
        return Ok(Contribution::of([Layer::current("plan mode", GUIDANCE)]).only_reads(REFUSAL));
    }
    let approved: Option<String> = state::load(APPROVED);
    let layer = |plan| {
        Layer::once(
            "approved plan",
            format!(
                "Carry out this plan, unless that is done or the user says otherwise.\n\n{plan}"
            ),
        )
    };
    Ok(Contribution::of(approved.map(layer)).asleep_if(true))
}

fn is_on() -> bool {
    let latest = session::latest(EVENT).and_then(|data| data.parse::<Value>().ok());
    latest.is_some_and(|data| data["active"] == true)
}

fn switch(on: bool) -> Result<()> {
    session::append(EVENT, &json!({ "active": on }).to_string())?;
    if on && state::get(APPROVED).is_some() {
        state::save(APPROVED, &())?;
    }
    View::stand(on.then(|| View::text("◆ Plan Mode · nothing is changed · /plan off")))
}
