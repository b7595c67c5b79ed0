//! Requests to a model server, up to the first byte of a successful body.

use std::error::Error;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use clat_protocol::{Failure, FailureCode, Profile, Protocol, is_loopback};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, Response, Url, redirect};
use serde_json::Value;

use crate::{Key, RouteError, Source, fault, sse};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// For what is not a reply, such as a list of models.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);
/// A local model can be silent for minutes before its first token.
const DEFAULT_IDLE_SECONDS: u32 = 300;
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_LOOKUP_BYTES: usize = 16 << 20;
/// Anything shorter would match ordinary words.
const MIN_SECRET_BYTES: usize = 8;
const MANAGED_HEADERS: [&str; 6] =
    ["accept", "connection", "content-length", "content-type", "host", "transfer-encoding"];

pub(crate) struct Http {
    pub(crate) base_url: Url,
    pub(crate) key: Option<Key>,
    headers: HeaderMap,
    /// Some servers quote the key that they refuse.
    secrets: Vec<String>,
    idle_seconds: u32,
    pub(crate) source: Source,
    client: OnceLock<Result<Client, Failure>>,
}

impl Http {
    pub(crate) fn new(
        profile: &Profile,
        key: Option<Key>,
        source: Source,
    ) -> Result<Self, RouteError> {
        let base_url = (profile.base_url.as_ref().and_then(|url| Url::parse(url).ok()))
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                source.invalid("base_url", "give a whole URL, such as http://127.0.0.1:8080/v1")
            })?;
        let extra = profile.headers.iter().flatten().filter(|(name, _)| is_credential(name));
        let in_query = base_url.query_pairs().filter(|(name, _)| is_credential(name));
        let secrets = (key.iter().map(|key| key.secret.clone()))
            .chain(extra.filter_map(|(_, value)| value.rsplit(' ').next().map(Into::into)))
            .chain(in_query.map(|(_, value)| value.into()))
            .chain(base_url.password().map(Into::into));
        Ok(Self {
            secrets: secrets.filter(|secret| secret.len() >= MIN_SECRET_BYTES).collect(),
            headers: headers(profile, key.as_ref(), &source)?,
            idle_seconds: profile.idle_seconds.unwrap_or(DEFAULT_IDLE_SECONDS),
            client: OnceLock::new(),
            base_url,
            key,
            source,
        })
    }

    /// People often give the whole endpoint as the base, so `path` is not added twice.
    pub(crate) fn url(&self, path: &str) -> Url {
        let (path, query) =
            path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
        let mut url = self.base_url.clone();
        let endpoints = ["/chat/completions", "/responses", "/messages"];
        let base = url.path().trim_end_matches('/');
        let base =
            endpoints.iter().find_map(|endpoint| base.strip_suffix(endpoint)).unwrap_or(base);
        url.set_path(&format!("{base}/{}", path.trim_start_matches('/')));
        if let Some(query) = query {
            let joined = self.base_url.query().map_or(query.into(), |own| format!("{own}&{query}"));
            url.set_query(Some(&joined));
        }
        url
    }

    pub(crate) async fn post(&self, url: Url, body: Vec<u8>) -> Result<Response, Failure> {
        self.send(self.client()?.post(url).body(body).header(CONTENT_TYPE, "application/json"))
            .await
    }

    pub(crate) async fn get(&self, url: Url) -> Result<Value, Failure> {
        let lookup = async {
            let body =
                start_of(&mut self.send(self.client()?.get(url)).await?, MAX_LOOKUP_BYTES).await;
            serde_json::from_str(&body).map_err(|_| sse::undecodable(&body))
        };
        let late =
            |_| Failure::new(FailureCode::Timeout, "The model server did not answer within 15 s.");
        tokio::time::timeout(LOOKUP_TIMEOUT, lookup)
            .await
            .map_err(late)?
            .map_err(|failure| self.explain(failure))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let request = request.header(ACCEPT, "text/event-stream, application/json");
        let sent = request.headers(self.headers.clone()).send().await;
        let mut response = sent.map_err(|error| self.transport_failure(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let body = self.without_secrets(start_of(&mut response, MAX_ERROR_BYTES).await);
        let failure = fault::from_response(response.status().as_u16(), &body);
        Err(Failure { provider_retry_after_ms: retry_after_ms(response.headers()), ..failure })
    }

    pub(crate) fn transport_failure(&self, error: &reqwest::Error) -> Failure {
        // The origin leaves out any password or key that the URL may hold.
        let server = self.base_url.origin().ascii_serialization();
        let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
        let cause = causes.skip(1).last().map_or("unknown cause".into(), ToString::to_string);
        let (code, message) = if cause.contains("certificate") {
            let remedy = "If it comes from your company's own CA, add that to the system's store, \
                or set SSL_CERT_FILE to a PEM file that holds it";
            (
                FailureCode::Certificate,
                format!("The certificate of {server} is not trusted ({cause}). {remedy}."),
            )
        } else if error.is_connect() {
            let setting = self.source.setting("base_url");
            let proxy = if self.is_local() { "" } else { ", any proxy" };
            let remedy = format!("Check that it runs{proxy}, and {setting}");
            (
                FailureCode::Transport,
                format!("Cannot reach the model server at {server}: {cause}. {remedy}."),
            )
        } else if error.is_timeout() {
            let (seconds, setting) = (self.idle_seconds, self.source.setting("idle_seconds"));
            (
                FailureCode::Timeout,
                format!("The model server was silent for {seconds} s. {setting} sets this limit."),
            )
        } else {
            (FailureCode::Transport, format!("The connection to {server} broke: {cause}."))
        };
        Failure::new(code, message)
    }

    /// Adds the remedy, which depends on where the route was set.
    pub(crate) fn explain(&self, failure: Failure) -> Failure {
        let remedy = match (failure.code, failure.status, &self.key) {
            (FailureCode::Auth, _, Some(Key { variable: Some(variable), .. })) => {
                format!(" Check {variable}.")
            }
            (FailureCode::Auth, ..) => match &self.source {
                Source::Variables => " Check CLAT_API_KEY.".into(),
                Source::Profile(name) => {
                    format!(" Enter the key in /model, or with `clat model set {name} --key`.")
                }
                Source::Form => String::new(),
            },
            (FailureCode::Decode, ..) | (_, Some(300..400 | 404 | 405), _) => match &self.source {
                Source::Variables => " Check CLAT_BASE_URL, CLAT_PROTOCOL and CLAT_MODEL.".into(),
                Source::Form => " Check the address; most end in /v1.".into(),
                Source::Profile(name) => {
                    format!(" Check the address, protocol and model of the profile {name}.")
                }
            },
            _ => String::new(),
        };
        Failure { message: self.without_secrets(failure.message) + &remedy, ..failure }
    }

    fn without_secrets(&self, text: String) -> String {
        self.secrets.iter().fold(text, |text, secret| text.replace(secret, "[key]"))
    }

    fn is_local(&self) -> bool {
        // A local server often prints the address that it listens on.
        let host = self.base_url.host_str();
        is_loopback(host) || matches!(host, Some("0.0.0.0" | "[::]"))
    }

    fn client(&self) -> Result<&Client, Failure> {
        self.client.get_or_init(|| self.new_client()).as_ref().map_err(Clone::clone)
    }

    fn new_client(&self) -> Result<Client, Failure> {
        let mut builder = Client::builder()
            .user_agent(concat!("clat/", env!("CARGO_PKG_VERSION")))
            // A redirect would send the conversation somewhere the user did not name.
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(Duration::from_secs(self.idle_seconds.into()));
        if self.is_local() {
            // To a proxy, this address would be its own machine.
            builder = builder.no_proxy();
        }
        if self.is_local() && self.base_url.scheme() == "http" {
            // Loading the system's roots takes longer than all the rest of start-up.
            builder = builder.tls_certs_only([]);
        }
        builder.build().map_err(|error| {
            let cause = error.source().map_or(error.to_string(), ToString::to_string);
            let message = format!("Cannot set up HTTPS: {cause}. Check SSL_CERT_FILE, or install the system's certificates.");
            Failure::new(FailureCode::Certificate, message)
        })
    }
}

pub(crate) fn is_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    ["auth", "key", "token", "secret", "cookie"].iter().any(|word| name.contains(word))
}

