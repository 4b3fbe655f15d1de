//! Logs in to servers and out of them. The browser's part is the command line's.

use super::{RequestContext, Run};
use crate::api::operations::{BeginLogin, FinishLogin, LoginStatus, Logins, Logout};
use crate::auth::Bearer;
use crate::config::settings;
use crate::error::{Error, Kind, Result};
use crate::pool::Ending;
use crate::resolve::{Endpoint, Server, Web, base_environment};

fn web(server: &Server) -> Result<&Web> {
    match &server.definition.as_ref().map_err(Error::clone)?.endpoint {
        Endpoint::Http(web)
            if web.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization")) =>
        {
            Err(Error::usage(format!("{} has an Authorization header of its own", server.name))
                .hint("remove that to log in"))
        }
        Endpoint::Http(web) => Ok(web),
        Endpoint::Api(_) => {
            Err(Error::usage(format!("{} is an API, and takes its credentials from its auth", server.name)))
        }
        Endpoint::Stdio { .. } => {
            Err(Error::usage(format!("{} is a program, and takes its credentials from its env", server.name)))
        }
    }
}

impl RequestContext {
    fn bearer(&self, server: &Server) -> Result<Bearer> {
        web(server)
            .map(|web| self.core.pool.vault.bearer(&web.url, &web.oauth, &base_environment(&self.caller.env)))
    }

    /// Ends each session at the server's URL, whatever its name here, since it was another user's.
    async fn start_afresh(&self, server: &Server) -> Result<()> {
        let url = &web(server)?.url;
        let pool = &self.core.pool;
        let sessions = pool.instances(
            |instance| matches!(&instance.definition.endpoint, Endpoint::Http(web) if web.url == *url),
        );
        pool.end(&sessions, Ending::Asked).await;
        server.definition.iter().for_each(|definition| pool.forgive(definition));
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
        server.definition.iter().for_each(|definition| ctx.core.pool.forgive(definition));
        if web(server)?.oauth.is_for_itself {
            return ctx.fresh_catalog(server).await.map(|_| None);
        }
        // A refusal says where to log in, and for what. A fault of the old login must not prevent a new one.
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
        let url = &web(server)?.url;
        let alike = servers.enabled().filter(|other| web(other).is_ok_and(|web| web.url == *url));
        alike.flat_map(|other| &other.definition).for_each(|definition| ctx.core.pool.forgive(definition));
        // What it offers may depend on who asks. If it still refuses, the next call says why.
        let _ = ctx.fresh_catalog(server).await;
        Ok(bearer.status(&server.namespace).await)
    }
}

impl Run for Logout {
    async fn run(self, ctx: &RequestContext) -> Result<LoginStatus> {
        let servers = ctx.servers().await?;
        let server = servers.find(&self.namespace)?;
        let bearer = ctx.bearer(server)?;
        ctx.start_afresh(server).await?;
        bearer.log_out().await?;
        Ok(bearer.status(&server.namespace).await)
    }
}

impl Run for Logins {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<LoginStatus>> {
        let servers = ctx.servers().await?;
        let mut all = Vec::new();
        for server in servers.choose(self.namespace.as_deref())? {
            if self.namespace.is_some() || web(server).is_ok() {
                all.push(ctx.bearer(server)?.status(&server.namespace).await);
            }
        }
        Ok(all)
    }
}
