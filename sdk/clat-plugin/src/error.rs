//! Errors are the ABI's own variant, so `?` carries a host's refusal to the model.

pub use crate::bindings::clat::plugin::types::Error;

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The text that the model reads.
    pub fn message(&self) -> &str {
        let (Self::Invalid(message)
        | Self::NotFound(message)
        | Self::Denied(message)
        | Self::Stale(message)
        | Self::TooLarge(message)
        | Self::Cancelled(message)
        | Self::Failed(message)) = self;
        message
    }
}
