//! A profile, checked and made ready to use.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use clat_protocol::{Failure, FailureCode, ModelInfo, ModelRole, Profile, Protocol, Reasoning};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use reqwest::Url;

use crate::http::{Http, is_credential};
use crate::presets::Preset;
use crate::window::LocalServer;
use crate::{Key, Model, Reply, Request, Sink, body, complete, exchange, fault, messages};

/// OpenAI's limit, which the servers that speak its protocols tend to share.
const MAX_TOOLS: usize = 128;
const DEFAULT_MAX_IMAGES: usize = 8;
const MIN_CONTEXT_TOKENS: u64 = 256;
const MAX_TOKENS: u64 = 100_000_000;
const MASK: &str = "[hidden]";

pub struct Route {
    pub(crate) http: Http,
    /// Complete.
    pub(crate) profile: Profile,
    pub(crate) preset: &'static Preset,
    pub(crate) protocol: Protocol,
    pub(crate) local_server: Option<LocalServer>,
    /// The optional parts of a request that the server has refused.
    pub(crate) refused_parts: Mutex<BTreeSet<String>>,
    info: ModelInfo,
}

/// Where a route was set, which is where its faults are mended.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Variables,
    Profile(String),
    /// It is being typed in, so the remedy is at hand.
    Form,
}

#[derive(Debug, thiserror::Error)]
pub enum RouteError {
    #[error("there is no preset {id:?}; the presets are {known}")]
    UnknownPreset { id: String, known: String },
    #[error("{setting} is not usable: {remedy}")]
    Invalid { setting: String, remedy: String },
}

impl Route {
    /// Opens no connection yet. With no model in the profile it can only list models.
    pub fn new(profile: Profile, key: Option<Key>, source: Source) -> Result<Self, RouteError> {
        let mut profile = complete(profile)?;
        check(&profile, &source)?;
        let (preset, protocol) = (Preset::of(&profile)?, profile.protocol.unwrap_or_default());
        let model = profile.model.clone().unwrap_or_default();
        let efforts = preset.efforts_of(&model);
        profile.reasoning = profile.reasoning.or(efforts.map(|_| Reasoning::High));
        let dialect = if protocol == Protocol::Messages {
            "anthropic-compatible"
        } else {
            "openai-compatible"
        };
        let info = ModelInfo {
            provider: profile.preset.clone().unwrap_or(dialect.into()),
            profile: if let Source::Profile(name) = &source { Some(name.clone()) } else { None },
            context_tokens: profile.context_tokens,
            max_output_tokens: (profile.max_output_tokens)
                .or((protocol == Protocol::Messages).then_some(messages::DEFAULT_MAX_TOKENS)),
            images: profile.images,
            max_images: preset.max_images.unwrap_or(DEFAULT_MAX_IMAGES),
            max_tools: (protocol != Protocol::Messages).then_some(MAX_TOOLS),
            editor: preset.editor(&model),
            // A model that is listed with no levels would refuse one.
            reasoning: profile
                .reasoning
                .filter(|_| efforts.is_some() || preset.entry(&model).is_none()),
            price: profile.price.clone(),
            spend_limit: profile.spend_limit,
            model,
        };
        let http = Http::new(&profile, preset, key, source)?;
        let by_port = || Preset::local_server_at(http.base_url.port()?);
        let local_server = match protocol {
            Protocol::Ollama => Some(LocalServer::Ollama),
            _ => preset.local_server.or_else(by_port),
        };
        let refused_parts = Mutex::default();
        Ok(Self { http, profile, preset, protocol, local_server, refused_parts, info })
    }

    /// For a route that differs from the saved profile that it came from.
    pub fn altered(mut self) -> Self {
        self.info.profile = None;
        self
    }

    pub fn lacks_key(&self) -> bool {
        self.preset.needs_key && self.http.key.is_none()
    }

    /// Tells this model's replays from any other's.
    pub(crate) fn replay_origin(&self) -> String {
        let host = self.http.base_url.host_str().unwrap_or_default();
        format!("{} {host} {}", self.protocol, self.info.model)
    }

    /// The level for a request, with the vendor's word for it.
    pub(crate) fn effort(&self, request: &Request) -> Option<(Reasoning, String)> {
        let level = self.info.reasoning?;
        let level = if request.session.is_some() { level } else { Reasoning::Low };
        let words = self.preset.efforts_of(&self.info.model);
        Some((level, words.map_or(level.to_string(), |words| words[level as usize].clone())))
    }
}

impl Model for Route {
    fn saved_as(&self) -> Option<(&str, Option<&str>)> {
        let Source::Profile(name) = &self.http.source else { return None };
        match &self.http.key {
            Some(Key::Saved(secret)) => Some((name, Some(secret))),
            _ => Some((name, None)),
        }
    }

    fn renewed_key(&self) -> Option<String> {
        self.http.latest_renewed_key.lock().clone()
    }

