//! The user's settings for this package, which CLAT has checked against its `configSchema`.

use serde::de::DeserializeOwned;

use crate::bindings::clat::plugin::config::get;
use crate::{Error, Result};

pub fn load<T: DeserializeOwned>() -> Result<T> {
    serde_json::from_str(&get()).map_err(|error| {
        Error::Failed(format!("This plugin's settings do not fit it: {error}. Tell the user."))
    })
}
