//! What a run's calls have used up or asked for so far.

use std::collections::{BTreeSet, VecDeque};

use clat_host::{CallEffects, RunRequest};
use clat_permission::Intent;
use parking_lot::Mutex;
use serde_json::{Value, json};

const MAX_SAMPLES: u32 = 64;
const MAX_SAMPLE_TOKENS: u64 = 1_000_000;
/// Hooks are told of this many of the latest actions, and of as many paths for each.
const MAX_ACTIONS: usize = 256;

#[derive(Default)]
pub(crate) struct RunCounters(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    /// A tool has asked for the run to end.
    is_to_end: bool,
    setbacks: u32,
    /// Those of its children too.
    children: u64,
    /// A command has been journaled as a turn.
    has_own_turn: bool,
    visited: BTreeSet<String>,
    /// Those among them that no hook has heard of yet.
    new_visits: Visits,
    /// The turn's calls that ran a command or changed a file, as hooks are told of them.
    actions: VecDeque<Value>,
    samples: u32,
    sample_tokens: u64,
    /// The packages that were not granted their folders.
    unmounted: BTreeSet<String>,
}

/// The project's files that calls have read or changed, and their folders.
#[derive(Default)]
pub(crate) struct Visits {
    pub(crate) folders: Vec<String>,
    pub(crate) files: Vec<String>,
}

impl RunCounters {
    /// Counts intents against what a whole run may have. An error is for the model.
    pub(crate) fn admit(&self, intents: &[Intent]) -> Result<(), String> {
        let mut counts = self.0.lock();
        for intent in intents {
            match intent {
                Intent::Mount(mounting) if counts.unmounted.contains(&mounting.package) => {
                    let package = &mounting.package;
                    return Err(format!("{package} was refused its folders earlier in this run."));
                }
                Intent::Sample { tokens, .. } => {
                    counts.samples += 1;
                    counts.sample_tokens += tokens;
                    if counts.samples > MAX_SAMPLES || counts.sample_tokens > MAX_SAMPLE_TOKENS {
                        return Err(format!(
                            "A run's tools may ask the model {MAX_SAMPLES} times, for a million tokens."
                        ));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) fn count_refusal(&self, intents: &[Intent]) {
        for intent in intents {
            if let Intent::Mount(mounting) = intent {
                self.0.lock().unmounted.insert(mounting.package.clone());
            }
        }
    }

    pub(crate) fn count_hook(&self, effects: &CallEffects) {
        self.0.lock().is_to_end |= matches!(effects.run_request, Some(RunRequest::End));
    }

    pub(crate) fn count_call(&self, effects: &CallEffects, has_succeeded: bool) {
        let mut counts = self.0.lock();
        counts.is_to_end |= has_succeeded && matches!(effects.run_request, Some(RunRequest::End));
        counts.setbacks += u32::from(effects.had_a_setback);
        if !effects.scripts.is_empty() || !effects.changes.is_empty() {
            let changed =
                Vec::from_iter(effects.changes.iter().take(MAX_ACTIONS).map(|it| &it.path));
            if counts.actions.len() == MAX_ACTIONS {
                counts.actions.pop_front();
            }
            counts.actions.push_back(json!({ "commands": effects.scripts, "changed": changed }));
        }
        for file in &effects.files {
            if counts.visited.insert(file.clone()) {
                counts.new_visits.files.push(file.clone());
            }
            if let Some((folder, _)) = file.rsplit_once('/')
                && counts.visited.insert(folder.into())
            {
                counts.new_visits.folders.push(folder.into());
            }
        }
    }

    pub(crate) fn actions(&self) -> Vec<Value> {
        self.0.lock().actions.iter().cloned().collect()
    }

    pub(crate) fn begin_turn(&self) {
        self.0.lock().actions.clear();
    }

    pub(crate) fn children(&self) -> u64 {
        self.0.lock().children
    }

    /// Returns its number, or None if there have been `most` already.
    pub(crate) fn count_child(&self, most: u64) -> Option<u64> {
        let mut counts = self.0.lock();
        if counts.children >= most {
            return None;
        }
        counts.children += 1;
        Some(counts.children)
    }

    /// True only the first time.
    pub(crate) fn claim_own_turn(&self) -> bool {
        !std::mem::replace(&mut self.0.lock().has_own_turn, true)
    }

    pub(crate) fn setbacks(&self) -> u32 {
        self.0.lock().setbacks
    }

    /// Whether a tool has asked for the run to end, since the last call.
    pub(crate) fn take_end_request(&self) -> bool {
        std::mem::take(&mut self.0.lock().is_to_end)
    }

    /// What calls have come to for the first time, since the last call.
    pub(crate) fn take_new_visits(&self) -> Visits {
        std::mem::take(&mut self.0.lock().new_visits)
    }
}
