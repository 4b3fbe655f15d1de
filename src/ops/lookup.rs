//! Gets catalogs, from the cache where possible, and finds tools in them by name.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::{Instant, timeout_at};

use super::RequestContext;
use crate::catalog::{Catalog, Filter, Tool, View};
use crate::config::choices::Scope;
use crate::config::settings;
use crate::error::{Error, Kind, Result, nearest};
use crate::pool::Lease;
use crate::resolve::{Endpoint, Server, Servers};

/// How long a listing waits for a newer catalog, before it makes do with the one that it has.
const RELISTING: std::time::Duration = std::time::Duration::from_secs(2);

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

pub(super) fn still_starting(server: &Server) -> Error {
    Error::new(Kind::Timeout, "it is still starting")
        .about(&server.name)
        .hint(format!("`mcpx refresh {}` waits for it", server.namespace))
}

impl RequestContext {
    /// That of the caller's own instance, else the one that everyone shares.
    pub(super) fn cached(&self, server: &Server) -> Option<Arc<Catalog>> {
        let definition = server.definition.as_ref().ok()?;
        let pool = &self.core.pool;
        let instances =
            if server.policy.scope == Scope::Global { Vec::new() } else { pool.instances_of(definition) };
        let key = instances.first().and_then(|_| self.lease_request(server).ok()).map(|request| request.key);
        let own = instances.iter().find(|instance| key.is_some() && instance.key() == key);
        own.and_then(|instance| instance.catalog()).or_else(|| pool.catalogs.get(definition))
    }

    /// The same, listed again if its server is running and the time that it gave for its lists is up.
    async fn current(&self, server: &Server) -> Option<Arc<Catalog>> {
        let catalog = self.cached(server)?;
        let definition = server.definition.as_ref().ok()?;
        let pool = &self.core.pool;
        let is_stale = catalog.ttl_ms.is_some_and(|ttl| {
            pool.catalogs.age(definition).is_some_and(|age| age.as_millis() >= ttl.into())
        });
        if is_stale && pool.instances_of(definition).iter().any(|instance| instance.is_ready()) {
            let relisted = tokio::time::timeout(RELISTING, Box::pin(self.fresh_catalog(server))).await;
            return relisted.ok().and_then(Result::ok).or(Some(catalog));
        }
        Some(catalog)
    }

    /// The catalog to show after a look, which may have been at someone else's instance.
    fn seen(&self, server: &Server, lease: &Lease) -> Arc<Catalog> {
        self.cached(server).unwrap_or_else(|| lease.catalog.clone())
    }

    /// The catalog of a server that the caller named, and so is willing to wait for.
    pub(super) async fn catalog(&self, server: &Server) -> Result<Arc<Catalog>> {
        match self.current(server).await {
            Some(catalog) => Ok(catalog),
            None => self.fresh_catalog(server).await,
        }
    }

    pub(super) async fn fresh_catalog(&self, server: &Server) -> Result<Arc<Catalog>> {
        let mut lease = self.look(server).await?;
        lease.freshen().await.map(|()| self.seen(server, &lease))
    }

