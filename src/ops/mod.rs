//! Every operation, written once and with no transport in it.
//!
//! An operation reaches a tool only through the caller's view of it, so an excluded tool cannot be
//! called by any route. A server that is broken or slow never hides the others.

mod call;
mod control;
mod diagnose;
mod discover;
mod explain;
mod invocations;
mod leasing;
mod lookup;
mod resources;
mod sessions;
mod shapes;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use self::invocations::Invocation;
use self::invocations::Invocations;
use crate::api::{Caller, Notice, Operation};
use crate::error::Result;
use crate::pool::Pool;
use crate::resolve::{Own, Resolver, Servers};
use crate::store::{Shapes, Stats};

/// What a daemon keeps between requests.
pub struct Core {
    pub pool: Arc<Pool>,
    /// Cancelled when the daemon should stop, and when its servers have ended.
    pub stopping: CancellationToken,
    pub stopped: CancellationToken,
    pub resolver: Resolver,
    pub started: Instant,
    /// Whether a service manager handed over the socket.
    pub activated: bool,
    /// Whether this runs inside a command's own process, and so ends with it.
    is_stand_in: bool,
    invocations: Invocations,
    stats: Mutex<Stats>,
    shapes: Mutex<Shapes>,
}

impl Core {
    pub fn new(daemon: Caller, state: &Path, activated: bool, is_stand_in: bool) -> Arc<Self> {
        Arc::new(Self {
            pool: Pool::new(state),
            stopping: CancellationToken::new(),
            stopped: CancellationToken::new(),
            resolver: Resolver::new(daemon),
            started: Instant::now(),
            activated,
            is_stand_in,
            invocations: Invocations::default(),
            stats: Mutex::new(Stats::new(state)),
            shapes: Mutex::new(Shapes::new(state)),
        })
    }

    pub fn stats(&self) -> MutexGuard<'_, Stats> {
        self.stats.lock().expect("not poisoned")
    }
}

/// One request: who made it, and the ways to and from them while it runs.
pub struct Visit {
    core: Arc<Core>,
    caller: Arc<Caller>,
    invocation: Arc<Invocation>,
    own: Arc<Own>,
    /// Cancelled when the caller goes away.
    cancel: CancellationToken,
    notices: mpsc::Sender<Notice>,
}

pub trait Run: Operation + Send + 'static {
    fn run(self, visit: &Visit) -> impl Future<Output = Result<Self::Reply>> + Send;
}

impl Visit {
    pub fn new(
        core: &Arc<Core>,
        caller: Option<Caller>,
        invocation: Arc<Invocation>,
        cancel: CancellationToken,
        notices: mpsc::Sender<Notice>,
    ) -> Self {
        let (own, mut caller) = (core.resolver.own(), caller.unwrap_or_else(|| core.resolver.daemon.clone()));
        own.complete(&mut caller.env);
        Self { core: core.clone(), caller: Arc::new(caller), invocation, own, cancel, notices }
    }

    /// For the daemon's own purposes, with no one to tell and no one to cancel.
    pub fn unattended(core: &Arc<Core>) -> Self {
        Self::new(core, None, core.invocation(None), CancellationToken::new(), mpsc::channel(1).0)
    }

    /// The caller's servers. Also tells the caller what is amiss in their config.
    async fn servers(&self) -> Result<Arc<Servers>> {
        let servers = self.core.resolver.servers(&self.caller)?;
        self.core.pool.retire_outdated(&servers).await;
        for warning in
            servers.warnings.iter().chain(self.own.variables.as_ref().err().map(|error| &error.message))
        {
            self.warn(warning.clone()).await;
        }
        Ok(servers)
    }

    async fn warn(&self, message: String) {
        let _ = self.notices.send(Notice::Warning { message }).await;
    }
}
