//! Gets the catalogs of a caller's servers, from the cache where possible.

use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use tokio::time::{Instant, timeout_at};

use super::pipeline::{self, ServerRequest};
use super::{RequestContext, tool_names};
use crate::catalog::{Catalog, View};
use crate::config::choices::Scope;
use crate::config::settings;
use crate::display::count;
use crate::error::{Error, Kind, Result};
use crate::pool::Lease;
use crate::resolve::{LockState, Server, Servers};

/// How long to wait for a newer catalog before the cached one is used.
const RELIST_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(2);

/// A server with its catalog, or the reason why there is none.
pub struct Listed<'a> {
    pub server: &'a Server,
    pub catalog: Result<Arc<Catalog>>,
    pub cached: bool,
}

impl Listed<'_> {
    pub fn view(&self) -> Option<View<'_>> {
        self.catalog.as_ref().ok().map(|catalog| self.server.view(catalog))
    }
}

pub fn views<'a>(listed: &'a [Listed]) -> Vec<View<'a>> {
    listed.iter().filter_map(Listed::view).collect()
}

/// Runs `work` on the servers that have a catalog. It runs on another thread, unless it `is_quick`.
pub async fn with_views<T: Send + 'static>(
    servers: &Arc<Servers>,
    listed: &[Listed<'_>],
    is_quick: bool,
    work: impl FnOnce(&[View]) -> T + Send + 'static,
) -> T {
    if is_quick {
        return work(&views(listed));
    }
    let servers = servers.clone();
    let catalogs =
        listed.iter().filter_map(|listed| Some((listed.server.position, listed.catalog.clone().ok()?)));
    let catalogs: Vec<_> = catalogs.collect();
    let run = move || {
        let views: Vec<_> =
            catalogs.iter().map(|(position, catalog)| servers.at(*position).view(catalog)).collect();
        work(&views)
    };
    crate::blocking::run(run).await
}

pub(super) fn still_starting(server: &Server) -> Error {
    Error::new(Kind::Timeout, "it is still starting")
        .about(&server.name)
        .hint(format!("`mcpx refresh {}` waits for it", server.namespace))
}

impl RequestContext {
    /// The catalog of the caller's own instance or, if there is none, the cached one that all callers share.
    /// Like every catalog from this file, it has the server's overrides applied.
    pub(super) fn cached(&self, server: &Server) -> Option<Arc<Catalog>> {
        let definition = server.definition.as_ref().ok()?;
        let pool = &self.core.pool;
        let instances = if server.pool_options.scope == Scope::Global {
            Vec::new()
        } else {
            pool.instances_of(definition)
        };
        let key = instances.first().and_then(|_| self.lease_request(server).ok()).map(|request| request.key);
        let own = instances.iter().find(|instance| key.is_some() && instance.key() == key);
        let real = own.and_then(|instance| instance.catalog()).or_else(|| pool.catalogs.get(definition))?;
        Some(server.present(real))
    }

    /// Like `cached`, but this also looks on disk.
    pub(super) async fn stored(&self, server: &Server) -> Option<Arc<Catalog>> {
        let on_disk = self.core.pool.catalogs.load(server.definition.as_ref().ok()?).await;
        self.cached(server).or_else(|| Some(server.present(on_disk?)))
    }

    /// Like `stored`, but this lists a running server again if the time to live that it gave has passed.
    async fn current(&self, server: &Server) -> Option<Arc<Catalog>> {
        let definition = server.definition.as_ref().ok()?;
        let pool = &self.core.pool;
        let catalog = self.stored(server).await?;
        let is_stale = catalog.ttl_ms.is_some_and(|ttl| {
            pool.catalogs.age(definition).is_some_and(|age| age.as_millis() >= ttl.into())
        });
        if is_stale && pool.instances_of(definition).iter().any(|instance| instance.is_ready()) {
            let relisted = tokio::time::timeout(RELIST_TIMEOUT, self.fresh_catalog(server)).await;
            return relisted.ok().and_then(Result::ok).or(Some(catalog));
        }
        Some(catalog)
    }

    /// The catalog to show this caller. The lease may be on another session's instance, whose resources are
    /// private.
    fn catalog_to_show(&self, server: &Server, lease: &Lease) -> Arc<Catalog> {
        self.cached(server).unwrap_or_else(|| server.present(lease.catalog()))
    }

    /// The catalog of a server that the caller named. If none is cached, this waits for the server to start.
    pub(super) async fn catalog(&self, server: &Server) -> Result<Arc<Catalog>> {
        match self.current(server).await {
            Some(catalog) => Ok(catalog),
            None => self.fresh_catalog(server).await,
        }
    }

    /// Lists the server now. The future is boxed, since the pipeline may itself need catalogs.
    pub(super) fn fresh_catalog<'a>(&'a self, server: &'a Server) -> BoxFuture<'a, Result<Arc<Catalog>>> {
        Box::pin(async move {
            let request =
                ServerRequest::List { namespace: server.namespace.clone(), needs_own_instance: false };
            let reply = pipeline::run(self, request).await?;
            Ok(self.catalog_to_show(server, &reply.lease))
        })
    }

