//! Every operation, written once and with no transport in it.
//!
//! An operation reaches a tool only through the caller's view of it, so an excluded tool cannot be
//! called by any route. A server that is broken or slow never hides the others.

mod call;
mod control;
mod discover;
mod lookup;
mod resources;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::api::{Caller, Notice, Operation};
use crate::config::Span;
use crate::error::{Error, Result};
use crate::pool::{Lease, Pool};
use crate::resolve::{Resolver, Server, Servers};
use crate::source::Context;

/// What a daemon keeps between requests.
pub struct Core {
    pub pool: Arc<Pool>,
    /// Cancelled when the daemon should stop, and when its servers have ended.
    pub stopping: CancellationToken,
    pub stopped: CancellationToken,
    resolver: Resolver,
    started: Instant,
    activated: bool,
}

impl Core {
    pub fn new(state: &Path, activated: bool) -> Arc<Self> {
        let (stopping, stopped) = (CancellationToken::new(), CancellationToken::new());
        Arc::new(Self {
            pool: Pool::new(state),
            stopping,
            stopped,
            resolver: Resolver::default(),
            started: Instant::now(),
            activated,
        })
    }
}

/// One request: who made it, and the ways to and from them while it runs.
pub struct Visit {
    pub core: Arc<Core>,
    pub caller: Caller,
    /// Cancelled when the caller goes away.
    pub cancel: CancellationToken,
    pub notices: mpsc::Sender<Notice>,
}

pub trait Run: Operation + Send + 'static {
    fn run(self, visit: &Visit) -> impl Future<Output = Result<Self::Reply>> + Send;
}

impl Visit {
    /// The caller's servers. Also tells the caller what is amiss in their config.
    async fn servers(&self) -> Result<Arc<Servers>> {
        let servers = self.core.resolver.servers(&self.caller)?;
        for warning in &servers.warnings {
            self.warn(warning.clone()).await;
        }
        Ok(servers)
    }

    async fn warn(&self, message: String) {
        let _ = self.notices.send(Notice::Warning { message }).await;
    }

    async fn lease(&self, server: &Server) -> Result<Lease> {
        let lease = self.cancel.run_until_cancelled(self.core.pool.lease(server, &self.caller.env)).await;
        lease.unwrap_or_else(|| Err(Error::failed("cancelled")))
    }

    fn context(&self, limit: Span) -> Context {
        Context::new(limit, self.cancel.clone(), Some(self.notices.clone()))
    }
}
