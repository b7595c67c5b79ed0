//! Act at moments in a session: `export!(after_turn: my_function)`.

use serde::Deserialize;

use crate::bindings::hooks_export::exports::clat::plugin::hooks as export;
use crate::tool::Plugin;
use crate::{Error, Result};

pub(crate) const AFTER_TURN: &str = "after_turn";

/// A turn that has completed.
#[derive(Deserialize)]
#[non_exhaustive]
pub struct Turn {
    /// From 1.
    pub turn: u32,
    pub prompt: String,
    pub answer: String,
}

impl<P: Plugin> export::Guest for P {
    fn on(hook: String, event: String) -> Result<String> {
        if let (AFTER_TURN, Some(after_turn)) = (hook.as_str(), P::AFTER_TURN) {
            after_turn(
                serde_json::from_str(&event).map_err(|error| Error::Invalid(error.to_string()))?,
            )?;
        }
        Ok("null".into())
    }
}
