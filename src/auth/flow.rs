//! The OAuth flows: logging in through a browser, refreshing a token, and the client credentials grant.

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
const MAX_REPLY_SIZE: usize = 1 << 20;

/// A login that has started, and is waiting for the browser to be redirected back.
pub struct PendingLogin {
    session: AuthorizationSession,
    store: InMemoryCredentialStore,
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
}

/// Makes rmcp's requests with the caller's proxy and certificates.
struct CallerHttpClient(Env);

impl OAuthHttpClient for CallerHttpClient {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let timeout = request.timeout.unwrap_or(TIMEOUT);
            let mut request = reqwest::Request::try_from(request.request)?;
            *request.timeout_mut() = Some(timeout);
            let response = web::client(request.url().as_str(), &self.0)?
                .execute(request)
                .await
                .map_err(|cause| web::describe(&cause.without_url()))?;
            let (head, body) = http::Response::from(response).into_parts();
            Ok(http::Response::from_parts(
                head,
                Limited::new(body, MAX_REPLY_SIZE).collect().await?.to_bytes().into(),
            ))
        })
    }
}

fn auth_error(cause: AuthError) -> Error {
    let inner = std::error::Error::source(&cause).map(|inner| format!(": {inner}")).unwrap_or_default();
    // Redact before clipping, because half of a token would not be recognised.
    Error::failed(clip(&one_line(&Secrets::default().redact(&format!("{cause}{inner}"))), 600))
}

/// Builds a `Login` from the credentials that rmcp has put in `store`.
async fn login_from(
    store: &InMemoryCredentialStore,
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
) -> Result<Login> {
    let credentials = store
        .load()
        .await
        .map_err(auth_error)?
        .ok_or_else(|| Error::failed("the authorization server gave no token"))?;
    Ok(Login { metadata, client_secret, credentials }.register_secrets())
}

impl Bearer {
    /// Returns rmcp's OAuth client, and the in-memory store in which it puts the tokens that it gets.
    async fn manager(&self) -> Result<(AuthorizationManager, InMemoryCredentialStore)> {
        let web = Arc::new(CallerHttpClient(self.env.clone()));
        let mut manager = AuthorizationManager::new_with_oauth_http_client(&self.resource.url, web)
            .await
            .map_err(auth_error)?;
        let store = InMemoryCredentialStore::new();
        manager.set_credential_store(store.clone());
        if let Some(issuer) = &self.oauth.issuer {
            manager.set_expected_issuer(issuer).map_err(auth_error)?;
        }
        Ok((manager, store))
    }

    fn challenge(&self) -> Option<String> {
        lock(&self.resource.challenge).clone().filter(|challenge| !challenge.is_empty())
    }

    async fn discover(&self, manager: &mut AuthorizationManager) -> Result<AuthorizationMetadata> {
        let metadata = manager
            .resolve_metadata_from_challenge(self.challenge().as_deref())
            .await
            .map_err(auth_error)?
            .metadata;
        manager.set_metadata(metadata.clone());
        Ok(metadata)
    }

    /// The scopes to request: those in the config, those of the previous login, and those in the server's
    /// last challenge. If there are none, rmcp chooses from the server's metadata.
    async fn scopes(&self, manager: &AuthorizationManager, previous: Option<&Login>) -> Vec<String> {
        let mut scopes: indexmap::IndexSet<String> = self.oauth.scopes.iter().cloned().collect();
        if let Some(login) = previous {
            scopes.extend(login.credentials.granted_scopes.iter().cloned());
        }
        if let Some(challenge) = self.challenge()
            && let Ok(url) = self.resource.url.parse()
            && let Some(required) = WWWAuthenticateParams::parse(&challenge, &url).scope
        {
            scopes.extend(required.split_whitespace().map(str::to_owned));
        }
        if scopes.is_empty() {
            manager.select_initial_scopes(&[]).await
        } else {
            scopes.into_iter().collect()
        }
    }

