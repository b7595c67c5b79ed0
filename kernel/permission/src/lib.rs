//! What a call may do.
//!
//! A component's requests become typed [`Intent`]s over paths that the [`Fence`]
//! has resolved. [`judge`] decides whether they need a person, and the approved
//! ones are that call's [`Grant`]. Nothing here trusts what a component says
//! about itself.

mod confinement;
mod connection;
mod deletions;
mod discard;
mod disk;
mod execution;
mod fence;
mod further;
mod git;
mod grant;
mod guarding;
mod hiding;
mod home;
mod intent;
mod invocations;
mod look_alikes;
mod main_checkout;
mod masking;
mod memo;
mod narrowing;
mod policy;
mod preview;
mod program;
mod protected;
mod restrictions;
mod rules;
mod secrets;
mod setup_folders;
mod shell;
mod survey;
#[cfg(test)]
mod tests;

pub use confinement::{Access, Confinement, Guards, StandIn};
pub use connection::Connection;
pub use deletions::{Deletion, deletions};
pub use disk::read_small;
pub use execution::Execution;
pub use fence::{Fence, FenceError, Place};
pub use git::{CheckoutSettings, Repository, is_everyday_change};
pub use grant::{Grant, GrantError};
pub use intent::{
    Change, Command, Input, Intent, Mounting, Outside, Request, Restore, Risk, SandboxChoice,
    Stdio, strongest_effect,
};
pub use main_checkout::{BRANCH_FOLDER, MainCheckout};
pub use masking::SecretFiles;
pub use narrowing::only_reads;
pub use policy::{Policy, Question, Verdict, judge};
pub use preview::diff_view;
pub use program::Allowance;
pub use restrictions::{ClaudeSettings, Restriction, Restrictions, Strictness, WrittenRestriction};
pub use rules::{Rules, check_rule};
pub use secrets::credentials::{may_be_credential, without_credentials};
pub use secrets::{MASK_START, MaskedStream, Masks, SecretListError, Secrets};
