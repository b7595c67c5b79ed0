//! What a call may do.
//!
//! A component's requests become typed [`Intent`]s over paths that the [`Fence`]
//! has resolved. [`judge`] decides whether they need a person, and the approved
//! ones are that call's [`Grant`]. Nothing here trusts what a component says
//! about itself.

mod fence;
mod grant;
mod intent;
mod policy;
mod preview;
mod protected;
mod secrets;

pub use fence::{Fence, FenceError, Place};
pub use grant::{Grant, GrantError};
pub use intent::{Change, Command, Intent, SandboxChoice, strongest_effect};
pub use policy::{Policy, Verdict, judge};
pub use secrets::{SecretListError, Secrets};