    /// Starts a login, and returns the URL that the user must visit.
    pub async fn begin(&self, redirect_uri: &str) -> Result<String> {
        let (mut manager, store) = self.manager().await?;
        let metadata = self.discover(&mut manager).await?;
        let stored = self.resource.store.load(&self.resource.url).await.unwrap_or_default();
        let mut previous = stored.filter(|login| self.matches_config(login));
        // If the issuer has changed, the previous login is of no use. A configured client belongs to the old
        // issuer, and its secret must not go to the new one unless the config names that issuer.
        if let Some(old_login) = previous.take_if(|login| login.metadata.issuer != metadata.issuer)
            && self.oauth.client_id.is_some()
            && self.oauth.issuer.is_none()
        {
            let old = old_login.metadata.issuer.unwrap_or_default();
            let new = metadata.issuer.unwrap_or_default();
            return Err(Error::config(format!(
                "its oauth.clientId is for {old}, and it now sends you to {new}"
            ))
            .hint("if that is expected, give it a client of the new issuer, or log out first"));
        }
        let mut request = AuthorizationRequest::new(redirect_uri)
            .with_scopes(self.scopes(&manager, previous.as_ref()).await)
            .with_initial_scope_selection();
        request.client_id = self.oauth.client_id.clone();
        request.client_secret = self.oauth.client_secret.clone();
        request.client_metadata_url = self.oauth.client_metadata_url.clone();
        let accepts_metadata_url = metadata
            .additional_fields
            .get("client_id_metadata_document_supported")
            .is_some_and(|supported| supported == true);
        let mut client_secret = None;
        if request.client_id.is_none() && !(accepts_metadata_url && request.client_metadata_url.is_some()) {
            // Register the client here. rmcp's session could do it, but would not give mcpx the secret to save.
            let scopes: Vec<_> = request.scopes.iter().map(String::as_str).collect();
            let client = manager.register_client("mcpx", redirect_uri, &scopes).await;
            let client = client.map_err(|cause| {
                auth_error(cause)
                    .hint("register a client yourself, and give its clientId in the server's \"oauth\" block")
            })?;
            client_secret = client.client_secret;
            request.client_id = Some(client.client_id);
            request.client_secret = client_secret.clone();
        }
        let session =
            AuthorizationSession::new(manager, request).await.map_err(|(_, cause)| auth_error(cause))?;
        let url = session.auth_url.clone();
        *lock(&self.resource.pending) = Some(PendingLogin { session, store, metadata, client_secret });
        Ok(url)
    }

    /// Completes the pending login. `redirect` is the URL that the browser was sent back to.
    pub async fn finish(&self, redirect: &str, wants_keyring: bool) -> Result<()> {
        let pending = lock(&self.resource.pending).take();
        let PendingLogin { session, store, metadata, client_secret } =
            pending.ok_or_else(|| Error::failed("no login is under way"))?;
        let url = url::Url::parse(redirect.trim()).map_err(|_| {
            Error::usage("that is no URL").hint("paste the whole address that the browser ended at")
        })?;
        if let Some((_, refusal)) = url.query_pairs().find(|(key, _)| key == "error") {
            return Err(Error::failed(format!("the login was refused: {}", clip(&one_line(&refusal), 100))));
        }
        session.handle_callback_url(url.as_str()).await.map_err(auth_error)?;
        let login = login_from(&store, metadata, client_secret).await?;
        let mut cached = self.resource.login.lock().await;
        let reservation = self.resource.store.reserve().await?;
        // Remove the old login first. It may be in the keyring, while the new one goes to a file.
        let _ = self.resource.store.remove(&self.resource.url).await;
        self.resource.store.save(reservation, &self.resource.url, &login, wants_keyring).await?;
        *cached = Some(Some(login));
        lock(&self.resource.challenge).take();
        Ok(())
    }

    /// Uses the refresh token. Returns `None` if the authorization server has revoked the login.
    pub(super) async fn refresh(
        &self,
        Login { metadata, client_secret, credentials }: Login,
    ) -> Result<Option<Login>> {
        let (mut manager, store) = self.manager().await?;
        manager.set_metadata(metadata.clone());
        let mut client = OAuthClientConfig::new(&credentials.client_id, &self.resource.url);
        client.client_secret = client_secret.clone().or_else(|| self.oauth.client_secret.clone());
        manager.configure_client(client).map_err(auth_error)?;
        store.save(credentials).await.map_err(auth_error)?;
        match manager.refresh_token().await {
            Ok(_) => login_from(&store, metadata, client_secret).await.map(Some),
            Err(AuthError::TokenRefreshRejected(_) | AuthError::AuthorizationRequired) => Ok(None),
            Err(cause) => Err(auth_error(cause)),
        }
    }

    /// The client credentials grant, which needs no user.
    pub(super) async fn login_with_client_secret(&self) -> Result<Login> {
        let (mut manager, store) = self.manager().await?;
        let metadata = self.discover(&mut manager).await?;
        let client = ClientCredentialsConfig::ClientSecret {
            client_id: self.oauth.client_id.clone().unwrap_or_default(),
            client_secret: self.oauth.client_secret.clone().unwrap_or_default(),
            scopes: self.scopes(&manager, None).await,
            resource: Some(self.resource.url.clone()),
        };
        manager.validate_client_credentials_metadata(&client).map_err(auth_error)?;
        manager.configure_client_credentials(&client).map_err(auth_error)?;
        manager.exchange_client_credentials(&client).await.map_err(auth_error)?;
        login_from(&store, metadata, None).await
    }
}
