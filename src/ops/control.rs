//! The operations on the daemon and its instances: `status`, `refresh` and `stop`.

use std::sync::Arc;

use futures_util::future::join_all;

use super::catalogs::Listed;
use super::{Core, RequestContext, Run};
use crate::api::operations::{Daemon, Namespace, Refresh, Status, Stop};
use crate::blocking;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::resolve::Server;

impl Run for Status {
    async fn run(self, ctx: &RequestContext) -> Result<Daemon> {
        Ok(ctx.core.status())
    }
}

impl Core {
    pub fn status(&self) -> Daemon {
        let mut instances: Vec<_> =
            self.pool.instances(|_| true).iter().map(|instance| instance.report()).collect();
        instances.sort_by(|a, b| (&a.namespace, &a.key, a.pid).cmp(&(&b.namespace, &b.key, b.pid)));
        let iroh_url = crate::lock::lock(&self.iroh_url).clone();
        Daemon {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_ms: self.started.elapsed().as_millis() as u64,
            activated: self.activated,
            url: self.url.get().and_then(|url| url.clone().ok()),
            listen_error: self.url.get().and_then(|url| Some(url.as_ref().err()?.to_string())),
            iroh_error: iroh_url.as_ref().and_then(|url| Some(url.as_ref().err()?.to_string())),
            iroh_url: iroh_url.and_then(Result::ok),
            instances,
            calls: self.activity.report(|_| true),
            restrictions: crate::process::Restrictions::of_this_process(),
        }
    }
}

impl Run for Refresh {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Namespace>> {
        let servers = ctx.servers().await?;
        let chosen = servers.choose(self.namespace.as_deref())?;
        let before = ctx.stored_catalogs(&chosen).await;
        let listed = ctx.relist(chosen, self.namespace.is_some()).await?;
        ctx.or_warn(ctx.embed_tools(&servers, &listed).await).await;
        Ok(ctx.describe_changes(&listed, before).await)
    }
}

impl RequestContext {
    /// Lets the server be started at once, even if it has failed recently.
    pub(super) fn forget_failures(&self, server: &Server) {
        if let Ok(definition) = &server.definition {
            self.core.pool.forget_failures(definition);
        }
    }

    pub(super) async fn stored_catalogs(&self, servers: &[&Server]) -> Vec<Option<Arc<Catalog>>> {
        let loading: Vec<_> = servers.iter().map(|server| self.stored(server)).collect();
        join_all(loading).await
    }

    /// Lists each server again. If the caller `named` the server, its failure fails the whole operation.
    pub(super) async fn relist<'a>(&self, servers: Vec<&'a Server>, named: bool) -> Result<Vec<Listed<'a>>> {
        for server in &servers {
            self.forget_failures(server);
        }
        let asking: Vec<_> = servers.iter().map(|server| self.fresh_catalog(server)).collect();
        let catalogs = join_all(asking).await;
        if named {
            catalogs.iter().try_for_each(|catalog| catalog.as_ref().map(drop).map_err(Error::clone))?;
        }
        let listed = servers.into_iter().zip(catalogs).map(|(server, catalog)| Listed {
            server,
            catalog,
            cached: false,
        });
        let listed: Vec<_> = listed.collect();
        self.warn_of_held_back(&listed).await;
        Ok(listed)
    }

    /// Describes each server, and compares it with its catalog from `before`.
    pub(super) async fn describe_changes(
        &self,
        listed: &[Listed<'_>],
        before: Vec<Option<Arc<Catalog>>>,
    ) -> Vec<Namespace> {
        let mut namespaces = Vec::new();
        for (listed, before) in listed.iter().zip(before) {
            let changes = match (listed.catalog.clone(), before) {
                (Ok(now), Some(before)) if !Arc::ptr_eq(&now, &before) => {
                    blocking::run(move || now.changes_since(&before)).await
                }
                _ => None,
            };
            namespaces.push(Namespace { changes, ..self.describe(listed) });
        }
        namespaces
    }
}

impl Run for Stop {
    async fn run(self, ctx: &RequestContext) -> Result<()> {
        ctx.core.stopping.cancel();
        ctx.core.stopped.cancelled().await;
        Ok(())
    }
}
