//! The words that the kernel and its frontends share: plain types, no I/O.
//!
//! A frontend reads [`RunEvent`]s, draws the [`View`]s in them and replies to
//! an [`ApprovalRequest`] with an [`Answer`]. It knows no tool. An interactive
//! one does all of that through the [`Port`].
//!
//! These types follow the JSON that they stand for, so a later release may add a field to any
//! struct or variant. Match them with `..`, and make them with a constructor or `..Default::default()`.
//! Only an enum that is marked non-exhaustive gains variants, and a new method of the port has a default.

mod address;
mod check;
mod command;
mod conversation;
mod event;
mod extension;
mod form;
mod image;
mod model;
mod permission;
mod port;
mod rule;
mod sandbox;
mod session;
mod stream;
mod terminal;
mod usage;
mod view;

#[doc(hidden)]
pub use address::is_loopback;
pub use check::{Check, Health};
pub use command::{CommandOutcome, CommandSpec};
pub use conversation::ToolCall;
#[doc(hidden)]
pub use conversation::{AssistantMessage, Item, Replay, ReplayPart, ToolSpec};
pub use event::{Envelope, RunEvent, RunOutcome, ToolResult};
pub use extension::{PluginInfo, ServerInfo, ServerState};
pub use form::{Choice, Field, FieldKind, Form};
pub use image::{ContentBlock, Image, ImageDraft, Prompt};
pub use model::{ModelInfo, ModelOffer, PresetInfo, Profile, ProfileInfo, Protocol, Reasoning};
pub use permission::{Answer, ApprovalOutcome, ApprovalRequest, Decision, Effect, Mode};
pub use port::{ImageSource, Port, PortError, Status};
pub use rule::Rule;
pub use sandbox::Tier;
pub use session::{
    ChangedFile, FileChange, HistoryEntry, HistoryEvent, HistoryPage, OutlineRow, Role,
    SessionInfo, Setting, TurnOutcome,
};
pub use stream::{Failure, FailureCode, FinishReason, ReplyOutcome, StreamEvent};
#[doc(hidden)]
pub use terminal::{harmless_json, one_line, printable};
#[doc(hidden)]
pub use usage::grouped;
pub use usage::{ContextUsage, Price, Usage};
pub use view::{Action, Progress, Row, Task, View};