    /// The catalog of every enabled server. Servers with no cached catalog are started in parallel, and
    /// awaited for at most `discovery.wait`.
    pub(super) async fn list_all<'a>(&self, servers: &'a Servers) -> Vec<Listed<'a>> {
        // Nearly all catalogs are cached, and for those no future is made.
        let from_cache = |server| {
            let catalog = self.cached(server).filter(|catalog| catalog.ttl_ms.is_none())?;
            Some(Listed { server, catalog: Ok(catalog), cached: true })
        };
        let known: Vec<_> = servers.enabled().map(from_cache).collect();
        let others = servers.enabled().zip(&known).filter(|(_, known)| known.is_none());
        let others: Vec<_> = others.map(|(server, _)| self.listed(servers, server)).collect();
        let mut others = join_all(others).await.into_iter();
        known.into_iter().filter_map(|known| known.or_else(|| others.next())).collect()
    }

    pub(super) async fn listed<'a>(&self, servers: &Servers, server: &'a Server) -> Listed<'a> {
        match self.current(server).await {
            Some(catalog) => Listed { server, catalog: Ok(catalog), cached: true },
            // The future is large and rarely needed, so it is boxed.
            None => {
                Listed { server, catalog: Box::pin(self.first_catalog(servers, server)).await, cached: false }
            }
        }
    }

    /// The error of the server's last start, if that failed recently.
    pub(super) fn recent_failure(&self, server: &Server) -> Option<Error> {
        let definition = server.definition.as_ref().ok()?;
        let error = self.core.pool.catalogs.recent_failure(definition)?;
        if error.kind == Kind::MissingProgram {
            // That start may have used another caller's PATH. Checking this caller's is cheap.
            return definition.program(&self.caller.env)?.err().map(|error| definition.redact_error(error));
        }
        if error.kind == Kind::LoginNeeded {
            return Some(error);
        }
        Some(error.hint(format!("that was its last try; `mcpx refresh {}` makes another", server.namespace)))
    }

    async fn first_catalog(&self, servers: &Servers, server: &Server) -> Result<Arc<Catalog>> {
        let definition = server.definition.as_ref().map_err(Error::clone)?;
        if let Some(error) = self.recent_failure(server) {
            return Err(error);
        }
        // The wait counts from the instance's start, so a server that hangs delays only the first listing.
        let since = self
            .core
            .pool
            .instances_of(definition)
            .iter()
            .map(|instance| instance.started_at)
            .max()
            .unwrap_or_else(Instant::now);
        let deadline = since + servers.settings.effective(&settings::DISCOVERY_WAIT).limit();
        let late = |_| still_starting(server);
        Ok(self.catalog_to_show(
            server,
            &timeout_at(deadline, self.lease_any_instance(server)).await.map_err(late)??,
        ))
    }

    /// Like `list_all`, but warns of the servers that are missing. It is for replies that have no field for
    /// errors.
    pub(super) async fn list_all_and_warn<'a>(&self, servers: &'a Servers) -> Vec<Listed<'a>> {
        let all = self.list_all(servers).await;
        self.warn_of_held_back(&all).await;
        let missing = all.iter().filter(|listed| listed.catalog.is_err() && !listed.server.is_untrusted());
        let (starting, failed): (Vec<_>, _) = missing.partition(|listed| self.is_starting(listed));
        for (group, why) in
            [(failed, "`mcpx ls` says why"), (starting, "still starting, so try again shortly")]
        {
            let names: Vec<_> = group.iter().map(|listed| listed.server.label.as_str()).collect();
            if !names.is_empty() {
                self.warn(format!("left out: {}; {why}", names.join(", "))).await;
            }
        }
        all
    }

    /// Warns of overrides that match no tool, and says how much a lock holds back. It gives no names of those
    /// tools, since a name can be an instruction too.
    pub(super) async fn warn_of_held_back(&self, listed: &[Listed<'_>]) {
        for Listed { server, catalog, .. } in listed {
            for name in catalog.iter().flat_map(|catalog| server.unmatched_overrides(catalog)) {
                self.warn(format!("{}: its overrides name {name:?}, and it has no such tool", server.label))
                    .await;
            }
            let (Ok(catalog), LockState::Locked { .. }) = (catalog, &server.lock) else { continue };
            let tools =
                catalog.tools.iter().filter(|tool| !server.excludes(tool) && server.holds_back(tool)).count();
            let mut parts = Vec::from_iter((tools > 0).then(|| count(tools, "tool")));
            if server.instructions(catalog) != catalog.instructions.as_deref() {
                parts.push("its instructions".into());
            }
            if !parts.is_empty() {
                let hint = tool_names::review_hint(server);
                self.warn(format!("{}: its lock holds back {}; {hint}", server.label, parts.join(" and ")))
                    .await;
            }
        }
    }

    /// Whether the server has no catalog only because it is still starting.
    pub(super) fn is_starting(&self, listed: &Listed) -> bool {
        listed.catalog.as_ref().is_err_and(|error| error.kind == Kind::Timeout)
            && self.recent_failure(listed.server).is_none()
    }
}
