//! One POST to a model server, up to the first byte of a successful body.

use std::error::Error;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use clat_protocol::{Failure, FailureCode};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Client, Response, Url, redirect};

use crate::{Route, fault};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

pub(crate) struct Http {
    pub(crate) route: Route,
    client: OnceLock<Result<Client, Failure>>,
}

impl Http {
    pub(crate) fn new(route: Route) -> Self {
        Self { route, client: OnceLock::new() }
    }

    pub(crate) async fn post(&self, path: &str, body: Vec<u8>) -> Result<Response, Failure> {
        if body.len() > MAX_REQUEST_BYTES {
            let message = "The conversation is over the limit of 32 MiB. Start a new session.";
            return Err(Failure::new(FailureCode::InvalidRequest, message));
        }
        let client = self.client.get_or_init(|| self.client()).as_ref().map_err(Clone::clone)?;
        let mut request = (client.post(self.url(path)).body(body))
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "text/event-stream, application/json");
        if let Some(key) = &self.route.key {
            request = request.bearer_auth(key);
        }
        let mut response = request.send().await.map_err(|error| self.transport_failure(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }

        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend(chunk);
        }
        let failure =
            fault::from_response(response.status().as_u16(), &String::from_utf8_lossy(&body));
        Err(Failure { provider_retry_after_ms: retry_after_ms(response.headers()), ..failure })
    }

    pub(crate) fn transport_failure(&self, error: &reqwest::Error) -> Failure {
        // The origin leaves out any password or key that the URL may hold.
        let server = self.route.base_url.origin().ascii_serialization();
        let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
        let cause = causes.skip(1).last().map_or("unknown cause".into(), ToString::to_string);
        if error.is_connect() {
            let message = format!(
                "Cannot reach the model server at {server}: {cause}. \
                 Check that it runs, and CLAT_BASE_URL."
            );
            Failure::new(FailureCode::Transport, message)
        } else if error.is_timeout() {
            let seconds = self.route.idle.as_secs();
            let message = format!(
                "The model server was silent for {seconds} s. CLAT_IDLE_SECONDS sets this limit."
            );
            Failure::new(FailureCode::Timeout, message)
        } else {
            Failure::new(
                FailureCode::Transport,
                format!("The connection to {server} broke: {cause}."),
            )
        }
    }

    /// Some servers quote the key that they refuse.
    pub(crate) fn without_key(&self, failure: Failure) -> Failure {
        match self.route.key.as_ref().filter(|key| key.len() >= 8) {
            Some(key) => Failure { message: failure.message.replace(key, "[key]"), ..failure },
            None => failure,
        }
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.route.base_url.clone();
        let base = url.path().trim_end_matches('/').trim_end_matches(path).to_owned();
        url.set_path(&(base + path));
        url
    }

    fn client(&self) -> Result<Client, Failure> {
        let mut builder = Client::builder()
            .user_agent(concat!("clat/", env!("CARGO_PKG_VERSION")))
            // A redirect would send the conversation somewhere the user did not name.
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(self.route.idle);
        if self.route.base_url.scheme() == "http" {
            // Loading the system's roots takes longer than all the rest of start-up.
            builder = builder.tls_certs_only([]);
        }
        builder.build().map_err(|error| {
            let cause = error.source().map_or(error.to_string(), ToString::to_string);
            Failure::new(FailureCode::InvalidRequest, format!("Cannot set up HTTPS: {cause}."))
        })
    }
}

fn retry_after_ms(headers: &HeaderMap) -> Option<u64> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let wait = match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok()?,
    };
    wait.as_millis().try_into().ok()
}
