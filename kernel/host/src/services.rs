//! What a call can reach of the kernel.

use std::sync::Arc;
use std::time::Duration;

use clat_permission::{Fence, Intent, Policy};
use clat_process::{Gatekeeper, KeptOutputs, ProcessScope};
use clat_protocol::{
    Failure, FileChange, Form, HistoryEntry, Image, Item, ModelRole, Rule, SessionInfo, View,
};
use clat_snapshot::SessionSnapshots;
use clat_storage::StorageRoot;
use clat_worktree::Worktrees;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{CallEffects, CallError, Parent, Tool};

#[derive(Clone)]
pub struct CallServices {
    pub fence: Arc<Fence>,
    /// No path outside the project can be read.
    pub stays_in_project: bool,
    pub root: StorageRoot,
    pub processes: Arc<ProcessScope>,
    pub caller: Arc<dyn Caller>,
    pub session: Arc<dyn SessionServices>,
    pub cancel: CancellationToken,
}

pub trait Caller: Parent + Send + Sync {
    /// Puts intents through the policy, and a person if need be. An error is a
    /// message for the model.
    fn authorize<'a>(&'a self, intents: &'a [Intent]) -> BoxFuture<'a, Result<(), String>>;

    /// Resolves once the call is on the disk. Its instance starts sooner, but may not act.
    fn recorded(&self) -> BoxFuture<'_, Result<(), String>>;

    /// Has what happens to the project's files from now on count as this call's work. It blocks.
    /// If that cannot be done and `is_required`, the error is a message for the model.
    fn open_span(&self, is_required: bool) -> Result<Option<OpenSpan>, String>;

    fn is_model(&self) -> bool;

    /// The policy that a command is confined by.
    fn policy(&self) -> Policy;

    /// The standing rules of all projects, and the session's own.
    fn rules(&self) -> Vec<Rule>;

    /// What decides on the connections of a job that this call starts. None if it may make none.
    fn gatekeeper(&self, script: &str) -> Option<Arc<dyn Gatekeeper>>;

    /// Names this call's result for [`SessionServices::is_shown_whole`].
    fn result_id(&self) -> String;

    /// Passes on what a running command has just printed.
    fn show_output(&self, text: String);

    /// The same for a component's own words, which are no part of the result.
    fn show_progress(&self, text: String);

    /// A tool that is on offer.
    fn tool(&self, name: &str) -> Result<Arc<Tool>, CallError>;

    /// Takes a call of its own through the pipeline. The effects says what came of it.
    fn call_tool<'a>(
        &'a self,
        tool: &'a Tool,
        arguments: Value,
    ) -> BoxFuture<'a, (Result<Given, CallError>, CallEffects)>;

    /// Between runs, journals the user's command as a turn, so that what it changes is undone alone.
    fn open_own_turn(&self) -> BoxFuture<'_, Result<(), String>>;

    fn next_request(&self) -> BoxFuture<'_, Result<RequestSize, String>>;
}

/// The session's files are watched for as long as one of these is held.
#[derive(Clone, Default)]
pub struct OpenSpan(Arc<()>);

impl OpenSpan {
    pub fn has_other_holders(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// The open session, with its model.
pub trait SessionServices: History + Person + Runs + Send + Sync {
    /// A value that the component set earlier in the session.
    fn value(&self, component: &str, key: &str) -> Option<String>;

    /// Identifies the model's latest reply.
    fn reply_id(&self) -> u64;

    fn id(&self) -> String;

    /// Whether the model had all of a result when it wrote that reply.
    fn is_shown_whole(&self, result_id: &str) -> bool;

    /// What a package may know of the session.
    fn context(&self) -> Value;

    /// The policy that the model's commands are confined by.
    fn policy(&self) -> Policy;

    /// Keeps a text before the model for the rest of the run. An error says why there is no room.
    fn add_layer(&self, component: &str, name: String, text: String) -> Result<(), String>;

    /// The project's, and the name of the one that the session works in.
    fn worktrees(&self) -> (&Worktrees, Option<&str>);

    /// Those of the MCP servers that this session may use.
    fn server_tools(&self) -> Vec<Arc<Tool>>;

    fn title(&self) -> Option<String>;

    fn set_title(&self, component: &str, title: &str);

    fn context_tokens(&self, role: Option<ModelRole>) -> u64;

    fn count_tokens(&self, text: &str) -> u64;

    fn sample<'a>(
        &'a self,
        component: &'a str,
        sample: Sample,
    ) -> BoxFuture<'a, Result<Sampled, Failure>>;

    /// Stores an image. It blocks, and an error is a message for the model.
    fn admit_image(&self, name: &str, bytes: &[u8]) -> Result<Image, String>;

    fn image(&self, id: &str) -> Option<Image>;
}

/// An error here is a message for the component.
pub trait History {
    /// The first prompt of each turn, with the turn's number.
    fn prompts(&self) -> Vec<(u32, String)>;

