//! A server at a URL, over Streamable HTTP.

use std::collections::HashMap;

use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, StatusCode};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use crate::definition::Remote;
use crate::link::{Link, MAX_MESSAGE_BYTES};
use crate::logins::LoginStore;

const MAX_REDIRECTS: usize = 5;

impl Link {
    pub(crate) async fn reach(
        &self,
        remote: &Remote,
    ) -> Result<StreamableHttpClientTransport<AuthClient<Client>>, String> {
        let mut headers = HashMap::new();
        for (name, value) in &remote.headers {
            let pair =
                HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
            headers.extend([pair.ok_or_else(|| {
                format!("its header {name:?} cannot be sent; make it one line of ASCII")
            })?]);
        }
        let client = Client::builder()
            .user_agent(concat!("clat/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::custom(within_origin));
        let client = if remote.is_loopback() { client.no_proxy() } else { client };
        let manager = self.logins(remote).manager().await.map_err(|error| error.to_string())?;
        let config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str())
            .custom_headers(headers)
            .max_sse_event_size(MAX_MESSAGE_BYTES)
            .max_json_response_size(MAX_MESSAGE_BYTES);
        let client = AuthClient::new(client.build().map_err(|error| error.to_string())?, manager);
        Ok(StreamableHttpClientTransport::with_client(client, config))
    }

    pub(crate) fn logins(&self, remote: &Remote) -> LoginStore {
        LoginStore::new(&self.shared.root, remote)
    }
}

/// Its headers may hold a key, which was meant for one host.
fn within_origin(attempt: Attempt<'_>) -> reqwest::redirect::Action {
    let keeps_body = [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT]
        .contains(&attempt.status());
    let stays = attempt.previous().iter().all(|earlier| earlier.origin() == attempt.url().origin());
    if keeps_body && stays && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}
