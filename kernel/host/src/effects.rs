//! What the host saw a call ask for and do, whatever the guest reports.

use std::collections::{BTreeMap, BTreeSet};

use clat_permission::{Change, Grant, Intent};
use clat_protocol::{FileChange, Image, View};
use serde_json::Value;

use crate::{AutoRunBudget, LandedCommit, OpenSpan};

const LOG_LINES: usize = 20;
const LOG_LINE_BYTES: usize = 500;

#[derive(Default)]
pub struct CallEffects {
    /// Those of the tools that it called too.
    pub committed: Vec<Change>,
    /// Its own commits and restores, and what its commands did, as the journal keeps them.
    pub changes: Vec<FileChange>,
    /// The records of those commits, to be held until the journal has them.
    pub landed: Vec<LandedCommit>,
    /// What it typed into terminals, which echo it.
    pub typed: Vec<String>,
    /// It has started something that may change files by itself.
    pub span: Option<OpenSpan>,
    /// What people are shown of the changes that were no commits.
    pub diffs: Vec<View>,
    /// The project's files that it read or changed.
    pub files: BTreeSet<String>,
    pub values: BTreeMap<String, String>,
    /// Values that are not journaled.
    pub held: BTreeMap<String, String>,
    /// By type.
    pub events: Vec<(String, Value)>,
    pub run_request: Option<RunRequest>,
    /// It counts against the run's lease.
    pub had_a_setback: bool,
    pub images: Vec<Image>,
    /// What each child run was given, and what it used.
    pub children: Vec<Value>,
    /// So its result is not for the journal.
    pub read_a_secret: bool,
    /// The scripts of the jobs that it started.
    pub scripts: Vec<String>,
    /// It only waited: on a job from an earlier call, which still runs, or on one that slept.
    pub polled: bool,
    pub started_a_job: bool,
    /// It read what a command has printed, from where the session saves that.
    pub read_saved_output: bool,
    /// The last lines of its diagnostics.
    pub log: Vec<String>,
    pub(crate) samples: usize,
    pub(crate) proposals: usize,
    pub(crate) proposed: Vec<Intent>,
    pub(crate) grant: Grant,
}

impl CallEffects {
    pub(crate) fn add_to_log(&mut self, text: &str) {
        for line in text.lines() {
            self.log.push(line[..line.floor_char_boundary(LOG_LINE_BYTES)].into());
            self.log.drain(..self.log.len().saturating_sub(LOG_LINES));
        }
    }
}

/// What the kernel is to do once the call has succeeded.
pub enum RunRequest {
    Start {
        prompt: String,
        lease: Option<AutoRunBudget>,
    },
    /// With `values`, the copy gets those and the call's changes.
    Rewind {
        turn: u32,
        values: Option<BTreeMap<String, String>>,
    },
    /// The same command with these arguments, in a new session of the main checkout.
    ContinueInMain {
        arguments: String,
    },
    End,
}
