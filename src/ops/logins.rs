//! Logs in to servers and out of them. The command line opens the browser, and receives the redirect.

use super::{RequestContext, Run};
use crate::api::operations::{BeginLogin, FinishLogin, LoginStatus, Logins, Logout};
use crate::auth::Bearer;
use crate::config::oauth::OAuth;
use crate::config::settings;
use crate::error::{Error, Kind, Result};
use crate::pool::Ending;
use crate::resolve::Server;
use crate::source::base_environment;

/// The URL that the server's login is for, and its OAuth options.
fn login_of(server: &Server) -> Result<(&str, &OAuth)> {
    server.definition.as_ref().map_err(Error::clone)?.endpoint.login_target(&server.name)
}

impl RequestContext {
    fn bearer(&self, server: &Server) -> Result<Bearer> {
        let (url, oauth) = login_of(server)?;
        Ok(self.core.pool.vault.bearer(url, oauth, &base_environment(&self.caller.env)))
    }

    /// Ends every instance that uses the server's login, whatever its name.
    async fn end_logged_in_instances(&self, server: &Server) -> Result<()> {
        let (url, _) = login_of(server)?;
        let pool = &self.core.pool;
        let instances = pool.instances(|instance| {
            let definition = &instance.definition;
            definition.endpoint.login_target(&definition.name).is_ok_and(|(other, _)| other == url)
        });
        pool.end(&instances, Ending::Asked).await;
        self.forget_failures(server);
        Ok(())
    }
}

fn redact_error(server: &Server, error: Error) -> Error {
    server.definition.as_ref().map_or(error.clone(), |definition| definition.redact_error(error))
}

impl Run for BeginLogin {
    async fn run(self, ctx: &RequestContext) -> Result<Option<String>> {
        let servers = ctx.servers().await?;
        let server = servers.find(&self.namespace)?;
        let bearer = ctx.bearer(server)?;
        ctx.forget_failures(server);
        if login_of(server)?.1.uses_client_credentials {
            return ctx.fresh_catalog(server).await.map(|_| None);
        }
        // Connect first, since the server's 401 says where to log in and which scopes to ask for. An error
        // that comes from the old login must not prevent a new one.
        if !bearer.has_been_challenged()
            && let Err(error) = ctx.fresh_catalog(server).await
            && error.kind != Kind::LoginNeeded
            && !bearer.has_been_challenged()
            && bearer.status(&server.namespace).await.error.is_none()
        {
            return Err(error);
        }
        bearer.begin(&self.redirect_uri).await.map(Some).map_err(|error| redact_error(server, error))
    }
}

impl Run for FinishLogin {
    async fn run(self, ctx: &RequestContext) -> Result<LoginStatus> {
        let servers = ctx.servers().await?;
        let server = servers.find(&self.namespace)?;
        let bearer = ctx.bearer(server)?;
        let wants_keyring = servers.settings.effective(&settings::KEYRING);
        bearer.finish(&self.redirect, wants_keyring).await.map_err(|error| redact_error(server, error))?;
        let (url, _) = login_of(server)?;
        for other in servers.enabled() {
            if login_of(other).is_ok_and(|(other_url, _)| other_url == url) {
                ctx.forget_failures(other);
            }
        }
        // The server's tools may depend on who is logged in. If it still refuses, the next call reports why.
        let _ = ctx.fresh_catalog(server).await;
        Ok(bearer.status(&server.namespace).await)
    }
}

impl Run for Logout {
    async fn run(self, ctx: &RequestContext) -> Result<LoginStatus> {
        let servers = ctx.servers().await?;
        let server = servers.find(&self.namespace)?;
        let bearer = ctx.bearer(server)?;
        ctx.end_logged_in_instances(server).await?;
        bearer.log_out().await?;
        Ok(bearer.status(&server.namespace).await)
    }
}

impl Run for Logins {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<LoginStatus>> {
        let servers = ctx.servers().await?;
        let mut all = Vec::new();
        for server in servers.choose(self.namespace.as_deref())? {
            if self.namespace.is_some() || login_of(server).is_ok() {
                all.push(ctx.bearer(server)?.status(&server.namespace).await);
            }
        }
        Ok(all)
    }
}
