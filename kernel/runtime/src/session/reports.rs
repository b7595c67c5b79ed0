//! What a session says of itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use clat_agent::{SessionState, blocking, load_rules};
use clat_journal::{PastChange, State};
use clat_permission::Rules;
use clat_process::Job;
use clat_protocol::{
    ChangedFile, Error, FileChange, FileState, LiveState, Mode, SessionInfo, Status, Tier, grouped,
    one_line, printable,
};
use clat_snapshot::shown_path;

use super::core::Core;

/// The key under which a component's `state` holds a view to keep in sight.
const STANDING_VIEW: &str = "standing-view";
/// The same for a few words in the status line.
const STATUS_ITEM: &str = "status-item";
const MAX_ITEM_CHARS: usize = 36;
const MAX_SCRIPT_CHARS: usize = 24;
const MAX_ADDRESSES: usize = 2;

pub(super) fn info(session: &SessionState) -> SessionInfo {
    let state = if session.feed.has_questions() {
        LiveState::Waiting
    } else if session.feed.activity().is_idle() {
        LiveState::Idle
    } else {
        LiveState::Running
    };
    SessionInfo { state, ..session.recorder.header.describe(&session.recorder.state().summary) }
}

/// All but the commands.
pub(super) async fn status(core: &Core) -> Result<Status, Error> {
    let (environment, session) = (core.environment(), &core.state);
    let processes = Arc::clone(&session.processes);
    let tier = blocking(move || Ok(processes.tier())).await?;
    let (mode, selected) = (session.recorder.mode(), core.shared.model.selected());
    let next_seq = session.recorder.state().summary.next_seq;
    let tools = environment.host.tools().iter().cloned().chain(environment.servers.offer().0);
    Ok(Status {
        session: info(session),
        next_seq,
        activity: session.feed.activity(),
        model: selected.model.info().clone(),
        profile: selected.model.saved_as().map(|(name, _)| name.into()),
        overrides: selected.overrides,
        mode,
        ignores_mode: !environment.client.use_mode,
        sandbox: Some(if mode == Mode::FullAccess { Tier::None } else { tier }),
        context: core.reading_scope().context_usage(),
        standing_views: held_by_all(core, STANDING_VIEW),
        items: held_by_all::<String>(core, STATUS_ITEM)
            .iter()
            .map(|it| printable(&one_line(it, MAX_ITEM_CHARS)))
            .collect(),
        jobs: session.processes.background_jobs().iter().map(|job| describe(job, core)).collect(),
        commands: Vec::new(),
        servers: environment.servers.infos(),
        servers_problem: environment.servers.problem.clone(),
        tool_effects: tools.map(|tool| (tool.spec.name.clone(), tool.effect)).collect(),
    })
}

fn describe(job: &Job, core: &Core) -> String {
    let script =
        one_line(&core.environment().fence.masks().apply(&job.command.script), MAX_SCRIPT_CHARS);
    let ports = job.ports().into_iter().take(MAX_ADDRESSES);
    let addresses: String = ports.map(|port| format!(" http://localhost:{port}")).collect();
    printable(&format!("job {}: {script}{addresses}", job.id))
}

/// What each component has under this key.
fn held_by_all<T: serde::de::DeserializeOwned>(core: &Core, key: &str) -> Vec<T> {
    let mut all = Vec::new();
    for manifest in core.environment().host.manifests() {
        let Some(json) = core.state.value(&manifest.id, key) else { continue };
        match serde_json::from_str::<Option<T>>(&json) {
            Ok(value) => all.extend(value),
            Err(_) => tracing::debug!(package = manifest.id, key, "a value cannot be shown"),
        }
    }
    all
}

/// The first and the last change of each file that has not been taken back.
pub(super) fn spans(state: &State) -> impl Iterator<Item = (&FileChange, &PastChange)> {
    let mut spans = BTreeMap::new();
    for change in state.changes.iter().filter(|it| it.file.history || !it.file.is_of_folder()) {
        if change.file.reverted {
            spans.remove(&change.file.path);
        } else {
            spans.entry(&change.file.path).or_insert((&change.file, change)).1 = change;
        }
    }
    spans.into_values()
}

pub(super) fn changed_files(state: &State) -> Vec<ChangedFile> {
    let mut files = BTreeMap::new();
    for (first, last) in spans(state) {
        let (before, after) = (first.states().0, last.file.states().1);
        let (is_new, is_deleted) = (before == FileState::Absent, after == FileState::Absent);
        if !before.matches(&after) {
            let path = shown_path(first);
            files.entry(path).or_insert(ChangedFile {
                path: path.into(),
                is_new,
                is_deleted,
                turn: last.turn,
            });
        }
    }
    files.into_values().collect()
}

/// `/rules`: all that goes ahead here without asking, beyond what the mode allows.
pub(super) fn rules(core: &Core) -> Result<String, Error> {
    let environment = core.environment();
    let saved = Rules::new(load_rules(&environment.root)?, &environment.fence).into_held();
    let mut lines: Vec<_> = saved.iter().map(|rule| format!("Always: {rule}")).collect();
    lines.extend(core.state.rules().iter().map(|rule| format!("In this session: {rule}")));
    environment.fence.load_restrictions()?;
    lines.extend(environment.fence.restrictions().all().iter().map(|it| format!("Held to {it}")));
    if lines.is_empty() {
        return Ok("No standing rule applies here.".into());
    }
    Ok(lines.join("\n") + "\n`clat rules remove` takes a saved one away.")
}

/// `/usage`. The vendor is asked for its quota only here, as CLAT makes no request unasked.
pub(super) async fn usage(core: &Core) -> Result<String, Error> {
    let model = core.shared.model.renew()?.model;
    let context = core.reading_scope().context_usage();
    let [input, window] = [context.input(), context.window].map(grouped);
    let mut lines = vec![
        format!("Session: {}", info(&core.state).usage),
        format!("Context: about {input} of {window} tokens"),
    ];
    lines.extend(model.quota().await.unwrap_or_else(|failure| vec![format!("Quota: {failure}")]));
    Ok(lines.join("\n"))
}
