//! The words that the kernel and its frontends share: plain types, no I/O.
//!
//! A frontend reaches a session through a [`SessionHandle`]. It reads [`RunEvent`]s, draws the
//! [`View`]s in them and answers the questions among them. It knows no tool.

mod account;
mod address;
mod caption;
mod change;
mod check;
mod command;
mod conversation;
mod diff;
mod error;
mod event;
mod extension;
mod feed;
mod form;
mod handle;
mod image;
mod message;
mod model;
mod overview;
mod permission;
mod questions;
mod rule;
mod sandbox;
mod session;
mod status;
mod stream;
mod terminal;
mod usage;
mod view;

pub use account::{Account, Finding, Standing};
pub use address::{is_loopback, is_private};
pub use caption::Caption;
pub use change::{ChangedFile, FileChange, FileKind, FileState, Version};
pub use check::{Check, Health};
pub use command::{
    Checkout, Command, CommandOutcome, CommandSpec, SessionChoice, Switch, command_line,
    split_command,
};
pub use conversation::{AssistantMessage, Item, Replay, ReplayPart, ToolCall, ToolSpec};
pub use diff::{DiffLine, diff_lines};
pub use error::{Error, ErrorKind, in_plain_words};
pub use event::{Envelope, RunEvent, RunOutcome, ToolResult, tells_of_failure};
pub use extension::{PluginInfo, ServerInfo, ServerState};
pub use feed::{Activity, EventSender, Events, Feed, Snapshot};
pub use form::{Choice, Field, FieldKind, Form};
pub use handle::{Pending, SessionHandle, WorkspaceHandle};
pub use image::{ContentBlock, Image, ImageDraft, ImageSource};
pub use message::{Delivery, MessageState, Prompt, QueuedMessage, new_id};
pub use model::{
    ModelInfo, ModelOffer, ModelRole, PresetInfo, Profile, ProfileInfo, Protocol, Reasoning,
};
pub use overview::LiveSession;
pub use permission::{Answer, ApprovalOutcome, ApprovalRequest, Decision, Effect, Mode};
pub use questions::{Questions, Response};
pub use rule::{Rule, ServerRun};
pub use sandbox::Tier;
pub use session::{
    HistoryEntry, HistoryEvent, HistoryPage, LiveState, OutlineRow, Role, SessionInfo, Setting,
    TurnOutcome,
};
pub use status::{ClientOptions, Status};
pub use stream::{Failure, FailureCode, FinishReason, ReplyOutcome, StreamEvent};
pub use terminal::{harmless_json, one_line, printable};
pub use usage::{ContextUsage, Price, Usage, grouped, rounded};
pub use view::{Action, Progress, Row, Task, View};
