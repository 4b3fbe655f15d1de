//! The token for a server's requests, kept fresh.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use super::{Login, Resource};
use crate::config::Env;
use crate::config::oauth::OAuth;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;

/// A token is renewed this many seconds before it expires, or halfway through a shorter life.
const MARGIN: u64 = 30;

#[derive(Clone)]
pub struct Bearer {
    pub(super) resource: Arc<Resource>,
    pub(super) oauth: OAuth,
    /// For its proxy and certificates.
    pub(super) env: Env,
}

impl Bearer {
    pub(super) fn new(resource: Arc<Resource>, oauth: &OAuth, env: &Env) -> Self {
        Self { resource, oauth: oauth.clone(), env: env.clone() }
    }

    /// The token to send, if there is a login.
    pub async fn token(&self) -> Result<Option<String>> {
        let login = {
            let mut known = self.resource.login.lock().await;
            if known.is_none() {
                *known = Some(self.resource.keeping.load(&self.resource.url).await?);
            }
            known.clone().flatten().filter(|login| self.is_own(login))
        };
        let Some(login) = login else { return Ok(None) };
        let token = login.access_token();
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        if login.life().is_some_and(|(given, life)| now + MARGIN.min(life / 2) >= given.saturating_add(life))
        {
            Ok(self.renewed(Some(token.clone())).await.ok().flatten().or(Some(token)))
        } else {
            Ok(Some(token))
        }
    }

    /// Two entries for one URL may name different clients or issuers.
    pub(super) fn is_own(&self, login: &Login) -> bool {
        let issuer = login.metadata.issuer.as_deref().unwrap_or_default().trim_end_matches('/');
        self.oauth.client_id.as_ref().is_none_or(|id| *id == login.credentials.client_id)
            && self.oauth.issuer.as_ref().is_none_or(|wanted| wanted.trim_end_matches('/') == issuer)
    }

    /// Notes why the server refused, for the next login to go by.
    pub fn challenged(&self, challenge: Option<&str>) {
        *lock(&self.resource.challenge) = Some(challenge.unwrap_or_default().to_owned());
    }

    pub fn has_been_challenged(&self) -> bool {
        lock(&self.resource.challenge).is_some()
    }

    /// A token in place of a `stale` one, if one can be had without the user.
    pub async fn renewed(&self, stale: Option<String>) -> Result<Option<String>> {
        let bearer = self.clone();
        let renewals = &self.resource.renewals;
        if renewals.is_closed() {
            return Err(Error::new(Kind::Stopping, "the daemon is stopping"));
        }
        // As a task, since a refresh that is given up halfway may have used up the refresh token.
        let renewal = renewals.spawn(async move {
            let Resource { url, keeping, login, .. } = &*bearer.resource;
            let mut known = login.lock().await;
            let other = |login: &Option<Login>| {
                login
                    .iter()
                    .filter(|login| bearer.is_own(login))
                    .map(Login::access_token)
                    .find(|token| Some(token) != stale.as_ref())
            };
            if let Some(token) = known.as_ref().and_then(other) {
                return Ok(Some(token));
            }
            if bearer.oauth.is_for_itself {
                // The secret gets another whenever it is needed, so this one is not saved.
                return Ok(known
                    .insert(Some(bearer.by_own_secret().await?))
                    .as_ref()
                    .map(Login::access_token));
            }
            if known.insert(keeping.load(url).await?).is_none() {
                return Ok(None);
            }
            let room = keeping.reserve().await?;
            let stored = known.insert(keeping.load(url).await?);
            let renewable = stored.clone().filter(|login| {
                other(stored).is_none() && bearer.is_own(login) && login.token("refresh_token").is_string()
            });
            let Some(old) = renewable else { return Ok(other(stored)) };
            *stored = bearer.refreshed(old).await.map_err(|error| {
                error.hint("try again; if it goes on, log in again with `mcpx auth login`")
            })?;
            match &stored {
                Some(new) => keeping.save(room, url, new, keeping.place(url) == "keyring").await?,
                None => keeping.remove(url).await?,
            }
            Ok(stored.as_ref().map(Login::access_token))
        });
        renewal.await.unwrap_or_else(|cause| Err(Error::failed(cause.to_string())))
    }

    /// The error for a refusal that only the user can mend. The daemon adds the command to run.
    pub fn login_needed(&self, status: http::StatusCode, challenge: Option<&str>) -> Option<Error> {
        let url = self.resource.url.parse().ok()?;
        let params = rmcp::transport::auth::WWWAuthenticateParams::parse(challenge.unwrap_or_default(), &url);
        let cause = match status {
            http::StatusCode::UNAUTHORIZED => "it needs you to log in".to_owned(),
            _ if params.is_insufficient_scope() => {
                format!("it needs a login with the scope {}", params.scope.unwrap_or_default())
            }
            _ => return None,
        };
        self.challenged(challenge);
        Some(Error::new(Kind::LoginNeeded, format!("HTTP {}: {cause}", status.as_u16())))
    }
}
