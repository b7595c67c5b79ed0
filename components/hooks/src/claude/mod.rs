//! The hooks in Claude Code's format, which get that agent's events and its names for the tools.

mod matching;
mod settings;
mod tools;
mod verdict;

use clat_plugin::hooks::{Compaction, Finish, Prompt, Review, ToolUse};
use clat_plugin::{Error, Result, json, session};
use serde_json::Value;

pub(crate) use self::settings::{
    ASKS_FIRST, Event, Hook, add_from_plugins, add_from_settings, add_own, survey,
};
pub(crate) use self::tools::tool_called;
use self::verdict::Verdict;
use crate::{Pass, arguments, program};

/// What the hooks have made of a call's result.
#[derive(Default)]
pub(crate) struct Sequel {
    pub(crate) complaints: Vec<String>,
    pub(crate) context: Vec<String>,
    pub(crate) output: Option<String>,
}

/// `source` is `startup`, `resume` or `compact`.
pub(crate) fn start(hooks: &[Hook], source: &str) -> Result<Vec<String>> {
    let verdicts = run_all(hooks, Event::SessionStart, Some(source), &json!({ "source": source }))?;
    Ok(verdicts
        .into_iter()
        .flat_map(Verdict::warn_if_blocked)
        .flat_map(Verdict::into_texts)
        .collect())
}

pub(crate) fn review_prompt(hooks: &[Hook], prompt: &Prompt) -> Result<Vec<String>> {
    texts_unless_blocked(run_all(
        hooks,
        Event::UserPromptSubmit,
        None,
        &json!({ "prompt": prompt.text }),
    )?)
}

pub(crate) fn review_call(hooks: &[Hook], call: &mut ToolUse, pass: Pass) -> Result<Vec<Review>> {
    let mut reviews = Vec::new();
    for hook in of(hooks, Event::PreToolUse) {
        for (name, input) in hook.wanted(tools::before(call)) {
            let fields = json!({ "tool_name": name, "tool_input": input, "tool_use_id": call.id });
            let Some(verdict) = run(hook, fields)? else { continue };
            if let Some(why) = verdict.blocks.or(verdict.stops) {
                return Err(Error::Denied(why));
            }
            if let Some(changed) = verdict.input.as_ref().filter(|_| pass == Pass::First) {
                arguments::rewrite(call, &input, changed)?;
            }
            let mut review = Review::default();
            (review.ask, review.note) = (verdict.asks, verdict.context);
            reviews.push(review);
        }
    }
    Ok(reviews)
}

pub(crate) fn follow(hooks: &[Hook], call: &ToolUse) -> Result<Sequel> {
    let mut sequel = Sequel::default();
    for hook in
        of(hooks, if call.is_error { Event::PostToolUseFailure } else { Event::PostToolUse })
    {
        for (name, input) in hook.wanted(tools::after(call)) {
            let output = sequel.output.as_ref().unwrap_or(&call.output);
            let mut fields =
                json!({ "tool_name": name, "tool_input": input, "tool_use_id": call.id });
            if call.is_error {
                fields["error"] = json!(output);
            } else {
                fields["tool_response"] = tools::response(&name, &input, output);
            }
            let Some(verdict) = run(hook, fields)? else { continue };
            sequel.complaints.extend(verdict.blocks.or(verdict.stops));
            sequel.context.extend(verdict.context);
            sequel.output = verdict.output.as_ref().map(tools::text_of).or(sequel.output);
        }
    }
    Ok(sequel)
}

/// The reasons to go on.
pub(crate) fn finish(hooks: &[Hook], finish: &Finish) -> Result<Vec<String>> {
    let event = if context()["parent"].is_null() { Event::Stop } else { Event::SubagentStop };
    let fields = json!({ "stop_hook_active": finish.continued > 0, "last_assistant_message": finish.answer });
    let verdicts = run_all(hooks, event, None, &fields)?;
    if verdicts.iter().any(|verdict| verdict.stops.is_some()) {
        return Ok(Vec::new());
    }
    Ok(verdicts.into_iter().filter_map(|verdict| verdict.blocks.or(verdict.context)).collect())
}

pub(crate) fn before_compaction(hooks: &[Hook], compaction: &Compaction) -> Result<Vec<String>> {
    let trigger = if compaction.is_manual { "manual" } else { "auto" };
    let fields = json!({ "trigger": trigger, "custom_instructions": compaction.focus });
    texts_unless_blocked(run_all(hooks, Event::PreCompact, Some(trigger), &fields)?)
}

pub(crate) fn end(hooks: &[Hook]) -> Result<()> {
    for verdict in run_all(hooks, Event::SessionEnd, Some("other"), &json!({ "reason": "other" }))?
    {
        verdict.warn_if_blocked();
    }
    Ok(())
}

fn texts_unless_blocked(verdicts: Vec<Verdict>) -> Result<Vec<String>> {
    match verdicts.iter().find_map(|verdict| verdict.blocks.as_ref().or(verdict.stops.as_ref())) {
        Some(why) => Err(Error::Denied(why.clone())),
        None => Ok(verdicts.into_iter().flat_map(Verdict::into_texts).collect()),
    }
}

fn of(hooks: &[Hook], event: Event) -> impl Iterator<Item = &Hook> {
    hooks.iter().filter(move |hook| hook.event == event)
}

/// `subject` is what this event's matchers are for, if it has any.
fn run_all(
    hooks: &[Hook],
    event: Event,
    subject: Option<&str>,
    fields: &Value,
) -> Result<Vec<Verdict>> {
    let mut verdicts = Vec::new();
    for hook in of(hooks, event)
        .filter(|hook| subject.is_none_or(|it| matching::matches(&hook.matcher, it)))
    {
        verdicts.extend(run(hook, fields.clone())?);
    }
    Ok(verdicts)
}

fn run(hook: &Hook, mut input: Value) -> Result<Option<Verdict>> {
    let context = context();
    input["hook_event_name"] = json!(hook.event);
    input["session_id"] = context["session_id"].clone();
    input["cwd"] = context["project"].clone();
    // The journal is in another format, and closed to programs. Most scripts can cope with nothing.
    input["transcript_path"] = "/dev/null".into();
    input["permission_mode"] = match context["mode"].as_str() {
        Some("danger-full-access") => "bypassPermissions".into(),
        Some("workspace-write") => "acceptEdits".into(),
        _ => "default".into(),
    };
    let outcome = program::run_apart(&hook.program, &format!("{input}\n"), hook.seconds)?;
    let verdict = outcome.map(|outcome| Verdict::of(hook, &outcome));
    if !input["tool_name"].is_null() && verdict.as_ref().is_some_and(|it| it.stops.is_some()) {
        clat_plugin::run::end()?;
    }
    Ok(verdict)
}

fn context() -> Value {
    serde_json::from_str(&session::context()).unwrap_or_default()
}
