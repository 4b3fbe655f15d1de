//! OAuth logins to servers, and the daemon's own token. rmcp speaks the protocol.
//!
//! A login belongs to a resource's URL and records its issuer: its tokens go only to that resource,
//! and its refresh token and secret only to that issuer. Only the daemon reads and writes logins.

mod bearer;
mod flow;
mod keeping;
pub mod token;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::transport::auth::{AuthorizationMetadata, StoredCredentials};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::task::TaskTracker;

pub use self::bearer::Bearer;
use self::keeping::Keeping;
use crate::api::operations::LoginStatus;
use crate::config::oauth::OAuth;
use crate::config::{Env, secret};
use crate::error::Result;
use crate::lock::lock;

/// How long a stopping daemon waits for the tokens that it has asked for.
const LAST_RENEWALS: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Login {
    metadata: AuthorizationMetadata,
    /// One that registration gave. A configured one stays in the config.
    client_secret: Option<String>,
    credentials: StoredCredentials,
}

impl Login {
    /// A member of the token response.
    fn token(&self, member: &str) -> Value {
        serde_json::to_value(&self.credentials.token_response)
            .unwrap_or_default()
            .get(member)
            .cloned()
            .unwrap_or_default()
    }

    fn access_token(&self) -> String {
        self.token("access_token").as_str().unwrap_or_default().to_owned()
    }

    /// Keeps its secrets out of errors and logs.
    fn concealed(self) -> Self {
        let tokens = ["access_token", "refresh_token"].map(|member| self.token(member));
        tokens
            .iter()
            .filter_map(Value::as_str)
            .chain(self.client_secret.as_deref())
            .for_each(secret::conceal);
        self
    }

    /// When it was given and for how long, in seconds.
    fn life(&self) -> Option<(u64, u64)> {
        self.credentials.token_received_at.zip(self.token("expires_in").as_u64())
    }
}

/// A URL. A client that gets tokens by its own secret shares them with no other, so its block counts too.
type Key = (String, Option<OAuth>);

pub struct Vault {
    keeping: Keeping,
    renewals: TaskTracker,
    resources: Mutex<HashMap<Key, Arc<Resource>>>,
}

/// What is known about one URL.
struct Resource {
    url: String,
    keeping: Keeping,
    renewals: TaskTracker,
    /// `None` until it has been looked for. It is locked during a refresh, so there is one however many calls wait.
    login: Arc<tokio::sync::Mutex<Option<Option<Login>>>>,
    /// The `WWW-Authenticate` of its last refusal.
    challenge: Mutex<Option<String>>,
    /// A login that waits for its redirect.
    pending: Mutex<Option<flow::Pending>>,
}

impl Vault {
    pub fn new(state: &Path) -> Self {
        Self { keeping: Keeping::new(state), renewals: TaskTracker::new(), resources: Mutex::default() }
    }

    /// Lets the refreshes that are under way be saved, and starts no more.
    pub async fn close(&self) {
        self.renewals.close();
        let _ = tokio::time::timeout(LAST_RENEWALS, self.renewals.wait()).await;
    }

    pub fn bearer(&self, url: &str, oauth: &OAuth, env: &Env) -> Bearer {
        let mut resources = lock(&self.resources);
        let url = url::Url::parse(url).map_or_else(|_| url.to_owned(), String::from);
        let new = |(url, _): &Key| {
            let (challenge, pending) = Default::default();
            let login = Arc::new(oauth.is_for_itself.then_some(None).into());
            let keeping = self.keeping.clone();
            let renewals = self.renewals.clone();
            Arc::new(Resource { url: url.clone(), keeping, renewals, login, challenge, pending })
        };
        let key = (url, oauth.is_for_itself.then(|| oauth.clone()));
        Bearer::new(resources.entry(key).or_insert_with_key(new).clone(), oauth, env)
    }
}

impl Bearer {
    pub async fn status(&self, namespace: &str) -> LoginStatus {
        let Resource { url, keeping, login, .. } = &*self.resource;
        let (found, store) = if self.oauth.is_for_itself {
            (Ok(login.lock().await.clone().flatten()), "memory")
        } else {
            (keeping.load(url).await, keeping.place(url))
        };
        let error = found.as_ref().err().map(|error| error.message.clone());
        let login = found.ok().flatten().filter(|login| self.is_own(login));
        let expiry = |(given, life): (u64, u64)| {
            std::time::UNIX_EPOCH + Duration::from_secs(given + life.min(1 << 32))
        };
        LoginStatus {
            namespace: namespace.to_owned(),
            logged_in: login.is_some(),
            issuer: login.as_ref().and_then(|login| login.credentials.issuer.clone()),
            scopes: login.iter().flat_map(|login| login.credentials.granted_scopes.clone()).collect(),
            expires: login
                .as_ref()
                .and_then(Login::life)
                .map(|life| humantime::format_rfc3339_seconds(expiry(life)).to_string()),
            renewable: login.iter().any(|login| login.token("refresh_token").is_string()),
            callback_port: self.oauth.callback_port,
            store: login.map(|_| store.to_owned()),
            error,
        }
    }

    pub async fn log_out(&self) -> Result<()> {
        let mut known = self.resource.login.lock().await;
        *known = self.oauth.is_for_itself.then_some(None);
        if self.oauth.is_for_itself {
            return Ok(());
        }
        self.resource.keeping.remove(&self.resource.url).await
    }
}