    /// The project's sessions, the latest first. It blocks.
    fn sessions(&self) -> Result<Vec<SessionInfo>, String>;

    /// What the journal of one of those has. It blocks.
    fn saved_transcript(&self, session: &str) -> Result<Vec<HistoryEntry>, String>;

    /// The whole outputs of commands, and whether they may be saved.
    fn kept_outputs(&self) -> (&KeptOutputs, bool);

    /// Every change to a file, with its turn and whether `component` made it.
    fn changes(&self, component: &str) -> Vec<(u32, bool, FileChange)>;

    /// The permission bits of the file that last had this revision here, as it was removed.
    fn former_mode(&self, path: &str, revision: &str) -> Option<u32>;

    fn snapshots(&self) -> &SessionSnapshots;

    /// Readies the history for a commit that replaces or writes these `versions`. It blocks.
    fn before_commit(&self, versions: &[&[u8]]) -> Result<(), String>;

    /// Keeps other merges out for as long as the result is held.
    fn take_turn_to_merge(&self) -> BoxFuture<'_, tokio::sync::MutexGuard<'_, ()>>;

    /// Journals changes now, and not with their call's result.
    fn commit_changes(
        &self,
        component: &str,
        changes: Vec<FileChange>,
    ) -> BoxFuture<'_, Result<(), String>>;

    fn latest_event(&self, tag: &str) -> Option<Value>;

    fn check_event(&self, tag: &str, data: &Value, in_call: bool) -> Result<(), String>;
}

pub trait Person {
    /// Whether somebody is there to answer an approval.
    fn can_approve(&self) -> bool;

    /// Resolves once they have sent a message that the model has yet to get.
    fn has_spoken(&self) -> BoxFuture<'_, ()>;

    /// None if they decline.
    fn ask(&self, form: Form) -> BoxFuture<'_, Result<Option<Vec<String>>, String>>;

    fn show(&self, view: View);

    fn warn(&self, message: String);
}

pub trait Runs {
    fn is_running(&self) -> bool;

    fn is_narrowed(&self) -> bool;

    fn auto_run_owner(&self) -> Option<&str>;

    fn auto_run_ceilings(&self) -> AutoRunBudget;
}

/// How far a run may go on by itself past a turn. The WIT calls it a lease.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
pub struct AutoRunBudget {
    pub rounds: u32,
    pub tokens: u64,
    pub seconds: u64,
    pub setbacks: u32,
}

impl AutoRunBudget {
    pub(crate) fn within(self, most: Self) -> Self {
        Self {
            rounds: self.rounds.min(most.rounds),
            tokens: self.tokens.min(most.tokens),
            seconds: self.seconds.min(most.seconds),
            setbacks: self.setbacks.min(most.setbacks),
        }
    }
}

pub struct RequestSize {
    /// Each with its name, its tokens and perhaps more about it.
    pub parts: Vec<(String, u64, String)>,
    pub reserve: u64,
    pub window: u64,
}

pub struct Sample {
    pub instructions: String,
    pub conversation: Vec<Item>,
    pub max_tokens: Option<u64>,
    /// With one, there is a single attempt.
    pub timeout: Option<Duration>,
    /// The user may have named another model for it.
    pub role: Option<ModelRole>,
}

pub struct Sampled {
    pub model: String,
    pub text: String,
    pub is_cut: bool,
}

/// What a tool gives its caller: its text, and its facts.
type Given = (String, Value);
