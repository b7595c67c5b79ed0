//! What the kernel lends to a call.

use std::sync::Arc;
use std::time::Duration;

use clat_permission::{Fence, Intent, Policy};
use clat_process::ProcessScope;
use clat_protocol::{Failure, Image, Item};
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub struct Services {
    pub fence: Arc<Fence>,
    pub processes: Arc<ProcessScope>,
    pub caller: Arc<dyn Caller>,
    pub session: Arc<dyn Session>,
    pub cancel: CancellationToken,
}

pub trait Caller: Send + Sync {
    /// Puts intents through the policy, and a person if need be. An error is a
    /// message for the model.
    fn authorize<'a>(&'a self, intents: &'a [Intent]) -> BoxFuture<'a, Result<(), String>>;

    /// Resolves once the call is on the disk. Its instance starts sooner, but may not act.
    fn recorded(&self) -> BoxFuture<'_, Result<(), String>>;

    /// The policy that a command is confined by.
    fn policy(&self) -> Policy;

    /// Passes on what a running command has just printed.
    fn show_output(&self, text: String);
}

/// The open session, with its model.
pub trait Session: Send + Sync {
    /// A value that the component set earlier in the session.
    fn value(&self, component: &str, key: &str) -> Option<String>;

    /// Identifies the model's latest reply.
    fn reply_id(&self) -> u64;

    fn title(&self) -> Option<String>;

    fn set_title(&self, component: &str, title: &str);

    fn context_tokens(&self) -> u64;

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

pub struct Sample {
    pub instructions: String,
    pub conversation: Vec<Item>,
    pub max_tokens: Option<u64>,
    /// With one, there is a single attempt.
    pub timeout: Option<Duration>,
}

pub struct Sampled {
    pub text: String,
    pub is_cut: bool,
}
