//! The exchanges with an authorization server: logging in, refreshing, and a client's own tokens.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession,
    ClientCredentialsConfig, CredentialStore, InMemoryCredentialStore, OAuthClientConfig, OAuthHttpClient,
    OAuthHttpClientFuture, OAuthHttpRequest, WWWAuthenticateParams,
};

use super::{Bearer, Login};
use crate::config::Env;
use crate::config::secret::Secrets;
use crate::display::{clip, one_line};
use crate::error::{Error, Result};
use crate::lock::lock;
use crate::web;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY: usize = 1 << 20;

/// A login that waits for its redirect.
pub struct Pending {
    session: AuthorizationSession,
    store: InMemoryCredentialStore,
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
}

/// Makes rmcp's requests with the caller's proxy and certificates.
struct Web(Env);

impl OAuthHttpClient for Web {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let patience = request.timeout.unwrap_or(TIMEOUT);
            let mut request = reqwest::Request::try_from(request.request)?;
            *request.timeout_mut() = Some(patience);
            let response = web::client(request.url().as_str(), &self.0)?
                .execute(request)
                .await
                .map_err(|cause| web::describe(&cause.without_url()))?;
            let (head, body) = http::Response::from(response).into_parts();
            Ok(http::Response::from_parts(
                head,
                Limited::new(body, MAX_REPLY).collect().await?.to_bytes().into(),
            ))
        })
    }
}

fn failed(cause: AuthError) -> Error {
    let inner = std::error::Error::source(&cause).map(|inner| format!(": {inner}")).unwrap_or_default();
    // Before it is cut, which could leave half of a token.
    Error::failed(clip(&one_line(&Secrets::default().redact(&format!("{cause}{inner}"))), 600))
}

async fn kept(
    store: &InMemoryCredentialStore,
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
) -> Result<Login> {
    let credentials = store
        .load()
        .await
        .map_err(failed)?
        .ok_or_else(|| Error::failed("the authorization server gave no token"))?;
    Ok(Login { metadata, client_secret, credentials }.concealed())
}

impl Bearer {
    /// rmcp keeps what it gets in the store.
    async fn manager(&self) -> Result<(AuthorizationManager, InMemoryCredentialStore)> {
        let web = Arc::new(Web(self.env.clone()));
        let mut manager = AuthorizationManager::new_with_oauth_http_client(&self.resource.url, web)
            .await
            .map_err(failed)?;
        let store = InMemoryCredentialStore::new();
        manager.set_credential_store(store.clone());
        self.oauth
            .issuer
            .iter()
            .try_for_each(|issuer| manager.set_expected_issuer(issuer))
            .map_err(failed)?;
        Ok((manager, store))
    }

    fn challenge(&self) -> Option<String> {
        lock(&self.resource.challenge).clone().filter(|challenge| !challenge.is_empty())
    }

    async fn discover(&self, manager: &mut AuthorizationManager) -> Result<AuthorizationMetadata> {
        let metadata = manager
            .resolve_metadata_from_challenge(self.challenge().as_deref())
            .await
            .map_err(failed)?
            .metadata;
        manager.set_metadata(metadata.clone());
        Ok(metadata)
    }

    /// What was granted before, with what the server asked for last. Without those, what the config or the server suggests.
    async fn scopes(&self, manager: &AuthorizationManager, before: Option<&Login>) -> Vec<String> {
        let asked = self
            .challenge()
            .zip(self.resource.url.parse().ok())
            .and_then(|(challenge, url)| WWWAuthenticateParams::parse(&challenge, &url).scope);
        let granted = before.into_iter().flat_map(|login| login.credentials.granted_scopes.clone());
        let asked = asked.iter().flat_map(|scope| scope.split_whitespace()).map(str::to_owned);
        let scopes: indexmap::IndexSet<_> =
            self.oauth.scopes.iter().cloned().chain(granted).chain(asked).collect();
        if scopes.is_empty() {
            manager.select_initial_scopes(&[]).await
        } else {
            scopes.into_iter().collect()
        }
    }