    fn profile_for(&self, role: ModelRole) -> Option<&str> {
        self.profile.profile_for(role)
    }

    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn stream<'a>(
        &'a self,
        request: &'a Request,
        sink: Sink<'a>,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        let settled = |mut failure: Failure| {
            let code = failure.vendor_code.as_deref();
            if self.preset.spent_codes.iter().any(|spent| Some(spent.as_str()) == code) {
                failure.code = FailureCode::Quota;
            }
            if request.images.is_empty() { fault::without_images(failure) } else { failure }
        };
        exchange::attempt(self, request, sink)
            .map_err(move |failure| self.http.explain(settled(failure)))
            .boxed()
    }

    fn with_reasoning(&self, level: Reasoning) -> Option<Arc<dyn Model>> {
        let profile = Profile { reasoning: Some(level), ..self.profile.clone() };
        let mut route = Self::new(profile, self.http.key.clone(), self.http.source.clone()).ok()?;
        route.http.was_reached = Arc::clone(&self.http.was_reached);
        route.info.profile.clone_from(&self.info.profile);
        route.info.reasoning.map(|_| Arc::new(route) as _)
    }

    fn quota(&self) -> BoxFuture<'_, Result<Vec<String>, Failure>> {
        let asked = async {
            match &self.preset.quota {
                Some(quota) => quota.ask(&self.http).await,
                None => Ok(Vec::new()),
            }
        };
        asked.boxed()
    }
}

/// Shows no key, and no part of the URL that could hold one.
impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = match &self.http.key {
            Some(Key::Variable { name, .. }) => format!("with the key in {name}"),
            Some(Key::Saved(_)) => "with a saved key".into(),
            Some(Key::Renewed(source)) => format!("with a key from its {}", source.kind()),
            None => "with no key".into(),
        };
        let (model, url) = (&self.info.model, shown(&self.http.base_url));
        write!(formatter, "{model} at {url} ({}), {key}", self.protocol)
    }
}

impl Source {
    /// What the user calls a field of the profile.
    pub(crate) fn setting(&self, field: &str) -> String {
        match self {
            Self::Variables => format!("CLAT_{}", field.to_uppercase()),
            Self::Form => format!("The {}", field.replace("base_url", "address").replace('_', " ")),
            Self::Profile(name) => format!("--{} of the profile {name}", field.replace('_', "-")),
        }
    }

    pub(crate) fn invalid(&self, field: &str, remedy: impl Into<String>) -> RouteError {
        RouteError::Invalid { setting: self.setting(field), remedy: remedy.into() }
    }
}

fn check(profile: &Profile, source: &Source) -> Result<(), RouteError> {
    let require = |holds: bool, field, remedy: &str| {
        if holds { Ok(()) } else { Err(source.invalid(field, remedy)) }
    };
    let is_count =
        |tokens: Option<u64>, min| tokens.is_none_or(|n| (min..=MAX_TOKENS).contains(&n));
    let window = "give a number of tokens from 256 to 100000000";
    require(is_count(profile.context_tokens, MIN_CONTEXT_TOKENS), "context_tokens", window)?;
    let output = "give a number of tokens from 16 to 100000000";
    require(is_count(profile.max_output_tokens, 16), "max_output_tokens", output)?;
    require(
        profile.idle_seconds != Some(0),
        "idle_seconds",
        "give a whole number of seconds, from 1",
    )?;
    let is_mild = profile.temperature.is_none_or(|value| (0.0..=2.0).contains(&value));
    require(is_mild, "temperature", "give a number from 0 to 2")?;
    let is_name = |name: &String| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|each| each.is_ascii_alphanumeric() || each == '_')
    };
    require(
        profile.key_env.iter().all(is_name),
        "key_env",
        "give a variable's name, not its value",
    )?;
    match profile.body.iter().flatten().find(|(field, _)| body::MANAGED.contains(&field.as_str())) {
        Some((field, _)) => {
            Err(source.invalid("body", format!("CLAT sets {field:?} itself; leave it out")))
        }
        None => Ok(()),
    }
}

/// The scheme, host and port of a profile's own base URL.
pub fn origin(profile: &Profile) -> Option<String> {
    Some(Url::parse(profile.base_url.as_ref()?).ok()?.origin().ascii_serialization())
}

/// A profile without whatever could be a key.
pub fn masked(mut profile: Profile) -> Profile {
    profile.base_url =
        profile.base_url.map(|url| Url::parse(&url).map_or(MASK.into(), |url| shown(&url)));
    profile.headers.iter_mut().flatten().for_each(|(_, value)| *value = MASK.into());
    profile.key_command = profile.key_command.map(|_| MASK.into());
    let in_body = profile
        .body
        .iter_mut()
        .flatten()
        .filter(|(name, value)| is_credential(name) && value.is_string());
    in_body.for_each(|(_, value)| *value = MASK.into());
    profile
}

fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}
