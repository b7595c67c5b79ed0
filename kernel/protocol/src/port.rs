//! All that an interactive frontend asks of whatever is behind it.

use std::path::PathBuf;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    Answer, CommandOutcome, CommandSpec, HistoryPage, ImageDraft, Mode, ModelInfo, Prompt,
    RunEvent, SessionInfo, Tier, View,
};

/// Any call may put a [`Form`](crate::Form) to the user and wait for it, so a frontend
/// keeps reading events while its calls are under way.
#[async_trait]
pub trait Port: Send + Sync {
    /// None once the port has closed. Dropping the future loses no event.
    async fn next_event(&self) -> Option<RunEvent>;

    /// Comes before every other call but [`Port::reply`]. False if the user would rather not.
    async fn open(&self) -> Result<bool, PortError>;

    async fn status(&self) -> Result<Status, PortError>;

    /// The last `messages` messages before a seq, in whole turns.
    async fn history(
        &self,
        before_seq: Option<u64>,
        messages: usize,
    ) -> Result<HistoryPage, PortError>;

    /// Starts a run, or steers the one that is under way.
    async fn send(&self, prompt: Prompt) -> Result<(), PortError>;

    /// The text of the newest steering that the model has not been given, which it now never will.
    async fn take_back(&self) -> Result<Option<String>, PortError>;

    /// Stops the run, and any command of the user's.
    async fn cancel(&self) -> Result<(), PortError>;

    async fn answer(&self, approval_id: &str, answer: Answer) -> Result<(), PortError>;

    /// One value for each field, or None to decline.
    async fn reply(&self, form_id: &str, values: Option<Vec<String>>) -> Result<(), PortError>;

    async fn run_command(&self, line: &str) -> Result<CommandOutcome, PortError>;

    /// Runs the user's own shell command, which events report as they do a tool's call.
    async fn run_shell(&self, script: &str, tell_model: bool) -> Result<(), PortError>;

    async fn stage_image(&self, source: ImageSource) -> Result<ImageDraft, PortError>;

    async fn discard_image(&self, draft_id: &str) -> Result<(), PortError>;

    /// The project's files and folders, for completion. A folder ends in a slash.
    async fn paths(&self) -> Result<Vec<String>, PortError>;

    /// What the user has typed in this project, oldest first.
    async fn past_inputs(&self) -> Result<Vec<String>, PortError>;

    async fn remember_input(&self, text: &str) -> Result<(), PortError>;

    async fn close(&self) -> Result<(), PortError>;
}

/// In words for the user, with the way forward.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PortError(pub String);

/// How things stand. It is worth asking again after any event that is not a delta.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub session: SessionInfo,
    pub model: ModelInfo,
    pub mode: Mode,
    /// What confines commands in this mode, if that is known.
    pub sandbox: Option<Tier>,
    /// The next request's estimated tokens.
    pub context_tokens: u64,
    pub window_tokens: u64,
    /// What components want kept in sight, such as a checklist.
    pub standing_views: Vec<View>,
    pub commands: Vec<CommandSpec>,
}

pub enum ImageSource {
    File(PathBuf),
    /// From a clipboard or an upload.
    Bytes {
        name: String,
        bytes: Vec<u8>,
    },
}
