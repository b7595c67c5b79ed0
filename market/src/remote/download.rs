//! Bounded downloads, over HTTPS or from this machine.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clat_protocol::is_loopback;
use reqwest::Client;
use reqwest::redirect::Policy;
use sha2::{Digest, Sha256};
use url::Url;

const PATIENCE: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: usize = 5;

/// Is told what is being fetched, how many of its bytes have come, and how many there are.
pub type Progress<'a> = &'a dyn Fn(&str, u64, u64);

/// A folder on a web server.
pub(super) struct Site {
    pub(super) url: Url,
    client: Client,
}

impl Site {
    pub(super) fn new(address: &str) -> Result<Self> {
        let url = Self::url_of(address)?;
        let home = url.clone();
        let client = Client::builder().connect_timeout(PATIENCE).read_timeout(PATIENCE).redirect(
            Policy::custom(move |attempt| {
                let may_follow =
                    is_allowed(attempt.url(), &home) && attempt.previous().len() <= MAX_REDIRECTS;
                if may_follow {
                    attempt.follow()
                } else {
                    attempt.error("it redirects too often, or away from HTTPS")
                }
            }),
        );
        let client = client.user_agent(concat!("clat/", env!("CARGO_PKG_VERSION")));
        Ok(Self {
            client: if is_loopback(url.host_str()) { client.no_proxy() } else { client }.build()?,
            url,
        })
    }

    /// An address as people give it, in the one form that is kept.
    pub(super) fn url_of(address: &str) -> Result<Url> {
        let folder =
            format!("{}/", address.trim().trim_end_matches("index.json").trim_end_matches('/'));
        let url = Url::parse(&folder).ok().filter(|url| is_allowed(url, url));
        url.with_context(|| {
            format!("{address} is not an https:// address, or an http:// one on this machine")
        })
    }

    pub(super) async fn read(&self, path: &str, max_bytes: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.download(path, max_bytes, &mut bytes, |_, _| {}).await.map(|_| bytes)
    }

    /// Returns the SHA-256 of what it wrote. `path` may be a whole address.
    pub(super) async fn download(
        &self,
        path: &str,
        max_bytes: u64,
        output: &mut impl Write,
        progress: impl Fn(u64, u64),
    ) -> Result<String> {
        let url = self.url.join(path).ok().filter(|url| is_allowed(url, &self.url));
        let url = url.with_context(|| format!("{path} is not an https:// address"))?;
        let failed = |error: reqwest::Error| {
            anyhow!("cannot fetch {url}: {}", anyhow::Error::from(error).root_cause())
        };
        let mut response = self
            .client
            .get(url.clone())
            .header("cache-control", "no-cache")
            .send()
            .await
            .map_err(failed)?;
        ensure!(response.status().is_success(), "cannot fetch {url}: HTTP {}", response.status());
        let (mut hasher, mut count, total) =
            (Sha256::new(), 0, response.content_length().unwrap_or(0));
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            count += chunk.len() as u64;
            ensure!(
                count.max(total) <= max_bytes,
                "{url} is larger than the {max_bytes} bytes that it may have"
            );
            hasher.update(&chunk);
            output.write_all(&chunk)?;
            progress(count, total);
        }
        Ok(hex::encode(hasher.finalize()))
    }
}

/// A site elsewhere cannot send CLAT to a plain port of this machine.
fn is_allowed(url: &Url, site: &Url) -> bool {
    let is_here = is_loopback(url.host_str()) && is_loopback(site.host_str());
    url.scheme() == "https" || (url.scheme() == "http" && is_here)
}
