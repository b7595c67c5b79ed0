//! The hooks around a session, a prompt and a compaction. None of these is part of a turn, and none
//! is called for a child's prompt or session.

use std::sync::Arc;
use std::time::Duration;

use clat_host::{Hook, Manifest};
use clat_protocol::{Effect, Error};
use serde::de::IgnoredAny;
use serde_json::json;

use super::call::hooks_of;
use super::compose::{compose, wakes};
use crate::recorder::Record;
use crate::scope::RunScope;

const TIME_TO_END: Duration = Duration::from_secs(10);

/// It does nothing a second time. `scope` has its offer.
pub(crate) async fn start_session(scope: &RunScope) {
    if scope.delegation.is_some() || !scope.session.claim_start() {
        return;
    }
    let aside = scope.outside_turn(scope.cancel.clone());
    let (hooks, event) =
        (hooks_of(&aside), json!({ "is_resumed": scope.session.recorder.has_turns() }));
    for hook in hooks.awake("session_start") {
        let remark = hooks.remark(hook, Effect::Execute, &event).await;
        scope.session.tell_model_later(remark.unwrap_or_default());
    }
}

/// `scope` is for this alone.
pub async fn end_session(scope: &Arc<RunScope>) {
    let hooks = hooks_of(scope);
    let all = async {
        for hook in hooks.awake("session_end") {
            let (outcome, _) = hooks.act::<IgnoredAny>(hook, Effect::Execute, &json!({})).await;
            hooks.or_warn(outcome);
        }
    };
    let mut all = std::pin::pin!(all);
    if tokio::time::timeout(TIME_TO_END, &mut all).await.is_err() {
        scope.cancel.cancel();
        all.await;
    }
    scope.processes.close().await;
}

/// Returns what the hooks add for the model. An error says why it is blocked.
pub async fn review_prompt(
    scope: &RunScope,
    prompt: &str,
    is_steering: bool,
) -> Result<Record, Error> {
    // A child's prompt is its parent's, but a person may steer it.
    if scope.delegation.is_some() && !is_steering {
        return Ok(Record::default());
    }
    let aside = scope.top().outside_turn(scope.cancel.clone());
    let (hooks, event) =
        (hooks_of(&aside), json!({ "prompt": prompt, "is_steering": is_steering }));
    let mut additions = Record::default();
    let awake = hooks.awake("review_prompt");
    let is_called = |hook: &&Hook| {
        let Manifest { id, wakes_on, .. } = hook.manifest();
        let mut texts = wakes_on.iter().flat_map(|waking| &waking.prompt);
        let is_withdrawn = || scope.environment.host.withdrawn().any(|(it, _)| it.id == *id);
        awake.iter().any(|it| it.manifest().id == *id)
            || (texts.any(|it| prompt.contains(it)) && !is_withdrawn())
    };
    for hook in Vec::from_iter(scope.environment.host.hooks("review_prompt").filter(is_called)) {
        match hooks.act::<Option<String>>(hook, Effect::ExternalRead, &event).await.0 {
            Ok(None) => {}
            Ok(Some(text)) => additions = additions.then(hooks.message_of(hook, text).await),
            Err(_) if scope.cancel.is_cancelled() => return Err(Error::cancelled()),
            Err(error) => {
                let (id, why) = (&hook.manifest().id, error.message);
                return Err(Error::invalid(format!(
                    "the message is blocked by the {id} plugin, so it was not sent. {why}"
                )));
            }
        }
    }
    Ok(additions)
}

/// For output that reaches the model by no call. `scope` is for this alone.
pub async fn filter_output(scope: &Arc<RunScope>, mut output: String) -> Result<String, Error> {
    let hooks = hooks_of(scope);
    if scope.environment.host.hooks("filter_result").any(|hook| wakes(scope, hook.manifest())) {
        compose(&hooks).await?;
        hooks.filter_words(None, &mut output).await;
    }
    Ok(output)
}

/// Returns `focus` with what the hooks add. `focus` is None unless a person has asked.
pub(crate) async fn before_compaction(
    scope: &Arc<RunScope>,
    focus: Option<&str>,
) -> Result<String, Error> {
    let host = &scope.environment.host;
    let mut all = host.hooks("before_compaction").chain(host.hooks("after_compaction"));
    if !scope.is_run() && all.any(|hook| wakes(scope, hook.manifest())) {
        compose(&hooks_of(scope)).await?;
    }
    let aside = scope.outside_turn(scope.cancel.clone());
    let hooks = hooks_of(&aside);
    let mut lines = Vec::from_iter(focus.map(String::from));
    let event = json!({ "is_manual": focus.is_some(), "focus": focus.unwrap_or_default() });
    for hook in hooks.awake("before_compaction") {
        match hooks.act::<Option<String>>(hook, Effect::Execute, &event).await.0 {
            Err(error) if error.code == "DENIED" => {
                return Err(Error::invalid(format!(
                    "it is called off by the {} plugin. {}",
                    hook.manifest().id,
                    error.message
                )));
            }
            outcome => lines.extend(hooks.or_warn(outcome).flatten()),
        }
    }
    let mut focus = lines.join("\n").trim().to_owned();
    if !focus.is_empty() {
        hooks.filter_words(None, &mut focus).await;
    }
    Ok(scope.environment.fence.masks().apply(&focus).into_owned())
}
