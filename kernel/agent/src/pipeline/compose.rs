//! Asks the components and the MCP servers what a run is to offer the model.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use clat_host::{CallEffects, Manifest};
use clat_permission::Policy;
use clat_protocol::{Error, Mode, ServerState};
use futures_util::future::{join, join_all};
use serde::Deserialize;
use serde_json::json;

use super::hooks::Hooks;
use crate::blocking::blocking;
use crate::context::{Deferral, Layer, Narrowing, Offer, OfferParts, withheld_layer};
use crate::recorder::Record;
use crate::scope::RunScope;

/// What a `before_run` hook returns.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Contribution {
    layers: Vec<Layer>,
    asleep: bool,
    only_reads: Option<String>,
    only_when_narrowed: Vec<String>,
    skips: Vec<String>,
    defers: BTreeSet<String>,
    forwarder: Option<String>,
}

/// What the `before_run` hooks want kept, which counts only if a run does follow.
pub(crate) struct Composed(Vec<(String, CallEffects)>);

impl Composed {
    /// That, after the layers which the model has yet to be told.
    pub(crate) fn into_record(self, scope: &RunScope) -> Record {
        let mut record = scope.untold_layers();
        for (package, mut effects) in self.0 {
            record = record.then(scope.session.keep(&package, &mut effects));
        }
        record
    }
}

/// Gives the scope a new offer.
pub(crate) async fn compose(hooks: &Hooks<'_>) -> Result<Composed, Error> {
    let scope = hooks.scope;
    let (environment, host) = (&scope.environment, &scope.environment.host);
    let withdrawn = drop_withdrawn(scope).await?;
    wait_for_servers(scope).await?;
    if let Some(id) = host.missed.first() {
        return Err(unheard(id, &format!("The plugin {id} is left out.")));
    }
    let is_awake = |it: &&Manifest| wakes(scope, it) && !withdrawn.contains(&it.id.as_str());
    let awake = host.manifests().filter(is_awake).map(|manifest| manifest.id.clone()).collect();

    let surveyed = Arc::clone(environment);
    let finding_secrets = blocking(move || Ok(surveyed.find_secrets()));
    let (withheld, asked) = join(finding_secrets, ask_components(hooks, awake)).await;
    let (mut parts, composed) = asked?;
    for Manifest { id, prompts, .. } in host.manifests().filter(|it| parts.awake.contains(&it.id)) {
        for prompt in prompts {
            let name = format!("{id}: {}", prompt.name);
            parts.layers.push(Layer::steady(id, name, prompt.system.clone()));
        }
    }
    let (server_tools, instructions) = environment.servers.offer();
    environment.limits.check(host.tools().iter().chain(&server_tools).map(Arc::as_ref))?;
    if let shells @ [_, ..] =
        &environment.limits.other_shells(host.tools().iter().map(Arc::as_ref))[..]
    {
        scope
            .session
            .warn(format!("The model can still run commands, with {}.", shells.join(" and ")));
    }
    parts.server_tools = server_tools;
    if let Some(text) = environment.limits.instructions.clone().filter(|_| scope.depth() == 0) {
        parts.layers.push(Layer::steady("", "the caller's instructions".into(), text));
    }
    for (name, text) in instructions {
        parts.layers.push(Layer::steady(&name, format!("MCP server {name}"), text));
    }
    let withheld = withheld?;
    if scope.own_policy() != Policy::Mode(Mode::FullAccess) {
        parts.layers.extend(withheld_layer(withheld));
    }
    if let Some(delegation) = &scope.delegation {
        parts.layers.extend(delegation.role.clone());
        if delegation.only_reads {
            parts.narrowing = Some(Narrowing::of_reader());
        }
        parts.allowed = Some(delegation.tools.clone());
    }
    let offer = Offer::new(environment, &scope.session.recorder.state(), scope.model.info(), parts);
    if let [first, ..] = &offer.excess_tools[..] {
        let (most, count) = (offer.tools.len(), offer.excess_tools.len());
        scope.session.warn(format!(
            "This model takes at most {most} tools, so it goes without {count}, from {first} on. \
             Remove an MCP server that you do not need here."
        ));
    }
    scope.set_offer(offer);
    Ok(composed)
}

