//! The operations on the daemon and its instances: `status`, `refresh`, `restart` and `stop`.

use futures_util::future::join_all;

use super::lookup::Listed;
use super::{Run, Visit};
use crate::api::operations::{Daemon, Namespace, Refresh, Restart, Status, Stop};
use crate::error::{Error, Result};
use crate::pool::Instance;
use crate::resolve::Server;

impl Run for Status {
    async fn run(self, visit: &Visit) -> Result<Daemon> {
        let core = &visit.core;
        let mut instances: Vec<_> = core.pool.instances().iter().map(|instance| instance.report()).collect();
        instances.sort_by(|a, b| (&a.namespace, a.pid).cmp(&(&b.namespace, b.pid)));
        Ok(Daemon {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_ms: core.started.elapsed().as_millis() as u64,
            activated: core.activated,
            instances,
        })
    }
}

impl Run for Refresh {
    async fn run(self, visit: &Visit) -> Result<Vec<Namespace>> {
        let servers = visit.servers().await?;
        let chosen = servers.choose(self.namespace.as_deref())?;
        visit.relist(chosen, self.namespace.is_some()).await
    }
}

impl Run for Restart {
    async fn run(self, visit: &Visit) -> Result<Vec<Namespace>> {
        let servers = visit.servers().await?;
        let mut chosen = servers.choose(self.namespace.as_deref())?;
        if self.namespace.is_none() {
            let running = visit.core.pool.instances();
            chosen.retain(|server| running.iter().any(|instance| is_of(instance, server)));
        }
        visit.core.pool.end(|instance| chosen.iter().any(|server| is_of(instance, server))).await;
        visit.relist(chosen, self.namespace.is_some()).await
    }
}

/// Also true of an instance of the entry as it was before an edit.
fn is_of(instance: &Instance, server: &Server) -> bool {
    server.definition.as_ref().is_ok_and(|definition| {
        definition.fingerprint == instance.definition.fingerprint
            || (instance.file == server.file && instance.definition.name == server.name)
    })
}

impl Visit {
    /// Asks each server for its catalog. The failure of one that was `named` is the operation's.
    async fn relist(&self, servers: Vec<&Server>, named: bool) -> Result<Vec<Namespace>> {
        let asking: Vec<_> = servers.iter().map(|server| self.fresh_catalog(server)).collect();
        let catalogs = join_all(asking).await;
        if named {
            catalogs.iter().try_for_each(|catalog| catalog.as_ref().map(drop).map_err(Error::clone))?;
        }
        Ok(servers
            .into_iter()
            .zip(catalogs)
            .map(|(server, catalog)| self.describe(&Listed { server, catalog, cached: false }))
            .collect())
    }
}

impl Run for Stop {
    async fn run(self, visit: &Visit) -> Result<()> {
        visit.core.stopping.cancel();
        visit.core.stopped.cancelled().await;
        Ok(())
    }
}
