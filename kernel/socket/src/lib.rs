//! The session handle between processes.
//!
//! There is no daemon. A session lives in the process that holds its journal's lock, and each such
//! process has a [`Listener`] in the storage root. Another process finds them with [`Survey`], and
//! gets a [`RemoteSession`] for as long as it keeps a connection open.

mod folder;
mod remote;
mod server;
mod survey;
mod wire;

pub use self::remote::RemoteSession;
pub use self::server::{Listener, OpenSessions};
pub use self::survey::{Survey, overview, update};
