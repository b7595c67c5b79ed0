//! Which model to use, and where it is.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderValue;

use crate::Model;
use crate::chat::Chat;

/// The variables that may hold a key. No child process gets them.
pub const KEY_VARIABLES: &[&str] = &["CLAT_API_KEY"];
/// A local model can be silent for minutes before its first token.
const DEFAULT_IDLE: Duration = Duration::from_secs(300);

pub struct Route {
    pub(crate) base_url: Url,
    pub(crate) model: String,
    pub(crate) key: Option<String>,
    /// How long the server may stay silent. There is no limit on a reply's length.
    pub(crate) idle: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum RouteError {
    #[error(
        "no model is configured: {0} is not set. Point CLAT at an OpenAI-compatible server:\n\n  \
         export CLAT_BASE_URL=http://127.0.0.1:8080/v1\n  \
         export CLAT_MODEL=<model id>\n  \
         export CLAT_API_KEY=<key>    # if the server wants one\n\n\
         Or run `clat demo`, which needs no model."
    )]
    Missing(&'static str),
    #[error("{name} is not usable: {remedy}")]
    Invalid { name: &'static str, remedy: &'static str },
}

impl Route {
    /// Reads the `CLAT_*` variables through `variable`.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self, RouteError> {
        let get = |name| variable(name).map(|v| v.trim().to_owned()).filter(|v| !v.is_empty());
        let require = |name| get(name).ok_or(RouteError::Missing(name));
        let invalid = |name, remedy| RouteError::Invalid { name, remedy };

        let base_url = (Url::parse(&require("CLAT_BASE_URL")?).ok())
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(invalid(
                "CLAT_BASE_URL",
                "give a whole URL, such as http://127.0.0.1:8080/v1",
            ))?;
        let model = require("CLAT_MODEL")?;
        if get("CLAT_PROTOCOL").is_some_and(|protocol| protocol != "chat") {
            return Err(invalid("CLAT_PROTOCOL", "this version speaks only `chat`"));
        }
        let key = get("CLAT_API_KEY");
        if key.as_ref().is_some_and(|key| !key.is_ascii() || HeaderValue::from_str(key).is_err()) {
            return Err(invalid(
                "CLAT_API_KEY",
                "it has characters that no key has; copy it again",
            ));
        }
        let idle = get("CLAT_IDLE_SECONDS").map_or(Ok(DEFAULT_IDLE), |seconds| {
            (seconds.parse::<u32>().ok().filter(|&seconds| seconds > 0))
                .map(|seconds| Duration::from_secs(seconds.into()))
                .ok_or(invalid("CLAT_IDLE_SECONDS", "give a whole number of seconds, from 1"))
        })?;
        Ok(Self { base_url, model, key, idle })
    }

    /// Opens no connection yet.
    pub fn into_model(self) -> Arc<dyn Model> {
        Arc::new(Chat::new(self))
    }
}

/// Shows no key, and no part of the URL that could hold one.
impl std::fmt::Display for Route {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (origin, path) = (self.base_url.origin().ascii_serialization(), self.base_url.path());
        let key = if self.key.is_some() { "with a key" } else { "with no key" };
        write!(formatter, "{} at {origin}{path}, {key}", self.model)
    }
}