    /// Every enabled server. Those never seen before are asked side by side, for a bounded time.
    pub(super) async fn survey<'a>(&self, servers: &'a Servers) -> Vec<Listed<'a>> {
        // Nearly all are at hand, and need no future of their own.
        let at_hand = |server| {
            let catalog = self.cached(server).filter(|catalog| catalog.ttl_ms.is_none())?;
            Some(Listed { server, catalog: Ok(catalog), cached: true })
        };
        let known: Vec<_> = servers.enabled().map(at_hand).collect();
        let others = servers.enabled().zip(&known).filter(|(_, known)| known.is_none());
        let others: Vec<_> = others.map(|(server, _)| self.listed(servers, server)).collect();
        let mut others = join_all(others).await.into_iter();
        known.into_iter().filter_map(|known| known.or_else(|| others.next())).collect()
    }

    pub(super) async fn listed<'a>(&self, servers: &Servers, server: &'a Server) -> Listed<'a> {
        match self.current(server).await {
            Some(catalog) => Listed { server, catalog: Ok(catalog), cached: true },
            // Boxed, since it is large and rare.
            None => {
                Listed { server, catalog: Box::pin(self.first_catalog(servers, server)).await, cached: false }
            }
        }
    }

    /// Why the server did not start when it was last tried, if that was not long ago.
    pub(super) fn recent_failure(&self, server: &Server) -> Option<Error> {
        let definition = server.definition.as_ref().ok()?;
        let error = self.core.pool.catalogs.recent_failure(definition)?;
        if error.kind == Kind::MissingProgram {
            // That was someone's PATH at some time, and it is quick to look at this caller's now.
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
        // Counted from its start, so that a server which hangs delays one listing and not each.
        let since = self
            .core
            .pool
            .instances_of(definition)
            .iter()
            .map(|instance| instance.born)
            .max()
            .unwrap_or_else(Instant::now);
        let deadline = since + servers.settings.effective(&settings::DISCOVERY_WAIT).limit();
        let late = |_| still_starting(server);
        Ok(self.seen(server, &timeout_at(deadline, self.look(server)).await.map_err(late)??))
    }

    /// The same, for answers that have no place of their own to say who is missing from them.
    pub(super) async fn survey_and_warn<'a>(&self, servers: &'a Servers) -> Vec<Listed<'a>> {
        let all = self.survey(servers).await;
        let missing = all.iter().filter(|listed| listed.catalog.is_err() && !listed.server.is_untrusted());
        let (starting, failed): (Vec<_>, _) = missing.partition(|listed| self.is_starting(listed));
        for (group, why) in
            [(failed, "`mcpx ls` says why"), (starting, "still starting, so try again shortly")]
        {
            let names: Vec<_> = group.iter().map(|listed| listed.server.namespace.as_str()).collect();
            if !names.is_empty() {
                self.warn(format!("left out: {}; {why}", names.join(", "))).await;
            }
        }
        all
    }

    /// Whether it is missing only because the listing did not wait for it.
    pub(super) fn is_starting(&self, listed: &Listed) -> bool {
        listed.catalog.as_ref().is_err_and(|error| error.kind == Kind::Timeout)
            && self.recent_failure(listed.server).is_none()
    }

    /// The server and tool name that `NS.TOOL` means, or that a bare name does if one server has it.
    pub(super) async fn locate<'a>(
        &self,
        servers: &'a Servers,
        name: &'a str,
    ) -> Result<(&'a Server, &'a str)> {
        if let Some(found) = servers.split(name) {
            return Ok(found);
        }
        if name.contains('.') {
            return Err(servers.unknown(name));
        }
        let listed = self.survey(servers).await;
        let views = views(&listed);
        let tools = || views.iter().flat_map(|view| view.tools().map(move |tool| (view.namespace, tool)));
        let dotted = |(namespace, tool): (&str, &Tool)| format!("{namespace}.{}", tool.function);
        let owners: Vec<_> = tools().filter(|(_, tool)| tool.name == name || tool.function == name).collect();
        // A server that could not be listed may have a tool of this name too, and be the one meant.
        let is_certain = listed.iter().all(|listed| listed.catalog.is_ok());
        match owners[..] {
            [(namespace, _)] if is_certain => Ok((servers.find(namespace)?, name)),
            [] if servers.get(name).is_some() => {
                Err(Error::usage(format!("{name} is a namespace, not a tool"))
                    .hint(format!("`mcpx types {name}` lists its tools")))
            }
            [] => {
                let near = nearest(name, tools().map(|(_, tool)| tool.function.as_str()));
                let near: Vec<_> = tools()
                    .filter(|(_, tool)| near.contains(&tool.function.as_str()))
                    .take(3)
                    .map(dotted)
                    .collect();
                Err(Error::new(Kind::NotFound, format!("no server has a tool named {name}"))
                    .suggest(&near, "find one with `mcpx search WORDS`"))
            }
            _ => {
                let candidates: Vec<_> = owners.into_iter().map(dotted).collect();
                let why = if is_certain { "" } else { ", since not every server could be listed" };
                Err(Error::usage(format!("{name} needs its namespace{why}: {}", candidates.join(" or "))))
            }
        }
    }
}

/// The tool of this name, if the caller may use it.
pub fn tool<'a>(server: &'a Server, catalog: &'a Catalog, name: &str) -> Result<&'a Tool> {
    let namespace = &server.namespace;
    match catalog.find(name) {
        Some(tool) if server.offers(tool) => Ok(tool),
        Some(_) => Err(Error::new(Kind::NotFound, format!("{namespace}.{name} is excluded"))
            .hint("see `tools` and `excludeTools` in `mcpx config`")),
        None => {
            let near = nearest(name, server.view(catalog).tools().map(|tool| tool.function.as_str()));
            let near: Vec<_> = near.iter().map(|function| format!("{namespace}.{function}")).collect();
            let is_an_api =
                server.definition.as_ref().is_ok_and(|it| matches!(it.endpoint, Endpoint::Api(_)));
            let why = if is_an_api {
                ", among the operations that its methods, include and exclude allow"
            } else {
                ""
            };
            Err(Error::new(Kind::NotFound, format!("{namespace} has no tool named {name}{why}"))
                .suggest(&near, format!("`mcpx catalog --ns {namespace}` lists its tools")))
        }
    }
}
