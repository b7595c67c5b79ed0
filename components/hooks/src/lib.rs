//! The user's programs around prompts, tools, turns and sessions.
//!
//! At each moment, those in CLAT's own format run first, and then those in Claude Code's.

mod arguments;
mod claude;
mod config;
mod guards;
mod own;
mod program;

use clat_plugin::hooks::{
    Compaction, Contribution, Finish, Note, Prompt, Review, Start, ToolUse, Turn,
};
use clat_plugin::{Error, Result, user};

use self::config::Hooks;

clat_plugin::export!(hooks: [
    BeforeRun(choose),
    SessionStart(start),
    ReviewPrompt(review_prompt),
    ReviewCall(review_call),
    BeforeTool(guard),
    FilterResult(filter),
    AfterTool(follow),
    BeforeFinish(finish),
    TurnEnd(conclude),
    BeforeCompaction(before_compaction),
    AfterCompaction(after_compaction),
    SessionEnd(end),
    Survey(config::survey),
]);

/// So often can hooks send the model back to work in one turn.
const MAX_CONTINUATIONS: u32 = 8;

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    First,
    /// Every guard is asked about a call that was changed, and none can change it again.
    Second,
}

/// A moment with no hook costs nothing, and output is live unless there is a filter.
fn choose() -> Result<Contribution> {
    let mut contribution = Contribution::default();
    let Ok(hooks) = config::load() else {
        // The guard refuses every call, so there is no result to filter.
        contribution.skips = ["review_call", "filter_result"].map(String::from).into();
        return Ok(contribution);
    };
    let (unused, used): (Vec<_>, Vec<_>) =
        hooks.moments().into_iter().partition(|(_, is_used)| !is_used);
    contribution.skips = unused.into_iter().map(|(name, _)| name.into()).collect();
    Ok(contribution.asleep_if(used.is_empty()))
}

fn start(start: Start) -> Result<Option<String>> {
    let hooks = config::load()?;
    let source = if start.is_resumed { "resume" } else { "startup" };
    Ok(paragraphs(
        [own::start(&hooks.own, &start)?, claude::start(&hooks.claude, source)?].concat(),
    ))
}

fn review_prompt(prompt: Prompt) -> Result<Option<String>> {
    let hooks = match config::load() {
        Err(error) if config::may_guard_prompts() => return Err(error),
        Err(_) => return Ok(None),
        Ok(hooks) => hooks,
    };
    Ok(paragraphs(
        [own::review_prompt(&hooks.own, &prompt)?, claude::review_prompt(&hooks.claude, &prompt)?]
            .concat(),
    ))
}

fn review_call(mut call: ToolUse) -> Result<Review> {
    let (hooks, original) = (load_guards()?, call.arguments.clone());
    let mut reviews = own::review_call(&hooks.own, &mut call, Pass::First)?;
    reviews.extend(claude::review_call(&hooks.claude, &mut call, Pass::First)?);
    let notes = reviews.iter().filter_map(|review| review.note.clone()).collect();
    if call.arguments != original {
        reviews.extend(own::review_call(&hooks.own, &mut call, Pass::Second)?);
        reviews.extend(claude::review_call(&hooks.claude, &mut call, Pass::Second)?);
    }
    let mut all = Review::rewrite(Some(call.arguments).filter(|it| *it != original));
    all.ask = reviews.iter().find_map(|review| review.ask.clone());
    all.note = paragraphs(notes);
    Ok(all)
}

fn guard(call: ToolUse) -> Result<()> {
    own::guard(&load_guards()?.own, &call)
}

fn filter(call: ToolUse) -> Result<Option<String>> {
    own::filter(&config::load()?.own, call.output).map(Some)
}

fn follow(call: ToolUse) -> Result<Option<Note>> {
    let hooks = config::load()?;
    let complaints = own::follow(&hooks.own, &call)?;
    let sequel = claude::follow(&hooks.claude, &call)?;
    let is_quiet = complaints.is_empty() && sequel.complaints.is_empty();
    let text = [complaints, sequel.complaints, sequel.context].concat().join("\n");
    let mut note = Note::new(text).quiet_if(is_quiet);
    note.output = sequel.output;
    Ok(Some(note))
}

fn finish(finish: Finish) -> Result<Option<String>> {
    let hooks = config::load()?;
    let reasons = paragraphs(
        [own::finish(&hooks.own, &finish)?, claude::finish(&hooks.claude, &finish)?].concat(),
    );
    if reasons.is_some() && finish.continued >= MAX_CONTINUATIONS {
        user::warn(&format!(
            "A hook still objects after {MAX_CONTINUATIONS} more tries, so the turn ends."
        ));
        return Ok(None);
    }
    Ok(reasons)
}

fn conclude(turn: Turn) -> Result<Option<String>> {
    own::conclude(&config::load()?.own, &turn).map(|()| None)
}

fn before_compaction(compaction: Compaction) -> Result<Option<String>> {
    let hooks = config::load()?;
    let wishes = [
        own::before_compaction(&hooks.own, &compaction)?,
        claude::before_compaction(&hooks.claude, &compaction)?,
    ];
    Ok(paragraphs(wishes.concat()))
}

fn after_compaction() -> Result<Option<String>> {
    claude::start(&config::load()?.claude, "compact").map(paragraphs)
}

fn end() -> Result<()> {
    let hooks = config::load()?;
    own::end(&hooks.own)?;
    claude::end(&hooks.claude)
}

/// Whatever keeps a guard from saying yes is a no.
fn load_guards() -> Result<Hooks> {
    config::load().map_err(|error| {
        user::warn(error.message());
        Error::Denied(format!("No tool runs until the user mends their hooks. {}", error.message()))
    })
}

fn paragraphs(texts: Vec<String>) -> Option<String> {
    let texts: Vec<_> =
        texts.iter().map(|text| text.trim()).filter(|text| !text.is_empty()).collect();
    (!texts.is_empty()).then(|| texts.join("\n\n"))
}