async fn ask_components(
    hooks: &Hooks<'_>,
    awake: BTreeSet<String>,
) -> Result<(OfferParts, Composed), Error> {
    let scope = hooks.scope;
    let all = scope.environment.host.hooks("before_run");
    let asked: Vec<_> = all.filter(|hook| awake.contains(&hook.manifest().id)).collect();
    let event = json!({});
    let outcomes =
        join_all(asked.iter().map(|hook| hooks.read::<Contribution>(hook, &event))).await;

    let (mut parts, mut kept) = (OfferParts { awake, ..OfferParts::default() }, Vec::new());
    for (hook, (outcome, effects)) in asked.into_iter().zip(outcomes) {
        let Manifest { id, capabilities, .. } = hook.manifest();
        let contribution = match outcome {
            Ok(contribution) => contribution,
            Err(_) if scope.cancel.is_cancelled() => return Err(Error::cancelled()),
            Err(error) if capabilities.narrow => return Err(unheard(id, &error.message)),
            Err(error) => {
                scope.session.warn(error.message);
                continue;
            }
        };
        if contribution.asleep {
            parts.awake.remove(id);
        }
        if let Some(why) = contribution.only_reads.filter(|_| capabilities.narrow) {
            parts.narrowing.get_or_insert(Narrowing { by: id.clone(), why });
        }
        let own = scope.environment.host.tools().iter().filter(|tool| tool.package() == id);
        let is_own = |name: &String| own.clone().any(|tool| tool.spec.name == *name);
        if let Some(forwarder) =
            contribution.forwarder.filter(|it| capabilities.defer_tools && is_own(it))
        {
            parts.deferral.get_or_insert(Deferral { tools: contribution.defers, forwarder });
        }
        let named = own
            .map(|tool| &tool.spec.name)
            .filter(|it| contribution.only_when_narrowed.contains(it));
        parts.only_when_narrowed.extend(named.cloned());
        parts.skipped.extend(contribution.skips.into_iter().map(|hook| (id.clone(), hook)));
        parts.layers.extend(contribution.layers.into_iter().map(|layer| layer.adopted_by(id)));
        kept.push((id.clone(), effects));
    }
    Ok((parts, Composed(kept)))
}

/// A removal counts from the next run, with no new start. Returns the ids of the plugins.
async fn drop_withdrawn(scope: &RunScope) -> Result<Vec<&str>, Error> {
    let mut ids = Vec::new();
    for (Manifest { id, capabilities, .. }, why) in scope.environment.host.withdrawn() {
        let news = format!("The plugin {id} is left out: {why}.");
        if capabilities.narrow {
            return Err(Error::invalid(format!("{news} It may limit runs, so start CLAT again")));
        }
        scope.session.warn(news);
        ids.push(id.as_str());
    }
    scope.environment.servers.drop_removed(&ids).await;
    Ok(ids)
}

/// A server that is late joins a later run.
async fn wait_for_servers(scope: &RunScope) -> Result<(), Error> {
    let servers = &scope.environment.servers;
    let deadline = servers.start() + Duration::from_secs(scope.preferences.mcp_wait_seconds.into());
    let settled = tokio::time::timeout_at(deadline, servers.settled());
    if scope.cancel.run_until_cancelled(settled).await.is_none() {
        return Err(Error::cancelled());
    }
    for trouble in scope.environment.troubles() {
        scope.session.warn(trouble);
    }
    for late in servers.infos().into_iter().filter(|info| info.state == ServerState::Starting) {
        let name = late.name;
        scope
            .session
            .warn(format!("The MCP server {name} is still starting, so this run is without it."));
    }
    Ok(())
}

/// Loading every workflow would double the time to the first request, so each says when it is needed.
pub(super) fn wakes(scope: &RunScope, Manifest { id, wakes_on, events, .. }: &Manifest) -> bool {
    let Some(waking) = wakes_on else { return true };
    let (environment, session) = (&scope.environment, &scope.session);
    let has_event = |tag: &String| session.recorder.state().shared.contains_key(tag.as_str());
    if waking.state && (session.has_values(id) || events.iter().any(has_event)) {
        return true;
    }
    if waking.servers && !environment.servers.is_empty() {
        return true;
    }
    let in_storage = waking.storage.iter().map(|file| environment.root.path().join(file));
    let in_project = waking.project.iter().map(|file| environment.fence.project().join(file));
    let in_home = waking.home.iter().filter_map(|file| Some(environment.fence.home()?.join(file)));
    in_storage.chain(in_project).chain(in_home).any(|path| path.symlink_metadata().is_ok())
}

/// The error for a component that guards runs, and cannot be heard.
fn unheard(id: &str, why: &str) -> Error {
    Error::invalid(format!(
        "{why} No run starts without its word; see `clat plugin list`, or `clat plugin disable {id}`"
    ))
}
