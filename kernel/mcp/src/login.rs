//! OAuth: the user approves in a browser, which then calls back on loopback.

use clat_process::Callback;
use rmcp::transport::auth::{
    AuthorizationRequest, AuthorizationSession, CredentialStore, WWWAuthenticateParams,
};

use crate::definition::Transport;
use crate::logins::LoginStore;
use crate::{McpError, Servers};

const CLIENT_NAME: &str = "CLAT";

/// A login that waits for the user.
pub struct Login {
    session: AuthorizationSession,
    listener: Callback,
    store: LoginStore,
    client_secret: Option<String>,
}

impl Servers {
    pub async fn log_in(&self, name: &str) -> Result<Login, McpError> {
        let link = self.link_of(name)?;
        let Transport::Http(remote) = &link.definition.transport else {
            return Err(format!("{name} is a program, and takes its keys from `env`").into());
        };
        let (listener, origin) = Callback::listen(remote.oauth.callback_port.unwrap_or(0)).await?;
        let callback = format!("{origin}/callback");

        let store = LoginStore::new(&link.shared.root, remote);
        let oauth = remote.oauth.clone();
        let (mut manager, challenge) = (store.blank_manager().await?, store.saved()?.challenge);
        let metadata =
            manager.resolve_metadata_from_challenge(challenge.as_deref()).await?.metadata;
        let takes_client_url =
            metadata.additional_fields.get("client_id_metadata_document_supported")
                == Some(&true.into());
        manager.set_metadata(metadata);

        // A login for more rights must not lose the ones before.
        let wanted =
            challenge.and_then(|header| WWWAuthenticateParams::parse(&header, &remote.url).scope);
        let mut scopes = match oauth.scopes {
            scopes if scopes.is_empty() => manager.select_scopes(wanted.as_deref(), &[]),
            scopes => scopes,
        };
        scopes.extend(store.load().await?.into_iter().flat_map(|held| held.granted_scopes));
        scopes.sort();
        scopes.dedup();

        let (client_id, client_secret) = match (oauth.client_id, oauth.client_metadata_url) {
            (Some(id), _) => (id, oauth.client_secret),
            (None, Some(url)) if takes_client_url => (url, None),
            // The session could register by itself, but would not tell the secret that a refresh needs.
            (None, _) => {
                let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
                let client = manager.register_client(CLIENT_NAME, &callback, &scopes).await.map_err(|error| {
                    let error = clat_protocol::one_line(&error.to_string(), 200);
                    format!("{name} does not take CLAT as a client ({error}); give it an `oauth.clientId`, or a key in `headers`")
                })?;
                (client.client_id, client.client_secret)
            }
        };
        let mut request = AuthorizationRequest::new(callback)
            .with_scopes(scopes)
            .with_preregistered_client(client_id);
        request.client_secret.clone_from(&client_secret);
        let session =
            AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
        Ok(Login { session, listener, store, client_secret })
    }
}

impl Login {
    /// The page to approve it on.
    pub fn url(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// Opens that page, in a browser that does not get the `scrubbed` variables.
    pub fn open(&self, scrubbed: &[String]) {
        if self.url().starts_with("http") {
            // The user has been shown the address too.
            if let Err(error) = clat_process::open_in_browser(self.url(), scrubbed) {
                tracing::debug!(%error, "no browser was opened");
            }
        }
    }

    /// `pasted` is the address that the browser ended at, for one on another machine.
    pub async fn finish(self, pasted: impl Future<Output = String>) -> Result<(), McpError> {
        let address = self.listener.wait(self.url(), pasted).await?;
        self.session.handle_callback_url(&address).await?;
        Ok(self
            .store
            .change(|saved| (saved.client_secret, saved.challenge) = (self.client_secret, None))?)
    }
}
