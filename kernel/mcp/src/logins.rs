//! The tokens of servers that the user has logged in to.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use clat_storage::{FolderLock, StorageError, StorageRoot, Unit, private};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialRefreshGuard, CredentialStore, OAuthClientConfig,
    StoredCredentials,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::definition::Remote;

const REFRESH_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Logins {
    pub(crate) servers: BTreeMap<String, Saved>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Saved {
    /// A server that is pointed elsewhere does not take its tokens along.
    url: String,
    credentials: Value,
    pub(crate) client_secret: Option<String>,
    /// The `WWW-Authenticate` of its latest refusal, which says what the next login needs.
    pub(crate) challenge: Option<String>,
}

impl Logins {
    /// Those of every server of that name. Returns whether any had a login.
    pub(crate) fn remove(&mut self, name: &str) -> bool {
        let removed = self.servers.extract_if(.., |key, _| key.lines().next() == Some(name));
        // A record may hold only the challenge of a refusal.
        removed.filter(|(_, saved)| !saved.credentials.is_null()).count() > 0
    }
}

impl Unit for Logins {
    const FILE: &str = "mcp-logins.json";
    const NAME: &str = "mcp-logins";
    const VERSION: u32 = 1;
    const HOLDS: &str = "your logins to MCP servers";
}

#[derive(Clone)]
pub(crate) struct LoginStore {
    root: StorageRoot,
    name: String,
    url: String,
}

impl LoginStore {
    pub(crate) fn new(root: &StorageRoot, remote: &Remote) -> Self {
        Self { root: root.clone(), name: remote.login.clone(), url: remote.url.to_string() }
    }

    /// It has the saved tokens, if there are any, and renews them.
    pub(crate) async fn manager(&self) -> Result<AuthorizationManager, AuthError> {
        let mut manager = self.blank_manager().await?;
        if manager.initialize_from_store().await?
            && let Some(secret) = self.saved()?.client_secret
        {
            let (id, _) = manager.get_credentials().await?;
            manager.configure_client(
                OAuthClientConfig::new(id, &self.url).with_client_secret(secret),
            )?;
        }
        Ok(manager)
    }

    pub(crate) async fn blank_manager(&self) -> Result<AuthorizationManager, AuthError> {
        let mut manager = AuthorizationManager::new(&self.url).await?;
        manager.set_credential_store(self.clone());
        Ok(manager)
    }

    pub(crate) fn saved(&self) -> Result<Saved, AuthError> {
        let Logins { mut servers } = self.root.load().map_err(failed)?;
        Ok(servers.remove(&self.name).filter(|saved| saved.url == self.url).unwrap_or_default())
    }

    pub(crate) fn change(&self, change: impl FnOnce(&mut Saved)) -> Result<(), AuthError> {
        let update = self.root.update(|Logins { servers }| {
            let saved = servers.entry(self.name.clone()).or_default();
            if saved.url != self.url {
                *saved = Saved { url: self.url.clone(), ..Saved::default() };
            }
            change(saved);
            Ok(())
        });
        update.map_err(failed)
    }
}

#[async_trait]
impl CredentialStore for LoginStore {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(serde_json::from_value(self.saved()?.credentials).ok())
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.change(|saved| saved.credentials = json!(credentials))
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.change(|saved| saved.credentials = Value::Null)
    }

    /// A refresh token may work only once, so two instances must not both spend it.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let folder = self.root.path().join("locks/mcp-logins");
        let take = move || {
            private::create_folder(&folder)?;
            FolderLock::take(&folder, REFRESH_PATIENCE)?.ok_or(StorageError::Locked(folder))
        };
        let taken = tokio::task::spawn_blocking(take).await;
        let taken = taken.map_err(|error| AuthError::CredentialStoreError(error.to_string()))?;
        Ok(Some(CredentialRefreshGuard::new(taken.map_err(failed)?)))
    }
}

fn failed(error: StorageError) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}