    /// Starts a login, and gives the address that the user has to visit.
    pub async fn begin(&self, redirect_uri: &str) -> Result<String> {
        let (mut manager, store) = self.manager().await?;
        let metadata = self.discover(&mut manager).await?;
        let mut before = self
            .resource
            .keeping
            .load(&self.resource.url)
            .await
            .ok()
            .flatten()
            .filter(|login| self.is_own(login));
        if let Some(moved) = before.take_if(|login| login.metadata.issuer != metadata.issuer)
            && self.oauth.client_id.is_some()
            && self.oauth.issuer.is_none()
        {
            let old = moved.metadata.issuer.unwrap_or_default();
            let new = metadata.issuer.unwrap_or_default();
            return Err(Error::config(format!(
                "its oauth.clientId is for {old}, and it now sends you to {new}"
            ))
            .hint("if that is expected, give it a client of the new issuer, or log out first"));
        }
        let mut request = AuthorizationRequest::new(redirect_uri)
            .with_scopes(self.scopes(&manager, before.as_ref()).await)
            .with_initial_scope_selection();
        (request.client_id, request.client_secret) =
            (self.oauth.client_id.clone(), self.oauth.client_secret.clone());
        request.client_metadata_url = self.oauth.client_metadata_url.clone();
        let takes_documents = metadata
            .additional_fields
            .get("client_id_metadata_document_supported")
            .is_some_and(|yes| yes == true);
        let mut client_secret = None;
        if request.client_id.is_none() && !(takes_documents && request.client_metadata_url.is_some()) {
            // Done here and not by the session, which would keep the secret to itself.
            let scopes: Vec<_> = request.scopes.iter().map(String::as_str).collect();
            let client = manager.register_client("mcpx", redirect_uri, &scopes).await;
            let client = client.map_err(|cause| {
                failed(cause)
                    .hint("register a client yourself, and give its clientId in the server's \"oauth\" block")
            })?;
            client_secret = client.client_secret;
            (request.client_id, request.client_secret) = (Some(client.client_id), client_secret.clone());
        }
        let session =
            AuthorizationSession::new(manager, request).await.map_err(|(_, cause)| failed(cause))?;
        let url = session.auth_url.clone();
        *lock(&self.resource.pending) = Some(Pending { session, store, metadata, client_secret });
        Ok(url)
    }

    /// Ends it, with the address that the browser was sent back to.
    pub async fn finish(&self, redirect: &str, wants_keyring: bool) -> Result<()> {
        let pending = lock(&self.resource.pending).take();
        let Pending { session, store, metadata, client_secret } =
            pending.ok_or_else(|| Error::failed("no login is under way"))?;
        let url = url::Url::parse(redirect.trim()).map_err(|_| {
            Error::usage("that is no URL").hint("paste the whole address that the browser ended at")
        })?;
        if let Some((_, refusal)) = url.query_pairs().find(|(key, _)| key == "error") {
            return Err(Error::failed(format!("the login was refused: {}", clip(&one_line(&refusal), 100))));
        }
        session.handle_callback_url(url.as_str()).await.map_err(failed)?;
        let login = kept(&store, metadata, client_secret).await?;
        let mut known = self.resource.login.lock().await;
        let room = self.resource.keeping.reserve().await?;
        // An old login must not stay behind in the keyring.
        let _ = self.resource.keeping.remove(&self.resource.url).await;
        self.resource.keeping.save(room, &self.resource.url, &login, wants_keyring).await?;
        *known = Some(Some(login));
        lock(&self.resource.challenge).take();
        Ok(())
    }

    /// `None` if the authorization server has withdrawn the login.
    pub(super) async fn refreshed(
        &self,
        Login { metadata, client_secret, credentials }: Login,
    ) -> Result<Option<Login>> {
        let (mut manager, store) = self.manager().await?;
        manager.set_metadata(metadata.clone());
        let mut client = OAuthClientConfig::new(&credentials.client_id, &self.resource.url);
        client.client_secret = client_secret.clone().or_else(|| self.oauth.client_secret.clone());
        manager.configure_client(client).map_err(failed)?;
        store.save(credentials).await.map_err(failed)?;
        match manager.refresh_token().await {
            Ok(_) => kept(&store, metadata, client_secret).await.map(Some),
            Err(AuthError::TokenRefreshRejected(_) | AuthError::AuthorizationRequired) => Ok(None),
            Err(cause) => Err(failed(cause)),
        }
    }

    pub(super) async fn by_own_secret(&self) -> Result<Login> {
        let (mut manager, store) = self.manager().await?;
        let metadata = self.discover(&mut manager).await?;
        let client = ClientCredentialsConfig::ClientSecret {
            client_id: self.oauth.client_id.clone().unwrap_or_default(),
            client_secret: self.oauth.client_secret.clone().unwrap_or_default(),
            scopes: self.scopes(&manager, None).await,
            resource: Some(self.resource.url.clone()),
        };
        manager
            .validate_client_credentials_metadata(&client)
            .and_then(|()| manager.configure_client_credentials(&client))
            .map_err(failed)?;
        manager.exchange_client_credentials(&client).await.map_err(failed)?;
        kept(&store, metadata, None).await
    }
}
