//! OAuth logins to servers, and the token for the daemon's TCP listener. rmcp implements OAuth itself.
//!
//! Invariants:
//! - A login belongs to one resource (a server's URL). Its access token is sent only to that resource.
//! - A login records its issuer. Its refresh token and client secret are sent only to that issuer.
//! - Only the daemon reads and writes logins.

mod bearer;
mod flow;
mod store;
pub mod token;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use rmcp::transport::auth::{AuthorizationMetadata, StoredCredentials};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::task::TaskTracker;

pub use self::bearer::Bearer;
use self::store::LoginStore;
use crate::api::operations::LoginStatus;
use crate::config::oauth::OAuth;
use crate::config::{Env, secret};
use crate::error::Result;
use crate::lock::lock;

/// How long a stopping daemon waits for the token renewals that are still running.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Login {
    metadata: AuthorizationMetadata,
    /// The secret from dynamic client registration. A secret from the config is not copied here.
    client_secret: Option<String>,
    credentials: StoredCredentials,
}

impl Login {
    /// One member of the authorization server's token response, or `null`.
    fn token_member(&self, name: &str) -> Value {
        let response = serde_json::to_value(&self.credentials.token_response).unwrap_or_default();
        response[name].clone()
    }

    fn access_token(&self) -> String {
        self.token_member("access_token").as_str().unwrap_or_default().to_owned()
    }

    fn has_refresh_token(&self) -> bool {
        self.token_member("refresh_token").is_string()
    }

    /// Makes sure that the login's tokens and secret are redacted from errors and logs.
    fn register_secrets(self) -> Self {
        for name in ["access_token", "refresh_token"] {
            if let Some(token) = self.token_member(name).as_str() {
                secret::register_secret(token);
            }
        }
        if let Some(client_secret) = &self.client_secret {
            secret::register_secret(client_secret);
        }
        self
    }

    /// `None` if the authorization server did not say when the access token expires.
    fn validity(&self) -> Option<Validity> {
        let received_at = self.credentials.token_received_at?;
        let lifetime = self.token_member("expires_in").as_u64()?;
        Some(Validity { received_at, lifetime })
    }
}

/// When an access token is valid.
struct Validity {
    /// In seconds since the Unix epoch.
    received_at: u64,
    /// In seconds.
    lifetime: u64,
}

impl Validity {
    fn expiry_text(self) -> String {
        // The limit keeps an absurd lifetime within the dates that can be formatted.
        let expiry = UNIX_EPOCH + Duration::from_secs(self.received_at + self.lifetime.min(1 << 32));
        humantime::format_rfc3339_seconds(expiry).to_string()
    }
}

/// A resource's URL. With the client credentials grant, the key also has the `oauth` config, because
/// two such clients must not share tokens.
type ResourceKey = (String, Option<OAuth>);

/// The logins of all the servers.
pub struct Vault {
    store: LoginStore,
    renewals: TaskTracker,
    resources: Mutex<HashMap<ResourceKey, Arc<Resource>>>,
}

/// The login state of one URL.
struct Resource {
    url: String,
    store: LoginStore,
    renewals: TaskTracker,
    /// `None` until the store has been read, and `Some(None)` if there is no login. It stays locked during
    /// a refresh, so that concurrent calls cause only one refresh.
    login: tokio::sync::Mutex<Option<Option<Login>>>,
    /// The `WWW-Authenticate` header from the last time that the server refused a request.
    challenge: Mutex<Option<String>>,
    pending: Mutex<Option<flow::PendingLogin>>,
}

impl Vault {
    pub fn new(state: &Path) -> Self {
        Self { store: LoginStore::new(state), renewals: TaskTracker::new(), resources: Mutex::default() }
    }

    /// Waits for running renewals to save their tokens. No new renewal starts after this.
    pub async fn close(&self) {
        self.renewals.close();
        let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, self.renewals.wait()).await;
    }

    pub fn bearer(&self, url: &str, oauth: &OAuth, env: &Env) -> Bearer {
        let mut resources = lock(&self.resources);
        let url = url::Url::parse(url).map_or_else(|_| url.to_owned(), String::from);
        let key = (url, oauth.uses_client_credentials.then(|| oauth.clone()));
        let resource = resources.entry(key).or_insert_with_key(|(url, _)| {
            Arc::new(Resource {
                url: url.clone(),
                store: self.store.clone(),
                renewals: self.renewals.clone(),
                login: tokio::sync::Mutex::new(empty_login_cache(oauth)),
                challenge: Mutex::default(),
                pending: Mutex::default(),
            })
        });
        Bearer::new(resource.clone(), oauth, env)
    }
}

/// The value of `Resource::login` before any login. A client credentials login is never saved, so for
/// that grant the store must not be read.
fn empty_login_cache(oauth: &OAuth) -> Option<Option<Login>> {
    if oauth.uses_client_credentials { Some(None) } else { None }
}

impl Bearer {
    pub async fn status(&self, namespace: &str) -> LoginStatus {
        let Resource { url, store, login, .. } = &*self.resource;
        let (loaded, location) = if self.oauth.uses_client_credentials {
            (Ok(login.lock().await.clone().flatten()), "memory")
        } else {
            let loaded = store.load(url).await;
            (loaded, if store.is_in_keyring(url) { "keyring" } else { "file" })
        };
        let error = loaded.as_ref().err().map(|error| error.message.clone());
        let login = loaded.ok().flatten().filter(|login| self.matches_config(login));
        let login = login.as_ref();
        LoginStatus {
            namespace: namespace.to_owned(),
            logged_in: login.is_some(),
            issuer: login.and_then(|login| login.credentials.issuer.clone()),
            scopes: login.map(|login| login.credentials.granted_scopes.clone()).unwrap_or_default(),
            expires: login.and_then(Login::validity).map(Validity::expiry_text),
            renewable: login.is_some_and(Login::has_refresh_token),
            callback_port: self.oauth.callback_port,
            store: login.map(|_| location.to_owned()),
            error,
        }
    }

    pub async fn log_out(&self) -> Result<()> {
        let mut cached = self.resource.login.lock().await;
        *cached = empty_login_cache(&self.oauth);
        if self.oauth.uses_client_credentials {
            return Ok(());
        }
        self.resource.store.remove(&self.resource.url).await
    }
}
