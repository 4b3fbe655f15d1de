//! The daemon: takes its socket, serves `ops` on it, and stops in good order.
//!
//! A request is either run to its answer, or turned away unstarted so that the client may send it
//! to the next daemon. Everything runs on one thread: the work is waiting on pipes.

mod connection;
mod listener;
mod reply;
mod routes;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

pub use self::listener::Listener;
use crate::api::{Connection, socket};
use crate::config::paths::Places;
use crate::error::{Error, Result};
use crate::ops::Core;
use crate::service::activation;

/// How long calls in flight get to finish when the daemon stops.
const DRAIN: Duration = Duration::from_secs(5);
/// How long their answers then get to be read.
const FLUSH: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Daemon {
    core: Arc<Core>,
    connections: TaskTracker,
    requests: TaskTracker,
}

impl Daemon {
    pub fn new(state: &Path, activated: bool) -> Self {
        Self {
            core: Core::new(state, activated),
            connections: TaskTracker::new(),
            requests: TaskTracker::new(),
        }
    }

    /// A connection that never leaves this process.
    pub fn connect_in_process(&self) -> Box<dyn Connection> {
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        self.connections.spawn(connection::serve(self.clone(), theirs));
        Box::new(ours)
    }

    pub async fn end_servers(&self) {
        self.core.pool.close().await;
    }
}

pub async fn run(listener: Listener, places: &Places) -> Result<()> {
    let failed = |cause| Error::file("serve", &places.socket, cause);
    let daemon = Daemon::new(&places.state, listener.is_managed());
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate()).map_err(failed)?, signal(SignalKind::interrupt()).map_err(failed)?);
    let announcement =
        socket::announce(&listener.path().unwrap_or_else(|| places.socket.clone())).map_err(failed)?;
    let serve = |stream| drop(daemon.connections.spawn(connection::serve(daemon.clone(), stream)));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), pid = std::process::id(), "ready");
    activation::notify_ready();
    tokio::select! {
        outcome = listener.accept_each(serve) => outcome.map_err(failed)?,
        () = daemon.core.stopping.cancelled() => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    activation::notify_stopping();
    daemon.core.stopping.cancel();
    listener.close(serve);
    daemon.requests.close();
    let _ = timeout(DRAIN, daemon.requests.wait()).await;
    daemon.end_servers().await;
    drop(announcement);
    tracing::info!("stopped");
    daemon.core.stopped.cancel();
    daemon.connections.close();
    let _ = timeout(FLUSH, daemon.connections.wait()).await;
    Ok(())
}
