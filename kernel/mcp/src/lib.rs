//! MCP servers, as a second source of tools.
//!
//! [`ServerBook`] is the user's `mcp.json`. [`Servers`] starts those, the ones of installed plugins
//! and the project's that are approved, and turns what they list into the host's tools.
//! Their calls then take the same pipeline as any other, and borrow the same services.

mod book;
mod call;
mod client;
mod definition;
mod elicitation;
mod entry;
mod http;
mod link;
mod listing;
mod login;
mod logins;
mod placeholders;
mod project;
mod prompts;
mod requests;
mod resources;
mod results;
mod server;
mod servers;
mod stdio;
mod tail;

pub use book::ServerBook;
pub use entry::{Entry, OAuth, entries_in};
pub use link::ServerContext;
pub use listing::names_in_rules;
pub use login::Login;
pub use project::Proposal;
pub use servers::Servers;

/// Its text names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum McpError {
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Storage(#[from] clat_storage::StorageError),
}

impl From<String> for McpError {
    fn from(message: String) -> Self {
        Self::Refused(message)
    }
}

impl From<rmcp::transport::auth::AuthError> for McpError {
    fn from(error: rmcp::transport::auth::AuthError) -> Self {
        Self::Refused(format!("the login failed: {error}"))
    }
}

impl From<McpError> for clat_protocol::Error {
    fn from(error: McpError) -> Self {
        Self::invalid(error.to_string())
    }
}