fn headers(profile: &Profile, key: Option<&Key>, source: &Source) -> Result<HeaderMap, RouteError> {
    let is_messages = profile.protocol == Some(Protocol::Messages);
    let named = |field, name: &str| {
        let remedy = || format!("{name:?} is no header's name, or one that CLAT sets itself");
        (HeaderName::try_from(name).ok().filter(|name| !MANAGED_HEADERS.contains(&name.as_str())))
            .ok_or_else(|| source.invalid(field, remedy()))
    };
    let auth = profile.auth_header.as_deref();
    let auth = named(
        "auth_header",
        auth.unwrap_or(if is_messages { "x-api-key" } else { "authorization" }),
    )?;

    let mut headers = HeaderMap::new();
    if is_messages {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    for (name, value) in profile.headers.iter().flatten() {
        let name = named("header", name)?;
        if name == auth {
            return Err(
                source.invalid("header", format!("{name} carries the key; give that with --key"))
            );
        }
        let unfit =
            |_| source.invalid("header", format!("the value of {name} has a control character"));
        headers.insert(&name, HeaderValue::from_str(value).map_err(unfit)?);
    }
    if let Some(Key { secret, variable }) = key {
        let prefix = profile.auth_prefix.as_deref().unwrap_or(if auth == "authorization" {
            "Bearer "
        } else {
            ""
        });
        let value =
            HeaderValue::from_str(&format!("{prefix}{secret}")).ok().filter(|_| secret.is_ascii());
        let mut value = value.ok_or_else(|| RouteError::Invalid {
            setting: variable.clone().unwrap_or("the key".into()),
            remedy: "it has characters that no key has; copy it again".into(),
        })?;
        value.set_sensitive(true);
        headers.insert(auth, value);
    }
    Ok(headers)
}

async fn start_of(response: &mut Response, max_bytes: usize) -> String {
    let mut body = Vec::new();
    while body.len() < max_bytes
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    String::from_utf8_lossy(&body).into_owned()
}

fn retry_after_ms(headers: &HeaderMap) -> Option<u64> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let wait = match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok()?,
    };
    wait.as_millis().try_into().ok()
}
