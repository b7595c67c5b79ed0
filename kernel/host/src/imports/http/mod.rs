//! The `http` import. Each hop of a request is an intent of its own.

mod addresses;

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use clat_permission::{Intent, Request};
use clat_protocol::Effect;
use reqwest::header::LOCATION;
use reqwest::{Client, Method, Url, redirect};

use self::addresses::{PrivateAddress, PublicOnly, names_private_host};
use super::Imports;
use crate::bindings::{Error, http};
use crate::capabilities::lacking;

const MAX_REDIRECTS: usize = 5;
const MAX_URL_BYTES: usize = 4096;
const MAX_BODY_BYTES: usize = 16 << 20;
const SHORTEST_KEY: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(30);

impl http::Host for Imports {
    fn propose(&mut self, request: http::Request) -> Result<(), Error> {
        self.admit(Effect::Network)?;
        let request = self.own(request)?;
        Self::propose(self, Intent::Reach(request))
    }

    fn send(&mut self, request: http::Request, max_bytes: u32) -> Result<http::Response, Error> {
        self.admit(Effect::Network)?;
        let (mut request, max_bytes) = (self.own(request)?, MAX_BODY_BYTES.min(max_bytes as usize));
        self.spend(|grant| grant.use_request(&request))?;
        for _ in 0..=MAX_REDIRECTS {
            let next = match self.wait_unless_cancelled(exchange(&request, max_bytes))? {
                Ok(Hop::Response(response)) => return Ok(response),
                Ok(Hop::Redirect(url)) => redirected(&request, url)?,
                Err(error) if causes(&error).any(|cause| cause.is::<PrivateAddress>()) => {
                    Request { is_private: true, ..request.clone() }
                }
                Err(error) => {
                    let cause =
                        causes(&error).last().map_or(error.to_string(), ToString::to_string);
                    return Err(Error::Failed(format!("Cannot reach {}: {cause}.", request.host)));
                }
            };
            if (&next.host, next.is_private) != (&request.host, request.is_private) {
                self.check_host(&next)?;
                self.authorize(Intent::Reach(next.clone()))?;
                self.spend(|grant| grant.use_request(&next))?;
            }
            request = next;
        }
        Err(Error::Failed(format!(
            "It redirects more than {MAX_REDIRECTS} times, at last to {}.",
            request.url
        )))
    }
}

impl Imports {
    fn own(&self, request: http::Request) -> Result<Request, Error> {
        let request = checked(request)?;
        self.check_host(&request)?;
        let settings = self.component.config.as_object().into_iter().flat_map(|all| all.values());
        let may_be_keys =
            settings.filter_map(|value| value.as_str()).filter(|text| text.len() >= SHORTEST_KEY);
        Ok(Request { settings: may_be_keys.map(Into::into).collect(), ..request })
    }

    fn check_host(&self, request: &Request) -> Result<(), Error> {
        let url = Url::parse(&request.url).ok();
        let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
        let what = format!("{} would reach {host}", self.component.manifest.id);
        let refusal = || Error::Denied(lacking(&what, &format!("\"hosts\": [{host:?}]")) + ".");
        self.granted().may_reach(host).then_some(()).ok_or_else(refusal)
    }
}

enum Hop {
    Response(http::Response),
    Redirect(Url),
}

fn checked(http::Request { method, url, headers, body }: http::Request) -> Result<Request, Error> {
    if url.len() > MAX_URL_BYTES || body.len() > MAX_BODY_BYTES {
        return Err(Error::TooLarge("A URL is limited to 4 KiB, and a body to 16 MiB.".into()));
    }
    let parsed = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = parsed.ok_or_else(|| {
        Error::Invalid(format!("{url:?} is not a URL that starts with http:// or https://."))
    })?;
    // With another Host, a shared front end would pass the request to a site that nobody approved.
    if Method::from_bytes(method.as_bytes()).is_err()
        || headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("host"))
    {
        return Err(Error::Invalid("The method is not one, or a header is named Host.".into()));
    }
    let name = url.host_str().unwrap_or_default();
    let host = url.port().map_or(name.into(), |port| format!("{name}:{port}"));
    Ok(Request {
        method,
        host,
        is_private: names_private_host(name),
        url: url.into(),
        headers,
        body,
        settings: Vec::new(),
    })
}

fn redirected(from: &Request, to: Url) -> Result<Request, Error> {
    let is_same_origin = Url::parse(&from.url).is_ok_and(|from| from.origin() == to.origin());
    let next = checked(http::Request {
        method: from.method.clone(),
        url: to.into(),
        headers: Vec::new(),
        body: Vec::new(),
    })?;
    // Headers may hold credentials, which were meant for one host, and perhaps not for plain HTTP.
    Ok(if is_same_origin { Request { url: next.url, ..from.clone() } } else { next })
}

async fn exchange(request: &Request, max_bytes: usize) -> reqwest::Result<Hop> {
    let mut client = Client::builder()
        .user_agent(concat!("clat/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .timeout(TIMEOUT);
    client = match request.is_private {
        // To a proxy, this address would be on its own network.
        true => client.no_proxy(),
        false => client.dns_resolver(Arc::new(PublicOnly::new(&request.host))),
    };
    let method = Method::from_bytes(request.method.as_bytes()).unwrap_or_default();
    let bare = client.build()?.request(method, &request.url).body(request.body.clone());
    let mut response = request
        .headers
        .iter()
        .fold(bare, |sent, (name, value)| sent.header(name, value))
        .send()
        .await?;

    let location =
        response.headers().get(LOCATION).map(|to| String::from_utf8_lossy(to.as_bytes()));
    if let Some(Ok(url)) = location.map(|to| response.url().join(&to))
        && response.status().is_redirection()
        && request.method == "GET"
    {
        return Ok(Hop::Redirect(url));
    }
    let mut body = Vec::new();
    while body.len() <= max_bytes
        && let Some(chunk) = response.chunk().await?
    {
        body.extend(chunk);
    }
    let is_cut = body.len() > max_bytes;
    body.truncate(max_bytes);
    let headers = response.headers().iter();
    let headers = headers
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    Ok(Hop::Response(http::Response {
        url: request.url.clone(),
        status: response.status().as_u16(),
        headers: headers.collect(),
        body,
        is_cut,
    }))
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(error.source(), |&cause| cause.source())
}
